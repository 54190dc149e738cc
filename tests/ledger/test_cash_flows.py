"""Dividends, splits, funding, spreads, interest and fills, against cases worked by hand."""

from dataclasses import replace

import numpy as np
import pytest

from agent.dataset.steps import Step
from agent.dataset.terms import InstrumentSpec
from agent.errors import SettingsError
from agent.evaluation.verdict import judge
from agent.ledger.statement import statement
from agent.ledger.trades import TradeBook
from tests.evaluation.scripted import HOUR, START, account, bars_of, costing, data_of, gapped_bars, study

KEEP = [None] * 3
FREE = costing(0)


def column(*values):
    return np.array(values, float)


def last_equity(*arguments, **options):
    return account(*arguments, **options).curve.equity[-1]


@pytest.mark.parametrize("side", [1, -1])
def test_a_long_is_paid_a_dividend_and_a_short_pays_it(side):
    bars = replace(bars_of([100, 100, 98, 98], [100, 100, 98, 98]), dividend=column(0, 0, 2, 0))
    assert account(bars, FREE, [side, *KEEP]).curve.equity == pytest.approx([1, 1, 1, 1])
    assert last_equity(replace(bars, dividend=None), FREE, [side, *KEEP]) == pytest.approx(1 - 0.02 * side)


@pytest.mark.parametrize(("fill", "equity"), [("next_open", 1.0), ("next_close", 1.0), ("close", 1.01)])
def test_only_who_holds_at_the_close_before_the_ex_date_is_paid(fill, equity):
    # Bought at the close before, it gets 2 and loses 1. Bought on the ex-date, neither.
    bars = replace(bars_of([100, 100, 99, 99], [100, 100, 99, 99]), dividend=column(0, 0, 2, 0))
    assert last_equity(bars, costing(0, {"market.fill": fill}), [0, 1, None, None]) == pytest.approx(equity)


def test_a_split_changes_no_value_and_trips_no_stop():
    bars = replace(bars_of([100, 100, 50, 51], [100, 100, 51, 55]), split=column(1, 1, 2, 1))
    equity = account(bars, costing(0, stop_loss_vols=2), [1, *KEEP], vol=0.01).curve.equity
    assert equity == pytest.approx([1, 1, 1.02, 1.1])


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("fill", "paid"), [("next_open", 0.003), ("next_close", 0.002)])
def test_funding_is_paid_by_the_position_that_is_held_through_its_bar(side, fill, paid):
    bars = replace(bars_of([100] * 4, [100] * 4), funding=column(0.5, 0.001, 0.002, 0))
    assert last_equity(
        bars, costing(0, {"market.fill": fill, "market.funding_at_open": False}), [side, *KEEP]
    ) == pytest.approx(1 - side * paid)


def test_each_order_pays_half_the_spread_of_the_bar_that_it_fills_on():
    bars = replace(bars_of([100] * 4, [100] * 4), spread=column(0.5, 0.002, 0.5, 0.004))
    assert last_equity(bars, FREE, [1, None, 0, None]) == pytest.approx(1 - 0.001 - 0.002)


@pytest.mark.parametrize(
    ("target", "funded", "cash"),
    [(0, True, 1), (0.25, True, 0.75), (1.5, True, -0.5), (-0.5, True, 1.5), (1.5, False, 1)],
)
def test_interest_is_earned_on_cash_and_paid_on_loans(target, funded, cash):
    bars = replace(bars_of([100] * 2, [100] * 2), time=START + np.array([0, 4383]) * HOUR)  # half a year
    config = costing(0, {"account.cash_rate": 0.04}, max_exposure=2)
    equity = last_equity(bars, config, [target / 2, None], {"": InstrumentSpec(funded=funded)})
    assert equity == pytest.approx(1 + 0.02 * cash)


