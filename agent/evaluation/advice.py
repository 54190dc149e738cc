"""Why a result is what it is, and the command to try next."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from agent.evaluation.breakdown import Training
from agent.evaluation.findings import (
    DATA,
    LATER_DATA,
    NEW,
    RUN,
    RUN_CONFIG,
    T_NEEDED,
    Advice,
    Command,
    Diagnosis,
    NextStep,
    Reason,
    Verdict,
)
from agent.evaluation.notes import better_baselines
from agent.evaluation.statistics import judged_ratio, smallest_sharpe

Summary = Mapping[str, Any]
DataKind = Literal["file", "memory", "built_in"]

LONGER = 3  # times the steps
SAFE_VOLATILITY = 0.1
RISE, RISING_SHARE, RISING_T = 0.25, 0.75, 1.0  # of the last score; of the members; the last score's t
_OUT = ("--out", NEW)
_ON_LATER_BARS = Command("backtest", (RUN, LATER_DATA, *_OUT))


def advise(
    summary: Summary, verdict: Verdict, training: Training | None, data: DataKind, steps: int, trains: bool
) -> Advice:
    """data: where the bars came from. steps: `train.steps`. trains: it is a run, and not a backtest."""
    again = Command("backtest", (RUN, DATA, *_OUT))
    if trains:
        again = Command("train", (*[DATA] * (data != "built_in"), "--config", RUN_CONFIG, *_OUT))
    if verdict.reason is Reason.TOO_FEW_BARS:
        return Advice(Diagnosis.TOO_FEW_BARS, NextStep.GIVE_LATER_BARS, _ON_LATER_BARS)
    if verdict.doubt:
        return Advice(Diagnosis.DOUBTFUL_DATA, NextStep.MEND_DATA, again)
    if verdict.reason.too_large:
        smaller = _smaller_size(summary["account"], trains)
        return Advice(Diagnosis.TOO_LARGE, NextStep.REDUCE_SIZE, replace(again, settings=smaller))
    if verdict.reason is Reason.DELISTINGS:
        return Advice(Diagnosis.DELISTINGS, NextStep.CONFIRM, _ON_LATER_BARS)
    if verdict.reason is Reason.MANY_TRIES:
        return Advice(Diagnosis.MANY_TRIES, NextStep.CONFIRM, _ON_LATER_BARS)

    edge, better = verdict.reason is Reason.SIGNIFICANT, better_baselines(summary)
    proven = [
        name
        for name in (better.trainable if better else ())
        if summary["baselines"][name]["verdict"] == "edge"
    ]
    if proven and not (edge and data == "built_in"):
        step, command = NextStep.USE_BASELINE, replace(again, settings={"model.kind": proven[0]})
    elif training and still_rising(training):
        step, command = NextStep.TRAIN_LONGER, replace(again, settings={"train.steps": LONGER * steps})
    elif not trains and edge:
        step, command = NextStep.TRADE, Command("orders", (RUN, DATA, "--equity", "AMOUNT"))
    elif not trains:
        step, command = NextStep.RETRAIN, Command("retrain", (RUN, DATA, *_OUT))
    elif not edge:
        step, command = NextStep.EXPLAIN, Command("explain", (RUN, *[DATA] * (data == "memory"), *_OUT))
    elif data == "built_in":
        step, command = NextStep.USE_OWN_BARS, Command("train", (DATA, *_OUT))
    else:
        step, command = NextStep.CONFIRM, _ON_LATER_BARS
    return Advice(Diagnosis.NOTHING if edge else diagnose(summary), step, command, better)


def diagnose(summary: Summary) -> Diagnosis:
    """Why the statistics show no edge. Costs are blamed only if they made the difference."""
    test, evidence, ratio = summary["test"], summary["evidence"], judged_ratio(summary)
    before_costs, needed = summary["stress"]["before_costs"][ratio] or 0.0, smallest_sharpe(test)
    if not test["time_in_market"]:
        return Diagnosis.NEVER_TRADED
    if summary["verdict"] == "collapsed":
        return Diagnosis.FEW_TRADES
    if evidence["t_net"] < T_NEEDED and before_costs < needed:
        return Diagnosis.NO_SIGNAL
    if evidence["t_timing"] < T_NEEDED:
        return Diagnosis.NO_TIMING
    return Diagnosis.COSTS if test[ratio] < needed else Diagnosis.AUTOCORRELATION


def still_rising(training: Training) -> bool:
    """Whether most members validated clearly better in the last quarter of training than in the second.

    The last score must be a gain: one that rises to 0 is an agent that learns to stay out.
    """
    scores = training.trained.validation[:, training.validating]
    scores = scores[:, np.isfinite(scores).all(0)]
    if len(scores) < 4 or not scores.size:
        return False
    _, early, _, late = (part.mean(0) for part in np.array_split(scores, 4))
    bars = sum(len(fold.validation) for fold in training.folds if fold.test)
    return bool(
        late.mean() * math.sqrt(bars) > RISING_T
        and late.mean() - early.mean() > RISE * late.mean()
        and np.mean(late > early) >= RISING_SHARE
    )


def _smaller_size(account: Summary, trains: bool) -> dict[str, float]:
    """The setting that shrinks the positions. Only training can fit a volatility target's scale."""
    if trains:
        target = min((account["target_volatility"] or math.inf) / 2, SAFE_VOLATILITY)
        return {"account.target_volatility": target}
    leverage = min((account["max_leverage"] or math.inf) / 2, 1)
    return {"account.max_leverage": float(f"{leverage:.2g}")}
