"""The clamp on PPO's probability ratio stays just clear of the ratios that occur."""

from torch import Tensor

from agent.controllers.emit import emit, observed
from agent.isv import slots as s


def update(isv: Tensor) -> None:
    """Move `ppo_ratio_clamp` toward `ratio_headroom` times `largest_ratio`."""
    largest = isv[:, s.LARGEST_RATIO.index]
    wanted = (largest * isv[:, s.RATIO_HEADROOM.index]).clamp_(s.PPO_RATIO_CLAMP.low, s.PPO_RATIO_CLAMP.high)
    emit(isv, s.PPO_RATIO_CLAMP, wanted, observed(largest))
