"""Runs a sweep's groups as Ray tasks. Import it only inside `connection.joined`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from agent.backend import Backend
from agent.dataset.universe import Universe
from agent.study.cluster import RETRIES, Cluster, Task, WorkerDiedError
from agent.study.fit import Engine
from agent.study.record import Record
from agent.tuning.groups import Bench
from agent.tuning.sealed import sealed_test
from agent.tuning.trials import Group, Score, Trial


def _on_a_bench(
    backend: Backend, work: Callable[[Bench, Any], Any], bars: Universe, record: Record, trials: Group | Trial
) -> Any:
    return work(Bench.of(bars, record, lambda _: Engine(backend)), trials)


class RayRunner:
    def __init__(self, cluster: Cluster, seen: Universe, record: Record) -> None:
        self.on_gpu, self.workers = cluster.on_gpu, cluster.workers
        self._cluster, self._seen, self._record = cluster, cluster.share(seen), record

    def score(self, groups: Sequence[Group]) -> Iterator[tuple[Group, list[Score]]]:
        tasks = {self._start(Bench.score, self._seen, group): group for group in groups}
        while tasks:
            task = self._cluster.wait(list(tasks))
            group = tasks.pop(task)
            yield group, self._scores(task, group)

    def test(self, bars: Universe, trial: Trial) -> dict[str, Any]:
        return self._cluster.result(self._start(sealed_test, bars, trial))

    def _start(self, work: Callable[[Bench, Any], Any], bars: Any, trials: Group | Trial) -> Task:
        return self._cluster.start(_on_a_bench, work, bars, self._record, trials)

    def _scores(self, task: Task, group: Group) -> list[Score]:
        try:
            return self._cluster.result(task)
        except WorkerDiedError:
            if len(group) == 1 and group[0].number == 0:
                raise
        if len(group) == 1:
            return [Score(error=f"Its worker died {RETRIES + 1} times, perhaps for lack of memory.")]
        alone = {one[0].number: scores[0] for one, scores in self.score([[trial] for trial in group])}
        return [alone[trial.number] for trial in group]
