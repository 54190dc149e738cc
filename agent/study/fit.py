"""The one engine: train these members, test them, checkpoint and resume.

A run, a sweep's group, the sealed test, `explain` and a Ray task each give it plans, which train together.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import torch

from agent.backend import Backend
from agent.core.members import Member, Trained
from agent.errors import RunError
from agent.io.checkpoints import Checkpoints
from agent.io.interrupts import deferred_stop
from agent.io.progress import Observer
from agent.io.storage import Arrays
from agent.study.crowd import Crowd
from agent.study.exam import Exam, batches
from agent.study.outcome import Effort, Outcome
from agent.study.plan import Plan
from agent.study.saved import Saved
from agent.training.population import Population

# With one slice of work and the save itself, a kill then repeats under 30 s.
SECONDS_BETWEEN_CHECKPOINTS = 15.0

Share = tuple[float, float]  # of a stage: how much lies before a piece of work, and how much after it is done


class Work(Protocol):
    """Something long, done in slices of about a second: a `Population`, or its members' `Trading`."""

    @property
    def done(self) -> bool: ...

    @property
    def progress(self) -> float: ...

    def advance(self) -> None: ...


@dataclass
class Engine:
    """go_on: tells the user how to resume. progress: takes a stage's name and the share of it done.

    population: makes the work of training. By default it is done here, on `backend`.
    """

    backend: Backend
    observer: Observer = field(default_factory=lambda: Observer(quiet=True))
    checkpoints: Checkpoints | None = None
    go_on: str = ""
    progress: Callable[[str, float], None] | None = None
    diagnostics: bool = False
    population: Callable[..., Population] = Population
    _saved_at: float = field(default_factory=time.monotonic)
    _without_test: Saved | None = None  # where the newest checkpoint holds a test's state, the rest of it

    def fit(self, plans: Sequence[Plan]) -> list[Outcome]:
        """Each plan's outcome. The plans share their `model` settings and `train.steps`."""
        return [outcome for batch in self.fit_batches(plans) for outcome in batch]

    def fit_batches(self, plans: Sequence[Plan]) -> Iterator[list[Outcome]]:
        """The same, as many at a time as fit in memory."""
        crowd, saved = Crowd(plans), Saved.latest(self.checkpoints, plans[0].config, self.observer)
        trained, effort = self._train(crowd, saved)
        own = crowd.by_plan(trained)
        self._without_test = Saved(effort.step, trained, effort) if saved.trading else None
        for batch in batches(plans):
            exam = Exam(plans[batch], own[batch], self.backend, saved.take_trading(batch.start))
            self._test(exam, batch, len(plans), trained, effort)
            yield exam.outcomes(effort)

    def tidy(self) -> None:
        """Once the results are written, leave one checkpoint, of the trained members alone."""
        if self._without_test:
            self._save(self._without_test)
        if self.checkpoints:
            self.checkpoints.keep_latest_only()

    def _train(self, crowd: Crowd, saved: Saved) -> tuple[Trained, Effort]:
        """Train the members that lead, then those that follow them."""
        done, seconds, steps, backend = saved.trained, 0.0, 0, self.backend.name
        population: Population | None = None
        while members := crowd.after(done):
            earlier, population = population, self._population(crowd, members, saved.take_population())
            if earlier:
                population.follow(earlier)
            self._grow(population, done, crowd.share(done, members), crowd.steps)
            done = Trained.joined([done, population.result()] if done else [population.result()])
            seconds, steps = seconds + population.train_seconds, steps + population.trained_steps
            backend = population.backend_name
        assert done is not None
        if not steps and saved.effort:
            return done, replace(saved.effort, step=crowd.steps)
        effort = Effort(crowd.steps, backend, steps / max(seconds, 1e-9), saved.step)
        if self.diagnostics:  # without the replay rings, so a short run pays little for it
            self._save(Saved(effort.step, done, effort))
        return done, effort

    def _population(self, crowd: Crowd, members: Sequence[Member], saved: Arrays) -> Population:
        shape, steps = crowd.config.model, crowd.config.train.steps
        population = self.population(crowd.markets, members, shape, steps, self.backend, self.diagnostics)
        if saved:
            population.load_state_dict({name: torch.from_numpy(saved.pop(name)) for name in list(saved)})
        return population

    def _grow(self, population: Population, done: Trained | None, share: Share, steps: int) -> None:
        def state() -> Saved:
            # Steps a member, on average, so that it only rises when members train in groups.
            step = round(steps * _reached(share, population))
            arrays = {name: tensor.numpy() for name, tensor in population.state_dict().items()}
            return Saved(step, done, population=arrays)

        self._drive(population, "Training", share, state)

    def _test(self, exam: Exam, batch: slice, plans: int, trained: Trained, effort: Effort) -> None:
        def state() -> Saved:
            self._without_test = Saved(effort.step, trained, effort)
            return replace(self._without_test, trading=exam.trading.state_dict(), batch=batch.start)

        try:
            self._drive(exam.trading, "Testing", (batch.start / plans, batch.stop / plans), state)
        except torch.OutOfMemoryError:
            raise RunError("The GPU ran out of memory in the test. Resume with --train.device=cpu.") from None

    def _drive(self, work: Work, stage: str, share: Share, state: Callable[[], Saved]) -> None:
        """Do the work, saving its state now and then, and before a signal stops it."""
        show = self.progress or self.observer.progress
        with deferred_stop() as stop:
            while not (work.done or stop):
                if self.checkpoints and time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                    self._save(state())
                show(stage, _reached(share, work))
                work.advance()
            show(stage, 1 if stop else share[1])
            if stop and self.checkpoints:
                self._save(last := state())
                self.observer.note(f"Saved a checkpoint at step {last.step:,}.")
        if stop:  # the caller has a signal handler of its own, and it returned
            raise RunError(f"A signal stopped the work. {self.go_on}".strip())

    def _save(self, state: Saved) -> None:
        if self.checkpoints is None:
            return
        try:
            state.write(self.checkpoints)
        except RunError as error:
            raise RunError(f"{error} Any earlier checkpoint is intact. {self.go_on}") from None
        self._saved_at = time.monotonic()


def _reached(share: Share, work: Work) -> float:
    return share[0] + work.progress * (share[1] - share[0])
