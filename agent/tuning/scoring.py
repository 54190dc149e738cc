"""A sweep's two kinds of task: scoring a group of trials, and testing one trial on the sealed bars."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from agent.core.members import History
from agent.dataset.bars import Mask
from agent.dataset.doubts import Doubt
from agent.evaluation.statistics import performance
from agent.io.journal import Journal
from agent.io.outputs import plain
from agent.ledger.backtest import Backtest, backtest
from agent.report.sentences.verdict import conclusion
from agent.report.summary import summarise
from agent.study.executor import Task
from agent.study.fit import Engine
from agent.study.plan import Plan
from agent.study.seal import seen_count, walk_forward_sharpe
from agent.study.upgrade.journals import stopped_group
from agent.tuning.selection import shape_of
from agent.tuning.sweep_data import SweepData
from agent.tuning.trials import FIGURES, Group, Trial, TrialScore

CURVE_POINTS = 1000  # of the equity on the sealed bars, for the report
DIAGNOSTIC_POINTS = 11  # of each member; a run's 102 would take 7 MB a trial


def group_task(group: Group, journal: Journal) -> Task:
    """Its result is each trial's score and its members' diagnostics."""
    earlier = stopped_group(journal, group[0].number, len(group))
    name = earlier or f"group-{group[0].number:06d}-{len(group)}"
    return Task(name, partial(_plans, group), partial(_scores, not earlier), len(group))


def sealed_task(trial: Trial) -> Task:
    """Its result is JSON data: a run's `summary` for the sealed bars, its `conclusion`, and `curves`."""
    return Task(f"sealed-{trial.number:06d}", partial(_sealed_plan, trial), _sealed_test)


def _plans(group: Group, data: SweepData) -> list[Plan]:
    """Each trial has the seeds that `train` would give it, and no last fold, since that has no test."""
    return [Plan(data.prepared(trial)[0], data.config(trial), with_model=False) for trial in group]


def _scores(diagnose: bool, engine: Engine, plans: Sequence[Plan]) -> list[tuple[TrialScore, History | None]]:
    engine.diagnostics, results = diagnose, []
    for outcome in chain.from_iterable(engine.fit_batches(plans)):
        trained = outcome.trained
        if (history := trained.history if trained else None) is not None:
            points = _evenly(len(history.steps), DIAGNOSTIC_POINTS)
            history = History(history.steps[points], history.isv[points])
        results.append(
            (_score(backtest(outcome.specs), trained.dropped if trained else np.zeros(1, bool)), history)
        )
    return results


def _score(account: Backtest, dropped: Mask) -> TrialScore:
    curve = replace(account.curve, cash=account.curve.benchmark)  # the objective is over that
    if dropped.all():
        return TrialScore(error="Every member diverged.")
    if curve.ruined.any():
        return TrialScore(error="Its account was ruined.")
    figures = performance(curve, account.time) | shape_of(curve.excess)
    figures |= {"test_bars": len(curve), "dropped_members": int(dropped.sum())}
    figures["total_return"] = float(curve.equity[-1] - 1)  # one that outgrew any market still has its place
    objective, kept = walk_forward_sharpe(account), {name: figures[name] for name in FIGURES}
    if not np.isfinite([objective, *kept.values()]).all():
        return TrialScore(error="Its results are not finite.")
    return TrialScore(objective, kept)


def _sealed_plan(trial: Trial, data: SweepData) -> tuple[Plan, list[Doubt], bool]:
    """The study that `train --config best.yaml` runs, its doubts, and whether its market is the built-in."""
    (study_data, doubts), config = data.prepared(trial), data.config(trial)
    # A last fold that trains beside the others can change their last bits on a CPU.
    plan = Plan(study_data, config, with_model=not config.train.learn_to_end)
    return plan, doubts, data.record.data.built_in


def _sealed_test(engine: Engine, inputs: tuple[Plan, list[Doubt], bool]) -> dict[str, Any]:
    plan, doubts, planted = inputs
    (outcome,) = engine.fit([plan])
    result = outcome.assess(doubts, seen_count(len(plan.data.universe)))
    rows = _evenly(len(result.judged), CURVE_POINTS)
    curves = {
        "time": result.judged_time[rows],
        "agent": result.judged_part(result.backtest).equity[rows],
        "buy_and_hold": result.judged_part(result.baselines["buy_and_hold"]).equity[rows],
    }
    summary = {"backend": outcome.effort.backend, **summarise(result, planted=planted)}
    return plain({"summary": summary, "conclusion": conclusion(result), "curves": curves})


def _evenly(count: int, most: int) -> list[int]:
    """At most `most` indices below `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(most, count)).astype(np.int64)).tolist()
