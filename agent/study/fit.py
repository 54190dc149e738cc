"""The one engine: train these members, test them, checkpoint and resume.

A run, a sweep's group, the sealed test and a Ray task each give it plans. All their members train together.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import accumulate, groupby, islice, pairwise
from typing import Any, Protocol

import torch

from agent.account.team import trading_policies
from agent.backend import Backend
from agent.config import Config
from agent.core.jobs import Job
from agent.core.members import History, Policies, Trained
from agent.core.trading import SlicedTrading
from agent.errors import RunError
from agent.io.checkpoints import Checkpoints
from agent.io.interrupts import deferred_stop
from agent.io.progress import Observer
from agent.io.storage import Arrays
from agent.study import upgrade
from agent.study.outcome import Effort, Outcome
from agent.study.plan import Plan
from agent.training.population import Population

# With one slice of work and the save itself, a kill then repeats under 30 s.
SECONDS_BETWEEN_CHECKPOINTS = 15.0
ROWS_AT_ONCE = 8_000_000  # of members' test bars, at 50 bytes each


class Work(Protocol):
    """Something long, done in slices of about a second: a `Population`, or its members' `Trading`."""

    @property
    def done(self) -> bool: ...

    @property
    def progress(self) -> float: ...

    def advance(self) -> None: ...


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

    def fit(self, plans: Sequence[Plan]) -> list[Outcome]:
        """Each plan's outcome. The plans share their `model` settings and `train.steps`."""
        return [outcome for batch in self.fit_batches(plans) for outcome in batch]

    def fit_batches(self, plans: Sequence[Plan]) -> Iterator[list[Outcome]]:
        """The same, as many at a time as fit in memory."""
        parts, facts = self._latest(plans[0].config)
        trained, effort = self._train(plans, parts, facts)
        for first, batch in _batches(plans):
            some = trained[first : first + len(batch)]
            saved = parts.pop("trading", None) if facts.get("batch") == first else None
            jobs = [plan.jobs(own) for plan, own in zip(batch, some, strict=True)]
            trading = self._trading(batch, some, jobs, saved)

            def save(trading: SlicedTrading = trading, first: int = first) -> int:
                stages = {"trained": _pack(Trained.joined(_in_training_order(plans, trained)))}
                self._save(stages | {"trading": trading.state_dict()}, vars(effort) | {"batch": first})
                return effort.step

            share = (first / len(plans), (first + len(batch)) / len(plans))
            self._drive(trading, "Testing", share, save)
            traded = iter(trading.results())
            yield [
                Outcome(plan, own, *plan.results(own, list(islice(traded, len(asked)))), effort)
                for plan, own, asked in zip(batch, some, jobs, strict=True)
            ]

    def _train(
        self, plans: Sequence[Plan], parts: dict[str, Arrays], facts: dict[str, Any]
    ) -> tuple[list[Trained], Effort]:
        """Train the members that lead, then those that follow them. Returns each plan's."""
        config, start = plans[0].config, facts.get("step", 0)
        markets = list(dict.fromkeys(plan.desk.training_market for plan in plans))
        total = sum(len(plan.members) for plan in plans)
        steps = config.model.ticks(config.train.steps) * config.model.steps_per_tick
        done = _unpack(parts.pop("trained")) if "trained" in parts else None
        leading = _spans([len(plan.leading) for plan in plans])
        seconds = trained_steps = 0.0
        while (before := len(done.dropped) if done else 0) < total:
            members = [
                replace(member, market=markets.index(plan.desk.training_market))
                for plan, span in zip(plans, leading, strict=True)
                for member in (plan.following(done.take(span)) if done else plan.leading)
            ]
            population = Population(
                markets, members, config.model, config.train.steps, self.backend, self.diagnostics
            )
            if saved := parts.pop("population", None):
                population.load_state_dict({name: torch.from_numpy(saved.pop(name)) for name in list(saved)})
            self._grow(population, done, (before / total, (before + len(members)) / total), steps)
            seconds, trained_steps = (
                seconds + population.train_seconds,
                trained_steps + population.trained_steps,
            )
            done = Trained.joined([done, population.result()] if done else [population.result()])
        assert done is not None
        if not trained_steps and "backend" in facts:
            effort = Effort(steps, facts["backend"], facts["steps_per_s"], start)
        else:
            effort = Effort(steps, self.backend.name, trained_steps / max(seconds, 1e-9), start)
            if self.diagnostics:  # without the replay rings, so a short run pays little for it
                self._save({"trained": _pack(done)}, vars(effort))
        following = _spans([len(plan.members) - len(plan.leading) for plan in plans], leading[-1].stop)
        rows = range(total)
        return [done.take([*rows[a], *rows[b]]) for a, b in zip(leading, following, strict=True)], effort

    def _grow(
        self, population: Population, done: Trained | None, share: tuple[float, float], steps: int
    ) -> None:
        def save() -> int:
            # Steps a member, on average, so that it only rises when members train in groups.
            step = round(steps * (share[0] + population.progress * (share[1] - share[0])))
            arrays = {name: tensor.numpy() for name, tensor in population.state_dict().items()}
            self._save({"population": arrays} | ({"trained": _pack(done)} if done else {}), {"step": step})
            return step

        self._drive(population, "Training", share, save)

    def _trading(
        self,
        plans: Sequence[Plan],
        trained: Sequence[Trained],
        jobs: Sequence[list[Job]],
        saved: Arrays | None,
    ) -> SlicedTrading:
        """The jobs of several plans, which share a desk, as one piece of work."""
        policies = [
            trading_policies(own.policies, plan.rules) for plan, own in zip(plans, trained, strict=True)
        ]
        spans = _spans([len(own) for own in policies])
        numbered = [
            replace(job, member=span.start + job.member)
            for span, own in zip(spans, jobs, strict=True)
            for job in own
        ]
        market, device = plans[0].desk.market, self.backend.device
        trading = self.backend.module("trade").Trading(market, Policies.joined(policies), numbered, device)
        if saved:
            trading.load_state_dict(saved)
        return trading

    def _drive(self, work: Work, stage: str, share: tuple[float, float], save: Callable[[], int]) -> None:
        """Do the work, saving now and then, and before a signal stops it. `save` returns the step reached.

        share: how much of the stage lies before this work, and how much will once it is done.
        """
        try:
            with deferred_stop() as stop:
                while not (work.done or stop):
                    if self.checkpoints and time.monotonic() - self._saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                        save()
                    self._show(stage, share[0] + work.progress * (share[1] - share[0]))
                    work.advance()
                self._show(stage, 1 if stop else share[1])
                if stop and self.checkpoints:
                    self.observer.note(f"Saved a checkpoint at step {save():,}.")
        except torch.OutOfMemoryError:
            raise RunError("The GPU ran out of memory in the test. Resume with --train.device=cpu.") from None
        if stop:  # the caller has a signal handler of its own, and it returned
            raise RunError(f"A signal stopped the work. {self.go_on}".strip())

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


