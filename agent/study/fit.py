"""The long stages of a study, training and testing. Both save checkpoints, and start from the last one."""

import time
from dataclasses import dataclass, field, fields
from typing import Any

import torch

from agent.account.replay import run_accounts
from agent.backend import Backend
from agent.config import Config
from agent.core.members import History, Member, Policies, Trained
from agent.core.track import Track
from agent.data.features import Market
from agent.errors import RunError
from agent.io.checkpoints import Checkpoints
from agent.io.interrupts import deferred_stop
from agent.io.progress import Observer
from agent.io.storage import Arrays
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


@dataclass
class Work:
    market: Market
    members: list[Member]
    config: Config
    backend: Backend
    checkpoints: Checkpoints
    observer: Observer
    _saved_at: float = field(default_factory=time.monotonic)

    def finish(self) -> Outcome:
        """Every member trained, and those with a test window tested."""
        outcome = self._train()
        try:
            self._test(outcome)
        except torch.OutOfMemoryError:
            raise RunError(
                "The GPU ran out of memory in the test. Use --resume --train.device=cpu."
            ) from None
        return outcome

    def _train(self) -> Outcome:
        arrays, facts = self.checkpoints.latest(self.observer.warn) or ({}, {"step": 0})
        start = facts["step"]
        if arrays:
            self.observer.note(f"Resuming from step {start:,}.")
        if "tested" in facts:
            return _unpack(arrays, facts)
        shape, steps = self.config.model, self.config.train.steps
        population = Population(self.market, self.members, shape, steps, self.backend)
        if arrays:
            population.load_state_dict({name: torch.from_numpy(arrays.pop(name)) for name in list(arrays)})
        self._saved_at = time.monotonic()
        with deferred_stop() as stop:
            self._advance(population, stop)
            step = self._step(population)
            if population.done:
                speed = population.trained_steps / max(population.train_seconds, 1e-9)
                outcome = Outcome(population.result(), step, self.backend.name, speed, start)
                self._save(*_pack(outcome))  # without the replay rings, so a short run pays little for it
            else:
                self._save_population(population)
            if stop:
                self.observer.note(f"Saved a checkpoint at step {step:,}.")
        if stop:  # the caller has a signal handler of its own, and it returned
            raise RunError(f"A signal stopped the run at step {step:,}. Go on with --resume.")
        return outcome

    def _advance(self, population: Population, stop: list[int]) -> None:
        while not (population.done or stop):
            if self._due():
                self._save_population(population)
            self.observer.progress("Training", population.progress)
            population.advance()
        self.observer.progress("Training", 1)

    def _test(self, outcome: Outcome) -> None:
        windows = [member.fold.test for member in self.members if member.fold.test]
        # The CPU trades members in turn and can take minutes. A GPU trades them all at once.
        together = 1 if self.backend.device.type == "cpu" else len(windows)
        for first in range(len(outcome.tracks), len(windows), together):
            if self._due():
                self._save(*_pack(outcome))
            self.observer.progress("Testing", first / len(windows))
            some = slice(first, first + together)
            policies = outcome.trained.policies.take(some)
            outcome.tracks.extend(run_accounts(self.market, policies, windows[some], self.backend))
        self.observer.progress("Testing", 1)

    def _step(self, population: Population) -> int:
        """Steps a member, on average, so that it only rises when members train in groups."""
        shape = self.config.model
        return round(population.progress * shape.ticks(self.config.train.steps) * shape.steps_per_tick)

    def _due(self) -> bool:
        return time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS

    def _save_population(self, population: Population) -> None:
        arrays = {name: tensor.numpy() for name, tensor in population.state_dict().items()}
        self._save(arrays, {"step": self._step(population)})

    def _save(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        try:
            self.checkpoints.save(arrays, facts)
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
