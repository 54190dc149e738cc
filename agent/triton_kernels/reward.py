"""The reward's components, in volatilities."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from agent.core.records import Fill, Reward
from agent.dataset.steps import Step
from agent.triton_kernels.launch import (
    Pointer,
    Value,
    Values,
    clip,
    lane_tiles,
    launch,
    read,
    sign,
    this_member,
    this_tile,
)
from agent.triton_kernels.tables import c, s


@triton.jit
def asymmetric_cap(x: Value, positive: Value, negative: Value) -> Value:
    """Clamp to a pair of cap slots. One that is 0, non-finite or out of bounds reads as +5 or -10."""
    usable = (positive >= c.LEAST_POS_CAP) & (positive <= c.MOST_POS_CAP)
    high = tl.where(usable, positive, c.DEFAULT_POS_CAP)
    usable = (negative >= c.LEAST_NEG_CAP) & (negative <= c.MOST_NEG_CAP)
    return clip(x, tl.where(usable, negative, c.DEFAULT_NEG_CAP), high)


@triton.jit
def trade_cap(x: Value, isv: Pointer) -> Value:
    return asymmetric_cap(x, read(isv, s.REWARD_POS_CAP), read(isv, s.REWARD_NEG_CAP))


@triton.jit
def hold_reward(direction: Value, log_return: Value, vol: Value, isv: Pointer) -> Values:
    """Sitting out a rise costs, and sitting out a fall pays. Also returns which cap clipped it."""
    missed = tl.where(direction == c.HOLD, -log_return / vol, 0.0)
    capped = asymmetric_cap(missed, read(isv, s.HOLD_REWARD_POS_CAP), read(isv, s.HOLD_REWARD_NEG_CAP))
    return read(isv, s.SHAPING_SCALE) * capped, tl.where(missed == capped, 0.0, sign(missed))


@triton.jit
def shape_reward(
    direction: Value, exposure: Value, held: Value, fill: Fill, step: Step, isv: Pointer
) -> Reward:
    """The reward of one bar. `exposure` and `held` are as before the order."""
    hold, hold_clipped = hold_reward(direction, step.log_return, step.vol, isv)
    target = fill.target
    trade = fill.gross / step.vol + tl.where(fill.stopped, hold, 0.0)
    base = trade_cap(trade, isv)
    tied_up = tl.where(fill.ended, tl.abs(exposure) * held, 0.0)
    tied_up += tl.where(fill.stopped, tl.abs(target) * (tl.where(fill.ended, 0.0, held) + 1), 0.0)
    lump_sum = trade_cap(-read(isv, s.SHAPING_SCALE) * read(isv, s.LUMP_SUM_RATE) * tied_up, isv)
    micro = tl.where(fill.stopped | (target == 0), 0.0, hold)
    opp_cost = tl.where(target == 0, hold, 0.0) + lump_sum
    clipped = tl.where(trade == base, 0.0, sign(trade))
    return Reward(base, -fill.cost / step.vol, -fill.carry / step.vol, micro, opp_cost, clipped, hold_clipped)


@triton.jit
def _hold_opportunity_cost(
    direction: Pointer, log_return: Pointer, vol: Pointer, isv: Pointer, out: Pointer, lanes: Value
) -> None:
    member, isv = this_member(isv)
    row = member * lanes + tl.minimum(this_tile(c.LANE_TILE), lanes - 1)
    tl.store(
        out + row,
        hold_reward(tl.load(direction + row), tl.load(log_return + row), tl.load(vol + row), isv)[0],
    )


def hold_opportunity_cost(direction: Tensor, log_return: Tensor, vol: Tensor, isv: Tensor) -> Tensor:
    """`hold_reward` on its own, as the twin has it."""
    members, lanes = direction.shape
    out = torch.empty(members, lanes, device=isv.device)
    inputs = (tensor.contiguous() for tensor in (direction, log_return, vol, isv))
    launch(_hold_opportunity_cost, (lane_tiles(lanes), members), *inputs, out, lanes)
    return out
