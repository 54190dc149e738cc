"""Where each training lane begins a tick."""

import triton
import triton.language as tl

from agent.core.records import Lane
from agent.triton_kernels.launch import Pointer, Value, Values, read
from agent.triton_kernels.random import bits, uniform
from agent.triton_kernels.tables import START_RANGE, c, s


@triton.jit
def _last_at_most(keys: Pointer, width: Value, value: Value) -> Value:
    """The index of the last key that is at most `value`, or 0. `width` is a power of two."""
    index = tl.zeros_like(value)
    while width > 1:
        width = width // 2
        index = tl.where(tl.load(keys + index + width) <= value, index + width, index)
    return index


@triton.jit
def place_lanes(
    bar: Value,
    account: Lane,
    start_ranges: Pointer,
    width: Value,
    places: Value,
    seed: Value,
    tick: Value,
    lane: Value,
    horizon: Value,
    isv: Pointer,
) -> Values:
    """Each lane's first row, and its account. The twin states the rule."""
    firsts, lasts, before = (
        start_ranges + width * START_RANGE.first,
        start_ranges + width * START_RANGE.last,
        start_ranges + width * START_RANGE.places_before,
    )
    restless = uniform(seed, tick, c.MOVE_STREAM, lane) * read(isv, s.LANE_BARS) < horizon
    own = _last_at_most(firsts, width, tl.where(bar < 0, -bar - 1, bar))
    moves = restless | (bar < tl.load(firsts + own)) | (bar > tl.load(lasts + own))
    place = (bits(seed, tick, c.PLACE_STREAM, lane) % places.to(tl.uint32)).to(tl.int32)
    new = _last_at_most(before, width, place)
    first = tl.where(moves, tl.load(firsts + new) + place - tl.load(before + new), bar)

    leaves = moves & (new != own)
    return first, Lane(
        exposure=tl.where(leaves, 0.0, account.exposure),
        stop=tl.where(leaves, 0.0, account.stop),
        held=tl.where(leaves, 0.0, account.held),
        pnl=tl.where(leaves, 0.0, account.pnl),
        streak=account.streak,
        cooldown=account.cooldown,
    )
