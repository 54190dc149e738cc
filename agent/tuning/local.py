"""Runs groups one after another in this process, with checkpoints, so that a kill costs little of one."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from agent.backend import Backend
from agent.config import Config
from agent.data.bars import Bars
from agent.data.features import prepare
from agent.errors import RunError
from agent.io.checkpoints import Checkpoints
from agent.io.interrupts import deferred_stop
from agent.io.progress import Observer
from agent.training.population import Population
from agent.tuning.groups import Bench
from agent.tuning.journal import make_folder, remove_folder
from agent.tuning.sealed import sealed_test
from agent.tuning.trials import Group, Score, Trial

# A GPU's checkpoint is large, and on a fast card a group ends before the first one is due.
SECONDS_BETWEEN_CHECKPOINTS = 25.0
GO_ON = "Run the same command to go on."


class LocalRunner:
    """`progress` is told how many of the trials in hand are done, fractions included."""

    workers = 1

    def __init__(
        self,
        seen: Bars,
        config: Config,
        backend: Backend,
        folder: Path,
        observer: Observer,
        progress: Callable[[float], None],
    ) -> None:
        self.on_gpu = backend.device.type == "cuda"
        self._bench = Bench(seen, prepare(seen), config, backend, self._fit)
        self._folder = folder
        self._observer = observer
        self._progress = progress
        self._in_hand = 1

    def score(self, groups: Sequence[Group]) -> Iterator[tuple[Group, list[Score]]]:
        for group in groups:
            self._in_hand = len(group)
            yield group, self._bench.score(group)
            remove_folder(self._folder)  # the scores are on the disk by now

    def test(self, bars: Bars, trial: Trial) -> dict[str, Any]:
        self._in_hand = 1
        result = sealed_test(replace(self._bench, bars=bars, market=prepare(bars)), trial)
        remove_folder(self._folder)
        return result

    def _fit(self, population: Population, name: str) -> None:
        folder = self._folder / name
        if stored := Checkpoints(folder).latest(self._observer.warn):
            population.load_state_dict({key: torch.from_numpy(array) for key, array in stored[0].items()})
            self._observer.note(f"Resuming {name} from step {population.step:,}.")
        del stored
        due = None
        with deferred_stop() as stop:
            while not (population.done or stop):
                population.advance()
                self._progress(self._in_hand * population.progress)
                due = due or time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS  # compiling is not counted
                if time.monotonic() >= due and not (population.done or stop):
                    _save(population, folder)
                    due = None
            if stop:
                _save(population, folder)
                self._observer.note(f"Saved the trials in hand at step {population.step:,}. {GO_ON}")
        if stop:  # the caller's own signal handler has returned
            raise RunError(f"A signal stopped the sweep. {GO_ON}")


def _save(population: Population, folder: Path) -> None:
    try:
        make_folder(folder)
        Checkpoints(folder).save({name: value.numpy() for name, value in population.state_dict().items()}, {})
    except RunError as error:
        raise RunError(f"{error} Finished trials are intact. {GO_ON}") from None
