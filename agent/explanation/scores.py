"""Trains variants as the members of one population, and scores each one's account."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from agent.config import Config
from agent.dataset.bars import Floats
from agent.evaluation.statistics import information_ratio
from agent.evaluation.verdict import judge
from agent.explanation.subject import Subject
from agent.explanation.variants import COLUMN, FAMILY, PLANTED, REAL, SHUFFLED, Variant, plan_of
from agent.io.outputs import plain
from agent.io.threads import in_threads
from agent.ledger.backtest import Backtest, backtest
from agent.study.fit import Engine
from agent.study.plan import Plan

BLOCKS = 1024


@dataclass(frozen=True)
class VariantScore:
    """What one study's account did on the judged bars, as JSON data. A ruined one has no Sharpe ratio.

    sharpe: of the return over the benchmark, if there is one.
    edge: whether its verdict would be that. doubted: whether a flaw in the bars leaves it none.
    intervals: the decision intervals of its seeds.
    blocks: for a paired test, its standardised returns, summed over up to `BLOCKS` runs of bars.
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
    outcomes = chain.from_iterable(engine.fit_batches([one.plan for one in batch]))
    return [_score(*one, backtest(outcome.specs)) for one, outcome in zip(batch, outcomes, strict=True)]


def _score(subject: Subject, variant: Variant, plan: Plan, account: Backtest) -> VariantScore:
    first = subject.judged.start
    doubts = () if variant.kind in (SHUFFLED, PLANTED) else subject.doubts
    curve, verdict = account.curve[first - account.span.start :], judge(account, first, doubts, trades=0)
    return VariantScore(
        sharpe=plain(information_ratio(curve, subject.dataset.time[first:])),
        edge=verdict.outcome == "edge",
        doubted=verdict.doubt is not None,
        t_net=plain(verdict.evidence.t_net),
        t_timing=plain(verdict.evidence.t_timing),
        intervals=sorted({member.role.interval for member in plan.seeds}),
        blocks=_blocks(curve.bar_relative) if variant.kind in (REAL, COLUMN, FAMILY) else [],
    )


def _blocks(returns: Floats) -> list[float]:
    starts = np.unique(np.arange(BLOCKS) * len(returns) // BLOCKS)
    scale = returns.std()
    return (np.add.reduceat(returns, starts) / scale if scale > 0 else np.zeros(len(starts))).tolist()
