"""Tuples of per-lane values: as the columns of one tile, and as planes in memory."""

import triton
import triton.language as tl

from agent.triton_kernels import memory
from agent.triton_kernels.launch import Pointer, Value, Values


@triton.jit
def stack(values: Values, COLUMNS: tl.constexpr) -> Value:
    """[lanes, COLUMNS] in float32, padded with 0. COLUMNS is a power of two, up to 32."""
    parts = ()
    for k in tl.static_range(COLUMNS):
        parts = parts + (
            values[k].to(tl.float32) if k < len(values) else tl.zeros(values[0].shape, tl.float32),
        )
    for _ in tl.static_range(5):
        if len(parts) > 1:
            parts = _joined(parts)
    return parts[0].reshape(values[0].shape[0], COLUMNS)  # type: ignore[misc]


@triton.jit
def _joined(parts: Values) -> Values:
    pairs = ()
    for k in tl.static_range(len(parts) // 2):
        pairs = pairs + (tl.join(parts[k], parts[k + len(parts) // 2]),)
    return pairs


@triton.jit
def unstack(tile: Value) -> Values:
    """A tile's eight columns."""
    return _halved(_halved(tl.split(tile.reshape(tile.shape[0], 2, 2, 2))))


@triton.jit
def _halved(parts: Values) -> Values:
    evens, odds = (), ()
    for k in tl.static_range(len(parts)):
        even, odd = tl.split(parts[k])
        evens, odds = evens + (even,), odds + (odd,)
    return evens + odds


@triton.jit
def load_planes(first: Pointer, stride: Value, PLANES: tl.constexpr) -> Values:
    """A tuple of planes that lie `stride` apart."""
    planes = ()
    for k in tl.static_range(PLANES):
        planes = planes + (tl.load(first + k * stride),)
    return planes


@triton.jit
def store_planes(first: Pointer, stride: Value, values: Values) -> None:
    for k in tl.static_range(len(values)):
        memory.store(first, values[k])
        first += stride
