"""A sweep's two kinds of task: scoring a group of trials, and testing one trial on the sealed bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from agent.account.desk import Desk
from agent.account.portfolio import Portfolio, run_accounts
from agent.core.members import History
from agent.dataset.bars import Mask
from agent.dataset.doubts import Doubt
from agent.dataset.universe import Universe
from agent.evaluation.statistics import performance
from agent.io.journal import Journal
from agent.io.outputs import plain
from agent.study.executor import Task
from agent.study.fit import Engine
from agent.study.plan import Plan
from agent.study.record import Record
from agent.study.seal import seen_count, walk_forward_sharpe
from agent.study.upgrade_journals import stopped_group
from agent.tuning.selection import shape_of
from agent.tuning.trials import FIGURES, Group, Trial, TrialScore

CURVE_POINTS = 1000  # of the equity on the sealed bars, for the report
DIAGNOSTIC_POINTS = 11  # of each member; a run's 102 would take 7 MB a trial


@dataclass(frozen=True, eq=False)
class SweepData:
    """The bars that a sweep's tasks share, and the settings that each trial's values change."""

    universe: Universe
    record: Record

    @cached_property
    def _opened(self) -> tuple[Desk, list[Doubt]]:
        return self.record.open_desk(self.universe)

    def plans(self, group: Group) -> list[Plan]:
        """Each trial has the seeds that `train` would give it, and no last fold, since that has no test."""
        return [Plan(self._opened[0], self.record.config.updated(t.values), with_model=False) for t in group]

    def sealed_plan(self, trial: Trial) -> tuple[Plan, list[Doubt]]:
        """The study that `train --config best.yaml` runs, so that the two agree."""
        (desk, doubts), config = self._opened, self.record.config.updated(trial.values)
        # A last fold that trains beside the others can change their last bits on a CPU.
        return Plan(desk, config, with_model=not config.train.learn_to_end), doubts


def group_task(group: Group, journal: Journal) -> Task:
    """Its result is each trial's score and its members' diagnostics."""
    earlier = stopped_group(journal, group[0].number, len(group))
    name = earlier or f"group-{group[0].number:06d}-{len(group)}"
    return Task(name, partial(SweepData.plans, group=group), partial(_scores, not earlier), len(group))


def sealed_task(trial: Trial) -> Task:
    """Its result is JSON data: a run's `summary`, judged on the sealed bars alone, and equity `curves`."""
    return Task(f"sealed-{trial.number:06d}", partial(SweepData.sealed_plan, trial=trial), _sealed_test)


def _scores(diagnose: bool, engine: Engine, plans: Sequence[Plan]) -> list[tuple[TrialScore, History | None]]:
    engine.diagnostics, results = diagnose, []
    for outcomes in engine.fit_batches(plans):
        briefs = {k: [period.brief() for period in one.periods] for k, one in enumerate(outcomes)}
        for k, account in run_accounts(briefs, engine.backend).items():
            history = outcomes[k].trained.history
            if history is not None:
                points = _evenly(len(history.steps), DIAGNOSTIC_POINTS)
                history = History(history.steps[points], history.isv[points])
            results.append((_score(account, outcomes[k].trained.dropped), history))
    return results


def _score(portfolio: Portfolio, dropped: Mask) -> TrialScore:
    curve = portfolio.curve
    if dropped.all():
        return TrialScore(error="Every member diverged.")
    if curve.ruined.any():
        return TrialScore(error="Its account was ruined.")
    figures = performance(curve, portfolio.time) | shape_of(curve.excess)
    figures |= {"test_bars": len(curve), "dropped_members": int(dropped.sum())}
    figures["total_return"] = float(curve.equity[-1] - 1)  # one that outgrew any market still has its place
    objective, kept = walk_forward_sharpe(portfolio), {name: figures[name] for name in FIGURES}
    if not np.isfinite([objective, *kept.values()]).all():
        return TrialScore(error="Its results are not finite.")
    return TrialScore(objective, kept)


def _sealed_test(engine: Engine, inputs: tuple[Plan, list[Doubt]]) -> dict[str, Any]:
    plan, doubts = inputs
    (outcome,) = engine.fit([plan])
    result = outcome.assess(engine.backend, doubts, seen_count(len(plan.desk.universe)))
    rows = _evenly(len(result.judged), CURVE_POINTS)
    curves = {
        "time": result.judged_time[rows],
        "agent": result.judged_part(result.portfolio).equity[rows],
        "buy_and_hold": result.judged_part(result.rivals["buy_and_hold"]).equity[rows],
    }
    return {"summary": {"backend": outcome.effort.backend, **result.summary}, "curves": plain(curves)}


def _evenly(count: int, most: int) -> list[int]:
    """At most `most` indices below `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(most, count)).astype(np.int64)).tolist()
