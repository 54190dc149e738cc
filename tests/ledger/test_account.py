"""Whole accounts: against other ledgers, and what must hold for any decisions."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent import constants as c
from agent.dataset.terms import InstrumentSpec
from agent.ledger.curve import MOST_GROWTH, compounded
from agent.ledger.trades import TradeBook
from agent.portfolio.targets import risk_budgets
from agent.report.summary import summarise
from tests.evaluation.scripted import APART, account, bars_of, costing, foresight, gapped_bars, study
from tests.ledger.units import TERMS, equity_from_positions, ragged_universe

few = settings(max_examples=12, deadline=None, derandomize=True)
seeds = st.integers(0, 10**6)


def test_backtesting_gives_the_same_equity_from_the_accounts_orders():
    """Three seeds netted, in lots of 10, with a minimum order."""
    backtesting, capital = pytest.importorskip("backtesting"), 250_000
    bars, config = gapped_bars(2000, 0), costing(3, {"account.capital": capital, "account.min_order": 0.05})
    table = study(bars, config, seeds=3, terms={"": InstrumentSpec(lot=10)}).equity
    units = (table["target_exposure"] * table["equity"] * capital / bars.close[1200:]).to_numpy()
    assert units / 10 == pytest.approx(np.round(units / 10), abs=1e-7)
    assert 200 < np.count_nonzero(np.diff(units.round())) < 790

    rows = np.r_[1200, 1200:2000]  # it makes no decision on its first bar
    prices = {name.title(): getattr(bars, name)[rows] for name in ("open", "high", "low", "close")}

    class Replay(backtesting.Strategy):
        def init(self):
            pass

        def next(self):
            if order := round(units[len(self.data) - 2]) - self.position.size:
                (self.buy if order > 0 else self.sell)(size=abs(order))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("error", message="(?i).*cancel")
        frame = pd.DataFrame(prices, pd.date_range("2021", periods=len(rows), freq="h"))
        test = backtesting.Backtest(frame, Replay, cash=capital, margin=0.1, commission=3e-4, spread=0)
        theirs = test.run()._equity_curve["Equity"].to_numpy()[1:] / capital
    np.testing.assert_allclose(table["equity"], theirs, rtol=1e-10)


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"market.fill": "next_close", "account.cash_rate": 0.05, "account.max_leverage": 0.4},
        {"market.fill": "close", "account.capital": 50_000, "account.neutral": True},
        {"account.target_volatility": 0, "account.netting": False},
    ],
    ids=lambda more: " ".join(more),
)
def test_a_ledger_in_units_gives_a_portfolios_equity_from_its_positions(more):
    instruments, config = ragged_universe(), costing(4, more, carry_short=0.02)
    if (
        not config.account.netting
    ):  # accounts apart each pay for their own orders, which their sum does not show
        config = config.updated({"market.fee_bps": 0, "market.carry_short": 0})
    terms = TERMS if config.account.netting else {}
    result = study(instruments, config, folds=2, terms=terms)
    tables, fill = result.tables(), config.market.fill.replace("auto", "next_open")
    ends = [int(spec.window.time[-1]) for spec in result.backtest.specs if spec.window.ends_flat]
    theirs = equity_from_positions(
        instruments, tables["positions"], config.market, terms, fill, config.account.cash_rate, ends
    )
    ours = tables["equity"]["equity"].to_numpy()
    fold_two = len(result.backtest.specs[0].window.time)
    if not config.account.netting:  # each fold starts afresh, and no time passes between them
        theirs[fold_two:] *= theirs[fold_two - 1] / theirs[fold_two]
    np.testing.assert_allclose(ours, theirs, rtol=1e-7 if config.account.cash_rate else 1e-11)
    assert set(tables["trades"]["symbol"]) >= set("ABCD") and np.ptp(ours) > 0.005


def test_a_delisted_position_is_closed_only_once_later_bars_show_it_gone():
    instruments = ragged_universe()
    moments = len(np.unique(np.concatenate([bars.time for bars in instruments])))
    held = account(instruments, costing(1), np.ones((moments, 5)))
    days_silent = (held.time - instruments[3].time[-1]) / (86_400 * 10**9)
    exposure = held.holdings.exposure[:, 3]
    assert (exposure[(days_silent >= 0) & (days_silent <= 14)] > 0).all()
    assert not exposure[days_silent > 15].any()
    trade = TradeBook(held).frame().set_index("symbol").loc["D"]
    assert (trade["ended_by"], trade["exit_price"]) == ("delisted", instruments[3].close[-1])


@few
@given(seeds, st.integers(2, 5), st.sampled_from([0, 0.01, 0.2]), st.sampled_from([0, 5, 50]))
def test_netting_the_same_seeds_never_raises_turnover(seed, count, min_order, fee):
    bars = gapped_bars(700, seed)
    apart, netted = (
        study(bars, costing(fee, more), folds=1, seeds=count).summary
        for more in (APART, {"account.min_order": min_order})
    )
    assert netted["seeds"] == apart["seeds"]
    assert netted["test"]["turnover"] <= apart["test"]["turnover"]
    assert netted["account"]["orders"] < apart["account"]["orders"]


@few
@given(seeds, st.booleans(), st.booleans(), st.sampled_from([0, 0.08]), st.sampled_from([0, 1.5]))
def test_trades_and_interest_add_up_to_equity(seed, several, netting, cash_rate, stop):
    bars = ragged_universe(seed=seed) if several else gapped_bars(700, seed)
    more = {"account.netting": netting, "account.cash_rate": cash_rate}
    result = study(bars, costing(8, more, stop_loss_vols=stop, carry_short=0.1), folds=2, terms=TERMS)
    equity, trades = result.equity["equity"], result.book.frame()
    interest = result.backtest.holdings.interest @ equity
    assert trades["pnl"].sum() + interest == pytest.approx(equity.iloc[-1] - 1, abs=1e-11)
    assert len(trades) > 20 and bool(interest) == bool(cash_rate)
    assert set(trades["seed"]) == ({0} if netting else {0, 1})


@few
@given(seeds, st.booleans(), st.floats(0.2, 3), st.sampled_from([0, 3000, 10**5]), st.floats(0, 0.05))
def test_no_order_passes_a_limit(seed, several, leverage, capital, min_order):
    random = np.random.default_rng(seed)
    bars = ragged_universe(200, seed) if several else [gapped_bars(400, seed, vol=0.03)]
    shape = len(np.unique(np.concatenate([one.time for one in bars]))), len(bars)
    targets = np.where(random.random(shape) < 0.2, random.uniform(-1.4, 1.4, shape), np.nan)
    more = {"account.max_leverage": leverage, "account.capital": capital, "account.min_order": min_order}
    held = account(
        bars, costing(5, more | {"account.target_volatility": 0.3 * several}, max_exposure=2), targets
    )
    (spec,), target, exposure = held.specs, held.holdings.target, held.holdings.exposure
    full, open_ = spec.targets()[0].full, spec.window.has_bar | spec.window.written_off
    grows = open_ & ((np.abs(target) > np.abs(exposure)) | (target * exposure < 0))
    assert grows.any()
    assert (np.abs(target)[grows] <= full[grows] * (1 + 1e-8)).all()
    assert (np.abs(target).sum(1)[grows.any(1)] <= leverage * (1 + 1e-8)).all()
    assert (np.abs(target)[open_] <= 1.5 * full[open_] * (1 + 1e-8)).all()
    if capital:
        lots = target * held.curve.equity[:, None] * capital / held.dataset.bars.close[held.rows]
        np.testing.assert_allclose(lots[open_], lots[open_].round(), atol=1e-6)


def test_a_seed_alone_keeps_to_the_accounts_limit_on_leverage():
    config = costing(0, {"account.max_leverage": 0.1})
    summary = study(gapped_bars(700, 0), config, 1, 1, script=lambda rows, _: [c.LONG] * len(rows)).summary
    assert 0.09 < summary["seeds"][0]["mean_exposure"] <= 0.1  # it may drift down by the minimum order


def test_a_small_order_is_sent_only_to_close():
    held = account(
        bars_of([100] * 7, [100] * 7),
        costing(0, {"account.min_order": 0.1}),
        [0.05, 0.5, 0.55, 0.65, 0.04, 0, 0],
    )
    assert held.curve.target == pytest.approx([0, 0.5, 0.5, 0.65, 0.04, 0, 0])


def test_all_positions_shrink_together_under_the_limit():
    instruments = [replace(gapped_bars(100, k), symbol=symbol) for k, symbol in enumerate("AB")]
    config = costing(0, {"account.target_volatility": 0, "account.max_leverage": 0.6}, max_exposure=2)
    targets = np.where(np.arange(100)[:, None] == 70, [1, -0.5], np.nan)
    assert account(instruments, config, targets).holdings.target[70] == pytest.approx([0.4, -0.2])


def test_risk_is_shared_by_group_and_then_by_instrument():
    counted = np.array([[1, 1, 1, 1], [1, 0, 1, 1], [1, 1, 1, 0], [0, 0, 0, 0]], bool)
    expected = [[1 / 6, 1 / 6, 1 / 6, 1 / 2], [1 / 4, 0, 1 / 4, 1 / 2], [1 / 3, 1 / 3, 1 / 3, 0], [0] * 4]
    np.testing.assert_allclose(risk_budgets(counted, np.array([0, 0, 0, 1])), expected)


def test_neutral_positions_add_to_nothing_in_risk_within_each_group():
    instruments = [
        replace(gapped_bars(600, k, 0.005 * (k + 1)), symbol=symbol) for k, symbol in enumerate("ABCDE")
    ]
    config = costing(1, {"account.neutral": True, "account.min_order": 0}, rebalance_band=0)
    terms = {symbol: InstrumentSpec(group=group) for symbol, group in zip("ABCDE", "xxxyy", strict=True)}
    result = study(instruments, config, folds=1, terms=terms)
    risk = result.backtest.holdings.target * result.backtest.specs[0].features.risk[result.backtest.rows]
    assert np.abs(risk).mean() > 1e-5
    np.testing.assert_allclose([risk[:, :3].sum(1), risk[:, 3:].sum(1)], 0, atol=1e-15)


@pytest.mark.parametrize("several", [False, True])
def test_the_test_comes_near_its_volatility_target(several):
    bars = [replace(gapped_bars(3000, k, 0.002 * (k + 1)), symbol=str(k)) for k in range(4 if several else 1)]
    summary = study(bars, costing(0, {"account.target_volatility": 0.1}), folds=2, seeds=1).summary
    assert 0.085 < summary["test"]["annual_volatility"] < 0.115


def test_an_agent_that_is_mostly_flat_is_not_levered_up():
    def seldom(rows, member):
        return np.where(np.arange(len(rows)) % 100 == 50, c.LONG, c.FLAT)

    result = study(
        gapped_bars(3000, 0), costing(0, {"account.target_volatility": 0.1}), seeds=1, script=seldom
    )
    always_held = 0.1 / (0.0112 * 8766**0.5)  # the exposure that meets the target
    assert 1.5 < result.equity["target_exposure"].max() / always_held < 2.5 * 1.1
    assert "against a target of 10.0%" in " ".join(summarise(result)["notes"])


def test_a_capital_that_is_too_small_is_named():
    def notes(capital):
        summary = summarise(study(gapped_bars(900, 0), costing(1, {"account.capital": capital})))
        return " ".join(summary["notes"]), summary["account"]["rounding"]

    (small, lost), (large, little) = notes(150), notes(10**7)
    assert "A capital of 150 is too small" in small and "too small" not in large
    assert abs(lost) > 100 * abs(little) > 0


def test_a_ruined_account_is_no_edge_and_has_no_sharpe_ratio():
    bars = gapped_bars(1500, 0)
    script = foresight(bars)
    side = 1 if script(range(1400, 1401), 0)[0] == c.LONG else -1
    for prices in (bars.open, bars.high, bars.low, bars.close):
        prices[1402:] *= 0.1 if side > 0 else 10
    summary = summarise(study(bars, costing(1, max_exposure=20), script=script))
    assert summary["evidence"]["t_net"] > 2 and summary["evidence"]["t_timing"] > 2
    assert (summary["verdict"], summary["test"]["total_return"]) == ("no_edge", -1)
    assert summary["sentence"].startswith("Ruined: ") and summary["account"]["ruined"]
    assert [summary["test"][name] for name in ("sharpe", "sortino", "sharpe_low")] == [None] * 3


def test_equity_stops_compounding_where_no_market_could_follow():
    equity = compounded(np.r_[np.ones(1100), -0.25, 0.1, 0])
    assert equity[29] == pytest.approx(2**29)
    assert equity[-3:] == pytest.approx(MOST_GROWTH * np.array([1, 0.75, 0.825]))
    bars = gapped_bars(3000, 0)
    summary = summarise(study(bars, costing(0, max_exposure=10), script=foresight(bars)))
    assert summary["test"]["total_return"] is None and "no real market allows" in summary["notes"][0]
