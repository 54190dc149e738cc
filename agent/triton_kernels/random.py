"""Counter-based random numbers: a hash of the member's seed, the tick, a stream and an index.

Two multiplications a number, where Philox takes twenty, and the twin draws the same ones.
"""

import triton
import triton.language as tl

from agent.triton_kernels.launch import Value
from agent.triton_kernels.tables import c


@triton.jit
def _mix(x: Value) -> Value:
    x = (x ^ (x >> 16)) * tl.full((), c.MIX_FIRST, tl.uint32)
    x = (x ^ (x >> 15)) * tl.full((), c.MIX_SECOND, tl.uint32)
    return x ^ (x >> 16)


@triton.jit
def bits(seed: Value, tick: Value, stream: Value, index: Value) -> Value:
    """32 random bits for each index."""
    golden = tl.full((), c.GOLDEN, tl.uint32)
    key = _mix(_mix(seed.to(tl.uint32)) ^ _mix((tick * c.STREAMS + stream).to(tl.uint32) + golden))
    return _mix(key + index.to(tl.uint32) * golden)


@triton.jit
def uniform(seed: Value, tick: Value, stream: Value, index: Value) -> Value:
    """Floats in [0, 1)."""
    return (bits(seed, tick, stream, index) >> 8).to(tl.float32) * (1 / 16777216)
