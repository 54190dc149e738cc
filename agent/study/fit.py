"""The one engine: train these members, test them, checkpoint and resume.

A run, a sweep's group, the sealed test and a Ray task each give it plans. All their members train together.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import accumulate, pairwise
from typing import Any

import torch

from agent.account.replay import run_accounts
from agent.backend import Backend
from agent.config import Config
from agent.core.members import History, Member, Policies, Trained
from agent.core.track import Track
from agent.core.windows import validation_t
from agent.data.features import Market
from agent.errors import RunError
from agent.io.checkpoints import Checkpoints
from agent.io.interrupts import deferred_stop
from agent.io.progress import Observer
from agent.io.storage import Arrays
from agent.study import upgrade
from agent.training.population import Population

# With one slice of work and the save itself, a kill then repeats under 30 s.
SECONDS_BETWEEN_CHECKPOINTS = 15.0
ROWS_AT_ONCE = 8_000_000  # of members' test bars, at 50 bytes each


@dataclass(frozen=True)
class Effort:
    """backend and steps_per_s are those of the process that finished training."""

    step: int
    backend: str
    steps_per_s: float
    resumed_from_step: int


@dataclass(frozen=True)
class Outcome:
    """What came of one plan. tracks: those of its members that have a test."""

    trained: Trained
    tracks: list[Track]
    effort: Effort


@dataclass
class Engine:
    """go_on: tells the user how to resume. progress: takes a stage's name and the share of it done."""

    backend: Backend
    observer: Observer = field(default_factory=lambda: Observer(quiet=True))
    checkpoints: Checkpoints | None = None
    go_on: str = ""
    progress: Callable[[str, float], None] | None = None
    diagnostics: bool = False
    _saved_at: float = field(default_factory=time.monotonic)

    def fit(self, market: Market, plans: Sequence[list[Member]], config: Config) -> Iterator[Outcome]:
        """Each plan's outcome in turn. Tracks are large, so only a few plans' are held at once."""
        trained, effort = self._train(market, [member for plan in plans for member in plan], config)
        spans = [slice(*ends) for ends in pairwise(accumulate(map(len, plans), initial=0))]
        at_once = max(1, ROWS_AT_ONCE // sum(len(member.windows[0].test) for member in plans[0]))
        for first in range(0, len(plans), at_once):
            some = list(zip(plans[first : first + at_once], spans[first : first + at_once], strict=True))
            tested = {
                span.start + k: member.windows[0].test
                for plan, span in some
                for k, member in enumerate(plan)
                if member.windows[0].test
            }
            tracks = iter(self._test(market, trained.policies.take(list(tested)), list(tested.values())))
            for plan, span in some:
                own = [next(tracks) for member in plan if member.windows[0].test]
                yield Outcome(trained.take(span), own, effort)

    def _train(self, market: Market, members: list[Member], config: Config) -> tuple[Trained, Effort]:
        parts, facts = self._latest(config)
        start = facts.get("step", 0)
        if "trained" in parts:
            return _unpack(parts["trained"], members), Effort(
                start, facts["backend"], facts["steps_per_s"], start
            )
        shape, steps = config.model, config.train.steps
        population = Population([market], members, shape, steps, self.backend, self.diagnostics)
        if saved := parts.pop("population", None):
            population.load_state_dict({name: torch.from_numpy(saved.pop(name)) for name in list(saved)})

        def step() -> int:
            """Steps a member, on average, so that it only rises when members train in groups."""
            return round(population.progress * shape.ticks(steps) * shape.steps_per_tick)

        def save() -> None:
            arrays = {name: tensor.numpy() for name, tensor in population.state_dict().items()}
            self._save({"population": arrays}, {"step": step()})

        self._saved_at = time.monotonic()
        with deferred_stop() as stop:
            while not (population.done or stop):
                if self.checkpoints and time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                    save()
                self._show("Training", population.progress)
                population.advance()
            self._show("Training", 1)
            if stop and self.checkpoints:
                save()
                self.observer.note(f"Saved a checkpoint at step {step():,}.")
        if stop:  # the caller has a signal handler of its own, and it returned
            raise RunError(f"A signal stopped the work at step {step():,}. {self.go_on}")
        speed = population.trained_steps / max(population.train_seconds, 1e-9)
        trained, effort = population.result(), Effort(step(), self.backend.name, speed, start)
        if self.diagnostics:  # without the replay rings, so a short run pays little for it
            self._save({"trained": _pack(trained)}, vars(effort))
        return trained, effort

    def _test(self, market: Market, policies: Policies, windows: list[range]) -> list[Track]:
        try:
            return run_accounts(market, policies, windows, self.backend)
        except torch.OutOfMemoryError:
            raise RunError("The GPU ran out of memory in the test. Resume with --train.device=cpu.") from None

    def _show(self, stage: str, share: float) -> None:
        (self.progress or self.observer.progress)(stage, share)

    def _latest(self, config: Config) -> tuple[dict[str, Arrays], dict[str, Any]]:
        found = self.checkpoints and self.checkpoints.latest(self.observer.warn)
        if not found:
            return {}, {}
        arrays, facts = found
        self.observer.note(f"Resuming from step {facts['step']:,}." if "step" in facts else "Resuming.")
        return upgrade.checkpoint_parts(upgrade.todays_slots(arrays, facts, config), facts), facts

    def _save(self, parts: dict[str, Arrays], facts: dict[str, Any]) -> None:
        if self.checkpoints is None:
            return
        arrays = {f"{stage}/{name}": array for stage, part in parts.items() for name, array in part.items()}
        try:
            self.checkpoints.save(arrays, facts | {"slots": upgrade.slot_table()})
        except RunError as error:
            raise RunError(f"{error} Any earlier checkpoint is intact. {self.go_on}") from None
        self._saved_at = time.monotonic()


def _pack(trained: Trained) -> Arrays:
    arrays = dict(vars(trained))
    for prefix in ("policies", "history"):
        arrays |= {f"{prefix}.{name}": array for name, array in vars(arrays.pop(prefix)).items()}
    return arrays


def _unpack(arrays: Arrays, members: list[Member]) -> Trained:
    def part(kind: Any, prefix: str) -> Any:
        return kind(**{item.name: arrays.pop(f"{prefix}.{item.name}") for item in fields(kind)})

    policies, history = part(Policies, "policies"), part(History, "history")
    curves = (arrays[name] for name in ("validation_steps", "validation", "best_step"))
    arrays["validation_t"] = validation_t(members, *curves)
    return Trained(policies=policies, history=history, **arrays)
