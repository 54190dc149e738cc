"""What holds for every controller, and lets a CUDA graph replay them side by side."""

from math import inf, nan

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from agent.controllers import schedules, updates
from agent.isv.slots import SLOTS, controller_outputs
from tests.controllers.rows import LOUD, TARGETS, rows, same_bits, started

each = pytest.mark.parametrize("name", updates())


def own(name):
    return [slot.index for slot in SLOTS.values() if slot.writer == name]


def changed(name, isv):
    """Which slots of each member an update changes."""
    before = isv.clone()
    updates()[name](isv)
    return [row.nonzero().flatten().tolist() for row in isv.view(torch.int32) != before.view(torch.int32)]


def test_every_output_has_its_controller():
    assert {slot.writer for slot in SLOTS.values()} == {*updates(), "user", "signals", "schedules"}


@each
def test_it_writes_its_own_slots_unless_that_member_is_pinned(name):
    others = {f"pin_{other}": 1 for other in updates() if other != name}
    assert changed(name, started(LOUD, LOUD | {f"pin_{name}": 1}, LOUD | others)) == [
        own(name),
        [],
        own(name),
    ]


@each
def test_a_missing_or_non_finite_signal_changes_nothing(name):
    members = [dict.fromkeys(LOUD, value) for value in (0, nan, inf, -inf)]
    assert changed(name, started(*members)) == [[]] * 4


@each
def test_one_bad_signal_never_reaches_an_output(name):
    isv = started(*(LOUD | {signal: value} for signal in LOUD for value in (0, nan, inf, -inf, 3e38, 1e-44)))
    updates()[name](isv)
    for slot in controller_outputs()[name]:
        values = isv[:, slot.index]
        assert ((values == values.clamp(slot.low, slot.high)) | ((values == 0) & slot.unset)).all()


@each
def test_it_reads_no_other_output_and_no_other_member(name):
    alone, crowded = started(LOUD), started(LOUD, LOUD)
    crowded[1] = nan
    crowded[0, [index for other in (*updates(), "schedules") if other != name for index in own(other)]] = nan
    for isv in (alone, crowded):
        updates()[name](isv)
    assert same_bits(alone[0, own(name)], crowded[0, own(name)])


def test_the_schedules_write_only_their_slots():
    isv = rows(TARGETS)
    before = isv.clone()
    schedules.update(isv, torch.tensor(0.5))
    assert (isv != before)[0].nonzero().flatten().tolist() == own("schedules")


class OnlyOnTheDevice(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        assert all(x.is_meta for x in (*args, result) if isinstance(x, torch.Tensor)), op
        return result


@each
def test_it_needs_neither_the_values_nor_a_host_tensor(name):
    isv = torch.empty(3, 512, device="meta")  # a meta tensor has no values, so a branch on one raises
    with OnlyOnTheDevice():
        updates()[name](isv)
