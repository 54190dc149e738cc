"""What must hold for any decisions on any bars."""

import numpy as np
import pytest

from agent.dataset.steps import STEP
from agent.ledger.flags import STOPPED
from agent.ledger.trades import TradeBook
from benchmarks.markets.prepared import prepare
from tests.evaluation.scripted import (
    APART,
    account,
    bars_of,
    costing,
    gapped_bars,
    random_directions,
    rescaled,
    study,
)
from tests.seed_account import SeedAccount

SEEDS = range(8)
STRICT = {"stop_loss_vols": 1.5, "cooldown_streak": 3, "carry_long": 0.3, "carry_short": 0.5}


def trades_of(held):
    return TradeBook(held).frame()


def random_targets(count, seed):
    return list(np.random.default_rng(seed).choice([None, None, None, -1, -0.5, 0, 0.25, 1], count))


@pytest.mark.parametrize("seed", SEEDS)
def test_for_the_same_decisions_a_higher_fee_never_raises_equity(seed):
    bars, targets = gapped_bars(400, seed), random_targets(400, seed)
    curves = np.array(
        [account(bars, costing(bps, APART), targets).curve.equity for bps in (0, 0.1, 5, 6, 200)]
    )
    assert (np.diff(curves, axis=0) <= 0).all()
    assert (np.diff(curves[:, -1]) < 0).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_resize_pays_for_the_difference_only(seed):
    random = np.random.default_rng(seed)
    first, second = random.uniform(0.1, 2, 2) * random.choice([-1, 1])
    bars = gapped_bars(3, seed)
    equity = account(bars, costing(25, APART, max_exposure=2), [first / 2, second / 2, None]).curve.equity
    # The same in units and cash.
    units = first / bars.close[0]
    cash = 1 - units * bars.open[1] - 0.0025 * abs(units) * bars.open[1]
    more = second * (cash + units * bars.close[1]) / bars.close[1] - units
    cash -= more * bars.open[2] + 0.0025 * abs(more) * bars.open[2]
    assert equity[2] == pytest.approx(cash + (units + more) * bars.close[2], rel=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_flips_profit_splits_correctly_between_its_two_trades(seed):
    bars, side = gapped_bars(8, seed), (-1) ** seed
    targets = [side, None, None, -0.5 * side, None, None, 0, 0]
    held = account(bars, costing(25), targets, close=True)
    trades, track = trades_of(held), held.curve

    def round_trip(units, entry, leave):
        return units * (leave - entry) - 0.0025 * abs(units) * (entry + leave)

    old, new = side / bars.close[0], -0.5 * side * track.equity[3] / bars.close[3]
    expected = [round_trip(old, *bars.open[[1, 4]]), round_trip(new, *bars.open[[4, 7]])]
    assert trades["pnl"].tolist() == pytest.approx(expected, abs=1e-14)
    assert [trades[end].array.asi8.tolist() for end in ("entry_time", "exit_time")] == bars.time[
        [[1, 4], [4, 7]]
    ].tolist()
    assert trades["ended_by"].tolist() == ["flip", "window_end"]


@pytest.mark.parametrize("settings", [{}, STRICT, {"allow_short": 0}, {"max_exposure": 20}])
@pytest.mark.parametrize("seed", range(4))
def test_trades_add_up_to_equity(settings, seed):
    bars = gapped_bars(900, seed, vol=0.04 if "max_exposure" in settings else 0.01)
    result = study(bars, costing(8, APART, **settings), seeds=3, dropped=[4])
    trades, equity = result.book.frame(), result.equity
    assert len(trades) == result.summary["test"]["trades"] > 20
    by_fold = equity.groupby("fold")["equity"].agg(lambda fold: fold.iloc[-1] - fold.iloc[0])
    summed = trades.groupby("fold")["pnl"].sum().reindex(by_fold.index, fill_value=0)
    assert summed.to_numpy() == pytest.approx(by_fold.to_numpy(), abs=1e-11)
    assert trades["pnl"].sum() == pytest.approx(equity["equity"].iloc[-1] - 1, abs=1e-11)
    for (fold, seed), own in trades.groupby(["fold", "seed"]):
        alone = result.backtest.accounts[fold][seed].equity
        assert (1 + own["return"]).prod() == pytest.approx(alone[-1] / alone[0])
        assert (own["entry_time"].to_numpy()[1:] >= own["exit_time"].to_numpy()[:-1]).all()


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_stop_fills_at_its_price_or_at_a_worse_open(side, seed):
    def exit_price(opening):
        """In at 100 with a stop 2 away; the next bar opens `opening` against it, and trades to 9 against."""
        opens, closes = [100, 100, 100 - side * opening, 100], [100, 100, 100 - side * 9, 100]
        held = account(bars_of(opens, closes), costing(0, stop_loss_vols=2), [side, *[None] * 3], vol=0.01)
        assert held.holdings.flags[1] & STOPPED and held.holdings.exposure[2] == 0
        assert trades_of(held)["ended_by"].tolist() == ["stop"]
        return 100 + side * 100 * (held.curve.equity[-1] - 1)

    inside, beyond = np.random.default_rng(seed).uniform([-1, 2.1], [1.9, 8])
    assert exit_price(inside) == pytest.approx(100 - side * 2)
    assert exit_price(beyond) == pytest.approx(100 - side * beyond)


def test_one_bar_can_end_two_trades():
    bars = bars_of([100, 100, 101, 110], [100, 100, 110, 110])
    trades = trades_of(account(bars, costing(0, stop_loss_vols=2), [1, -1, None, None], vol=0.01))
    assert trades["ended_by"].tolist() == ["flip", "stop"]
    assert trades["pnl"].tolist() == pytest.approx([0.01, -0.0202])


def test_ruin_ends_the_trade_with_all_of_its_stake():
    trades = trades_of(
        account(bars_of([100, 100, 100, 300], [100, 100, 300, 300]), costing(0), [-1, None, 1, 1])
    )
    assert trades["ended_by"].tolist() == ["ruin"]
    assert trades["pnl"].tolist() == pytest.approx([-1])


def test_an_open_trade_is_marked_to_the_last_close_and_an_unfilled_order_is_no_trade():
    trades = trades_of(account(bars_of([100, 100, 105], [100, 105, 110]), costing(0), [1, None, -1]))
    assert trades["ended_by"].tolist() == ["open"]
    assert trades["pnl"].tolist() == pytest.approx([0.1])


@pytest.mark.parametrize("factor", [1e-8, 1e4])  # the bars start at 100
@pytest.mark.parametrize("seed", range(4))
def test_prices_at_a_millionth_and_a_million_give_the_same_returns(factor, seed):
    bars, directions = gapped_bars(500, seed), random_directions(500, seed)
    usual, scaled = prepare(bars), prepare(rescaled(bars, factor))
    # Features are float32, so a last bit may differ; the stop's distance is read from one of them.
    np.testing.assert_allclose(scaled.features, usual.features, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(scaled.steps[:, : STEP.vol], usual.steps[:, : STEP.vol], atol=1e-14)

    def traded(market):
        seed, outcomes = SeedAccount(costing(6, **STRICT).isv_row()), []
        for direction, step in zip(directions, market.steps, strict=True):
            seed.decide(direction, 2, 0.5, step[STEP.vol])
            outcomes.append(seed.settle(step))
        return np.array(outcomes).T

    (first, *_, flags), (second, *_, scaled_flags) = traded(usual), traded(scaled)
    np.testing.assert_allclose(second, first, atol=1e-8)
    assert (flags == STOPPED).any() and (flags == scaled_flags).all()
