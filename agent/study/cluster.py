"""The one way of sending work to Ray. Code, bars and results travel through it, so the nodes share no disk.

Import it only inside `connection.joined`, which must set Ray's environment before Ray is imported.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import ray

from agent.backend import choose
from agent.errors import IsvAgentError, RunError, SettingsError
from agent.io.progress import Observer
from agent.study.connection import last_line

RETRIES = 3  # of a task whose worker or node dies
POLL_SECONDS = 1

Task: TypeAlias = Any


class WorkerDiedError(RunError):
    """A task's worker died on every try."""


def _task(work: Callable[..., Any], device: str, *arguments: Any) -> Any:
    return work(choose(device), *arguments)


class Cluster:
    """A task takes one GPU if the cluster has any, else one CPU. go_on: tells the user how to resume."""

    def __init__(self, device: str, observer: Observer, go_on: str) -> None:
        self._observer, self._go_on = observer, go_on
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
        self._remote = ray.remote(max_retries=RETRIES, **needs)(_task)

    def __str__(self) -> str:
        return f"{self.workers:,} {self._resource}{'s' * (self.workers > 1)} of a Ray cluster"

    def share(self, value: Any) -> Any:
        """An argument for many tasks, which each node fetches once. Its arrays arrive read-only."""
        return ray.put(value)

    def start(self, work: Callable[..., Any], *arguments: Any) -> Task:
        """`work(backend, *arguments)` on some worker."""
        return self._remote.remote(work, self._device, *arguments)

    def poll(self, tasks: Sequence[Task]) -> Task | None:
        """A task that has ended, if one does within a second."""
        try:
            ended = ray.wait(list(tasks), timeout=POLL_SECONDS)[0]
        except ray.exceptions.RayError as error:
            raise self._explained(error) from None
        if not ended and not _available(self._resource):  # Ray would wait for a node in silence
            self._observer.warn(f"The Ray cluster has no {self._resource} left. Waiting for a node.")
        return ended[0] if ended else None

    def wait(self, tasks: Sequence[Task]) -> Task:
        """The first of the tasks to end."""
        while (ended := self.poll(tasks)) is None:
            pass
        return ended

    def result(self, task: Task) -> Any:
        try:
            return ray.get(self.wait([task]))
        except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
            raise WorkerDiedError(
                f"A Ray worker died {RETRIES + 1} times, perhaps for lack of memory. {self._go_on}"
            ) from None
        except ray.exceptions.RayError as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> IsvAgentError:
        cause = getattr(error, "cause", None) or error
        if isinstance(cause, IsvAgentError):
            return cause
        return RunError(
            f"The Ray cluster failed: {last_line(cause)} Each node needs this Python and Ray, and "
            f"isv-agent's dependencies. {self._go_on}"
        )


def _available(resource: str) -> int:
    return sum(int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"])
