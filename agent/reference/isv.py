"""Reading the ISV in the twins."""

from torch import Tensor

from agent.isv.slots import Slot


def read(isv: Tensor, slot: Slot) -> Tensor:
    """A [members, 1] view of one slot, which broadcasts over lanes or rows."""
    return isv[:, slot.index : slot.index + 1]
