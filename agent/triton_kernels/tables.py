"""The constants (`c`), the slots' indices (`s`) and the records' plane numbers, as compile-time values.

A kernel may read only `tl.constexpr` globals, or attributes of a module. Triton's cache key does not cover
such attributes, so every kernel also names `DIGEST`: a changed table is never met by a stale binary.
"""

import hashlib
from types import ModuleType
from typing import Any

import triton.language as tl

from agent import constants
from agent.core import records
from agent.dataset import steps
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


def _planes(record: Any) -> ModuleType:
    """Each field's number, and their count as `PLANES`."""
    numbers = {name: number for number, name in enumerate(record._fields)}
    return _module("planes", numbers | {"PLANES": len(numbers)})


c, s = _module("c", dict(_CONSTANTS)), _module("s", dict(_INDICES))
STEP, LANE = _planes(steps.STEP), _planes(records.LANE)
ROW_OFFSETS, START_RANGE, EPISODE = (
    _planes(records.ROW_OFFSETS),
    _planes(records.START_RANGE),
    _planes(records.EPISODE),
)
POSITION, TRAJECTORY, ACTOR_BATCH = (
    _planes(records.POSITION),
    _planes(records.TRAJECTORY),
    _planes(records.ACTOR_BATCH),
)
COMPONENTS, TALLIES = _planes(records.COMPONENTS), _planes(records.TALLIES)
TRANSITION, CRITIC_STATS = _planes(records.TRANSITION), _planes(records.CRITIC_STATS)
VALIDATION_SUMS = _planes(records.VALIDATION_SUMS)

_KINDS = steps.Step, *vars(records).values()
_FIELDS = [kind._fields for kind in _KINDS if hasattr(kind, "_fields")]
DIGEST = tl.constexpr(hashlib.sha256(repr((_CONSTANTS, _INDICES, _FIELDS)).encode()).hexdigest())
