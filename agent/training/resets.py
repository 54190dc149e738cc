"""The reset registry: what a fold reset and a soft reset do to each tensor of `TrainingState`.

A fold reset starts a member on its window. A soft reset restarts its lanes and keeps what it has learned.
A handler gives the tensor's new value, from the state and the tensor itself.
"""

from collections.abc import Callable
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agent import constants as c
from agent.core.members import Member
from agent.core.networks import initial_weights
from agent.core.state import TrainingState
from agent.core.windows import TrainingPlaces, ValidationLanes, training_places, validation_lanes
from agent.isv.slots import SIZE_PRIOR, SLOTS, Reset

Handler = Callable[[TrainingState, Tensor], Tensor | float]


class Entry(NamedTuple):
    """`saved` is false for what a tick writes before it reads, and for what a fold handler derives."""

    fold: Handler
    soft: Handler
    saved: bool = True


def keep(state: TrainingState, tensor: Tensor) -> Tensor:
    return tensor


def fill(value: float) -> Handler:
    return lambda state, tensor: value


def given(row: Callable[[TrainingState, Member], Any]) -> Handler:
    """Each member's row, worked out on the host. A short row is padded with 0."""

    def handler(state: TrainingState, tensor: Tensor) -> Tensor:
        rows = torch.from_numpy(np.array([row(state, member) for member in state.members]))
        return rows if rows.ndim == 1 else torch.nn.functional.pad(rows, (0, tensor.shape[1] - rows.shape[1]))

    return handler


def copy_of(name: str) -> Handler:
    return lambda state, tensor: state.tensors()[name]


def restart_lane_slots(state: TrainingState, isv: Tensor) -> Tensor:
    restarted = isv.clone()
    for slot in SLOTS.values():
        if slot.reset is Reset.LANES:
            restarted[:, slot.index].fill_(slot.default)
    return restarted


def derived(row: Callable[[TrainingState, Member], Any]) -> Entry:
    return Entry(given(row), keep, saved=False)


def _places(state: TrainingState, member: Member) -> TrainingPlaces:
    return training_places(member.windows, member.interval, state.shape.horizon)


def _lanes(member: Member) -> ValidationLanes:
    return validation_lanes(member.windows, member.interval)


def _padded(planes: Any, width: int, value: int) -> NDArray[Any]:
    planes = np.asarray(planes)
    padding = np.full((*planes.shape[:-1], width - planes.shape[-1]), value)
    return np.concatenate((planes, padding), -1)


def _start_ranges(state: TrainingState, member: Member) -> NDArray[Any]:
    """The padding lies past every row, so that no search finds it."""
    return _padded(_places(state, member).start_ranges, state.start_ranges.shape[2], np.iinfo(np.int32).max)


def _episode_weights(state: TrainingState, member: Member) -> NDArray[Any]:
    """They give each instrument equal risk, and are 1 where there is only one."""
    vol = state.market.volatilities(member)[_lanes(member).instrument]
    return _padded(vol.min(initial=inf) / vol, c.VALIDATION_LANES, 0)


def _snapshot_tick(state: TrainingState, member: Member) -> int:
    return -1 if member.snapshot_step is None else max(member.snapshot_step, 0) // state.shape.steps_per_tick


_drawn = lru_cache(256)(initial_weights)  # a sweep's trials share their seeds


def _weights(state: TrainingState, member: Member) -> tuple[Any, Any]:
    return _drawn(state.layout, member.seed, tuple(float(member.isv[slot.index]) for slot in SIZE_PRIOR))


zero = fill(0)
LEARNED = Entry(zero, keep)
SCRATCH = Entry(zero, keep, saved=False)


def _network(role: str, which: int) -> dict[str, Entry]:
    return {
        f"{role}.online": Entry(given(lambda state, member: _weights(state, member)[which]), keep),
        f"{role}.lagged": Entry(copy_of(f"{role}.online"), keep),
        f"{role}.best": Entry(copy_of(f"{role}.online"), keep),
        f"{role}.online16": Entry(copy_of(f"{role}.online"), keep, saved=False),
        f"{role}.lagged16": Entry(copy_of(f"{role}.lagged"), keep, saved=False),
        f"{role}.first": LEARNED,
        f"{role}.second": LEARNED,
        f"{role}.gradient": SCRATCH,
    }


REGISTRY: dict[str, Entry] = {  # in the order in which handlers run
    "isv": Entry(given(lambda state, member: member.isv), restart_lane_slots),
    "seed": Entry(given(lambda state, member: (member.seed ^ member.seed >> 32) % 2**32), keep),
    "row_offsets": derived(lambda state, member: state.market.row_offsets(member)),
    "start_ranges": derived(_start_ranges),
    "places": derived(lambda state, member: _places(state, member).places),
    "training_steps": derived(lambda state, member: _places(state, member).independent),
    "sparsity": derived(lambda state, member: member.sparsity or (1.0,) * state.layout.features),
    "episodes": derived(lambda state, member: _padded(_lanes(member).episodes, c.VALIDATION_LANES, 0)),
    "episode_weights": derived(_episode_weights),
    "validation_steps": derived(lambda state, member: _lanes(member).independent),
    "snapshot_tick": derived(_snapshot_tick),
    "mean": Entry(given(lambda state, member: state.market.scaler(member)[0]), keep),
    "scale": Entry(given(lambda state, member: state.market.scaler(member)[1]), keep),
    **_network("critic", 0),
    **_network("actor", 1),
    "bar": Entry(fill(-1), fill(-1)),
    "lanes": Entry(zero, zero),
    **dict.fromkeys(("tick", "collected", "best_tick", "recoveries"), LEARNED),
    **dict.fromkeys(("replay_bar", "replay_lane", "replay_sizes", "priorities", "leaves"), LEARNED),
    "best_isv": Entry(copy_of("isv"), keep),
    "best_score": Entry(fill(-inf), keep),
    **dict.fromkeys(("start_bar", "actor_batch", "rewards", "last_value", "tallies", "advantages"), SCRATCH),
    **dict.fromkeys(("ratios", "drawn", "importance", "transitions", "targets", "critic_stats"), SCRATCH),
    **dict.fromkeys(("trajectory", "validation_sums"), SCRATCH),
}


def fold_reset(state: TrainingState, saved: dict[str, Tensor] | None = None) -> None:
    """Start every member on its window, or put back what `saved_tensors` gave."""
    tensors = state.tensors()
    for name, entry in REGISTRY.items():
        tensor = tensors[name]
        value = saved[name] if saved is not None and entry.saved else entry.fold(state, tensor)
        if isinstance(value, Tensor):
            tensor.copy_(value)
        else:
            tensor.fill_(value)


def soft_reset(state: TrainingState, chosen: Tensor) -> None:
    """Restart the lanes of the chosen members (bool [members]), with no sync."""
    tensors = state.tensors()
    for name, entry in REGISTRY.items():
        value = entry.soft(state, tensors[name])
        if value is not tensors[name]:
            put(tensors[name], chosen, value)


def put(tensor: Tensor, chosen: Tensor, value: Tensor | float) -> None:
    """Overwrite the chosen members' rows, with no sync."""
    tensor.copy_(torch.where(chosen.view(-1, *[1] * (tensor.ndim - 1)), value, tensor))


def saved_tensors(state: TrainingState) -> dict[str, Tensor]:
    """All that is needed to go on from here."""
    return {name: tensor for name, tensor in state.tensors().items() if REGISTRY[name].saved}
