"""Runs a compiled function for each member and each tile of its rows, as a GPU runs a kernel's grid."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, wraps
from itertools import repeat
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from agent import constants as c
from agent.core.cpu import run_all, training_threads
from agent.core.state import TrainingState, tiles
from agent.isv.slots import ISV_SIZE, SLOTS
from agent.jit import in_place

Array: TypeAlias = NDArray[Any]
Slots: TypeAlias = Any  # one member's ISV as a record, with a field for each slot: `isv.gamma`
Tasks: TypeAlias = list[Callable[[], None]]  # that may run side by side
Launches: TypeAlias = Iterator[Tasks]  # that run in turn

# Rows that go through a network together, and have one partial gradient. Tiles never depend on the members
# or the threads, so neither does any result.
TILE = c.ROW_TILE
_TASKS_A_THREAD = 3  # for each after the first: more would balance better, but each takes the GIL

_RECORD = np.dtype(
    {
        "names": list(SLOTS),
        "formats": [np.float32] * len(SLOTS),
        "offsets": [4 * slot.index for slot in SLOTS.values()],
        "itemsize": 4 * ISV_SIZE,
    }
)


def by_name(isv: Tensor) -> Array:
    """A view of the ISV tensor that holds one `Slots` for each member."""
    return isv.numpy().view(_RECORD)[:, 0]


def stage(launches: Callable[..., Launches]) -> Callable[..., None]:
    """Make a stage of the tick from a function that yields its launches.

    As with a CUDA graph, that function runs once for a state, and its tasks are replayed from then on.
    """
    recorded: WeakKeyDictionary[TrainingState, dict[Any, list[Tasks]]] = WeakKeyDictionary()

    @wraps(launches)
    def run(state: TrainingState, *arguments: Any) -> None:
        own = recorded.setdefault(state, {})
        if arguments not in own:
            own[arguments] = list(launches(state, *arguments))
        for tasks in own[arguments]:
            run_all(tasks)

    return run


def each_member(function: Callable[..., None], *arguments: Any) -> Tasks:
    """A call for each member. All share a number or a tuple, and take their own row of anything else.

    Where that row is one value, such as `tick`, it comes as an array of one, so that it stays up to date.
    """
    return [partial(function, *own) for own in _by_member(arguments)]


def each_tile(function: Callable[..., None], rows: int, *arguments: Any) -> Tasks:
    """The same, with `rows` split among the threads. Its `start` and `stop` come before the arguments.

    A call is given whole tiles, and loops over them without the GIL.
    """
    members = list(_by_member(arguments))
    runs = tiles(1 + _TASKS_A_THREAD * (training_threads() - 1), len(members))
    length = TILE * tiles(rows, runs * TILE)
    bounds = [(start, min(start + length, rows)) for start in range(0, rows, length)]
    return [partial(function, *run, *own) for own in members for run in bounds]


def _by_member(arguments: Iterable[Any]) -> Iterable[tuple[Any, ...]]:
    def rows(argument: Any) -> Iterable[Any]:
        if isinstance(argument, int | float | tuple):
            return repeat(argument)
        own = argument.numpy() if isinstance(argument, Tensor) else argument
        return own[:, None] if isinstance(own, np.ndarray) and own.ndim == 1 else own

    return zip(*map(rows, arguments), strict=False)


@in_place
def store(planes: Array, column: int, record: tuple[float, ...]) -> None:
    """Write a record whose fields are all float64 into [fields, columns]."""
    for plane in range(len(record)):
        planes[plane, column] = record[plane]


@in_place
def clip(x: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    return low if x < low else high if x > high else x
