"""Division, exp and log in one or two instructions, for float32.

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
    return x * libdevice.fast_dividef(tl.full(y.shape, 1, tl.float32), y) if COMPILED else x / y


@triton.jit
def exp(x: Value) -> Value:
    return libdevice.fast_expf(x) if COMPILED else tl.exp(x)


@triton.jit
def log(x: Value) -> Value:
    """To 4e-7 near 1, and to three units in the last place elsewhere."""
    return libdevice.fast_logf(x) if COMPILED else tl.log(x)
