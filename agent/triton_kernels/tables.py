"""The constants (`c`) and the slots' indices (`s`) as compile-time values, under their usual names.

A kernel may read only `tl.constexpr` globals, or attributes of a module. Triton's cache key does not cover
such attributes, so every kernel also names `DIGEST`: a changed table is never met by a stale binary.
"""

import hashlib
from types import ModuleType

import triton.language as tl

from agent import constants
from agent.isv import slots

_CONSTANTS = {name: value for name, value in vars(constants).items() if name.isupper()} | {
    "ISV_SIZE": slots.ISV_SIZE,
    # Both pairs of caps have these bounds.
    "LEAST_POS_CAP": slots.REWARD_POS_CAP.low,
    "MOST_POS_CAP": slots.REWARD_POS_CAP.high,
    "LEAST_NEG_CAP": slots.REWARD_NEG_CAP.low,
    "MOST_NEG_CAP": slots.REWARD_NEG_CAP.high,
}
_INDICES = {name: slot.index for name, slot in vars(slots).items() if isinstance(slot, slots.Slot)}


def _module(name: str, values: dict[str, object]) -> ModuleType:
    module = ModuleType(f"{__name__}.{name}")
    vars(module).update({key: tl.constexpr(value) for key, value in values.items()})
    return module


c, s = _module("c", dict(_CONSTANTS)), _module("s", dict(_INDICES))
DIGEST = tl.constexpr(hashlib.sha256(repr((_CONSTANTS, _INDICES)).encode()).hexdigest())
