"""The ladder: its rungs, clocks and weights, and the model that follows the tested folds."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.config import Config
from agent.dataset.costs import Costs
from agent.dataset.dataset import build_dataset
from agent.dataset.execution import ExecutionRules
from agent.dataset.fills import FillRule
from agent.dataset.panel import Panel
from agent.dataset.universe import Universe
from agent.forecast.ensemble import Schedule, interval_scores, interval_weights, is_due, member_shares
from agent.study import ladder
from agent.study.plan import Plan
from tests.evaluation.scripted import HOUR, START, costing, data_of, gapped_bars, outcome_of, untrained

DAY = 24 * HOUR
WEEKDAYS = pd.bdate_range("2001-01-01", periods=3000).as_unit("ns").asi8
SESSIONS = (WEEKDAYS[:600, None] + HOUR * np.arange(14, 21)).ravel()


@pytest.mark.parametrize(
    ("cost", "bars", "expected"),
    [
        (0.05, 200_000, [1, 2, 8, 4]),
        (0.1, 3199, [2, 4, 1, 8]),  # 16 would have under 200 steps
        (0.4, 200_000, [4, 8, 2, 32]),  # it lies between 0.15 x 1.5 and 0.15 x 3.5
        (1.0, 400_000, [8, 16, 4, 64]),
        (3.0, 4000, [16, 8]),  # nothing is affordable, so the longest that fits
        (1.0, 300, [1]),
    ],
)
def test_rungs(cost, bars, expected):
    assert (
        ladder.intervals_for(cost, bars, Config.of({"isv.ladder_cost": 0.15, "isv.ladder_rungs": 4}))
        == expected
    )


def test_a_given_interval_is_the_only_rung():
    assert ladder.intervals_for(1.0, 200_000, Config.of({"isv.interval": 3})) == [3]


def test_weights_follow_validation_and_seeds_share_a_rung():
    scores = interval_scores([1, 4, 16, 1], np.array([-3.0, 2.0, 4.0, 1.0]))
    weights, total = interval_weights(scores, 4), 1 + math.e + math.e**4
    assert weights == pytest.approx({1: 1 / total, 4: math.e / total, 16: math.e**4 / total})
    assert member_shares([1, 4, 16, 1], weights) == pytest.approx(
        np.array([0.5, math.e, math.e**4, 0.5]) / total
    )
    assert interval_weights({1: 500.0, 4: 0.0}, 4) == {1: 1, 4: 0}


@pytest.mark.parametrize("interval", [4, 16, 64])
@pytest.mark.parametrize(
    ("time", "bar"),
    [(START + HOUR * np.arange(9000), HOUR), (WEEKDAYS, DAY), (SESSIONS, HOUR)],
    ids=["always", "daily", "sessions"],
)
def test_a_span_of_the_clock_holds_about_an_interval_of_bars(time, bar, interval):
    clock = Schedule(ladder.span_bars(time, bar, interval) * bar)
    assert 0.85 < len(time) / is_due(clock, time[1:], time[:-1]).sum() / interval < 1.2


def decision_stamps(bars, schedule):
    execution = ExecutionRules(Costs(0, 0, 0, 0), 3600, {"": FillRule()})
    dataset, _ = build_dataset(Panel.of(Universe((bars,))), execution)
    return bars.time[is_due(schedule, bars.time, dataset.previous_time)]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 600), st.integers(2, 90), st.integers(0, 89))
def test_decision_bars_do_not_depend_on_where_the_history_starts(start, span, offset):
    bars, clock = replace(gapped_bars(900, 0), time=SESSIONS[:900]), Schedule(span * HOUR, offset * HOUR)
    whole, later = decision_stamps(bars, clock), decision_stamps(bars[start:], clock)
    assert later[later > bars.time[start]].tolist() == whole[whole > bars.time[start]].tolist()
    assert set(later) <= set(whole)  # the very first bar decides only if it surely would have


@pytest.fixture(scope="module")
def plan():
    config = costing(1, {"isv.interval": 0, "train.folds": 2, "train.seeds": 3, "isv.kelly_alpha": 0.01})
    config = config.updated({"isv.ladder_ratio": 4, "isv.ladder_softness": 4, "model.kind": "policy"})
    return Plan(data_of(gapped_bars(5000, 0), config)[0], config)


def test_seeds_on_one_rung_take_different_phases(plan):
    assert [member.role[:] for member in plan.members[:3]] == [(0, 0, 1), (0, 1, 4), (0, 2, 1)]
    both = Plan(plan.data, plan.config.updated({"isv.interval": 8, "train.seeds": 2}))
    assert both.schedules(0) == [Schedule(8 * HOUR, 0), Schedule(8 * HOUR, 4 * HOUR)]


def test_the_model_learns_to_the_last_bar_and_takes_the_rest_from_the_tested_folds(plan):
    trained = untrained(plan, validation_t=[0, 2, 0, 2, 0, 0, 9, 0, 0])
    trained.best_step[:6] = [10, 70, 30, 20, 90, 40]
    assert plan.members[-1].windows[0].train.stop == 5000
    # The second fold is long enough for a rung of 16, which only it has.
    assert [member.role.interval for member in plan.members[3:]] == [1, 4, 16] * 2
    assert [member.snapshot_step for member in plan.following(trained.take(slice(6)))] == [20, 90, 40]

    outcome = outcome_of(plan, trained)
    first, second = np.array([1, math.e]) / (1 + math.e), np.array([math.e, 1, 1]) / (2 + math.e)
    mean = np.array([(first[0] + second[0]) / 2, (first[1] + second[1]) / 2, second[2]])
    assert [seat.share for seat in outcome.folds[-1].model.members] == pytest.approx(mean / mean.sum())
    apart = replace(plan, config=plan.config.updated({"account.netting": False}))  # each fold ends flat
    outcome = outcome_of(apart, trained)
    trades = outcome.assess().summary["seeds"][0]["trades"]
    kelly = outcome.folds[-1].model.members[0].kelly
    assert kelly.trades == trades > 100
    assert kelly.weight == pytest.approx((1 - 0.99**trades) / 0.01, rel=1e-5)
