"""What every kernel needs: its member, a slot's value, and a launch that fails in plain words."""

import threading
from typing import Any, TypeAlias

import torch
import triton
import triton.language as tl
from triton.runtime import cache
from triton.runtime.errors import OutOfResources

from agent.core.state import TrainingState
from agent.errors import SettingsError
from agent.triton_kernels.tables import DIGEST, c

COMPILED = tl.constexpr(not triton.knobs.runtime.interpret)  # the interpreter has no assembly or libdevice
INPUT_BLOCK = tl.constexpr(32)  # columns: a cache line, and four rows to a thread however wide the inputs
LEAST_SHARED = 99 * 1024  # bytes, as on a GeForce card
SHARED_BESIDE_WEIGHTS = 36 * 1024
# Triton 3.6 loads each kernel's launcher as a C module, all under one name. Two threads that do so at once
# can be handed each other's.
_ONE_AT_A_TIME = threading.Lock()

# For annotations. A `Value` is a scalar or a tile, and `Values` a tuple of values or pointers.
Pointer: TypeAlias = tl.tensor
Value: TypeAlias = tl.tensor
Values: TypeAlias = tl.tuple


@triton.jit
def isv_row(isv: Pointer, member: Value) -> Pointer:
    tl.static_assert(DIGEST != "")
    return isv + member * c.ISV_SIZE


@triton.jit
def this_member(isv: Pointer) -> Values:
    """This program's member, in 64 bits so that no offset overflows, and its ISV row."""
    member = tl.program_id(1).to(tl.int64)
    return member, isv_row(isv, member)


@triton.jit
def this_tile(TILE: tl.constexpr) -> Value:
    return tl.program_id(0) * TILE + tl.arange(0, TILE)


@triton.jit
def read(isv: Pointer, slot: tl.constexpr) -> Value:
    """The compiler takes it for arithmetic, and moves it out of loops. Not for a slot once written."""
    if COMPILED:
        return tl.inline_asm_elementwise("ld.global.f32 $0, [$1];", "=f,l", [isv + slot], tl.float32, True, 1)
    else:
        return tl.load(isv + slot)


@triton.jit
def is_finite(x: Value) -> Value:
    return tl.abs(x) < float("inf")


@triton.jit
def sign(x: Value) -> Value:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@triton.jit
def clip(x: Value, low: Value, high: Value) -> Value:
    return tl.minimum(tl.maximum(x, low), high)


def identify_compiler() -> None:
    """Triton hashes its own files, once, before it looks in its cache. Another release may do without."""
    if hasattr(cache, "triton_key"):
        cache.triton_key()


def shared_memory(device: torch.device) -> int:
    """The bytes that one program may have. What only stands in for a card is taken for the smallest."""
    if device.type != "cuda" or triton.knobs.runtime.override_arch:
        return LEAST_SHARED
    card: Any = torch.cuda.get_device_properties(device)
    return card.shared_memory_per_block_optin


def input_sizes(state: TrainingState) -> dict[str, int]:
    """BLOCKS: how many blocks of columns the features and the account's inputs fill."""
    used = state.layout.features + c.ACCOUNT_INPUTS.value
    return {"INPUTS": state.layout.inputs, "BLOCKS": triton.cdiv(used, INPUT_BLOCK.value)}


def network_sizes(state: TrainingState) -> dict[str, Any]:
    """The constants of a kernel that runs the critic. STREAM: its weights cannot all stay on the chip."""
    layout = state.layout
    needed = 2 * (layout.critic_size + layout.actor_size) + SHARED_BESIDE_WEIGHTS
    return input_sizes(state) | {"WIDTH": layout.width, "STREAM": needed > shared_memory(state.isv.device)}


def lane_tiles(lanes: int) -> int:
    return triton.cdiv(lanes, c.LANE_TILE.value)


def launch(kernel: Any, grid: tuple[int, ...], *args: Any, num_warps: int = 4, **constants: Any) -> None:
    """Axis 0 of `grid` is the tile and axis 1 the member. By default no loop is pipelined."""
    options = {"num_warps": num_warps, "num_stages": 1, **constants}
    try:
        kernel.run(*args, grid=grid, warmup=True, **options)  # compiles, and loads nothing
        with _ONE_AT_A_TIME:
            kernel[grid](*args, **options)
    except OutOfResources as error:
        raise SettingsError(
            f"The networks do not fit this card's {error.name}. Use a smaller --model.hidden or fewer "
            "--data.features, or train with --train.device=cpu."
        ) from error
