"""Trains variants as the members of one population, and scores each one's account."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from agent.account.portfolio import Portfolio, run_accounts
from agent.config import Config
from agent.dataset.bars import Floats
from agent.evaluation import obstacles
from agent.evaluation.statistics import sharpe
from agent.evaluation.verdict import Evidence
from agent.explanation.subject import Subject
from agent.explanation.variants import COLUMN, FAMILY, PLANTED, REAL, SHUFFLED, Variant, plan_of
from agent.io.outputs import plain
from agent.io.threads import in_threads
from agent.study.fit import Engine
from agent.study.outcome import Outcome
from agent.study.plan import Plan

BLOCKS = 1024


@dataclass(frozen=True)
class VariantScore:
    """What one study's account did on the judged bars, as JSON data. A ruined one has no Sharpe ratio.

    edge: whether its verdict would be that. doubted: whether a flaw in the bars leaves it none.
    intervals: the rungs that its seeds took.
    blocks: for a paired test, its returns over their deviation, summed over up to `BLOCKS` runs of bars.
    """

    sharpe: float | None
    edge: bool = False
    doubted: bool = False
    t_net: float | None = None
    t_timing: float | None = None
    intervals: list[int] = field(default_factory=list)
    blocks: list[float] = field(default_factory=list)


class VariantPlan(NamedTuple):
    subject: Subject
    variant: Variant
    plan: Plan


def plans_of(subject: Subject, variants: Sequence[Variant], config: Config) -> list[VariantPlan]:
    """config: the subject's, at the steps, seeds and folds of these variants."""
    return in_threads(lambda one: VariantPlan(subject, one, plan_of(subject, one, config)), variants)


def score(engine: Engine, batch: Sequence[VariantPlan]) -> list[VariantScore]:
    """The plans share their `model` settings, steps and number of features."""
    scores: list[VariantScore] = []
    for outcomes in engine.fit_batches([one.plan for one in batch]):
        briefs = {k: [period.brief() for period in one.periods] for k, one in enumerate(outcomes)}
        for k, account in run_accounts(briefs, engine.backend).items():
            subject, variant, _ = batch[len(scores)]
            scores.append(_score(subject, variant, outcomes[k], account))
    for one in batch:
        one.plan.desk.memo.clear()  # it refers to its desk, which would outlive the batch
    return scores


def _score(subject: Subject, variant: Variant, outcome: Outcome, account: Portfolio) -> VariantScore:
    first = subject.judged.start
    curve, evidence = account.curve[first - account.span.start :], Evidence.of(account, first, [])
    own_bars = variant.kind not in (SHUFFLED, PLANTED)
    doubted = own_bars and obstacles.blocking_doubt(account, first, subject.doubts) is not None
    edge = evidence.verdict == "edge" and not doubted and not obstacles.loss(account, first, significant=True)
    return VariantScore(
        sharpe=plain(sharpe(curve, subject.desk.time[first:])),
        edge=edge,
        doubted=doubted,
        t_net=plain(evidence.t_net),
        t_timing=plain(evidence.t_timing),
        intervals=sorted({member.role.interval for member in outcome.plan.members}),
        blocks=_blocks(curve.bar_excess) if variant.kind in (REAL, COLUMN, FAMILY) else [],
    )


def _blocks(returns: Floats) -> list[float]:
    starts = np.unique(np.arange(BLOCKS) * len(returns) // BLOCKS)
    deviation = returns.std()
    return (np.add.reduceat(returns, starts) / deviation if deviation > 0 else np.zeros(len(starts))).tolist()
