"""The one engine: train these members, test them, checkpoint and resume.

A run, a sweep's group, the sealed test, `explain` and a Ray task each give it plans, which train together.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from agent.core.members import Member, Trained
from agent.errors import RunError
from agent.io.checkpoints import Checkpoints
from agent.io.interrupts import deferred_stop
from agent.io.progress import Observer
from agent.io.storage import Arrays
from agent.io.threads import in_threads
from agent.study.outcome import Effort, Outcome
from agent.study.plan import Plan
from agent.study.saved import Saved
from agent.study.training_order import TrainingOrder, resumed

if TYPE_CHECKING:  # a kind of model that trains no agent does not load torch
    import torch

    from agent.backend import Backend
    from agent.training.population import Population

# With one slice of work and the save itself, a kill then repeats under 30 s.
SECONDS_BETWEEN_CHECKPOINTS = 15.0
BYTES_AT_ONCE = 400_000_000
_FORECAST_BYTES = 30  # of one seed, for one instrument at one time

Share = tuple[float, float]  # of the training: how much is done before a population, and how much after it


@dataclass
class Engine:
    """backend: None if no plan trains the agent. go_on: tells the user how to resume.

    progress: takes a stage's name and the share of it done.
    population: makes the work of training. By default it is done here, on `backend`.
    """

    backend: "Backend | None"
    observer: Observer = field(default_factory=lambda: Observer(quiet=True))
    checkpoints: Checkpoints | None = None
    go_on: str = ""
    progress: Callable[[str, float], None] | None = None
    diagnostics: bool = False
    population: Callable[..., "Population"] | None = None
    _saved_at: float = field(default_factory=time.monotonic)

    @property
    def card(self) -> "torch.device | None":
        """Its GPU, if it has one."""
        return self.backend.device if self.backend and self.backend.device.type == "cuda" else None

    def fit(self, plans: Sequence[Plan]) -> list[Outcome]:
        """Each plan's outcome. The plans share the networks' shapes and `train.steps`."""
        return [outcome for batch in self.fit_batches(plans) for outcome in batch]

    def fit_batches(self, plans: Sequence[Plan]) -> Iterator[list[Outcome]]:
        """The same, as many at a time as fit in memory."""
        saved = Saved.latest(self.checkpoints, plans[0].config, self.observer)
        plans, own, effort = resumed(plans, saved.intervals), {}, None
        if training := [plan for plan in plans if plan.members]:
            order = TrainingOrder(training)
            trained, effort = self._train(order, saved)
            own = dict(zip(training, order.by_plan(trained), strict=True))
        show = self.progress or self.observer.progress
        for batch in _batches(plans):
            show("Testing", batch.start / len(plans))
            yield in_threads(lambda k: Outcome.of(plans[k], own.get(plans[k]), effort, self.card), batch)
        show("Testing", 1)

    def tidy(self) -> None:
        """Once the results are written, leave one checkpoint, of the trained members alone."""
        if self.checkpoints:
            self.checkpoints.keep_latest_only()

    def _train(self, order: TrainingOrder, saved: Saved) -> tuple[Trained, Effort]:
        """Train the members that lead, then those that follow them."""
        assert self.backend is not None
        done, seconds, steps, backend = saved.trained, 0.0, 0, self.backend.name
        population: Population | None = None
        while members := order.after(done):
            earlier, population = population, self._population(order, members, saved.take_population())
            if earlier:
                population.follow(earlier)
            self._grow(population, done, order.share(done, members), order.steps)
            done = Trained.joined([done, population.result()] if done else [population.result()])
            seconds, steps = seconds + population.train_seconds, steps + population.trained_steps
            backend = population.backend_name
        assert done is not None
        if not steps and saved.effort:
            return done, replace(saved.effort, step=order.steps)
        effort = Effort(order.steps, backend, steps / max(seconds, 1e-9), saved.step)
        if self.diagnostics:  # without the replay rings, so a short run pays little for it
            self._save(Saved(effort.step, done, effort))
        return done, effort

    def _population(self, order: TrainingOrder, members: Sequence[Member], saved: Arrays) -> "Population":
        import torch

        from agent.training.population import Population

        assert self.backend is not None
        shape, steps = order.config.model.shape, order.config.steps
        make = self.population or Population
        population = make(order.markets, members, shape, steps, self.backend, self.diagnostics)
        if saved:
            population.load_state_dict({name: torch.from_numpy(saved.pop(name)) for name in list(saved)})
        return population

    def _grow(self, population: "Population", done: Trained | None, share: Share, steps: int) -> None:
        def state() -> Saved:
            # Steps a member, on average, so that it only rises when members train in groups.
            step = round(steps * _reached(share, population))
            arrays = {name: tensor.numpy() for name, tensor in population.state_dict().items()}
            return Saved(step, done, population=arrays)

        show = self.progress or self.observer.progress
        with deferred_stop() as stop:  # a signal waits for a checkpoint
            while not (population.done or stop):
                if self.checkpoints and time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                    self._save(state())
                show("Training", _reached(share, population))
                population.advance()
            show("Training", 1 if stop else share[1])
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


def _reached(share: Share, population: "Population") -> float:
    return share[0] + population.progress * (share[1] - share[0])


def _batches(plans: Sequence[Plan]) -> Iterator[range]:
    """Runs of plans that are tested together, as many as `BYTES_AT_ONCE` holds the forecasts of."""
    first, taken = 0, 0
    for number, plan in enumerate(plans):
        cells = sum(len(fold.test) for fold in plan.folds) * len(plan.data.dataset.symbols)
        needs = _FORECAST_BYTES * (plan.config.train.seeds + 1) * cells
        if number > first and taken + needs > BYTES_AT_ONCE:
            yield range(first, number)
            first, taken = number, 0
        taken += needs
    yield range(first, len(plans))
