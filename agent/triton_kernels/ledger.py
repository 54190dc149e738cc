"""Orders and fills. The functions take a tile of float32 lanes or one float64 account."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from agent.core.records import Fill
from agent.data.steps import Step
from agent.triton_kernels.columns import load_planes, unstack
from agent.triton_kernels.launch import (
    Pointer,
    Value,
    Values,
    lane_tiles,
    launch,
    read,
    sign,
    this_member,
    this_tile,
)
from agent.triton_kernels.tables import STEP, c, s


@triton.jit
def vol_at(steps: Pointer, bar: Value) -> Value:
    return tl.load(steps + bar.to(tl.int64) * c.STEP_COLUMNS + STEP.vol)


@triton.jit
def step_at(steps: Pointer, bar: Value) -> Step:
    return _step(load_planes(steps + bar.to(tl.int64) * c.STEP_COLUMNS, 1, c.STEP_COLUMNS))


@triton.jit
def step_tile(steps: Pointer, bar: Value) -> Step:
    """`step_at` in one load, for lanes that feed tensor cores."""
    row = steps + bar.to(tl.int64)[:, None] * c.STEP_COLUMNS
    return _step(unstack(tl.load(row + tl.arange(0, c.STEP_COLUMNS)[None, :])))


@triton.jit
def _step(v: Values) -> Step:
    return Step(
        v[STEP.gap], v[STEP.move], v[STEP.low], v[STEP.high], v[STEP.years], v[STEP.vol], v[STEP.log_return]
    )


@triton.jit
def cost_rate(isv: Pointer) -> Value:
    return (read(isv, s.FEE_BPS) + read(isv, s.SLIPPAGE_BPS)) * c.BASIS_POINT


@triton.jit
def side_of(direction: Value, isv: Pointer) -> Value:
    """1, -1 or 0. Without `allow_short`, Short is Flat."""
    return tl.where(direction == c.LONG, 1.0, tl.where(direction == c.SHORT, -read(isv, s.ALLOW_SHORT), 0.0))


@triton.jit
def wanted_exposure(direction: Value, size: Value, exposure: Value, cap: Value, isv: Pointer) -> Value:
    """The order for a direction and a size (0 to 2). Hold trades nothing, short of the drift limit."""
    held = tl.where(tl.abs(exposure) > read(isv, s.DRIFT_LIMIT) * cap, sign(exposure) * cap, exposure)
    share = tl.where(size == 0, c.QUARTER, tl.where(size == 1, c.HALF, c.FULL))
    return tl.where(direction == c.HOLD, held, side_of(direction, isv) * share * cap)


@triton.jit
def ends_trade(exposure: Value, target: Value) -> Value:
    return (exposure != 0) & (exposure * target <= 0)


@triton.jit
def settle(exposure: Value, target: Value, stop: Value, step: Step, isv: Pointer) -> Fill:
    """Fill `target` at the next open. `stop` is the stop's price over the close, less 1."""
    gap, rate, stop_vols = step.gap, cost_rate(isv), read(isv, s.STOP_LOSS_VOLS)
    side, size, opening = sign(target), tl.abs(target), 1 + step.gap
    stop = tl.where(exposure * target <= 0, gap - side * stop_vols * step.vol * opening, stop)
    stopped = (stop_vols * size > 0) & tl.where(target > 0, step.low <= stop, step.high >= stop)
    end = tl.where(stopped, side * tl.minimum(side * gap, side * stop), step.move)
    turnover = tl.abs(target - exposure) * opening + tl.where(stopped, size * (1 + end), 0.0)
    gross, cost = exposure * gap + target * (end - gap), rate * turnover
    carry = tl.where(target > 0, read(isv, s.CARRY_LONG), read(isv, s.CARRY_SHORT)) * step.years * size
    net, ended = gross - cost - carry, ends_trade(exposure, target)
    closing = tl.where(ended, exposure * gap - rate * tl.abs(exposure) * opening, 0.0)
    ruined, closes = net <= -1, 1 + step.move
    following = tl.where(stopped | ruined, 0.0, target * closes / (1 + net))
    stop = tl.where(following != 0, (stop - step.move) / closes, 0.0)
    net = tl.maximum(net, -1.0)
    return Fill(net, gross, cost, carry, closing, turnover, following, stop, ended, stopped, ruined)


@triton.jit
def _ledger(
    exposure: Pointer,
    target: Pointer,
    stop: Pointer,
    steps: Pointer,
    isv: Pointer,
    out: Pointer,
    lanes: Value,
) -> None:
    member, isv = this_member(isv)
    lane = tl.minimum(this_tile(c.LANE_TILE), lanes - 1)
    row = member * lanes + lane
    fill = settle(
        tl.load(exposure + row), tl.load(target + row), tl.load(stop + row), step_at(steps, row), isv
    )
    for k in tl.static_range(len(fill)):
        tl.store(out + (member * len(fill) + k) * lanes + lane, fill[k].to(tl.float32))


def ledger(exposure: Tensor, target: Tensor, stop: Tensor, steps: Tensor, isv: Tensor) -> Fill:
    """`settle` on its own, as the twin has it."""
    members, lanes = exposure.shape
    out = torch.empty(members, len(Fill._fields), lanes, device=isv.device)
    steps = torch.nn.functional.pad(steps, (0, c.STEP_COLUMNS.value - steps.shape[-1]))
    inputs = (tensor.contiguous() for tensor in (exposure, target, stop, steps, isv))
    launch(_ledger, (lane_tiles(lanes), members), *inputs, out, lanes)
    return Fill(*out[:, :-3].unbind(1), *out[:, -3:].bool().unbind(1))
