"""Where each training lane begins a tick. Each tensor is [members, lanes]."""

import torch
from torch import Tensor

from agent import constants as c
from agent.core.records import Lane, Span
from agent.core.state import State
from agent.isv import slots as s
from agent.reference import random
from agent.reference.isv import read


def _last_at_most(keys: Tensor, values: Tensor) -> Tensor:
    """The index of the last key that is at most each value, or 0."""
    return (torch.searchsorted(keys.contiguous(), values.int(), right=True) - 1).clamp_min_(0)


def place_lanes(state: State) -> tuple[Tensor, Lane]:
    """Each lane's first row, and its account.

    A lane moves at random, at its window's end, and after ruin. It lands evenly on the places of all the
    windows, and keeps its position only within one instrument.
    """
    spans, bar = Span(*state.spans.unbind(1)), state.bar
    bits = random.bits(state.seed, state.tick, range(c.MOVE_STREAM, c.PLACE_STREAM + 1), state.shape.lanes)
    restless = random.uniform(bits[:, 0]) * read(state.isv, s.LANE_BARS) < state.shape.horizon
    own = _last_at_most(spans.first, torch.where(bar < 0, -1 - bar, bar))
    moves = restless | (bar < spans.first.gather(1, own)) | (bar > spans.last.gather(1, own))
    place = bits[:, 1] % state.places[:, None]
    new = _last_at_most(spans.places_before, place)
    first = torch.where(moves, (spans.first - spans.places_before).gather(1, new) + place, bar)

    lane, leaves = Lane(*state.lanes.unbind(1)), moves & (new != own)
    flat = {name: getattr(lane, name).masked_fill(leaves, 0) for name in ("exposure", "stop", "held", "pnl")}
    return first, lane._replace(**flat)
