"""An explanation's loop: score the variants that its journal lacks, a batch at a time."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from agent.dataset.phrases import duration
from agent.explanation.budget import Budget
from agent.explanation.scores import VariantScore, plans_of, score
from agent.explanation.subject import Subject
from agent.explanation.variants import STEPS, Variant
from agent.io.journal import Journal
from agent.io.storage import digest
from agent.study.executor import Executor, Task

Batch = list[Variant]


def batches_of(variants: Sequence[Variant], budget: Budget) -> list[Batch]:
    """Studies train together only if they have the same steps. The one with more is added last."""
    alike: dict[int, Batch] = {}
    for variant in [*variants, *[Variant(STEPS, budget.more_steps)] * bool(budget.more_steps)]:
        alike.setdefault(budget.steps_of(variant), []).append(variant)
    return [same[k : k + budget.batch] for same in alike.values() for k in range(0, len(same), budget.batch)]


def score_batches(
    subject: Subject, batches: Sequence[Batch], budget: Budget, journal: Journal, executor: Executor
) -> dict[Variant, VariantScore]:
    """Every variant's score, in the order of `batches`. Each batch is recorded as it ends."""
    scores: dict[Variant, VariantScore] = {}
    for name in journal.names("scores-"):
        scores |= journal.read(name, _parse)
    note, studies = executor.observer.note, sum(map(len, batches))
    if scores:
        note(f"Resuming with {len(scores)} of {studies} studies done.")
    pending = [batch for batch in batches if not all(variant in scores for variant in batch)]
    tasks = [_task(subject, batch, budget, executor.on_gpu) for batch in pending]
    total, done, began = sum(task.size for task in tasks), 0.0, time.monotonic()
    note(f"That may take about {_roughly(total / max(min(executor.workers, len(tasks)), 1))}.")
    for index, future in executor.run(tasks, subject, journal, "Explaining", 0, total):
        own = dict(zip(pending[index], future.result(), strict=True))
        journal.write(f"scores-{tasks[index].name}", {"scores": [(k, asdict(v)) for k, v in own.items()]})
        scores, done = scores | own, done + tasks[index].size
        if len(scores) < studies:
            left = (time.monotonic() - began) * (total / done - 1)
            note(f"{len(scores)} of {studies} studies done; about {_roughly(left)} left.")
    return {variant: scores[variant] for batch in batches for variant in batch}


def _task(subject: Subject, batch: Batch, budget: Budget, on_gpu: bool) -> Task:
    prepare = partial(plans_of, variants=batch, config=budget.applied(subject.config, batch[0]))
    seconds = len(batch) * budget.seconds(subject, budget.steps_of(batch[0]), on_gpu)
    return Task(digest({"batch": batch})[:16], prepare, score, seconds)


def _parse(entry: dict[str, Any]) -> dict[Variant, VariantScore]:
    return {Variant(*variant): VariantScore(**own) for variant, own in entry["scores"]}


def _roughly(seconds: float) -> str:
    unit = 60 if seconds >= 90 else 5
    return duration(max(round(seconds / unit), 1) * unit)
