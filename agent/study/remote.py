"""A population whose groups train as an executor's tasks. Its checkpoints are those of a local one."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

from agent.backend import Backend, choose
from agent.core.market import Market
from agent.core.members import Member
from agent.core.shape import Shape
from agent.core.state import tiles
from agent.io.storage import Arrays
from agent.study.executor import Executor, Task
from agent.study.fit import Engine
from agent.training.population import GPU_GROUP, Population, cpu_group

_FINISHED = "finished."


class RemotePopulation(Population):
    """Every worker gets a group, if there are enough members."""

    def __init__(
        self,
        executor: Executor,
        markets: Sequence[Market],
        members: Sequence[Member],
        shape: Shape,
        steps: int,
        backend: Backend,
        diagnostics: bool,
    ) -> None:
        group = min(tiles(len(members), executor.workers), GPU_GROUP if executor.on_gpu else cpu_group(shape))
        super().__init__(markets, members, shape, steps, choose("cpu"), diagnostics, group)
        self.backend_name = backend.name
        self._collecting = self._collect(executor, (shape, steps, diagnostics))

    def advance(self) -> None:
        began = time.perf_counter()
        next(self._collecting, None)
        self.train_seconds += time.perf_counter() - began

    def load_state_dict(self, saved: dict[str, Tensor]) -> None:
        """A group that was under way on this machine starts again."""
        kept = {name: tensor for name, tensor in saved.items() if name.startswith(_FINISHED)}
        super().load_state_dict(kept | {"group": torch.tensor(self.group)})

    def _collect(self, executor: Executor, training: tuple[Shape, int, bool]) -> Iterator[None]:
        """Starts the groups that are left, and keeps their results in order, whichever ends first."""
        firsts = range(self._trained, len(self._members), self.group)
        groups = (self._members[first : first + self.group] for first in firsts)
        tasks = [Task("", list, partial(_train, members, *training)) for members in groups]
        waiting: dict[int, Arrays] = {}
        for ended in executor.poll(tasks, self._markets, None, lambda _: None):
            for index, future in ended:
                self.backend_name, steps, waiting[firsts[index]] = future.result()
                self.trained_steps += steps
            while results := waiting.pop(self._trained, None):
                self._finished.append({name: torch.tensor(array) for name, array in results.items()})
            yield


def _train(
    members: Sequence[Member],
    shape: Shape,
    steps: int,
    diagnostics: bool,
    engine: Engine,
    markets: Sequence[Market],
) -> tuple[str, int, Arrays]:
    assert engine.backend is not None
    population = Population(markets, members, shape, steps, engine.backend, diagnostics)
    while not population.done:
        population.advance()
    state = population.state_dict().items()
    results = {name.removeprefix(_FINISHED): one.numpy() for name, one in state if name.startswith(_FINISHED)}
    return engine.backend.name, population.trained_steps, results
