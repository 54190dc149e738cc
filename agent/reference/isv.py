"""Reading the ISV in the twins."""

from typing import TypeVar

from torch import Tensor

from agent.isv.slots import Slot
from agent.reference.arrays import Array

Table = TypeVar("Table", Tensor, Array)


def read(isv: Table, slot: Slot) -> Table:
    """A [members, 1] view of one slot, which broadcasts over lanes or rows."""
    return isv[:, slot.index : slot.index + 1]
