"""The Polyak rate follows how far the target network lags the online one."""

from torch import Tensor

from agent.controllers import schulman
from agent.controllers.emit import emit, observed
from agent.isv import slots as s


def update(isv: Tensor) -> None:
    """Raise `target_tau` while `target_gap` is above `gap_target`, and lower it while below."""
    gap = isv[:, s.TARGET_GAP.index]
    wanted = schulman.wanted(isv, s.TARGET_TAU, gap, isv[:, s.GAP_TARGET.index], raises=True)
    emit(isv, s.TARGET_TAU, wanted, observed(gap))
