"""A group of members on a CPU, shared among processes of one thread each.

A tick is hundreds of small operations. Threads would meet after each of them, which gains little on idle
cores and is several times slower than one thread on shared ones. Processes meet once a slice.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from agent.core.device_market import device_bytes
from agent.core.members import Member
from agent.data.features import Market
from agent.io.memory import free_memory
from agent.training.child import Child
from agent.training.parts import InParts
from agent.training.trainer import Trainer

MOST_PROCESSES = 16
PROCESS_STEPS = 2**20  # a process repays its start with about this much work
PROCESS_BYTES = 2**30  # its libraries and its members, without the bars
FREE_SHARE = 0.5  # of the host's memory


def processes_for(markets: Sequence[Market], members: Sequence[Member], inputs: int, steps: int) -> int:
    """How many should share the members, this one included. PyTorch's count of threads is the limit."""
    arrays = {id(array): array.nbytes for market in markets for array in (market.features, market.steps)}
    each = PROCESS_BYTES + sum(arrays.values()) + device_bytes(markets, members, inputs)
    affordable = min(len(members) * steps // PROCESS_STEPS, 1 + int(FREE_SHARE * free_memory() / each))
    return max(min(torch.get_num_threads(), MOST_PROCESSES, len(members), affordable), 1)


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class InProcesses(InParts):
    """The first members are `own`, and the rest are the children's, in order."""

    def __init__(self, own: Trainer, children: Sequence[Child], size: int) -> None:
        super().__init__(own, size)
        self._children = children

    def run(self, ticks: int) -> None:
        with one_thread():
            self._everywhere("run", ticks)

    def _everywhere(self, method: str, *arguments: Any) -> list[Any]:
        for child in self._children:
            child.ask(method, *arguments)
        return [getattr(self._first, method)(*arguments), *(child.answer() for child in self._children)]
