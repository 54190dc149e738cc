"""The rule that both pairs of caps share: each side follows the share of rewards that it clips."""

import torch
from torch import Tensor

from agent.constants import DEFAULT_NEG_CAP, DEFAULT_POS_CAP
from agent.controllers.emit import measured, observed, unpinned
from agent.isv import slots as s


def follow(isv: Tensor, pos: s.Slot, neg: s.Slot, clipped_high: s.Slot, floor: s.Slot) -> None:
    """Both sides at once, as [2, members]: each lower cap and its share sit right after the upper's.

    `floor` holds how far the pair may narrow, as a share of the defaults.
    """

    def sides(upper: float, lower: float) -> Tensor:
        return torch.linspace(upper, lower, 2, device=isv.device)[:, None]  # built there: no host copy

    stored, share = isv.T[pos.index : neg.index + 1], isv.T[clipped_high.index : clipped_high.index + 2]
    default = sides(DEFAULT_POS_CAP, DEFAULT_NEG_CAP)
    low, high = sides(pos.low, neg.low), sides(pos.high, neg.high)
    cap = torch.where(stored.clamp(low, high) == stored, stored, default)

    size, target = cap.abs(), isv[:, s.CLIPPED_TARGET.index]
    step, far_below = isv[:, s.CAP_STEP.index], target * isv[:, s.CAP_NARROW_BELOW.index]
    narrower = (default.abs() * isv[:, floor.index]).clamp(size / step, size)
    size = torch.where(share > target, size * step, torch.where(share < far_below, narrower, size))
    wanted = size.copysign(default).clamp(low, high)

    # A share of 0 is a real reading, but only once the rollout has reported at all.
    seen = measured(share) & observed(isv[:, s.ABS_MARKET.index])
    blended = torch.lerp(cap, wanted, isv[:, s.CONTROLLER_BLEND.index])
    stored.copy_(torch.where(unpinned(isv, pos, seen), blended, stored))
