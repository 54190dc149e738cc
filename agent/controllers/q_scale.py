"""The unit in which the hold floor and conviction measure expected values."""

from torch import Tensor

from agent.controllers.emit import emit, observed
from agent.isv import slots as s


def update(isv: Tensor) -> None:
    """Keep `q_scale` a moving average of `q_spread`."""
    spread = isv[:, s.Q_SPREAD.index]
    emit(isv, s.Q_SCALE, spread.clamp(s.Q_SCALE.low, s.Q_SCALE.high), observed(spread))
