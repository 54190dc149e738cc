"""Runs a compiled function for each member and each tile of its rows, as a GPU runs a kernel's grid."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from agent.core.cpu import run_all
from agent.isv.slots import ISV_SIZE, SLOTS
from agent.jit import inner

Array: TypeAlias = NDArray[Any]
Slots: TypeAlias = Any  # one member's ISV as a record, with a field for each slot: `isv.gamma`

# Rows that go through a network together: enough for BLAS, and few enough for a core's cache.
# Tiles never depend on the members or the threads, so neither does any result.
TILE = 128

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


def launch(function: Callable[..., None], *arguments: Any) -> None:
    """Call it for each member. An argument has an entry for each, or all share it: a number or a tuple."""
    run_all([partial(function, *own) for own in _by_member(arguments)])


def launch_tiles(function: Callable[..., None], rows: int, tile: int, *arguments: Any) -> None:
    """The same for each tile of `rows`. The tile's `start` and `stop` come before the arguments."""
    bounds = [(start, min(start + tile, rows)) for start in range(0, rows, tile)]
    run_all([partial(function, *tile, *own) for own in _by_member(arguments) for tile in bounds])


def _by_member(arguments: Iterable[Any]) -> Iterable[tuple[Any, ...]]:
    arrays = (one.numpy() if isinstance(one, Tensor) else one for one in arguments)
    return zip(
        *(repeat(one) if isinstance(one, int | float | tuple) else one for one in arrays), strict=False
    )


@inner
def store(planes: Array, column: int, record: tuple[float, ...]) -> None:
    """Write a record whose fields are all float64 into [fields, columns]."""
    for plane in range(len(record)):
        planes[plane, column] = record[plane]


@inner
def clip(x: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    return low if x < low else high if x > high else x
