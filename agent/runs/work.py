"""The long stages of a study, training and testing. Both save checkpoints, and start from the last one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import torch

from agent.backend import Backend
from agent.config import Config
from agent.data.features import Market
from agent.errors import RunError
from agent.evaluation.accounts import run_accounts
from agent.evaluation.track import Track
from agent.runs.checkpoints import Checkpoints
from agent.runs.observer import Observer
from agent.runs.signals import deferred_stop
from agent.runs.storage import Arrays
from agent.training.members import History, Member, Policies, Trained
from agent.training.population import Population

# With one slice of work and the save itself, a kill then repeats under 30 s.
SECONDS_BETWEEN_CHECKPOINTS = 15.0


@dataclass(frozen=True)
class Outcome:
    """backend and steps_per_s are those of the process that finished training. tracks: the tests so far."""

    trained: Trained
    step: int
    backend: str
    steps_per_s: float
    resumed_from_step: int
    tracks: list[Track] = field(default_factory=list)


class Work:
    def __init__(
        self, market: Market, members: Sequence[Member], checkpoints: Checkpoints, observer: Observer
    ) -> None:
        self._market, self._members = market, list(members)
        self._checkpoints, self._observer = checkpoints, observer
        self._saved_at = time.monotonic()

    def finish(self, config: Config, backend: Backend) -> Outcome:
        """Every member trained, and those with a test window tested."""
        outcome = self._train(config, backend)
        self._test(outcome, backend)
        return outcome

    def _train(self, config: Config, backend: Backend) -> Outcome:
        arrays, facts = self._checkpoints.latest(self._observer.warn) or ({}, {"step": 0})
        start = facts["step"]
        if arrays:
            self._observer.note(f"Resuming from step {start:,}.")
        if "tested" in facts:
            return _unpack(arrays, facts)
        population = Population(self._market, self._members, config.model, config.train.steps, backend)
        if arrays:
            population.load_state_dict({name: torch.from_numpy(arrays.pop(name)) for name in list(arrays)})
        self._saved_at = time.monotonic()
        with deferred_stop() as stop:
            self._advance(population, stop)
            if population.done:
                speed = population.trained_steps / max(population.train_seconds, 1e-9)
                outcome = Outcome(population.result(), population.step, backend.name, speed, start)
                self._save(*_pack(outcome))  # without the replay rings, so a short run pays little for it
            else:
                self._save_population(population)
            if stop:
                self._observer.note(f"Saved a checkpoint at step {population.step:,}.")
        if stop:  # the caller has a signal handler of its own, and it returned
            raise RunError(f"A signal stopped the run at step {population.step:,}. Go on with --resume.")
        return outcome

    def _advance(self, population: Population, stop: list[int]) -> None:
        while not (population.done or stop):
            if self._due():
                self._save_population(population)
            self._observer.progress("Training", population.progress)
            population.advance()
        self._observer.progress("Training", 1)

    def _test(self, outcome: Outcome, backend: Backend) -> None:
        windows = [member.fold.test for member in self._members if member.fold.test]
        # The CPU trades members in turn and can take minutes. A GPU trades them all at once.
        together = 1 if backend.device.type == "cpu" else len(windows)
        for first in range(len(outcome.tracks), len(windows), together):
            if self._due():
                self._save(*_pack(outcome))
            self._observer.progress("Testing", first / len(windows))
            some = slice(first, min(first + together, len(windows)))
            policies = outcome.trained.policies.take(some)
            outcome.tracks.extend(run_accounts(self._market, policies, windows[some], backend))
        self._observer.progress("Testing", 1)

    def _due(self) -> bool:
        return time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS

    def _save_population(self, population: Population) -> None:
        arrays = {name: tensor.numpy() for name, tensor in population.state_dict().items()}
        self._save(arrays, {"step": population.step})

    def _save(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        try:
            self._checkpoints.save(arrays, facts)
        except RunError as error:
            raise RunError(f"{error} Any earlier checkpoint is intact: go on with --resume.") from None
        self._saved_at = time.monotonic()


def _pack(outcome: Outcome) -> tuple[Arrays, dict[str, Any]]:
    arrays = dict(vars(outcome.trained))
    parts = {name: arrays.pop(name) for name in ("policies", "history")}
    parts |= {f"track.{number}": track for number, track in enumerate(outcome.tracks)}
    for prefix, part in parts.items():
        arrays |= {f"{prefix}.{name}": array for name, array in vars(part).items()}
    facts = {"step": outcome.step, "backend": outcome.backend, "steps_per_s": outcome.steps_per_s}
    return arrays, facts | {"tested": len(outcome.tracks)}


def _unpack(arrays: Arrays, facts: dict[str, Any]) -> Outcome:
    def part(kind: Any, prefix: str) -> Any:
        return kind(**{item.name: arrays.pop(f"{prefix}.{item.name}") for item in fields(kind)})

    tracks = [part(Track, f"track.{number}") for number in range(facts["tested"])]
    policies, history = part(Policies, "policies"), part(History, "history")
    trained = Trained(policies=policies, history=history, **arrays)
    return Outcome(trained, facts["step"], facts["backend"], facts["steps_per_s"], facts["step"], tracks)
