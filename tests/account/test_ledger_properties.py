"""What must hold for any decisions on any bars."""

import numpy as np
import pytest

from agent.account.replay import replay_orders
from agent.account.trades import ENDINGS, find_trades
from agent.core.track import STOPPED
from agent.data.features import prepare
from agent.data.steps import STEP, ledger_steps
from tests.evaluation.scripted import (
    bars_of,
    costing,
    decided,
    gapped_bars,
    ordered,
    random_directions,
    rescaled,
    study,
)

SEEDS = range(8)
STRICT = {"stop_loss_vols": 1.5, "cooldown_streak": 3, "carry_long": 0.3, "carry_short": 0.5}


def replayed(steps, row, targets):
    return replay_orders(steps, np.array(targets, float), row)


both_ledgers = pytest.mark.parametrize("ledger", [ordered, replayed])


def steps_of(bars, vol=0.01):
    return ledger_steps(bars, np.full(len(bars), vol))


def random_targets(count, seed):
    return list(np.random.default_rng(seed).choice([None, None, None, -1, -0.5, 0, 0.25, 1], count))


@both_ledgers
@pytest.mark.parametrize("seed", SEEDS)
def test_for_the_same_decisions_a_higher_fee_never_raises_equity(ledger, seed):
    steps, targets = steps_of(gapped_bars(400, seed)), random_targets(400, seed)
    curves = np.array([ledger(steps, costing(bps), targets).equity for bps in (0, 0.1, 5, 6, 200)])
    assert (np.diff(curves, axis=0) <= 0).all()
    assert (np.diff(curves[:, -1]) < 0).all()


@both_ledgers
@pytest.mark.parametrize("seed", SEEDS)
def test_a_resize_pays_for_the_difference_only(ledger, seed):
    random = np.random.default_rng(seed)
    first, second = random.uniform(0.1, 2, 2) * random.choice([-1, 1])
    bars = gapped_bars(3, seed)
    equity = ledger(steps_of(bars), costing(25), [first, second, None]).equity
    # The same in units and cash.
    units = first / bars.close[0]
    cash = 1 - units * bars.open[1] - 0.0025 * abs(units) * bars.open[1]
    more = second * (cash + units * bars.close[1]) / bars.close[1] - units
    cash -= more * bars.open[2] + 0.0025 * abs(more) * bars.open[2]
    assert equity[2] == pytest.approx(cash + (units + more) * bars.close[2], rel=1e-12)


@both_ledgers
@pytest.mark.parametrize("seed", SEEDS)
def test_a_flips_profit_splits_correctly_between_its_two_trades(ledger, seed):
    bars, side = gapped_bars(8, seed), (-1) ** seed
    targets = [side, None, None, -0.5 * side, None, None, 0, 0]
    track = ledger(steps_of(bars), costing(25), targets)
    trades = find_trades(track)

    def round_trip(units, entry, leave):
        return units * (leave - entry) - 0.0025 * abs(units) * (entry + leave)

    old, new = side / bars.close[0], -0.5 * side * track.equity[3] / bars.close[3]
    expected = [round_trip(old, *bars.open[[1, 4]]), round_trip(new, *bars.open[[4, 7]])]
    assert trades.profit == pytest.approx(expected, abs=1e-14)
    assert (trades.entered.tolist(), trades.left.tolist()) == ([1, 4], [4, 7])
    assert [ENDINGS[k] for k in trades.ending] == ["flip", "window_end"]


@pytest.mark.parametrize("settings", [{}, STRICT, {"allow_short": 0}, {"max_exposure": 20}])
@pytest.mark.parametrize("seed", range(4))
def test_trades_add_up_to_equity(settings, seed):
    bars = gapped_bars(900, seed, vol=0.04 if "max_exposure" in settings else 0.01)
    result = study(bars, costing(8, **settings), seeds=3, dropped=[4])
    trades, equity = result.trades, result.equity
    assert len(trades) == result.summary["test"]["trades"] > 20
    by_fold = equity.groupby("fold")["equity"].agg(lambda fold: fold.iloc[-1] - fold.iloc[0])
    summed = trades.groupby("fold")["pnl"].sum().reindex(by_fold.index, fill_value=0)
    assert summed.to_numpy() == pytest.approx(by_fold.to_numpy(), abs=1e-11)
    assert trades["pnl"].sum() == pytest.approx(equity["equity"].iloc[-1] - 1, abs=1e-11)
    for (fold, seed), own in trades.groupby(["fold", "seed"]):
        assert (1 + own["return"]).prod() == pytest.approx(result.ensemble.accounts[fold][seed].equity[-1])
        assert (own["entry_time"].to_numpy()[1:] >= own["exit_time"].to_numpy()[:-1]).all()


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_stop_fills_at_its_price_or_at_a_worse_open(side, seed):
    def exit_price(opening):
        """In at 100 with a stop 2 away; the next bar opens `opening` against it, and trades to 9 against."""
        opens, closes = [100, 100, 100 - side * opening, 100], [100, 100, 100 - side * 9, 100]
        track = ordered(steps_of(bars_of(opens, closes)), costing(0, stop_loss_vols=2), [side, *[None] * 3])
        assert track.flags[1] & STOPPED and track.exposure[2] == 0
        assert [ENDINGS[k] for k in find_trades(track).ending] == ["stop"]
        return 100 + side * 100 * (track.equity[-1] - 1)

    inside, beyond = np.random.default_rng(seed).uniform([-1, 2.1], [1.9, 8])
    assert exit_price(inside) == pytest.approx(100 - side * 2)
    assert exit_price(beyond) == pytest.approx(100 - side * beyond)


def test_one_bar_can_end_two_trades():
    bars = bars_of([100, 100, 101, 110], [100, 100, 110, 110])
    track = ordered(steps_of(bars), costing(0, stop_loss_vols=2), [1, -1, None, None])
    trades = find_trades(track)
    assert [ENDINGS[k] for k in trades.ending] == ["flip", "stop"]
    assert trades.profit == pytest.approx([0.01, -0.0202])


def test_ruin_ends_the_trade_with_all_of_its_stake():
    track = ordered(
        steps_of(bars_of([100, 100, 100, 300], [100, 100, 300, 300])), costing(0), [-1, None, 1, 1]
    )
    trades = find_trades(track)
    assert [ENDINGS[k] for k in trades.ending] == ["ruin"]
    assert trades.profit == pytest.approx([-1])


def test_an_open_trade_is_marked_to_the_last_close_and_an_unfilled_order_is_no_trade():
    track = ordered(steps_of(bars_of([100, 100, 105], [100, 105, 110])), costing(0), [1, None, -1])
    trades = find_trades(track, close=False)
    assert trades.closed.tolist() == [False]
    assert trades.profit == pytest.approx([0.1])


@pytest.mark.parametrize("factor", [1e-8, 1e4])  # the bars start at 100
@pytest.mark.parametrize("seed", range(4))
def test_prices_at_a_millionth_and_a_million_give_the_same_returns(factor, seed):
    bars, directions = gapped_bars(500, seed), random_directions(500, seed)
    usual, scaled = prepare(bars), prepare(rescaled(bars, factor))
    # Features are float32, so a last bit may differ; the stop's distance is read from one of them.
    np.testing.assert_allclose(scaled.features, usual.features, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(scaled.steps[:, : STEP.vol], usual.steps[:, : STEP.vol], atol=1e-14)
    first, second = (decided(market.steps, costing(6, **STRICT), directions) for market in (usual, scaled))
    np.testing.assert_allclose(second.net, first.net, atol=1e-8)
    assert (first.flags & STOPPED).any() and (first.flags == second.flags).all()
