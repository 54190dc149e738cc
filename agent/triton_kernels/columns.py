"""Tuples of per-lane values as the columns of one tile.

Tensor cores leave a lane's values in a layout that a store cannot use, and each change of layout costs
two barriers. Stacked, several values share one change. The stacking itself stays within each thread.
"""

import triton
import triton.language as tl


@triton.jit
def stack(values, COLUMNS: tl.constexpr):
    """[lanes, COLUMNS] in float32, padded with 0. COLUMNS is a power of two, up to 32."""
    parts = ()
    for k in tl.static_range(COLUMNS):
        parts = parts + (
            values[k].to(tl.float32) if k < len(values) else tl.zeros(values[0].shape, tl.float32),
        )
    for _ in tl.static_range(5):
        if len(parts) > 1:
            parts = _joined(parts)
    return parts[0].reshape(values[0].shape[0], COLUMNS)


@triton.jit
def _joined(parts):
    pairs = ()
    for k in tl.static_range(len(parts) // 2):
        pairs = pairs + (tl.join(parts[k], parts[k + len(parts) // 2]),)
    return pairs


@triton.jit
def unstack(tile):
    """The eight columns of a tile."""
    even, odd = tl.split(tile.reshape(tile.shape[0], 2, 2, 2))
    even, odd = tl.split(even), tl.split(odd)
    quarters = (tl.split(even[0]), tl.split(odd[0]), tl.split(even[1]), tl.split(odd[1]))
    columns = ()
    for k in tl.static_range(8):
        columns = columns + (quarters[k % 4][k // 4],)
    return columns


@triton.jit
def load_planes(first, stride, PLANES: tl.constexpr):
    """Up to eight planes, `stride` apart, at each lane's pointer."""
    plane = tl.arange(0, 8)[None, :]
    return unstack(tl.load(first[:, None] + plane * stride, mask=plane < PLANES, other=0.0))


@triton.jit
def store_planes(first, stride, values, real):
    """Up to eight values into planes `stride` apart, for the lanes that are `real`."""
    plane = tl.arange(0, 8)[None, :]
    tl.store(first[:, None] + plane * stride, stack(values, 8), mask=real[:, None] & (plane < len(values)))
