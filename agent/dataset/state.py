"""What every stage's state has in common: a named tuple of arrays, whose last axis is the instrument."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

StageState = TypeVar("StageState", bound=tuple[Any, ...])


def resumed(state: StageState | None, instruments: int, initial: Callable[[], StageState]) -> StageState:
    """A copy of `state` to work on. Instruments that have joined since come last, and start as `initial`."""
    if state is None:
        return initial()
    if state[0].shape[-1] == instruments:
        return type(state)(*[array.copy() for array in state])
    pairs = zip(state, initial(), strict=True)
    return type(state)(*[np.concatenate((old, new[..., old.shape[-1] :]), -1) for old, new in pairs])
