"""Trains variants as the members of one population, and scores each one's account."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from agent.account.portfolio import Portfolio, run_accounts
from agent.config import Config
from agent.dataset.bars import Floats
from agent.evaluation.statistics import sharpe
from agent.evaluation.verdict import judge
from agent.explanation.subject import Subject
from agent.explanation.variants import COLUMN, FAMILY, PLANTED, REAL, SHUFFLED, Variant, plan_of
from agent.io.outputs import plain
from agent.io.threads import threads
from agent.study.fit import Engine
from agent.study.outcome import Outcome
from agent.study.plan import Plan

BLOCKS = 1024


@dataclass(frozen=True)
class Score:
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


Case = tuple[Subject, Variant, Config]  # the arguments of `plan_of`


def planned(batches: Sequence[Sequence[Case]], ahead: bool) -> Iterator[list[Plan]]:
    """Each batch's plans. ahead: make the next batch's while this one trains, which suits a GPU."""
    with threads() as pool:
        started = ([pool.submit(plan_of, *case) for case in batch] for batch in batches)
        waiting = deque(islice(started, int(ahead)))
        for _ in batches:
            waiting.extend(islice(started, 1))
            yield [future.result() for future in waiting.popleft()]


def score(cases: Sequence[Case], plans: list[Plan], engine: Engine) -> list[Score]:
    """The cases share their `model` settings, steps and number of features. It empties `plans`, theirs."""
    scores: list[Score] = []
    for outcomes in engine.fit_batches(plans):
        briefs = {k: [period.brief() for period in one.periods] for k, one in enumerate(outcomes)}
        for k, account in run_accounts(briefs, engine.backend).items():
            subject, variant, _ = cases[len(scores)]
            scores.append(_score(subject, variant, outcomes[k], account))
    while plans:
        plans.pop().desk.memo.clear()  # it refers to its desk, which would outlive the batch
    return scores


def _score(subject: Subject, variant: Variant, outcome: Outcome, account: Portfolio) -> Score:
    first = subject.judged.start
    doubts = () if variant.kind in (SHUFFLED, PLANTED) else subject.doubts
    curve, verdict = account.curve[first - account.span.start :], judge(account, first, doubts, trades=0)
    return Score(
        sharpe=plain(sharpe(curve, subject.desk.time[first:])),
        edge=verdict.outcome == "edge",
        doubted=verdict.doubt is not None,
        t_net=plain(verdict.evidence.t_net),
        t_timing=plain(verdict.evidence.t_timing),
        intervals=sorted({member.role.interval for member in outcome.plan.members}),
        blocks=_blocks(curve.bar_excess) if variant.kind in (REAL, COLUMN, FAMILY) else [],
    )


def _blocks(returns: Floats) -> list[float]:
    starts = np.unique(np.arange(BLOCKS) * len(returns) // BLOCKS)
    deviation = returns.std()
    return (np.add.reduceat(returns, starts) / deviation if deviation > 0 else np.zeros(len(starts))).tolist()
