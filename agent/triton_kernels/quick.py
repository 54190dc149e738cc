"""Arithmetic in one or two instructions, for float32.

The usual division, exp and log guard against subnormal numbers with branches, which a lone warp waits for.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from agent.triton_kernels.launch import COMPILED, Value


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


@triton.jit
def relu(x: Value) -> Value:
    """Of a product's result, rounded to float16: one instruction for two values."""
    if COMPILED:
        code: tl.constexpr = "cvt.rn.relu.f16x2.f32 $0, $2, $1;"
        return tl.inline_asm_elementwise(code, "=r,f,f", [x], tl.float16, is_pure=True, pack=2)
    else:
        return tl.maximum(x, 0.0).to(tl.float16)


@triton.jit
def to_half(x: Value) -> Value:
    """Rounded to float16. It is called impure, or Triton would work out `x` again for each product."""
    if COMPILED:
        code: tl.constexpr = "cvt.rn.f16x2.f32 $0, $2, $1;"
        return tl.inline_asm_elementwise(code, "=r,f,f", [x], tl.float16, is_pure=False, pack=2)
    else:
        return x.to(tl.float16)


@triton.jit
def _own(own: Value, other: Value) -> Value:
    return own


@triton.jit
def any_of_equals(x: Value) -> Value:
    """Drop the last axis, along which `x` does not change. It takes no instruction."""
    return tl.reduce(x, -1, _own) if COMPILED else tl.max(x, -1)
