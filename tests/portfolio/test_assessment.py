"""What is said of a portfolio: its benchmark, risk, capacity and limits, and the limits that are refused."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress

from agent import pipeline
from agent.dataset.liquidity import volume_in_ticks
from agent.dataset.panel import Panel
from agent.dataset.terms import InstrumentSpec
from agent.errors import SettingsError
from agent.evaluation.assessment import assess
from agent.evaluation.statistics import newey_west_t
from agent.ledger.backtest import backtest
from agent.ledger.tuning import tuned
from agent.live.real_account import order_table
from agent.portfolio.constraints import Constraints
from agent.portfolio.feasibility import check_limits, idle_settings
from agent.portfolio.targets import RiskScale
from agent.report.results import report_html
from agent.report.summary import summarise
from tests.evaluation.scripted import HOUR, costing, data_of, gapped_bars
from tests.ledger.units import DAY
from tests.portfolio.markets import IMPACT, Trend, planted, ratio, spec

LONG_ONLY = {"account.benchmark": "S00", "account.allow_short": False}


@pytest.fixture(scope="module")
def tracked():
    return assess([spec(LONG_ONLY | {"account.target_volatility": 0.1, "account.max_weight": 0.6})])


def test_the_benchmarks_figures_and_the_verdict_are_of_the_excess(tracked):
    own, index = (
        pd.Series(tracked.backtest.curve.equity).pct_change()[1:],
        pd.Series(planted()[0][0][0].close[200:]).pct_change()[1:],
    )
    excess, figures = own - index, tracked.summary["benchmark"]
    assert figures["excess_return"] == pytest.approx(excess.mean() * 365.25)
    assert figures["tracking_error"] == pytest.approx(excess.std() * 365.25**0.5)
    assert figures["information_ratio"] == pytest.approx(excess.mean() / excess.std() * 365.25**0.5)
    assert figures["beta"] == pytest.approx(linregress(index, own).slope)
    assert tracked.verdict.evidence.t_net == pytest.approx(newey_west_t(excess.to_numpy()))


def test_the_report_has_the_benchmark_the_risk_the_limits_and_capacity(tracked):
    summary = summarise(tracked) | {"warnings": []}
    page = report_html(tracked, summary, "planted")
    for words in ("Tracking error", "Selection", "account.max_weight", "Capacity"):
        assert words in page
    largest = tracked.backtest.holdings.target.max(1)  # dropping small orders moves the others a little
    assert 0.5 * np.mean(largest > 0.59) < summary["limits"]["bound"]["weight"] <= np.mean(largest > 0.59)


def test_a_hedged_forecast_earns_by_selection_and_a_common_one_by_the_factor():
    own = spec({"market.impact": 0})
    common = replace(own.forecast, position=np.ones(own.window.shape))
    picked, long = (assess([one]).summary["risk"] for one in (own, replace(own, forecast=common)))
    assert picked["selection_return"] > 3 * abs(picked["factor_return"])
    assert picked["factor_share"] < 0.3 < 0.8 < long["factor_share"]


def test_half_the_sharpe_ratio_is_gone_at_the_size_that_capacity_gives():
    summary = assess([spec()]).summary
    sizes, half = summary["capacity"]["sizes"], summary["capacity"]["half_size"]
    assert sizes[0] == {"capital": 0, "sharpe": summary["test"]["sharpe"]}
    there = ratio(backtest([spec({"account.capital": half})]).curve.excess)
    assert there == pytest.approx(summary["test"]["sharpe"] / 2, rel=0.2)


def test_earlier_bars_choose_a_low_shrinkage_where_hedging_helps_and_less_trading_where_it_does_not():
    true = spec(days=2000)
    jittery = replace(
        true.forecast,
        position=true.forecast.position + np.random.default_rng(0).normal(0, 0.5, true.window.shape),
    )
    assert tuned(true)["shrinkage"] < 0.25
    assert tuned(true)["cost_multiple"] < 2 < tuned(replace(true, forecast=jittery))["cost_multiple"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"account.min_net": 1, "account.max_net": 0.5}, "min_net.*max_net"),
        ({"account.min_net": 1, "account.max_weight": 0.08}, "min_net.*max_weight"),
        (LONG_ONLY | {"isv.max_exposure": 0.08}, "benchmark.*max_exposure"),
        (LONG_ONLY | {"account.max_group_weight": 0.3}, "min_net.*max_group_weight"),
        ({"account.max_net": -1, "account.max_leverage": 0.5}, "max_net.*max_leverage"),
        ({"account.max_net": -0.1, "account.allow_short": False}, "max_net.*allow_short"),
        ({"account.min_net": 0.5, "account.neutral": True}, "min_net.*neutral"),
        ({"account.max_participation": 0.01}, "max_participation.*capital"),
        ({"account.benchmark": "SPY"}, "benchmark.*SPY"),
        ({"account.benchmark": "S02"}, "benchmark.*lacks"),
        ({"account.rebalance": "year"}, "rebalance"),
    ],
)
def test_limits_that_cannot_hold_are_refused_by_name(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        check_limits(spec(ragged=True).window.dataset, costing(5, settings), range(200, 900))


def test_a_group_limit_without_groups_asks_for_them_rather_than_blame_the_net():
    dataset = data_of([bars for bars, _ in planted()[0]], costing(5))[0].dataset
    with pytest.raises(SettingsError, match="needs groups"):
        check_limits(dataset, costing(5, LONG_ONLY | {"account.max_group_weight": 0.3}), range(200, 900))


def test_limits_that_just_hold_pass_and_idle_settings_draw_a_warning():
    dataset = spec().window.dataset
    check_limits(dataset, costing(5, LONG_ONLY | {"account.max_weight": 1 / 12}), range(200, 900))
    assert not list(
        idle_settings(dataset, costing(5, IMPACT | {"account.rebalance": "week", "market.default_lot": 0}))
    )
    idle = idle_settings(
        dataset, costing(5, {"account.rebalance": "day", "market.impact": 2, "model.kind": "ridge"})
    )
    for name, text in zip(("market.impact", "market.default_lot", "account.rebalance"), idle, strict=True):
        assert name in text


def test_the_volume_of_currencies_and_cfds_is_not_taken_for_units():
    always = gapped_bars(2000, 0)
    weekdays = always[(always.time // DAY + 3) % 7 < 5]
    session = weekdays[weekdays.time // HOUR % 24 < 8]
    assert [volume_in_ticks(bars, InstrumentSpec()) for bars in (always, weekdays, session)] == [
        False,
        True,
        False,
    ]
    assert not volume_in_ticks(weekdays, InstrumentSpec(multiplier=50))
    assert [
        volume_in_ticks(replace(session, symbol=name), InstrumentSpec()) for name in ("EUR_USD", "EURUSDT")
    ] == [
        True,
        False,
    ]
    assert not data_of(weekdays, costing(1))[0].dataset.liquidity.any()


def ordered(settings, weights, open_=True, equity=1e6):
    """The exposures after `orders`, for a real account with these weights, and the warnings."""
    instruments, terms = planted()
    config, warnings = costing(5, IMPACT | settings), []
    data, _ = data_of([bars for bars, _ in instruments], config, terms)
    strategy = pipeline.Strategy(
        data.execution, data.feature_set, Trend(), Constraints.of(config, True), RiskScale()
    )
    state = pipeline.run(strategy, Panel.of(data.universe))[1]
    worth = state.dataset.price / equity
    table = order_table(strategy, state, equity, weights / worth, np.full(12, True) & open_, warnings.append)
    return (table["units"] + table["order"]).to_numpy() * worth, warnings, state


def test_orders_restore_a_limit_as_far_as_what_can_trade_allows():
    limits, stuck = {"account.max_net": 0.1, "account.max_weight": 0.2}, np.arange(12) == 0
    after, warnings, _ = ordered(limits, stuck * 0.9, ~stuck)
    assert after[0] == pytest.approx(0.9)
    assert after.sum() == pytest.approx(0.1)
    assert np.abs(after[1:]).max() <= 0.2 + 1e-9
    assert ["max_weight" in warning for warning in warnings] == [True]


def test_orders_keep_to_the_participation_of_the_real_account():
    after, warnings, state = ordered({"account.capital": 1e9}, np.zeros(12), equity=1e9)
    assert (np.abs(after) * 1e9 / state.dataset.liquidity).max() == pytest.approx(0.1, abs=1e-3)
    assert any("max_participation" in warning for warning in warnings)
