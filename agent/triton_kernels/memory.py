"""Loads and stores by the thread that needs, or holds, each value.

Tensor cores leave a tile in a layout that `tl.load` and `tl.store` do not use, and each change of layout goes
through shared memory, between two barriers. To Triton these functions are arithmetic, which suits any layout.
"""

import triton
import triton.language as tl

from agent.triton_kernels.launch import COMPILED, Pointer, Value, Values


@triton.jit
def load_four(first: Pointer) -> Values:
    """Four float32 in a row, aligned to 16 bytes, from a table that no kernel writes."""
    if COMPILED:
        code: tl.constexpr = "ld.global.v4.f32 {$0, $1, $2, $3}, [$4];"
        return tl.inline_asm_elementwise(
            code,
            "=f,=f,=f,=f,l",
            [first],
            (tl.float32, tl.float32, tl.float32, tl.float32),
            is_pure=True,
            pack=1,
        )
    else:
        return tl.load(first), tl.load(first + 1), tl.load(first + 2), tl.load(first + 3)


@triton.jit
def store(place: Pointer, value: Value) -> None:
    """Of 8 or 32 bits. There is no mask: a row that pads a tile must repeat a real one."""
    value = value.to(place.dtype.element_ty)
    if not COMPILED:
        tl.store(place, value)
    elif value.dtype.primitive_bitwidth == 8:
        _run("st.global.b8 [$1], $2;", "=r,l,r", [place, value.to(tl.int32)])
    else:
        _run("st.global.b32 [$1], $2;", "=r,l,r", [place, value.to(tl.int32, bitcast=True)])


@triton.jit
def prefetch(place: Pointer) -> None:
    """Begin to bring each place into the cache. Nothing waits for it."""
    if COMPILED:
        _run("prefetch.global.L1 [$1];", "=r,l", [place])


@triton.jit
def _run(code: tl.constexpr, constraints: tl.constexpr, operands: Values) -> None:
    tl.inline_asm_elementwise(code, constraints, operands, tl.int32, is_pure=False, pack=1)
