"""Division, exp and log in one or two instructions, for float32. Float64 keeps the exact ones.

The usual ones guard against subnormal numbers with branches, which a lone warp must wait for.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from agent.triton_kernels.launch import Value

COMPILED = tl.constexpr(not triton.knobs.runtime.interpret)  # the interpreter has no libdevice


@triton.jit
def over(x: Value, y: Value) -> Value:
    """x / y, to two units in the last place."""
    if COMPILED and y.dtype == tl.float32:
        quotient = x * libdevice.fast_dividef(tl.full(y.shape, 1, tl.float32), y)
    else:
        quotient = x / y
    return quotient


@triton.jit
def exp(x: Value) -> Value:
    return libdevice.fast_expf(x) if COMPILED and x.dtype == tl.float32 else tl.exp(x)


@triton.jit
def log(x: Value) -> Value:
    """To 4e-7 near 1, and to three units in the last place elsewhere."""
    return libdevice.fast_logf(x) if COMPILED and x.dtype == tl.float32 else tl.log(x)
