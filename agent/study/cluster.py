"""The executor on Ray. Code, bars and results all travel through Ray, so the nodes need share no disk."""

import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import ray

from agent.backend import Backend, choose
from agent.errors import RunError, SettingsError
from agent.io.formats import plural
from agent.io.journal import Journal
from agent.io.progress import Observer
from agent.study.connection import last_line
from agent.study.executor import Executor, Task, WorkerDiedError, attempt, settled
from agent.study.fit import Engine
from agent.study.remote import RemotePopulation

RETRIES = 3  # of a task whose worker or node dies
POLL_SECONDS = 1


class RayExecutor(Executor):
    """A task takes one GPU if the cluster has any, else one CPU. It has no checkpoints."""

    def __init__(self, device: str, backend: Backend | None, observer: Observer, go_on: str) -> None:
        super().__init__(backend, observer, go_on)
        self.on_gpu = device != "cpu" and _available("GPU") > 0
        if device.startswith("cuda") and not self.on_gpu:
            raise SettingsError(f"train.device is {device}, but no node of the Ray cluster has a GPU.")
        self._resource = "GPU" if self.on_gpu else "CPU"
        self.workers = _available(self._resource)
        if not self.workers:
            raise RunError("No node of the Ray cluster offers a CPU or a GPU. Add one with `ray start`.")
        # Ray shows a task its own GPU alone. A GPU's worker is used once, since the next may get another.
        self._device = device.partition(":")[0] if self.on_gpu else "cpu"
        needs: Any = {"num_gpus": 1, "num_cpus": 0, "max_calls": 1} if self.on_gpu else {"num_cpus": 1}
        self._remote = ray.remote(max_retries=RETRIES, **needs)(_on_worker)

    def __str__(self) -> str:
        return f"{plural(self.workers, self._resource)} of a Ray cluster"

    def engine(self, **options: Any) -> Engine:
        return super().engine(population=partial(RemotePopulation, self), **options)

    def poll(
        self, tasks: Sequence[Task], shared: Any, journal: Journal | None, show: Callable[[float], None]
    ) -> Iterator[list[tuple[int, Future[Any]]]]:
        stored = ray.put(pickle.dumps(shared, pickle.HIGHEST_PROTOCOL))  # Ray's own arrays are read-only
        running = {self._remote.remote(task, self._device, stored): k for k, task in enumerate(tasks)}
        try:
            while running:
                ended = ray.wait(list(running), timeout=POLL_SECONDS)[0]
                if not ended and not _available(self._resource):  # Ray would wait for a node in silence
                    self.observer.warn(f"The Ray cluster has no {self._resource} left. Waiting for a node.")
                yield [(running.pop(reference), self._result(reference)) for reference in ended]
        except ray.exceptions.RayError as error:
            raise RunError(
                f"The Ray cluster failed: {last_line(error)} Each node needs this Python and Ray, and "
                f"isv-agent's dependencies. {self.go_on}"
            ) from None

    def _result(self, reference: Any) -> Future[Any]:
        try:
            return settled(*ray.get(reference))
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
            died = f"A Ray worker died {RETRIES + 1} times, perhaps for lack of memory. {self.go_on}"
            return settled(None, WorkerDiedError(died))


def _on_worker(task: Task, device: str, shared: bytes) -> tuple[Any, Exception | None]:
    result, error = attempt(task, Engine(choose(device)), lambda: task.prepare(pickle.loads(shared)))
    if error is not None:  # a traceback does not pickle
        error.add_note("".join(["On a Ray worker:\n", *traceback.format_tb(error.__traceback__)]))
    return result, error


def _available(resource: str) -> int:
    return sum(int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"])