def _spans(lengths: Sequence[int], start: int = 0) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=start))]


def _batches(plans: Sequence[Plan]) -> Iterator[tuple[int, list[Plan]]]:
    """Short runs of plans that share a desk, since tracks are large; and the number of each run's first."""
    first = 0
    for _, alike in groupby(plans, lambda plan: plan.desk):
        run = list(alike)
        rows = sum(len(window.test) for member in run[0].members for window in member.windows)
        size = max(1, ROWS_AT_ONCE // max(rows, 1))
        yield from ((first + start, run[start : start + size]) for start in range(0, len(run), size))
        first += len(run)


def _in_training_order(plans: Sequence[Plan], trained: Sequence[Trained]) -> list[Trained]:
    pairs = [(len(plan.leading), own) for plan, own in zip(plans, trained, strict=True)]
    return [own.take(slice(count)) for count, own in pairs] + [
        own.take(slice(count, None)) for count, own in pairs
    ]


def _pack(trained: Trained) -> Arrays:
    arrays = dict(vars(trained))
    for prefix in ("policies", "history"):
        if part := arrays.pop(prefix):
            arrays |= {f"{prefix}.{name}": array for name, array in vars(part).items()}
    return arrays


def _unpack(arrays: Arrays) -> Trained:
    def part(kind: Any, prefix: str) -> Any:
        return kind(**{item.name: arrays.pop(f"{prefix}.{item.name}") for item in fields(kind)})

    policies, history = (
        part(Policies, "policies"),
        part(History, "history") if "history.isv" in arrays else None,
    )
    return Trained(policies=policies, history=history, **arrays)
