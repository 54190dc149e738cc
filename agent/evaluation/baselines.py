"""What the agent must beat. Each rival gives a view, and trades it through the same account."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from agent.account.desk import add_own_costs
from agent.account.period import Brief, Period, Stake
from agent.account.rules import Rules
from agent.account.sizing import fit_risk
from agent.account.stretch import Stretch
from agent.account.team import Risk, View
from agent.dataset.bars import Floats
from agent.dataset.steps import STEP, ledger_steps
from agent.evaluation.rivals import mlp, momentum, ridge
from agent.evaluation.rivals.lesson import Lesson
from agent.io.threads import in_threads

# A rival gives a position in caps for each of the market's rows. Only those of the fold's validation and
# test windows are read, and none may depend on a later bar or on a return after the validation window.
Rival = Callable[[Lesson], Floats]


def equal_risk_long(lesson: Lesson) -> Floats:
    return np.ones(len(lesson.desk.market.time))


def rivals_of(several: bool) -> dict[str, Rival]:
    """By their names in the summary."""
    pooled: dict[str, Rival] = {
        "equal_risk_long": equal_risk_long,
        "momentum": momentum.positions,
        "mlp": mlp.positions,
    }
    return {"ridge": ridge.positions, **(pooled if several else {})}


def rival_briefs(lessons: Sequence[Lesson]) -> dict[str, list[Brief]]:
    """Each rival's brief in each fold."""
    rivals = rivals_of(lessons[0].rules.several)
    return {name: in_threads(partial(rival_brief, rival), lessons) for name, rival in rivals.items()}


def rival_brief(rival: Rival, lesson: Lesson) -> Brief:
    """A rival has no stop and a cap of 1. Hedged, being long in everything would hold nothing."""
    neutral = lesson.rules.neutral and rival is not equal_risk_long
    rules = replace(lesson.rules, stop_loss_vols=0.0, max_exposure=1.0, neutral=neutral)
    position, risk = rival(lesson), Risk()

    def view(stretch: Stretch) -> View:
        return View.of(stretch.spread([position[own.start : own.stop] for own in stretch.own]))

    if rules.target_volatility:
        risk = fit_risk(lesson.calibration, view(lesson.calibration), rules)
    return Brief(lesson.test, rules, risk, [Stake(view(lesson.test))])


def buy_and_hold(periods: Sequence[Period]) -> Brief:
    """All the equity, bought at the first order and kept through every fold, with dividends reinvested.

    Several instruments share it by group and instrument, and are rebalanced only as they come and go.
    """
    first, last, own = periods[0].stretch, periods[-1].stretch, periods[0].rules
    desk, steps = first.desk, first.desk.market.steps
    paying = [k for k, bars in enumerate(desk.universe.instruments) if bars.dividend is not None]
    steps = steps.copy() if paying else steps
    for k in paying:
        bars, rows = desk.universe.instruments[k], desk.listings[k].rows
        steps[rows] = ledger_steps(bars.adjusted(), steps[rows, STEP.vol], desk.venue.fills[bars.symbol])
        add_own_costs(steps[rows], bars, desk.venue, desk.costs)
    if paying or desk.flat.any():
        desk = replace(desk, market=replace(desk.market, steps=steps), flat=np.zeros_like(desk.flat))
    stretch = Stretch.of(desk, range(first.window.start, last.window.stop), last.close)
    rules = Rules(own.costs, own.several, cash_rate=own.cash_rate)
    return Brief(stretch, rules, Risk(), [Stake(View.of(np.ones(stretch.rows.shape)))])
