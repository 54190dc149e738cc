"""A group of members on a CPU, shared among processes of one thread each.

A tick is hundreds of small operations. Threads would meet after each of them, which gains little on idle
cores and is several times slower than one thread on shared ones. Processes meet once a slice.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from agent.core.device_market import device_bytes
from agent.core.market import Market
from agent.core.members import Member
from agent.io.memory import free_memory
from agent.training.child import Child
from agent.training.trainer import Trainer, member_axis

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


def shares(
    members: Sequence[Member], saved: dict[str, Tensor] | None, processes: int
) -> Iterator[tuple[Sequence[Member], dict[str, Tensor] | None]]:
    """Nearly equal runs of the members, each with its part of what a trainer saved."""
    count = min(processes, len(members))
    for first, stop in pairwise(len(members) * k // count for k in range(count + 1)):
        own = {
            name: whole.narrow(member_axis(name), first, stop - first).clone()
            for name, whole in (saved or {}).items()
        }
        yield members[first:stop], own or None


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class SharedTrainer:
    """A `Trainer` of `size` members. The first are `own`, and the rest are the children's, in order."""

    def __init__(self, own: Trainer, children: Sequence[Child], size: int) -> None:
        self._own, self._children, self.size = own, children, size

    @property
    def tick(self) -> int:
        return self._own.tick

    @property
    def done(self) -> bool:
        return self._own.done

    def run(self, ticks: int) -> None:
        with one_thread():
            self._everywhere("run", ticks)

    def state_dict(self) -> dict[str, Tensor]:
        parts = self._everywhere("state_dict")
        return {name: torch.cat([part[name] for part in parts], member_axis(name)) for name in parts[0]}

    def results(self) -> dict[str, Tensor]:
        parts = self._everywhere("results")
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def _everywhere(self, method: str, *arguments: Any) -> list[Any]:
        for child in self._children:
            child.ask(method, *arguments)
        return [getattr(self._own, method)(*arguments), *(child.answer() for child in self._children)]
