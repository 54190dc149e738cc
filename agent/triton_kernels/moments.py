"""Streaming variance and kurtosis: each batch's central moments are mixed in with weight `stream_alpha`."""

import triton
import triton.language as tl
from torch import Tensor

from agent.triton_kernels.launch import Pointer, Value, Values, is_finite, launch, read, this_member
from agent.triton_kernels.tables import c, s

BLOCK = tl.constexpr(2048)


@triton.jit
def _batch_moments(values: Pointer, count: Value) -> Values:
    """The first value, the mean's distance from it, and central moments 2 to 4.

    Distances from the first value are exact for a constant stream, and small for a large mean.
    """
    row_offsets, total = tl.load(values), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, count, BLOCK):
        index = start + tl.arange(0, BLOCK)
        total += tl.load(values + index, mask=index < count, other=row_offsets) - row_offsets
    centre = tl.sum(total) / count
    second, third, fourth = tl.zeros_like(total), tl.zeros_like(total), tl.zeros_like(total)
    for start in range(0, count, BLOCK):
        index = start + tl.arange(0, BLOCK)
        deviation = tl.where(
            index < count, tl.load(values + index, mask=index < count) - row_offsets - centre, 0.0
        )
        square = deviation * deviation
        second, third, fourth = second + square, third + square * deviation, fourth + square * square
    return row_offsets, centre, tl.sum(second) / count, tl.sum(third) / count, tl.sum(fourth) / count


@triton.jit
def _about(offset: Value, second: Value, third: Value, fourth: Value) -> Values:
    """Central moments 2 to 4, taken instead about a point `offset` below the mean."""
    square = offset * offset
    return (
        second + square,
        third + 3 * offset * second + square * offset,
        fourth + 4 * offset * third + 6 * square * second + square * square,
    )


@triton.jit
def _merge(values: Pointer, count: Value, isv: Pointer, WEIGHT: tl.constexpr, ORDERS: tl.constexpr) -> Values:
    """Update the slots from `WEIGHT` on: the weight, the mean, then `ORDERS` central moments."""
    stored = isv + WEIGHT
    alpha, mean = tl.where(tl.load(stored) > 0, read(isv, s.STREAM_ALPHA), 1.0), tl.load(stored + 1)
    third, fourth = (tl.load(stored + 3), tl.load(stored + 4)) if ORDERS == 3 else (0.0, 0.0)
    row_offsets, centre, batch_second, batch_third, batch_fourth = _batch_moments(values, count)
    delta = row_offsets - mean + centre
    old = _about(-alpha * delta, tl.load(stored + 2), third, fourth)
    new = _about((1 - alpha) * delta, batch_second, batch_third, batch_fourth)
    merged = ()
    for k in tl.static_range(3):
        merged = merged + ((1 - alpha) * old[k] + alpha * new[k],)
    finite = is_finite(merged[ORDERS - 1])
    tl.debug_barrier()  # every warp has read the old moments
    tl.store(stored, 1.0, mask=finite)
    tl.store(stored + 1, mean + alpha * delta, mask=finite)
    for k in tl.static_range(ORDERS):
        tl.store(stored + 2 + k, merged[k], mask=finite)
    return merged, finite


@triton.jit
def stream_variance(values: Pointer, count: Value, isv: Pointer) -> None:
    _merge(values, count, isv, s.ADVANTAGE_WEIGHT, 1)


@triton.jit
def stream_kurtosis(values: Pointer, count: Value, isv: Pointer) -> None:
    moments, finite = _merge(values, count, isv, s.TD_WEIGHT, 3)
    tl.store(
        isv + s.TD_KURTOSIS, moments[2] / tl.maximum(moments[0] * moments[0], c.M2_SQ_FLOOR), mask=finite
    )


@triton.jit
def _update_moments(values: Pointer, isv: Pointer, count: Value, KURTOSIS: tl.constexpr) -> None:
    member, isv = this_member(isv)
    if KURTOSIS:
        stream_kurtosis(values + member * count, count, isv)
    else:
        stream_variance(values + member * count, count, isv)


def update_variance(values: Tensor, isv: Tensor) -> None:
    """`stream_variance` on its own, as the twin has it."""
    launch(_update_moments, (1, len(isv)), values.contiguous(), isv, values.shape[1], KURTOSIS=False)


def update_kurtosis(values: Tensor, isv: Tensor) -> None:
    """`stream_kurtosis` on its own, as the twin has it."""
    launch(_update_moments, (1, len(isv)), values.contiguous(), isv, values.shape[1], KURTOSIS=True)
