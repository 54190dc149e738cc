"""Where each training lane begins a tick. Each array is [members, lanes]."""

import numpy as np

from agent import constants as c
from agent.core.records import Lane, Span
from agent.core.state import State
from agent.isv import slots as s
from agent.reference import random
from agent.reference.arrays import Array
from agent.reference.isv import read


def _last_at_most(keys: Array, values: Array) -> Array:
    """The index of the last key that is at most each value, or 0."""
    return np.maximum(
        [own.searchsorted(sought, "right") - 1 for own, sought in zip(keys, values, strict=True)], 0
    )


def place_lanes(state: State) -> tuple[Array, Lane]:
    """Each lane's first row, and its account.

    A lane moves at random, at its window's end, and after ruin. It lands evenly on the places of all the
    windows, and keeps its position only within one instrument.
    """
    spans, bar = Span(*state.spans.numpy().swapaxes(0, 1)), state.bar.numpy()
    bits = random.bits(state, range(c.MOVE_STREAM, c.PLACE_STREAM + 1), state.shape.lanes)
    restless = random.uniform(bits[:, 0]) * read(state.isv.numpy(), s.LANE_BARS) < state.shape.horizon
    member, own = np.arange(len(bar))[:, None], _last_at_most(spans.first, np.where(bar < 0, -1 - bar, bar))
    moves = restless | (bar < spans.first[member, own]) | (bar > spans.last[member, own])
    place = bits[:, 1] % state.places.numpy()[:, None]
    new = _last_at_most(spans.places_before, place)
    first = np.where(moves, (spans.first - spans.places_before)[member, new] + place, bar)

    lane, leaves = Lane(*state.lanes.numpy().swapaxes(0, 1)), moves & (new != own)
    flat = {name: np.where(leaves, 0, getattr(lane, name)) for name in ("exposure", "stop", "held", "pnl")}
    return first, lane._replace(**flat)
