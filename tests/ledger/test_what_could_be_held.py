"""Membership, halts, delistings, borrow, funding and currencies, from the files to the account."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import agent
from agent.config import Config
from agent.dataset.panel import Panel
from agent.dataset.terms import read_terms
from agent.errors import DataError, SettingsError
from agent.evaluation.findings import Reason
from agent.evaluation.verdict import judge
from agent.ledger.holdings import Holdings
from agent.ledger.trades import ENDINGS, TradeBook
from agent.pipeline import run
from agent.study.source import read_source
from tests.dataset.reader.samples import random_bars
from tests.dataset.reader.test_adjustments import WRITINGS, Company, scaled
from tests.evaluation.scripted import START, account, bars_of, costing, gapped_bars
from tests.ledger.units import DAY
from tests.live.models import random_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the reader's, of what it applied

FREE = costing(0, {"account.target_volatility": 0, "account.min_order": 0, "account.max_leverage": 10})
PAST = ["old_bars"]


def daily(bars, symbol=""):
    return replace(bars, symbol=symbol, time=START + DAY * np.arange(len(bars)))


def steady(count=120, symbol="B"):
    return daily(bars_of([100] * count, [100] * count), symbol)


def held_from_day_70(bars, config=FREE):
    """Half of the account goes into `bars`, and is then left alone."""
    targets = np.full((120, 2), np.nan)
    targets[70] = 1, 0
    return account([bars, steady()], config, targets)


def test_a_halted_holding_takes_the_price_at_which_it_reopens():
    prices = [100] * 110 + [70] * 10
    halted = daily(bars_of(prices, prices), "A")[np.r_[:80, 110:120]]
    result = held_from_day_70(halted)
    assert result.curve.equity[-1] == pytest.approx(1 - 0.5 * 0.3)
    assert (result.holdings.exposure[71:110, 0] == 0.5).all() and not result.holdings.turnover[71:110].any()
    assert TradeBook(result).columns["return"] == pytest.approx([-0.15])
    as_before = held_from_day_70(halted, FREE.updated({"market.hold_through_halts": False}))
    assert as_before.curve.equity[-1] == 1


@pytest.mark.parametrize(("stated", "kept"), [(None, 1), (-0.6, 0.4), (-1, 0)])
def test_a_delisting_takes_the_stated_return_or_else_the_last_price(stated, kept):
    bars = steady(80, "A")
    bars = replace(bars, delisting=stated and np.append(np.full(79, np.nan), stated))
    result = held_from_day_70(bars)
    assert (
        result.curve.equity[-1] == pytest.approx(0.5 + 0.5 * kept) and not result.holdings.exposure[96:].any()
    )
    assert [ENDINGS[ending] for ending in TradeBook(result).columns["ending"]] == ["delisted"]


@pytest.mark.parametrize(("stated", "reason"), [(None, Reason.DELISTINGS), (0.0, Reason.SIGNIFICANT)])
def test_an_edge_must_survive_marking_down_the_longs_that_delist(stated, reason):
    """Each is traded with a little foresight, and is long when it ends."""
    random, instruments, targets = np.random.default_rng(0), [], np.zeros((600, 12))
    for k in range(12):
        side, count = random.choice([-1.0, 1.0], 600), 600 if k == 0 else 300 + 20 * k
        side[count - 3 :] = 1
        bars = daily(gapped_bars(600, k, 0.01, 0.0008 * np.roll(side, 1)), f"S{k:02}")[:count]
        instruments.append(
            replace(bars, delisting=None if stated is None else np.append(np.full(count - 1, np.nan), stated))
        )
        targets[:, k] = side
    assert judge(account(instruments, FREE, targets)).reason is reason


@pytest.mark.parametrize(("lot", "target"), [(0, 0.1), (1, 0)])
def test_without_a_lot_units_are_fractional(lot, target):
    config = FREE.updated({"account.capital": 1e5, "market.default_lot": lot})
    assert account(bars_of([6e4] * 3, [6e4] * 3), config, [0.1] * 3).holdings.target[0, 0] == target


def test_a_short_pays_each_bars_borrow():
    bars = replace(steady(4, ""), borrow=np.array([9, 0.365, 0.73, 0]))
    np.testing.assert_allclose(
        account(bars, FREE, [-1] * 4).curve.net[:3], [-0.365 / 365.25, -0.73 / 365.25, 0]
    )
    assert not account(bars, FREE, [1] * 4).curve.net.any()


@pytest.mark.parametrize(("at_open", "paid"), [(True, [0, -0.002]), (False, [-0.001, 0])])
def test_funding_falls_on_whoever_holds_before_the_order_at_that_open(at_open, paid):
    bars = replace(bars_of([100] * 3, [100] * 3), funding=np.array([0, 0.001, 0.002]))
    result = account(bars, FREE.updated({"market.funding_at_open": at_open}), [1, 0, 0])
    np.testing.assert_allclose(result.curve.net[:2], paid)


def test_a_stop_stays_in_the_instruments_own_currency():
    bars = replace(steady(5, ""), fx=np.array([1, 1, 0.8, 0.8, 0.9]))
    result = account(bars, FREE.updated({"isv.stop_loss_vols": 2}), [1, None, None, None, None], vol=0.01)
    np.testing.assert_allclose(result.curve.equity, bars.fx)


@pytest.fixture(scope="module")
def universe():
    return [daily(gapped_bars(260, k, 0.02), f"S{k}") for k in range(4)]


@pytest.fixture(scope="module")
def strategy(universe):
    return random_model(universe, {"isv.stop_loss_vols": 3, "account.cash_rate": 0.03}).strategy


def traded(strategy, instruments, state=None, rows=None):
    panel = Panel.of(agent.dataset.universe.Universe(tuple(instruments)))
    return run(strategy, panel if rows is None else panel.where(rows(panel.bars.time)), state)


def with_halts_and_members(universe, seed):
    random, instruments = np.random.default_rng(seed), [universe[0]]
    for bars in universe[1:]:
        start, member = random.integers(80, 200), random.random(13).repeat(20) < 0.8
        instruments.append(
            replace(bars, tradable=member)[np.r_[:start, start + random.integers(2, 45) : 260]]
        )
    return instruments


@pytest.mark.parametrize("seed", range(5))
def test_no_order_fills_without_a_bar_and_only_members_are_bought(universe, strategy, seed):
    outputs, _ = traded(strategy, with_halts_and_members(universe, seed))
    window, holdings = outputs.window, outputs.holdings
    assert holdings.turnover.any() and not holdings.turnover[~window.has_next_bar].any()
    assert not (holdings.net[~window.has_next_bar]).any()
    outside = window.has_bar & ~window.dataset.bars.tradable[window.rows]
    trades = TradeBook(outputs.backtest).columns
    assert trades["pnl"].sum() == pytest.approx(holdings.net.sum(1) @ holdings.equity)
    assert outside.any() and not holdings.target[outside].any()
    assert not holdings.exposure[1:][outside[:-1] & window.has_bar[1:]].any()


@pytest.mark.parametrize("seed", range(5))
def test_later_membership_and_later_bars_change_nothing_earlier(universe, strategy, seed):
    instruments, day = with_halts_and_members(universe, seed), 120 + 25 * seed
    cut = START + day * DAY
    outputs, _ = traded(strategy, instruments)
    whole, has_bar = outputs.holdings, outputs.window.has_bar
    others = [replace(bars, tradable=bars.column("tradable") ^ (bars.time >= cut)) for bars in instruments]
    np.testing.assert_array_equal(traded(strategy, others)[0].holdings.target[:day], whole.target[:day])
    early, state = traded(strategy, instruments, rows=lambda time: time < cut)
    late, _ = traded(strategy, instruments, state, rows=lambda time: time >= cut)
    parts = Holdings.concatenate([early.holdings, late.holdings])
    np.testing.assert_allclose(parts.equity, whole.equity, rtol=1e-9)
    np.testing.assert_allclose(parts.target[has_bar], whole.target[has_bar], rtol=1e-9, atol=1e-12)


def test_a_new_member_with_history_trades_from_its_first_day(universe, strategy):
    joins = replace(universe[1], tradable=np.arange(260) >= 150)
    window = traded(strategy, [universe[0], joins])[0].window
    assert window.tradable[:, 1].tolist() == joins.tradable.tolist()


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    market, folder = Company(3), tmp_path_factory.mktemp("company")
    bars = read_source(market.earned[["open", "high", "low", "close"]], Config.of({})).universe.instruments[0]
    random_model(bars, {"isv.stop_loss_vols": 3, "market.fill": "next_open"}).save(folder)
    return market, folder


@pytest.mark.parametrize(
    "writing", ["unadjusted close", "factor of adjusted prices", "divisor", "return", "previous close"]
)
def test_a_market_gives_the_same_equity_and_orders_however_its_adjustments_are_written(company, writing):
    market, folder = company
    model, results = agent.study.model.StoredModel.load(folder), []
    for name in ("adjusted close", writing):
        frame = WRITINGS[name](market).drop(columns="volume")
        equity = traded(model.strategy, read_source(frame, model.config).universe.instruments)[
            0
        ].holdings.equity
        results.append((equity, agent.orders(folder, frame, 1e6, accept=PAST)))
    np.testing.assert_allclose(results[1][0], results[0][0], rtol=1e-4)
    pd.testing.assert_frame_equal(results[1][1], results[0][1], rtol=1e-4)
    assert np.ptp(results[0][0]) > 0.01 and results[0][1].price[0] == pytest.approx(
        market.traded.close.iloc[-1]
    )


CONTRACTS = pd.DataFrame(
    {
        "currency": ["EUR", "USD", "JPY"],
        "multiplier": [25, 50, 1000],
        "fee_per_unit": [1.5, 2, 200],
        "lot": [1, 2, 1],
    },
    pd.Index(["DAX", "ES", "NK"], name="symbol"),
).assign(funded=False)
CAPITAL = 2e6


@pytest.fixture(scope="module")
def futures(tmp_path_factory):
    """The files of an account in dollars, its settings, and a model of it."""
    folder, frames = tmp_path_factory.mktemp("futures"), []
    for k, symbol in enumerate(CONTRACTS.index):
        contract = (np.arange(240) + 7 * k) // 21
        own = scaled(
            random_bars(240, k, step="B", price=400, decimals=6), (0.98 + 0.02 * k + 0.005) ** contract
        )
        frames.append(own.assign(symbol=symbol, contract=[f"{symbol}{month}" for month in contract]))
    pairs = {"EURUSD": (1.1, 7), "USDJPY": (150, 8)}
    rates = pd.DataFrame(
        {
            pair: random_bars(240, seed, step="B", price=price, decimals=6).close
            for pair, (price, seed) in pairs.items()
        }
    )
    CONTRACTS.to_csv(folder / "terms.csv"), rates.to_csv(folder / "fx.csv")
    settings = {
        "market.terms": str(folder / "terms.csv"),
        "market.fx": str(folder / "fx.csv"),
        "account.currency": "USD",
    }
    settings |= {
        "account.capital": CAPITAL,
        "market.fee_bps": 1,
        "market.slippage_bps": 0,
        "market.impact": 0,
    }
    settings |= {"account.max_participation": 0, "market.fill": "next_open", "data.trust": "all"}
    frame = pd.concat(frames)
    instruments = list(read_source(frame, Config.of(settings)).universe.instruments)
    model = random_model(instruments, settings, terms=read_terms(folder / "terms.csv"))
    model.save(folder)
    dollars = pd.DataFrame({"DAX": rates.EURUSD, "ES": 1.0, "NK": 1 / rates.USDJPY})
    return folder, frame, dollars, settings, traded(model.strategy, instruments)[0].holdings


def futures_account(frame, dollars, targets):
    """A broker's statement: whole contracts, each day's variation margin in dollars, and free rolls."""
    opens, closes, names = (
        frame.pivot(columns="symbol", values=name).to_numpy() for name in ("open", "close", "contract")
    )
    fx, size, fee, lot = (
        dollars.to_numpy(),
        *(CONTRACTS[name].to_numpy() for name in ("multiplier", "fee_per_unit", "lot")),
    )
    equity, held, wanted = [CAPITAL], np.zeros(3), []
    for day in range(len(closes)):
        if day:
            overnight = np.where(names[day] == names[day - 1], opens[day] - closes[day - 1], 0)
            points = held * overnight + wanted[-1] * (closes[day] - opens[day])
            fees = np.abs(wanted[-1] - held) * (fee + 1e-4 * size * opens[day])
            equity.append(equity[-1] + (points * size - fees) @ fx[day])
            held = wanted[-1]
        lots = targets[day] * equity[-1] / (closes[day] * size * fx[day]) / lot
        np.testing.assert_allclose(lots, np.round(lots), atol=1e-6)
        wanted.append(np.round(lots) * lot)
    return np.array(equity), np.array(wanted)


def test_an_independent_ledger_matches_futures_in_three_currencies_and_orders_follow_it(futures):
    folder, frame, dollars, _, holdings = futures
    equity, contracts = futures_account(frame, dollars, holdings.target)
    np.testing.assert_allclose(CAPITAL * holdings.equity, equity, rtol=1e-10)
    assert (np.count_nonzero(np.diff(contracts, axis=0), 0) > 10).all()
    predictor, rows = agent.Predictor(folder), agent.load(frame)  # so the rates come from their file
    predictor.warm_up(frame[frame.index <= dollars.index[229]])
    for day in range(230, 240):
        positions = dict(zip(CONTRACTS.index, contracts[day - 1], strict=True))
        predictor.update_many(rows[rows.timestamp == dollars.index[day]])
        found = [predictor.orders(equity[day], positions, accept=PAST)]
        if day % 5 == 4:
            found.append(
                agent.orders(
                    folder, frame[frame.index <= dollars.index[day]], equity[day], positions, accept=PAST
                )
            )
        for orders in found:
            assert orders.order.tolist() == (contracts[day] - contracts[day - 1]).tolist()
            assert orders.price.tolist() == frame.close[dollars.index[day]].tolist()


def test_currencies_that_are_not_converted_are_named(futures):
    _, frame, _, settings, _ = futures
    with pytest.raises(DataError, match=r"EUR.*market\.fx"):
        agent.load(frame, settings=settings | {"market.fx": None})
    with pytest.raises(SettingsError, match=r"account\.currency"):
        agent.load(frame, settings=settings | {"account.currency": None})
    loaded = agent.load(frame, settings=settings)
    pd.testing.assert_frame_equal(agent.load(loaded), loaded)


def test_a_predictor_reads_the_members_file(universe, tmp_path):
    members, frame = tmp_path / "members.csv", agent.dataset.reader.long_table.as_frame(universe)
    last = frame.timestamp.iloc[-1]
    members.write_text(f"symbol,start,end\nS0,,\nS1,,\nS2,,{last - pd.Timedelta('1D'):%F}\nS3,,{last:%F}\n")
    random_model(universe, {"data.members": str(members)}).save(tmp_path)
    predictor = agent.Predictor(tmp_path)
    predictor.warm_up(frame[:-4])
    predictor.update_many(frame[-4:])
    orders = predictor.orders(1e6, {"S2": 10}, accept=PAST)
    pd.testing.assert_frame_equal(orders, agent.orders(tmp_path, frame, 1e6, {"S2": 10}, accept=PAST))
    assert orders.order[2] == -10
    members.write_text("symbol,start,end\nS0,,2021-06-01\n")
    with pytest.raises(DataError, match="member"):
        agent.orders(tmp_path, frame, 1e6, {"S2": 10}, accept=PAST)


def test_a_predictor_pays_the_funding_of_a_side_file_as_the_test_does(tmp_path):
    frame = random_bars(400).tz_localize("UTC")
    rates = 0.002 * np.random.default_rng(0).standard_normal(50)
    pd.DataFrame({"rate": rates}, frame.index[::8]).to_csv(side := tmp_path / "funding.csv")
    settings = {"data.join": [str(side)], "market.funding_column": "rate"}
    random_model(read_source(frame, Config.of(settings)).universe.instruments[0], settings).save(tmp_path)
    predictor = agent.Predictor(tmp_path)
    predictor.warm_up(frame[:360])
    targets = [predictor.update(time, **row).target_exposure for time, row in frame[360:].iterrows()]
    np.testing.assert_allclose(targets, agent.predict(tmp_path, frame).target_exposure[-40:], rtol=1e-9)
    unfunded = agent.predict(tmp_path, frame, settings={"market.funding_column": None})
    assert not np.allclose(targets, unfunded.target_exposure[-40:], rtol=1e-6)
