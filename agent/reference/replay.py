"""Prioritised replay (Schaul et al., 2016) over integer priorities, whose sums are exact in any order."""

import torch
from torch import Tensor

from agent import constants as c
from agent.core.state import State
from agent.isv import slots as s
from agent.reference import random
from agent.reference.isv import read


def fresh_rows(state: State) -> Tensor:
    """Where this tick's steps lie in the ring, [members, horizon * lanes]."""
    count = state.shape.steps_per_tick
    return (state.tick[:, None] * count + torch.arange(count, device=state.tick.device)) % state.shape.replay


def set_priorities(state: State, rows: Tensor, priorities: Tensor) -> None:
    """Rows may repeat, with equal priorities. Their leaves' sums follow."""
    state.priorities.scatter_(1, rows, priorities)
    torch.sum(state.priorities.unflatten(1, (-1, c.REPLAY_LEAF)), 2, dtype=torch.int32, out=state.leaves)


def renew(state: State) -> None:
    """Give the rows that this tick's rollout writes the priority of a new row."""
    rows = fresh_rows(state)
    set_priorities(state, rows, torch.full_like(rows, c.PRIORITY_UNIT, dtype=torch.int32))


def priority_of(error: Tensor, isv: Tensor) -> Tensor:
    """The priority for an absolute TD error [members, rows]."""
    value = c.PRIORITY_UNIT * (error + read(isv, s.PRIORITY_FLOOR)) ** read(isv, s.PER_ALPHA)
    return (value.nan_to_num(1) + 0.5).clamp(1, c.MAX_PRIORITY).int()


def sample(state: State) -> None:
    """Draw one row from each equal share of the total priority. Writes `drawn` and `importance`."""
    shape, ends = state.shape, state.leaves.cumsum(1)
    total = ends[:, -1:]
    offsets = random.bits(state.seed, state.tick, range(c.REPLAY_STREAM, c.REPLAY_STREAM + 1), shape.batch)[
        :, 0
    ]
    shares = torch.arange(shape.batch, device=total.device) * total
    marks = (shares + ((offsets >> 8) * total >> 24)) // shape.batch
    leaf = torch.searchsorted(ends, marks, right=True)
    marks = marks - (ends - state.leaves).gather(1, leaf)
    rows = state.priorities.unflatten(1, (-1, c.REPLAY_LEAF)).gather(
        1, leaf[..., None].expand(-1, -1, c.REPLAY_LEAF)
    )
    drawn = leaf * c.REPLAY_LEAF + torch.searchsorted(rows.cumsum(2), marks[..., None], right=True)[..., 0]
    filled = ((state.tick[:, None] + 1) * shape.steps_per_tick).clamp_max(shape.replay)
    state.drawn.copy_(drawn)
    state.importance.copy_(total.float() / filled.float() / state.priorities.gather(1, drawn))