def test_interest_compounds_over_a_long_hold():
    bars = replace(bars_of([100] * 500, [100] * 500), time=START + np.arange(500) * (8766 * HOUR // 100))
    equity = last_equity(bars, costing(0, {"account.cash_rate": 0.1}), [0.25, *[None] * 499])
    assert equity == pytest.approx(0.25 + 0.75 * 1.001**499, rel=1e-12)


def test_cash_alone_has_no_sharpe_ratio_and_is_no_edge():
    summary = study(
        gapped_bars(900, 0), costing(1, {"account.cash_rate": 0.05}), script=lambda rows, _: [3] * len(rows)
    ).summary
    assert summary["test"]["total_return"] == pytest.approx((1 + 0.05 / 8766) ** 359 - 1)
    assert (summary["test"]["sharpe"], summary["evidence"]["t_net"], summary["verdict"]) == (
        0,
        0,
        "collapsed",
    )


def test_the_verdict_sets_an_accounts_return_beside_that_of_cash():
    # A year of cash earns 10%. All of it in the instrument earns 5%.
    bars = replace(bars_of([100, 100], [100, 105]), time=START + np.array([0, 8766]) * HOUR)
    verdict = judge(account(bars, costing(0, {"account.cash_rate": 0.1}), [1, None]))
    assert (verdict.total_return, verdict.cash_return) == pytest.approx((0.05, 0.1))


def test_a_future_pays_its_fee_for_each_contract_and_holds_whole_ones():
    # 100,000 buys 2.5 contracts of 50 x 800, so 2 are held. Each gains 50 x 8, and costs 3 each way.
    bars = bars_of([800, 800, 808, 808], [800, 808, 808, 808])
    terms = {"": InstrumentSpec(multiplier=50, fee_per_unit=3, funded=False)}
    held = account(bars, costing(0, {"account.capital": 100_000}), [1, 0, None, None], terms)
    assert held.curve.target[0] == pytest.approx(0.8)
    assert 100_000 * held.curve.equity[-1] == pytest.approx(100_000 + 2 * 400 - 4 * 3)


@pytest.mark.parametrize(("fill", "price"), [("next_open", 101), ("next_close", 103), ("close", 100)])
def test_each_fill_has_its_price(fill, price):
    held = account(
        bars_of([100, 101, 104, 110], [100, 103, 105, 110]), costing(0, {"market.fill": fill}), [1, *KEEP]
    )
    assert held.curve.equity[-1] == pytest.approx(1 + (110 - price) / 100)
    assert TradeBook(held).frame()["entry_price"].tolist() == [price]


def test_an_order_waits_for_a_bar_with_a_trade():
    bars = gapped_bars(300, 0)
    bars.volume[201:204] = 0
    held = account(bars, costing(0, {"data.trust": "wild_price"}), [*[0] * 200, 1, *[None] * 99])
    assert (held.curve.equity[:204] == 1).all()
    (trade,) = TradeBook(held).frame().itertuples()
    assert (trade.entry_time.value, trade.entry_price) == (bars.time[204], bars.open[204])


@pytest.mark.parametrize("fill", ["auto", "close"])
def test_stops_invent_no_profit_on_closes_alone(fill):
    close = 100 * np.cumprod(
        1 + 0.01 * np.random.default_rng(0).choice([-1, 1], 4000) * np.random.default_rng(1).random(4000)
    )
    bars = replace(bars_of(np.r_[close[0], close[:-1]], close), has_open=False)
    config = costing(0, {"data.trust": (), "market.fill": fill}, stop_loss_vols=0.1)
    held = account(bars, config, np.resize([1, 1, -1, -1], 4000))
    returns = held.curve.net[:-1]
    assert (TradeBook(held).frame()["ended_by"] == "stop").sum() > 500
    assert returns.mean() / returns.std() * len(returns) ** 0.5 < 2


def test_the_statement_takes_the_return_apart():
    # Half the equity buys at 100 and sells at 110 a year later, having had a dividend of 3 and paid 0.2%.
    bars = replace(
        bars_of([100, 100, 110, 110], [100, 100, 110, 110]),
        time=START + np.array([0, 0, 8766, 8766]) * HOUR + np.arange(4),
        dividend=column(0, 0, 3, 0),
        funding=column(0, 0, 0.002, 0),
        spread=column(0, 0.002, 0, 0),
    )
    found = statement(account(bars, costing(10, carry_long=0.01), [0.5, None, 0, None]), 0)
    first = 1 - 0.0005 - 0.0005
    second = first + 0.05 + 0.015 - 0.001 - 0.005
    expected = {
        "gross": 0.05 / first,
        "dividends": 0.015 / first,
        "funding": 0.001 / first,
        "carry": 0.005 / first,
    }
    expected |= {
        "spread": 0.0005,
        "fees": 0.0005 + 0.00055 / second,
        "rounding": 0,
        "interest": 0,
        "orders": 2,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-12)


def test_buy_and_hold_reinvests_each_dividend_on_its_ex_date():
    bars = gapped_bars(1000, 0)
    dividend = np.where(np.arange(1000) % 50 == 7, 0.01 * bars.close, 0)
    held = study(replace(bars, dividend=dividend), FREE, folds=2).summary["baselines"]["buy_and_hold"]
    units = 1.01**8 / bars.close[600]  # eight ex-dates in the test, which is bars 600 to 999
    assert held["total_return"] == pytest.approx(units * bars.open[-1] - bars.open[601] / bars.close[600])


def session_bars(days=60):
    time = (START + 24 * HOUR * np.arange(days)[:, None] + HOUR * np.arange(14, 22)).ravel()
    return replace(gapped_bars(len(time), 0), time=time)


@pytest.mark.parametrize(("zone", "flat_at"), [(None, "20:00"), ("+02:00", "22:00")])
def test_flat_at_holds_nothing_overnight(zone, flat_at):
    bars, config = session_bars(), costing(1, {"account.flat_at": flat_at, "data.timezone": zone})
    holdings = account(bars, config, np.ones(len(bars))).holdings
    by_hour = holdings.target.reshape(-1, 8)
    assert (by_hour[:, :6] > 0.98).all() and not by_hour[:, 6:].any()
    assert not holdings.exposure.reshape(-1, 8)[:, 7].any()


@pytest.mark.parametrize(
    ("flat_at", "message"), [("21:00", "on only 0% of the days"), ("09:00", "before every bar")]
)
def test_a_flat_at_that_cannot_work_is_refused(flat_at, message):
    with pytest.raises(SettingsError, match=message):
        account(session_bars(), costing(1, {"account.flat_at": flat_at}), np.ones(480))


def test_training_earns_nothing_overnight_and_pays_to_leave():
    bars = session_bars()
    data = data_of(bars, costing(10, {"account.flat_at": "20:00"}))[0]
    step = Step(*data.market.steps.T)
    # Long from the 14:00 bar's close through a day: out at 21:00's open, and back in at 15:00's open.
    by_day = bars.open[7] / bars.close[0] * bars.close[9] / bars.open[9]
    assert np.prod(1 + step.move[:9]) == pytest.approx(by_day)
    assert step.long_charge[:8].tolist() == pytest.approx([0] * 6 + [0.002, 0])
