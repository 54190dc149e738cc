"""Orders, and the steps and terms that the ledger needs to fill them."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from agent.core.records import Fill, LedgerTerms
from agent.dataset.steps import Step
from agent.triton_kernels import memory
from agent.triton_kernels.columns import store_planes
from agent.triton_kernels.launch import Pointer, Value, lane_tiles, launch, read, sign, this_member, this_tile
from agent.triton_kernels.ledger import settle
from agent.triton_kernels.tables import ROW_OFFSETS, STEP, c, s


@triton.jit
def interval_of(isv: Pointer) -> Value:
    """The bars in a training step."""
    return tl.maximum(read(isv, s.INTERVAL), 1.0).to(tl.int32)


@triton.jit
def own_steps(steps: Pointer, row_offsets: Pointer, member: Value) -> Pointer:
    """The table of the member's market, at its interval."""
    return steps + tl.load(row_offsets + member * ROW_OFFSETS.PLANES + ROW_OFFSETS.steps) * c.STEP_COLUMNS


@triton.jit
def vol_at(steps: Pointer, bar: Value) -> Value:
    return tl.load(steps + bar.to(tl.int64) * c.STEP_COLUMNS + STEP.vol)


@triton.jit
def prefetch_step(steps: Pointer, bar: Value) -> None:
    memory.prefetch(steps + bar.to(tl.int64) * c.STEP_COLUMNS)


@triton.jit
def step_at(steps: Pointer, bar: Value) -> Step:
    row, columns = steps + bar.to(tl.int64) * c.STEP_COLUMNS, ()
    for first in tl.static_range(0, STEP.PLANES, 4):
        four = memory.load_four(row + first)
        for k in tl.static_range(4):
            if first + k < STEP.PLANES:
                columns = columns + (four[k],)
    return Step(*columns)  # type: ignore[call-arg]


@triton.jit
def lane_terms(isv: Pointer) -> LedgerTerms:
    """A step's volatility grows with the root of its interval, and the distance to a stop must not."""
    return LedgerTerms(
        rate=(read(isv, s.FEE_BPS) + read(isv, s.SLIPPAGE_BPS)) * c.BASIS_POINT,
        carry_long=read(isv, s.CARRY_LONG),
        carry_short=read(isv, s.CARRY_SHORT),
        stop_vols=read(isv, s.STOP_LOSS_VOLS) / tl.sqrt(tl.maximum(read(isv, s.INTERVAL), 1.0)),
    )


@triton.jit
def side_of(direction: Value, isv: Pointer) -> Value:
    """1, -1 or 0. Without `allow_short`, Short is Flat."""
    return tl.where(direction == c.LONG, 1.0, tl.where(direction == c.SHORT, -read(isv, s.ALLOW_SHORT), 0.0))


@triton.jit
def wanted_exposure(direction: Value, size: Value, exposure: Value, isv: Pointer) -> Value:
    """The order for a direction and a size (0 to 2). Hold trades nothing, short of the drift limit."""
    held = tl.where(tl.abs(exposure) > read(isv, s.DRIFT_LIMIT), sign(exposure), exposure)
    share = tl.where(size == 0, c.QUARTER, tl.where(size == 1, c.HALF, c.FULL))
    return tl.where(direction == c.HOLD, held, side_of(direction, isv) * share)


@triton.jit
def _fill_orders(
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
    step, terms = step_at(steps, row), lane_terms(isv)
    fill = settle(tl.load(exposure + row), tl.load(target + row), tl.load(stop + row), step, terms)
    store_planes(out + member * len(fill) * lanes + lane, lanes, fill)


def fill_orders(exposure: Tensor, target: Tensor, stop: Tensor, steps: Tensor, isv: Tensor) -> Fill:
    """`settle` on its own, for the oracle tests."""
    members, lanes = exposure.shape
    out = torch.empty(members, len(Fill._fields), lanes, device=isv.device)
    steps = torch.nn.functional.pad(steps, (0, c.STEP_COLUMNS.value - steps.shape[-1]))
    inputs = (tensor.contiguous() for tensor in (exposure, target, stop, steps, isv))
    launch(_fill_orders, (lane_tiles(lanes), members), *inputs, out, lanes)
    fill = Fill(*out.unbind(1))
    return fill._replace(ended=fill.ended.bool(), stopped=fill.stopped.bool(), ruined=fill.ruined.bool())
