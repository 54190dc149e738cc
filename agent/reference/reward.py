"""The reward's components, in volatilities. Each array is [members, rows]."""

import numpy as np
import torch
from torch import Tensor

from agent import constants as c
from agent.core.records import Fill, Reward
from agent.dataset.steps import Step
from agent.isv import slots as s
from agent.reference.arrays import Array, silent
from agent.reference.isv import read


def _cap(isv: Array, slot: s.Slot, default: float) -> Array:
    value = read(isv, slot)
    return np.where((value >= slot.low) & (value <= slot.high), value, default)


def asymmetric_cap(x: Array, isv: Array, positive: s.Slot, negative: s.Slot) -> Array:
    """Clamp to a pair of cap slots. One that is 0, non-finite or out of bounds reads as +5 or -10."""
    return np.minimum(
        np.maximum(x, _cap(isv, negative, c.DEFAULT_NEG_CAP)), _cap(isv, positive, c.DEFAULT_POS_CAP)
    )


def _hold_reward(direction: Array, log_return: Array, vol: Array, isv: Array) -> tuple[Array, Array]:
    missed = np.where(direction == c.HOLD, -log_return / vol, 0)
    capped = asymmetric_cap(missed, isv, s.HOLD_REWARD_POS_CAP, s.HOLD_REWARD_NEG_CAP)
    return read(isv, s.SHAPING_SCALE) * capped, np.sign(missed - capped)


@silent
def hold_opportunity_cost(direction: Tensor, log_return: Tensor, vol: Tensor, isv: Tensor) -> Tensor:
    """Sitting out a rise costs, and sitting out a fall pays. 0 unless the direction is Hold."""
    return torch.from_numpy(_hold_reward(*map(np.asarray, (direction, log_return, vol, isv)))[0])


def shape_reward(
    direction: Array, exposure: Array, held: Array, fill: Fill, step: Step, isv: Array
) -> Reward:
    """The reward of one bar. `exposure` and `held` are as before the order."""
    hold, hold_clipped = _hold_reward(direction, step.log_return, step.vol, isv)
    target = fill.target
    positioned = (target != 0) & ~fill.stopped
    trade = fill.gross / step.vol + hold * fill.stopped
    base = asymmetric_cap(trade, isv, s.REWARD_POS_CAP, s.REWARD_NEG_CAP)
    tied_up = fill.ended * abs(exposure) * held + fill.stopped * abs(target) * (held * ~fill.ended + 1)
    lump_sum = -read(isv, s.SHAPING_SCALE) * read(isv, s.LUMP_SUM_RATE) * tied_up
    opp_cost = hold * (target == 0) + asymmetric_cap(lump_sum, isv, s.REWARD_POS_CAP, s.REWARD_NEG_CAP)
    cost, carry = -fill.cost / step.vol, -fill.carry / step.vol
    return Reward(base, cost, carry, hold * positioned, opp_cost, np.sign(trade - base), hold_clipped)
