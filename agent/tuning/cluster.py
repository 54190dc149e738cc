"""Runs groups as Ray tasks. Code, bars and scores travel through Ray, so the nodes share no disk.

Import it only inside `connection.connect`, which must set Ray's environment before Ray is imported.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import ray

from agent.backend import choose
from agent.data.universe import Universe
from agent.errors import IsvAgentError, RunError, SettingsError
from agent.io.progress import Observer
from agent.study.fit import Engine
from agent.study.record import Record
from agent.tuning.connection import last_line
from agent.tuning.groups import Bench
from agent.tuning.sealed import sealed_test
from agent.tuning.trials import Group, Score, Trial

RETRIES = 3  # of a task whose worker or node dies
POLL_SECONDS = 5


def _task(work: Callable[[Bench, Any], Any], bars: Universe, record: Record, trials: Group | Trial) -> Any:
    engine = Engine(choose(record.config.train.device))
    return work(Bench.of(bars, record, lambda _: engine), trials)


class RayRunner:
    """A group takes one GPU if the cluster has any, else one CPU."""

    def __init__(self, seen: Universe, record: Record, observer: Observer) -> None:
        self._observer = observer
        config = record.config
        device = config.train.device
        self.on_gpu = device != "cpu" and self._available("GPU") > 0
        if device.startswith("cuda") and not self.on_gpu:
            raise SettingsError(f"train.device is {device}, but no node of the Ray cluster has a GPU.")
        self._resource = "GPU" if self.on_gpu else "CPU"
        self.workers = self._available(self._resource)
        if not self.workers:
            raise RunError("No node of the Ray cluster offers a CPU or a GPU. Add one with `ray start`.")
        # Ray shows a task its own GPU alone. A GPU's worker is used once, since the next may get another.
        config = config.updated({"train.device": device.partition(":")[0] if self.on_gpu else "cpu"})
        self._record = replace(record, config=config)
        needs: Any = {"num_gpus": 1, "num_cpus": 0, "max_calls": 1} if self.on_gpu else {"num_cpus": 1}
        self._remote = ray.remote(max_retries=RETRIES, **needs)(_task)
        self._seen = ray.put(seen)

    def score(self, groups: Sequence[Group]) -> Iterator[tuple[Group, list[Score]]]:
        tasks = {self._remote.remote(Bench.score, self._seen, self._record, group): group for group in groups}
        while tasks:
            task = self._wait(list(tasks))
            group = tasks.pop(task)
            yield group, self._scores(task, group)

    def test(self, bars: Universe, trial: Trial) -> dict[str, Any]:
        with _explained():
            return ray.get(self._wait([self._remote.remote(sealed_test, bars, self._record, trial)]))

    def _scores(self, task: Any, group: Group) -> list[Score]:
        with _explained():
            try:
                return ray.get(task)
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                if len(group) == 1 and group[0].number == 0:
                    raise
        if len(group) == 1:
            return [Score(error=f"Its worker died {RETRIES + 1} times, perhaps for lack of memory.")]
        alone = {one[0].number: scores[0] for one, scores in self.score([[trial] for trial in group])}
        return [alone[trial.number] for trial in group]

    def _wait(self, tasks: list[Any]) -> Any:
        """The first task to finish. Ray waits in silence for a node that it lacks, so say so."""
        with _explained():
            while not (ready := ray.wait(tasks, timeout=POLL_SECONDS)[0]):
                if not self._available(self._resource):
                    self._observer.warn(f"The Ray cluster has no {self._resource} left. Waiting for a node.")
        return ready[0]

    def _available(self, resource: str) -> int:
        return sum(int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"])


@contextmanager
def _explained() -> Iterator[None]:
    """Ray's errors as ours. Those that reach here are the cluster's or the sweep's, and no trial's."""
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        if isinstance(cause, IsvAgentError):
            raise cause from None
        raise RunError(
            f"The Ray cluster failed: {last_line(cause)} Each node needs this Python and Ray, and "
            "isv-agent's dependencies. Run the same command to go on."
        ) from None
