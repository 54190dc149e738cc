"""The optimiser as the portfolio stage: its size, its limits, impact, and an account that runs on."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agent import pipeline
from agent.dataset.panel import Panel
from agent.forecast.model import Forecast
from agent.ledger.backtest import backtest
from agent.ledger.statement import statement
from agent.ledger.trades import TradeBook
from agent.portfolio.constraints import Constraints
from agent.portfolio.limits import LimitFlag
from agent.portfolio.targets import RiskScale
from tests.evaluation.scripted import costing, data_of
from tests.ledger.units import TERMS, ragged_universe
from tests.portfolio.markets import CALIBRATION, Trend, planted, ratio, spec, volatility

STRICT = {
    "account.max_weight": 0.15,
    "account.max_group_weight": 0.1,
    "account.min_net": -0.05,
    "account.max_net": 0.15,
    "account.max_leverage": 0.9,
}


def run(*arguments, **options):
    return backtest([spec(*arguments, **options)])


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize("target", [0.05, 0.2])
def test_a_trusted_forecast_runs_at_the_target(count, target):
    account = run({"account.target_volatility": target}, count=count, days=2000)
    realised = volatility(account.curve.excess)
    assert realised == pytest.approx(target, rel=0.15)
    assert (account.holdings.variance.mean() * 365.25) ** 0.5 == pytest.approx(realised, rel=0.1)


def test_shrinking_the_forecast_only_lowers_the_risk():
    half, none = (run(calibration=CALIBRATION._replace(confidence=share)) for share in (0.5, 0.0))
    assert volatility(half.curve.excess) == pytest.approx(0.05, rel=0.2)
    assert not none.holdings.target.any()


def test_a_forecast_without_skill_closes_what_it_inherits():
    weak = CALIBRATION._replace(size=1e-3, confidence=0.0)
    account = backtest([spec(span=range(200, 400)), spec(calibration=weak, span=range(400, 500))])
    assert account.curve.leverage[199] > 0.3
    assert not account.holdings.target[200:].any()


def test_without_a_target_one_instrument_is_in_proportion_to_its_forecast():
    own = spec({"isv.max_exposure": 2, "account.min_order": 0, "isv.drift_limit": 1}, count=1)
    free = replace(own.window.dataset.execution, costs=replace(own.window.dataset.costs, fee_bps=0))
    own = replace(own, window=replace(own.window, dataset=replace(own.window.dataset, execution=free)))
    np.testing.assert_allclose(
        backtest([own]).holdings.target, 2 * (own.forecast.position / 1.5).clip(-1, 1), atol=1e-12
    )


def test_the_risk_model_hedges_the_common_factor():
    hedged, blind = (
        run(calibration=CALIBRATION._replace(shrinkage=share), days=2000) for share in (0.1, 1.0)
    )
    assert ratio(hedged.curve.excess) > 1.2 * ratio(blind.curve.excess)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(sorted(STRICT))), st.booleans(), st.sampled_from([0, 2e4, 3e7]), st.booleans())
@example(set(STRICT), True, 0, True)
def test_no_order_passes_a_limit(names, short, capital, optimised):
    chosen = {name: STRICT[name] for name in names} | {
        "account.allow_short": short,
        "account.capital": capital,
    }
    own = spec(chosen, ragged=True)
    if not optimised:
        own = replace(own, forecast=Forecast.of(own.forecast.position.clip(-1, 1)), scale=RiskScale(0.3))
    holdings, limits, window, slack = backtest([own]).holdings, own.constraints, own.window, 1e-8
    target, orders = holdings.target, np.abs(holdings.target - holdings.exposure) * window.has_bar
    assert np.count_nonzero(orders) > 200
    lots = window.dataset.lot_values[window.rows] / ((capital or np.inf) * holdings.equity[:, None])
    if capital:
        usual = window.dataset.liquidity[window.rows] / (capital * holdings.equity[:, None])
        assert (orders <= 0.1 * usual * (1 + slack)).all()
        np.testing.assert_allclose(target / lots, (target / lots).round(), atol=1e-5)
    groups = np.abs(target @ np.eye(3)[window.dataset.groups]).max(1)
    passed = {
        LimitFlag.WEIGHT: np.abs(target).max(1) > limits.max_weight + slack,
        LimitFlag.GROUP_WEIGHT: groups > limits.max_group_weight + slack,
        LimitFlag.GROSS: np.abs(target).sum(1) > limits.max_leverage + slack,
        LimitFlag.NET: (target.sum(1) > limits.max_net + slack)
        | (target.sum(1) < limits.min_net - lots.max(1) - slack),
    }
    stuck = ((target != 0) & ~window.has_bar).any(1) | (holdings.bound & LimitFlag.PARTICIPATION > 0)
    for limit, times in passed.items():  # only what cannot trade may cause it, and the account says so
        assert not (times & ~stuck).any(), limit
        assert (holdings.passed[times] & limit).all(), limit
    assert short or target.min() == 0


def test_a_neutral_book_has_no_net_risk_in_any_group():
    own = spec({"account.neutral": True, "account.min_order": 0}, ragged=True)
    holdings, window = backtest([own]).holdings, own.window
    risks = holdings.target * own.features.risk[window.rows]
    nets = np.abs(risks @ np.eye(3)[window.dataset.groups]).max(1)
    assert np.abs(risks).sum(1).mean() > 0.01
    assert nets[holdings.passed == 0].max() < 1e-10
    assert np.mean(holdings.passed != 0) < 0.02


def test_a_set_max_exposure_caps_each_position_under_a_target():
    assert np.abs(run().holdings.target).max() > 0.3
    assert np.abs(run({"isv.max_exposure": 0.1}).holdings.target).max() == pytest.approx(0.1)


@pytest.mark.parametrize("more", [{}, STRICT | {"account.capital": 3e7}, {"account.neutral": True}])
def test_the_order_of_symbols_changes_nothing(more):
    first, shuffled = (run(more, ragged=True, order=order) for order in (1, 37))
    places = np.argsort(np.arange(12) * 37 % 100)
    np.testing.assert_allclose(shuffled.holdings.target, first.holdings.target[:, places], atol=1e-6)


@pytest.mark.parametrize(("period", "code"), [("week", "W-SAT"), ("month", "M"), ("quarter", "Q")])
@pytest.mark.parametrize("optimised", [True, False])
def test_a_calendar_trades_only_on_the_first_bar_of_each_period(period, code, optimised):
    own = spec({"account.rebalance": period})
    if not optimised:
        own = replace(own, forecast=Forecast.of(own.forecast.position.clip(-1, 1)), scale=RiskScale(0.1))
    holdings, periods = backtest([own]).holdings, pd.to_datetime(own.window.dataset.time).to_period(code)
    ordered = (holdings.target != holdings.exposure).any(1)
    assert list(ordered) == list(periods[200:] != periods[199:-1])


def test_long_only_tracks_a_benchmark_at_its_target(tmp_path):
    closes = np.array([bars.close for bars, _ in planted(count=30, days=2000)[0]])
    index = np.cumprod(np.append(1, (closes[:, 1:] / closes[:, :-1]).mean(0)))
    days = pd.to_datetime(planted(count=30, days=2000)[0][0][0].time, utc=True)
    pd.DataFrame({"timestamp": days, "close": index}).to_csv(tmp_path / "index.csv", index=False)
    more = {"account.benchmark": str(tmp_path / "index.csv"), "account.allow_short": False}
    account = run(more, count=30, days=2000)
    np.testing.assert_allclose(account.curve.benchmark[:-1], (index[1:] / index[:-1] - 1)[200:], atol=1e-12)
    np.testing.assert_allclose(account.curve.target, 1, atol=1e-8)
    assert account.holdings.target.min() == 0
    assert volatility(account.curve.relative) == pytest.approx(0.05, rel=0.3)
    assert ratio(account.curve.relative) > 2


def test_with_no_forecast_it_holds_a_benchmark_that_is_an_instrument():
    account = run({"account.benchmark": "S04"}, CALIBRATION._replace(confidence=0.0))
    np.testing.assert_allclose(account.holdings.target[-1], np.eye(12)[4], atol=0.03)


@pytest.mark.parametrize("optimised", [True, False])
def test_a_ledger_in_units_matches_the_equity_with_impact(optimised):
    capital, own = 2e7, spec({"account.capital": 2e7, "market.impact": 0.7})
    if not optimised:
        own = replace(own, forecast=Forecast.of(own.forecast.position.clip(-1, 1)), scale=RiskScale(0.1))
    account, instruments = backtest([own]), [bars for bars, _ in planted()[0]]
    opens, closes, volumes = (
        np.array([getattr(one, name) for one in instruments]).T for name in ("open", "close", "volume")
    )
    usual, traded = np.zeros(closes.shape), volumes * closes
    for t in range(len(closes)):  # the mean of the first ten bars, and then an average over twenty
        usual[t] = traded[: t + 1].mean(0) if t < 10 else 0.9 * usual[t - 1] + 0.1 * traded[t]
    volatilities = own.features.volatility.reshape(12, -1).T
    cash, units, equity, paid = capital, np.zeros(12), [capital], 0.0
    for t, target in enumerate(account.holdings.target[:-1], 200):
        order = target * equity[-1] / closes[t] - units
        value = np.abs(order) * opens[t + 1]
        impact = (value * 0.7 * volatilities[t] * np.sqrt(value / usual[t])).sum()
        cash, units = cash - order @ opens[t + 1] - 5e-4 * value.sum() - impact, units + order
        paid += impact / equity[-1]
        equity.append(cash + units @ closes[t + 1])
    np.testing.assert_allclose(capital * account.curve.equity, equity, rtol=1e-9)
    assert paid > 0.05
    assert statement(account, 200)["impact"] == pytest.approx(paid / (699 / 365.25))


def test_the_optimiser_trades_less_where_impact_is_dear():
    small, large = (run({"account.capital": capital}) for capital in (1e5, 1e8))
    assert large.curve.turnover.mean() < 0.5 * small.curve.turnover.mean()
    assert 0 < ratio(large.curve.excess) < ratio(small.curve.excess)


def test_an_account_runs_on_from_window_to_window():
    more = {"account.capital": 1e6, "account.cash_rate": 0.03}
    whole = run(more, ragged=True, ends_flat=True)
    spans = [range(start, stop) for start, stop in pairwise((200, 400, 401, 900))]
    parts = backtest([spec(more, span=span, ragged=True, ends_flat=span.stop == 900) for span in spans])
    np.testing.assert_equal(vars(parts.holdings), vars(whole.holdings))
    np.testing.assert_array_equal(parts.curve.excess, whole.curve.excess)
    assert statement(parts, 200) == statement(whole, 200)
    trades, same = TradeBook(parts).frame(), TradeBook(whole).frame()
    pd.testing.assert_frame_equal(trades.drop(columns="fold"), same.drop(columns="fold"))
    assert set(trades["fold"]) >= {0, 2}
    assert trades["pnl"].sum() + parts.holdings.interest @ parts.curve.equity == pytest.approx(
        parts.curve.equity[-1] - 1
    )


def test_weights_are_taken_as_they_stand_but_for_the_limits_that_are_set():
    own = spec()
    weights = own.forecast.position.round(1) * np.where(np.arange(12) == 0, 8, 1e-3)

    def targets(more):
        forecast = Forecast(weights, own.window.has_bar, as_weights=True)
        constraints = Constraints.for_weights(costing(5, more))
        return backtest([replace(own, forecast=forecast, constraints=constraints)]).holdings.target[:30]

    np.testing.assert_array_equal(targets({}), weights[:30])
    np.testing.assert_array_equal(
        targets({"isv.max_exposure": 2, "account.allow_short": False}), weights[:30].clip(0, 2)
    )


@pytest.mark.parametrize(
    "more", [{"account.neutral": True}, STRICT | {"account.capital": 1e5, "account.benchmark": "A"}]
)
def test_bar_by_bar_gives_what_the_whole_does(more):
    """Some of these instruments close at another hour, keep other holidays, list late or end early."""
    config = costing(3, more)
    data, _ = data_of(ragged_universe(260), config, TERMS)
    strategy = pipeline.Strategy(
        data.execution, data.feature_set, Trend(), Constraints.of(config, True), RiskScale()
    )
    panel, state = Panel.of(data.universe), None
    whole = pipeline.run(strategy, panel)[0].holdings
    for t, time in enumerate(panel.time):
        _, state = pipeline.run(strategy, panel.where(panel.bars.time == time), state)
        places = [panel.symbols.index(symbol) for symbol in state.symbols]
        np.testing.assert_allclose(
            state.ledger.total(state.ledger.target), whole.target[t, places], atol=1e-7
        )
    assert np.count_nonzero(whole.turnover) > 100
