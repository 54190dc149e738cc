"""A population whose groups train as Ray tasks. Its checkpoints are those of one that trains here."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from agent.backend import Backend, choose
from agent.core.market import Market
from agent.core.members import Member
from agent.core.shape import Shape
from agent.core.state import tiles
from agent.io.storage import Arrays
from agent.training.population import GPU_GROUP, Population, cpu_group

if TYPE_CHECKING:
    from agent.study.cluster import Cluster, Task

_FINISHED = "finished."


class RemotePopulation(Population):
    """Every worker gets a group, if there are members enough."""

    def __init__(
        self,
        cluster: "Cluster",
        markets: Sequence[Market],
        members: Sequence[Member],
        shape: Shape,
        steps: int,
        backend: Backend,
        diagnostics: bool,
    ) -> None:
        group = min(tiles(len(members), cluster.workers), GPU_GROUP if cluster.on_gpu else cpu_group(shape))
        super().__init__(markets, members, shape, steps, choose("cpu"), diagnostics, group)
        self.backend_name = backend.name
        self._cluster, self._terms = cluster, (shape, steps, diagnostics)
        self._tasks: dict[Task, int] = {}  # each with the number of its first member
        self._early: dict[int, Arrays] = {}  # the results of groups that wait for those before them

    def advance(self) -> None:
        began = time.perf_counter()
        if not self._tasks:
            self._start()
        if (task := self._cluster.poll(list(self._tasks))) is not None:
            self.backend_name, steps, self._early[self._tasks.pop(task)] = self._cluster.result(task)
            self.trained_steps += steps
        while results := self._early.pop(self._trained, None):
            self._finished.append({name: torch.tensor(array) for name, array in results.items()})
        self.train_seconds += time.perf_counter() - began

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        """A group that was under way on this machine starts again."""
        kept = {name: tensor for name, tensor in saved.items() if name.startswith(_FINISHED)}
        super().load_state_dict(kept | {"group": torch.tensor(self.group)})

    def _start(self) -> None:
        markets = self._cluster.share(self._markets)
        for first in range(self._trained, len(self._members), self.group):
            members = self._members[first : first + self.group]
            self._tasks[self._cluster.start(_train, markets, members, *self._terms)] = first


def _train(
    backend: Backend,
    markets: Sequence[Market],
    members: Sequence[Member],
    shape: Shape,
    steps: int,
    diagnostics: bool,
) -> tuple[str, int, Arrays]:
    population = Population(markets, members, shape, steps, backend, diagnostics)
    while not population.done:
        population.advance()
    state = population.state_dict().items()
    results = {name.removeprefix(_FINISHED): one.numpy() for name, one in state if name.startswith(_FINISHED)}
    return backend.name, population.trained_steps, results
