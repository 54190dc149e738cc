"""The reward's components, in volatilities."""

import numpy as np
import torch
from torch import Tensor

from agent import constants as c
from agent.core.cpu import run_all
from agent.core.records import Fill, Reward
from agent.dataset.steps import Step
from agent.isv import slots as s
from agent.jit import in_place, jit
from agent.reference.launch import Array, Slots, by_name, clip, each_member

# The trade reward's caps and the Hold reward's have the same bounds.
_LEAST_POSITIVE, _MOST_POSITIVE = np.float32(s.REWARD_POS_CAP.low), np.float32(s.REWARD_POS_CAP.high)
_LEAST_NEGATIVE, _MOST_NEGATIVE = np.float32(s.REWARD_NEG_CAP.low), np.float32(s.REWARD_NEG_CAP.high)


@in_place
def asymmetric_cap(x: float, positive: float, negative: float) -> float:
    """Clamp to a pair of cap slots' values. One that is 0, non-finite or out of bounds reads as +5 or -10."""
    high = positive if _LEAST_POSITIVE <= positive <= _MOST_POSITIVE else c.DEFAULT_POS_CAP
    low = negative if _LEAST_NEGATIVE <= negative <= _MOST_NEGATIVE else c.DEFAULT_NEG_CAP
    return clip(x, low, high)


@in_place
def _hold_reward(direction: int, log_return: float, vol: float, isv: Slots) -> tuple[float, float]:
    """The reward, and which cap clipped it: 1, 0 or -1."""
    missed = -log_return / vol if direction == c.HOLD else 0.0
    capped = asymmetric_cap(missed, isv.hold_reward_pos_cap, isv.hold_reward_neg_cap)
    return isv.shaping_scale * capped, np.sign(missed - capped)


@in_place
def shape_reward(direction: int, exposure: float, held: float, fill: Fill, step: Step, isv: Slots) -> Reward:
    """The reward of one bar. `exposure` and `held` are as before the order."""
    hold, hold_clipped = _hold_reward(direction, step.log_return, step.vol, isv)
    trade = fill.gross / step.vol + (hold if fill.stopped else 0.0)
    base = asymmetric_cap(trade, isv.reward_pos_cap, isv.reward_neg_cap)

    tied_up = abs(exposure) * held if fill.ended else 0.0  # exposure times bars, of the trades that end
    if fill.stopped:
        tied_up += abs(fill.target) * (1.0 if fill.ended else held + 1)
    lump_sum = -tied_up * isv.shaping_scale * isv.lump_sum_rate
    lump_sum = asymmetric_cap(lump_sum, isv.reward_pos_cap, isv.reward_neg_cap)
    return Reward(
        base=base,
        cost=-fill.cost / step.vol,
        carry=-fill.carry / step.vol,
        micro=hold if fill.target != 0 and not fill.stopped else 0.0,
        opp_cost=lump_sum + (hold if fill.target == 0 else 0.0),
        clipped=np.sign(trade - base),
        hold_clipped=hold_clipped,
    )


@jit
def _hold_opportunity_cost(
    direction: Array, log_return: Array, vol: Array, slots: Array, reward: Array
) -> None:
    isv = slots[0]
    for row in range(len(reward)):
        reward[row] = _hold_reward(direction[row], log_return[row], vol[row], isv)[0]


def hold_opportunity_cost(direction: Tensor, log_return: Tensor, vol: Tensor, isv: Tensor) -> Tensor:
    """The Hold reward on its own, for the oracle tests: sitting out a rise costs, and a fall pays."""
    reward = torch.empty_like(vol)
    run_all(
        each_member(
            _hold_opportunity_cost, direction, log_return.double(), vol.double(), by_name(isv), reward
        )
    )
    return reward
