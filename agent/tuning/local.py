"""Runs groups one after another in this process, with checkpoints, so that a kill costs little of one."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from agent.backend import Backend
from agent.dataset.universe import Universe
from agent.io.checkpoints import Checkpoints
from agent.io.progress import Observer
from agent.study.fit import Engine
from agent.study.record import Record
from agent.tuning.groups import Bench
from agent.tuning.sealed import sealed_test
from agent.tuning.trials import Group, Score, Trial

GO_ON = "Run the same command to go on."


class LocalRunner:
    """`progress` is told how many of the trials in hand are done, fractions included."""

    workers = 1

    def __init__(
        self,
        seen: Universe,
        record: Record,
        backend: Backend,
        folder: Path,
        observer: Observer,
        progress: Callable[[float], None],
    ) -> None:
        self.on_gpu = backend.device.type == "cuda"
        self._bench = Bench.of(seen, record, self._engine)
        self._backend, self._record = backend, record
        self._folder = folder
        self._observer = observer
        self._progress = progress
        self._in_hand = 1

    def score(self, groups: Sequence[Group]) -> Iterator[tuple[Group, list[Score]]]:
        for group in groups:
            self._in_hand = len(group)
            yield group, self._bench.score(group)
            shutil.rmtree(self._folder, ignore_errors=True)  # the scores are on the disk by now

    def test(self, bars: Universe, trial: Trial) -> dict[str, Any]:
        self._in_hand = 1
        result = sealed_test(Bench.of(bars, self._record, self._engine), trial)
        shutil.rmtree(self._folder, ignore_errors=True)
        return result

    def _engine(self, name: str) -> Engine:
        def progress(stage: str, share: float) -> None:
            if stage == "Training":
                self._progress(self._in_hand * share)

        return Engine(self._backend, self._observer, Checkpoints(self._folder / name), GO_ON, progress)
