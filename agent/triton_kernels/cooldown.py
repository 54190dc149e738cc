"""The losing streak and the cooldown that it starts."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from agent.triton_kernels.launch import (
    Pointer,
    Value,
    Values,
    lane_tiles,
    launch,
    read,
    this_member,
    this_tile,
)
from agent.triton_kernels.tables import c, s


@triton.jit
def count_trade(streak: Value, cooldown: Value, ended: Value, pnl: Value, isv: Pointer) -> Values:
    """Count a trade that `ended`. Returns the streak, the cooldown, and whether it has just started."""
    bars = read(isv, s.COOLDOWN_BARS)
    streak = tl.where(ended, tl.where(pnl < 0, streak + 1, 0.0), streak)
    tripped = ended & (streak >= tl.where(bars > 0, read(isv, s.COOLDOWN_STREAK), float("inf")))
    return tl.where(tripped, 0.0, streak), tl.where(tripped, bars, cooldown), tripped


@triton.jit
def count_down(cooldown: Value) -> Value:
    return tl.maximum(cooldown - 1, 0.0)


@triton.jit
def cool(streak: Value, cooldown: Value, ended: Value, pnl: Value, isv: Pointer) -> Values:
    """One bar: count down, then count the trade."""
    return count_trade(streak, count_down(cooldown), ended, pnl, isv)


@triton.jit
def _update_cooldown(
    streak: Pointer, cooldown: Pointer, ended: Pointer, pnl: Pointer, isv: Pointer, out: Pointer, lanes: Value
) -> None:
    member, isv = this_member(isv)
    lane = tl.minimum(this_tile(c.LANE_TILE), lanes - 1)
    row = member * lanes + lane
    after = cool(
        tl.load(streak + row), tl.load(cooldown + row), tl.load(ended + row), tl.load(pnl + row), isv
    )
    for k in tl.static_range(3):
        tl.store(out + (member * 3 + k) * lanes + lane, after[k].to(tl.float32))


def update_cooldown(
    streak: Tensor, cooldown: Tensor, ended: Tensor, pnl: Tensor, isv: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """`cool` on its own, as the twin has it."""
    members, lanes = streak.shape
    out = torch.empty(members, 3, lanes, device=isv.device)
    inputs = (tensor.contiguous() for tensor in (streak, cooldown, ended, pnl, isv))
    launch(_update_cooldown, (lane_tiles(lanes), members), *inputs, out, lanes)
    return out[:, 0], out[:, 1], out[:, 2].bool()
