"""The evaluated account's cap: fractional Kelly from its closed trades, after a warm-up set by conviction."""

import triton
import triton.language as tl

from agent.core.records import Kelly
from agent.triton_kernels.launch import Pointer, Value, read
from agent.triton_kernels.tables import c, s


@triton.jit
def record_trade(sums: Kelly, closed: Value, unit: Value, isv: Pointer) -> Kelly:
    """Add a trade's return, per unit of its cap and in volatilities, to the running sums."""
    keep, new = tl.where(closed, 1 - read(isv, s.KELLY_ALPHA), 1.0), closed.to(unit.dtype)
    unit = tl.where(closed, unit, 0.0)
    return Kelly(
        trades=sums.trades + new,
        weight=keep * sums.weight + new,
        wins=keep * sums.wins + (unit > 0).to(unit.dtype),
        gains=keep * sums.gains + tl.maximum(unit, 0.0),
        losses=keep * sums.losses + tl.maximum(-unit, 0.0),
    )


@triton.jit
def warming_up(sums: Kelly, isv: Pointer) -> Value:
    return sums.trades < read(isv, s.KELLY_MIN_TRADES)


@triton.jit
def _at_least(x: Value, FLOOR: tl.constexpr) -> Value:
    return tl.maximum(x, tl.full((), FLOOR, x.dtype))  # a bare constant would be rounded to float32


@triton.jit
def kelly_cap(sums: Kelly, conviction: Value, vol: Value, isv: Pointer) -> Value:
    """The cap of a trade that opens now. It never sees the Hold floor: conviction comes from e_dir."""
    most, floor = read(isv, s.MAX_EXPOSURE), read(isv, s.KELLY_WARMUP_FLOOR)
    win_rate, mean_gain = (
        sums.wins / _at_least(sums.weight, c.TINY),
        sums.gains / _at_least(sums.wins, c.TINY),
    )
    mean_loss = _at_least(sums.losses / _at_least(sums.weight - sums.wins, c.TINY), c.EPS_PNL)
    risked = win_rate - (1 - win_rate) / _at_least(mean_gain / mean_loss, c.TINY)
    exposure = read(isv, s.KELLY_FRACTION) * risked / (mean_loss * vol)
    settled = tl.minimum(tl.maximum(exposure, most * c.MIN_CAP_SHARE), most)
    return tl.where(warming_up(sums, isv), most * (floor + (1 - floor) * conviction), settled)
