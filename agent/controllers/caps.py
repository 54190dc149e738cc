"""The reward caps follow the share of rewards that they clip. Each side of each pair moves on its own."""

import torch
from torch import Tensor

from agent.constants import DEFAULT_NEG_CAP, DEFAULT_POS_CAP
from agent.controllers.emit import measured, observed, unpinned
from agent.isv import slots as s

STEP = 1.25
FAR_BELOW = 0.25  # of `clipped_target`
# How far a pair may narrow, as a share of the defaults. The trade reward is what the agent is paid,
# so its caps only ever make room. A policy that seldom Holds clips nothing, so that pair needs a floor too.
NARROWEST_TRADE, NARROWEST_HOLD = 1.0, 0.5


def update_trade(isv: Tensor) -> None:
    """Move slots 481 and 482 by `clipped_high` and `clipped_low`."""
    _update(isv, s.REWARD_POS_CAP, s.REWARD_NEG_CAP, s.CLIPPED_HIGH, NARROWEST_TRADE)


def update_hold(isv: Tensor) -> None:
    """Move slots 483 and 484 by `hold_clipped_high` and `hold_clipped_low`."""
    _update(isv, s.HOLD_REWARD_POS_CAP, s.HOLD_REWARD_NEG_CAP, s.HOLD_CLIPPED_HIGH, NARROWEST_HOLD)


def _update(isv: Tensor, pos: s.Slot, neg: s.Slot, clipped_high: s.Slot, narrowest: float) -> None:
    """Both sides at once, as [2, members]: each lower cap and its share sit right after the upper's."""

    def sides(upper: float, lower: float) -> Tensor:
        return torch.linspace(upper, lower, 2, device=isv.device)[:, None]  # built there: no host copy

    stored, share = isv.T[pos.index : neg.index + 1], isv.T[clipped_high.index : clipped_high.index + 2]
    default = sides(DEFAULT_POS_CAP, DEFAULT_NEG_CAP)
    low, high = sides(pos.low, neg.low), sides(pos.high, neg.high)
    cap = torch.where(stored.clamp(low, high) == stored, stored, default)

    size, target = cap.abs(), isv[:, s.CLIPPED_TARGET.index]
    narrower = (default.abs() * narrowest).clamp(size / STEP, size)
    size = torch.where(share > target, size * STEP, torch.where(share < target * FAR_BELOW, narrower, size))
    wanted = size.copysign(default).clamp(low, high)

    # A share of 0 is a real reading, but only once the rollout has reported at all.
    seen = measured(share) & observed(isv[:, s.ABS_MARKET.index])
    blended = torch.lerp(cap, wanted, isv[:, s.CONTROLLER_BLEND.index])
    stored.copy_(torch.where(unpinned(isv, pos, seen), blended, stored))
