"""How a wanted value becomes an output: the sentinel, the bootstrap, the blend and the pin."""

import torch
from torch import Tensor

from agent.isv import slots as s


def observed(signal: Tensor) -> Tensor:
    """Where a signal that cannot really be 0 has arrived: it is finite and above 0."""
    return signal.nan_to_num(0.0, 0.0, 0.0) > 0


def measured(signal: Tensor) -> Tensor:
    """Where a signal that may really be 0, such as a share, can be used: it is finite and not negative."""
    return signal.nan_to_num(-1.0, -1.0, -1.0) >= 0


def unpinned(isv: Tensor, output: s.Slot, seen: Tensor) -> Tensor:
    """Where `seen` ([members]) holds and the pin of the output's controller is 0."""
    return seen > isv[:, s.SLOTS[f"pin_{output.writer}"].index]  # only 1 > 0: one op in place of two


def start(isv: Tensor) -> None:
    """The first emit: every output still at the sentinel 0 takes its bootstrap slot's value."""
    for output in s.SLOTS.values():
        if output.bootstrap:
            _store(isv, output, isv[:, output.index])


def emit(isv: Tensor, output: s.Slot, wanted: Tensor, seen: Tensor) -> None:
    """Move `output` toward `wanted` ([members]) for the members whose signal was `seen`.

    An output that still equals its bootstrap slot takes `wanted` as it is. Any other moves
    `controller_blend` of the way. Where `seen` is false, `wanted` may hold anything.
    """
    previous = isv[:, output.index]
    value = torch.lerp(previous, wanted, isv[:, s.CONTROLLER_BLEND.index])
    if output.bootstrap:
        value = torch.where(previous == isv[:, output.bootstrap.index], wanted, value)
    _store(isv, output, torch.where(unpinned(isv, output, seen), value, previous))


def _store(isv: Tensor, output: s.Slot, value: Tensor) -> None:
    """Write `value`, unless the output is at the sentinel: then its bootstrap comes first."""
    if output.bootstrap:
        value = torch.where(isv[:, output.index] == 0, isv[:, output.bootstrap.index], value)
    isv[:, output.index].copy_(value)
