"""Scores the variants that the journal lacks, a batch at a time, here or on Ray, and shows how far it is."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from agent.account.desk import Venue, open_desk
from agent.backend import Backend
from agent.config import Config
from agent.dataset.doubts import Doubt
from agent.dataset.phrases import duration
from agent.dataset.universe import Universe
from agent.explanation.budget import Budget
from agent.explanation.journal import Journal
from agent.explanation.scores import Score, planned, score
from agent.explanation.subject import Subject
from agent.explanation.variants import STEPS, Variant
from agent.io.progress import Observer
from agent.study.fit import Engine

if TYPE_CHECKING:
    from agent.study.cluster import Cluster

GO_ON = "Run the same command to go on."
_TRAINING_SHARE = 0.9  # of a batch's time

Batch = list[Variant]


def batches_of(variants: Sequence[Variant], budget: Budget) -> list[Batch]:
    """Studies train together only if they have the same steps. The one with more is added last."""
    alike: dict[int, Batch] = {}
    for variant in [*variants, *[Variant(STEPS, budget.more_steps)] * bool(budget.more_steps)]:
        alike.setdefault(budget.steps_of(variant), []).append(variant)
    return [same[k : k + budget.batch] for same in alike.values() for k in range(0, len(same), budget.batch)]


class Runner:
    """Works through `batches`, recording each one's scores as they come."""

    def __init__(
        self, subject: Subject, batches: Sequence[Batch], journal: Journal, on_gpu: bool, observer: Observer
    ) -> None:
        self._subject, self._journal, self._observer, self._on_gpu = subject, journal, observer, on_gpu
        self._studies = sum(map(len, batches))
        self._pending = [batch for batch in batches if not all(one in journal.scores for one in batch)]
        self._total, self._done, self._began = sum(map(self._guess, self._pending)), 0.0, time.monotonic()

    def run(self, where: "Backend | Cluster") -> None:
        if self._journal.scores:
            self._observer.note(f"Resuming with {len(self._journal.scores)} of {self._studies} studies done.")
        side_by_side = 1 if isinstance(where, Backend) else max(min(where.workers, len(self._pending)), 1)
        self._observer.note(f"That may take about {_roughly(self._total / side_by_side)}.")
        for batch, scores in self._here(where) if isinstance(where, Backend) else self._on_ray(where):
            self._journal.add(batch, scores)
            self._done += self._guess(batch)
            if (done := len(self._journal.scores)) < self._studies:
                left = (time.monotonic() - self._began) * (self._total / self._done - 1)
                self._observer.note(f"{done} of {self._studies} studies done; about {_roughly(left)} left.")
        self._observer.progress("Explaining", 1)

    def _here(self, backend: Backend) -> Iterator[tuple[Batch, list[Score]]]:
        cases = [
            [(self._subject, variant, self._config(batch)) for variant in batch] for batch in self._pending
        ]
        for batch, own, plans in zip(self._pending, cases, planned(cases, self._on_gpu), strict=True):

            def show(stage: str, share: float, seconds: float = self._guess(batch)) -> None:
                within = _TRAINING_SHARE * share if stage == "Training" else _TRAINING_SHARE
                self._show(within * seconds)

            engine = Engine(backend, self._observer, self._journal.checkpoints(batch), GO_ON, show)
            yield batch, score(own, plans, engine)

    def _on_ray(self, cluster: "Cluster") -> Iterator[tuple[Batch, list[Score]]]:
        desk, doubts = self._subject.desk, self._subject.doubts
        given = cluster.share(desk.universe), desk.venue, doubts, self._subject.config
        tasks = {
            cluster.start(_score_there, *given, self._config(batch), batch): batch for batch in self._pending
        }
        while tasks:
            self._show(0)
            if (task := cluster.poll(list(tasks))) is not None:
                yield tasks.pop(task), cluster.result(task)

    def _config(self, batch: Batch) -> Config:
        return self._journal.budget.applied(self._subject.config, batch[0])

    def _show(self, in_hand: float) -> None:
        self._observer.progress("Explaining", min((self._done + in_hand) / self._total, 0.99))

    def _guess(self, batch: Batch) -> float:
        """In seconds."""
        budget = self._journal.budget
        return len(batch) * budget.seconds(self._subject, budget.steps_of(batch[0]), self._on_gpu)


def _score_there(
    backend: Backend,
    bars: Universe,
    venue: Venue,
    doubts: Sequence[Doubt],
    own: Config,
    config: Config,
    batch: Batch,
) -> list[Score]:
    subject = Subject(open_desk(bars, venue, own), own, doubts)
    cases = [(subject, variant, config) for variant in batch]
    (plans,) = planned([cases], ahead=False)
    return score(cases, plans, Engine(backend))


def _roughly(seconds: float) -> str:
    unit = 60 if seconds >= 90 else 5
    return duration(max(round(seconds / unit), 1) * unit)
