"""Where each training lane begins a tick."""

import numpy as np

from agent import constants as c
from agent.core.records import LANE, START_RANGE
from agent.core.state import TrainingState
from agent.jit import in_place
from agent.reference.launch import Array, Slots, Tasks, by_name, each_member
from agent.reference.orders import interval_of
from agent.reference.random import bits, uniform


@in_place
def _last_at_most(keys: Array, value: int) -> int:
    """The index of the last key that is at most `value`, or 0."""
    low, high = 0, len(keys)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if keys[middle] <= value else (low, middle)
    return low


@in_place
def _place_lanes(
    slots: Array,
    seed: Array,
    tick: Array,
    start_ranges: Array,
    places: Array,
    horizon: int,
    bars: Array,
    lanes: Array,
    start_bar: Array,
) -> None:
    isv = slots[0]
    for lane in range(len(bars)):
        start_bar[lane] = bar = np.int64(bars[lane])
        own = _last_at_most(start_ranges[START_RANGE.first], -1 - bar if bar < 0 else bar)
        restless = uniform(bits(seed[0], tick[0], np.int64(c.MOVE_STREAM), lane)) * isv.lane_bars < horizon
        if restless or not start_ranges[START_RANGE.first, own] <= bar <= start_ranges[START_RANGE.last, own]:
            place = bits(seed[0], tick[0], np.int64(c.PLACE_STREAM), lane) % places[0]
            new = _last_at_most(start_ranges[START_RANGE.places_before], place)
            start_bar[lane] = (
                start_ranges[START_RANGE.first, new] + place - start_ranges[START_RANGE.places_before, new]
            )
            if new != own:
                for plane in (LANE.exposure, LANE.stop, LANE.held, LANE.pnl):
                    lanes[plane, lane] = 0


def place_lanes(state: TrainingState) -> Tasks:
    """Write `start_bar`, each lane's first bar.

    A lane moves at random, at its window's end, and after ruin. It lands evenly on the places of all the
    windows, and keeps its position only within one instrument.
    """
    windows = state.start_ranges, state.places, state.shape.horizon
    return each_member(
        _place_lanes,
        by_name(state.isv),
        state.seed,
        state.tick,
        *windows,
        state.bar,
        state.lanes,
        state.start_bar,
    )


@in_place
def bar_of_step(step: int, start_bar: Array, isv: Slots) -> int:
    """The bar of one of this tick's steps, which are numbered by lane within each bar."""
    ahead = step // len(start_bar)
    return start_bar[step - ahead * len(start_bar)] + ahead * interval_of(isv)
