"""Prioritised replay (Schaul et al., 2016) over integer priorities, whose sums are exact in any order."""

import numpy as np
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
    shape, leaves = state.shape, state.leaves.numpy()
    ends = leaves.cumsum(1, np.int64)
    total, member = ends[:, -1:], np.arange(len(ends))[:, None]
    offsets = random.bits(state, range(c.REPLAY_STREAM, c.REPLAY_STREAM + 1), shape.batch)[:, 0]
    marks = (np.arange(shape.batch) * total + ((offsets >> 8) * total >> 24)) // shape.batch
    leaf = np.array([own.searchsorted(sought, "right") for own, sought in zip(ends, marks, strict=True)])
    within = torch.from_numpy(marks - (ends - leaves)[member, leaf])
    rows = torch.from_numpy(state.priorities.numpy().reshape(len(ends), -1, c.REPLAY_LEAF)[member, leaf])
    drawn = torch.searchsorted(rows.cumsum(2), within[..., None], right=True)[..., 0]
    drawn += torch.from_numpy(leaf * c.REPLAY_LEAF)
    filled = ((state.tick[:, None] + 1) * shape.steps_per_tick).clamp_max(shape.replay)
    state.drawn.copy_(drawn)
    state.importance.copy_(
        torch.from_numpy(total).float() / filled.float() / state.priorities.gather(1, drawn)
    )
