"""The rivals: their arithmetic, their honesty, and that they are worth beating."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from agent.account.portfolio import run_accounts
from agent.evaluation.rivals import mlp, momentum, ridge

from agent.config import Config
from agent.dataset.reader import read_bars
from agent.dataset.steps import STEP
from agent.evaluation.baselines import rival_brief, rivals_of
from agent.evaluation.best import best_sharpe
from agent.evaluation.statistics import sharpe, sharpe_per_bar
from agent.study.plan import Plan
from benchmarks.markets import Cell, planted, planted_universe, slow_market
from tests.evaluation.scripted import CPU, HOUR, START, bars_of, costing, desk_of, gapped_bars, lessons, study

EURUSD = Path(__file__).parents[3] / "shared/data/markets/eurusd_1m.csv.gz"
PRICES = ("open", "high", "low", "close")


def lessons_on(bars, config, folds=1):
    config = config.updated({"train.folds": folds})
    return lessons(Plan(desk_of(bars, config)[0], config, with_model=False))


def at_its_costs(market, **more):
    return Config.of({f"market.{name}": cost for name, cost in market.settings.items()} | more)


def traded(rival, given):
    return run_accounts({"rival": [rival_brief(rival, lesson) for lesson in given]}, CPU)["rival"]


def score(rival, given):
    return sharpe_per_bar(traded(rival, given).curve.excess)


def test_buy_and_hold_buys_at_the_second_open_and_sells_at_the_last():
    bars = gapped_bars(1000, 0)
    holding = study(bars, costing(10)).summary["baselines"]["buy_and_hold"]
    bought, sold = bars.open[601], bars.open[-1]
    assert holding["total_return"] == pytest.approx(
        (sold - bought - 0.001 * (sold + bought)) / bars.close[600]
    )
    assert holding["trades"] == 1


def test_ridge_weights_match_least_squares_on_the_return_from_open_to_open():
    bars = gapped_bars(10_000, 0, vol=1e-4)  # so small that simple returns add up
    [lesson] = lessons_on(bars, costing(0))
    market, train = lesson.desk.market, lesson.windows[0].train
    x = np.c_[np.clip((market.features[train] - lesson.mean) * lesson.scale, -5, 5), np.ones(len(train))]
    rows = np.array(train[:-2])
    earned = (bars.open[rows + 2] / bars.open[rows + 1] - 1) / market.steps[rows, STEP.vol]
    for weights, interval in zip(ridge.fit(lesson, [1, 4]).T, (1, 4), strict=True):
        y = [earned[k : k + interval].sum() for k in range(len(train))]
        penalty = (1000 * interval) ** 0.5 * np.eye(x.shape[1])
        expected = np.linalg.lstsq(np.r_[x, penalty], np.r_[y, np.zeros(len(penalty))])[0]
        assert weights == pytest.approx(expected, abs=2e-5)


def test_a_position_moves_only_as_far_as_its_bounds_push_it():
    middle, width = np.random.default_rng(0).random((2, 1000))
    low, high = middle - width, middle + width
    low[0] = high[0] = position = 0.5
    expected = [position := min(max(position, a), b) for a, b in zip(low, high, strict=True)]
    assert ridge.kept_within(low, high).tolist() == expected


@pytest.mark.parametrize("name", ["ridge", "momentum", "mlp"])
def test_no_later_bar_changes_a_rivals_earlier_position(name):
    one, other = (planted_universe("faint", 3, 1500, seed).instruments for seed in (0, 1))
    spliced = [
        replace(a, **{price: np.r_[getattr(a, price)[:1000], getattr(b, price)[1000:]] for price in PRICES})
        for a, b in zip(one, other, strict=True)
    ]
    config = Config.of({"data.trust": "all", "market.fee_bps": 0})
    first, second = (
        rivals_of(True)[name](lessons_on(bars, config)[0]).reshape(3, -1) for bars in (list(one), spliced)
    )
    assert (first[:, :1000] == second[:, :1000]).all() and first[:, 900:1000].any()
    assert (first[:, 1000:] != second[:, 1000:]).any()


@pytest.mark.parametrize("cell", [Cell(2, 0.01, 0.3, 40_000), Cell(50, 1.0, 0.2, 40_000)], ids=str)
def test_ridge_is_a_fair_rival_whether_quick_and_cheap_or_slow_and_dear(cell):
    market = slow_market(cell, 0)
    given = lessons_on(market.bars, at_its_costs(market))
    assert score(ridge.positions, given) > 0.85 * best_sharpe(market, range(24_000, 40_000))


def test_ridge_decides_on_the_agents_clock():
    [lesson] = lessons_on(gapped_bars(3000, 0), costing(0, {"isv.interval": 8, "train.seeds": 1}))
    test = lesson.windows[0].test
    changes = test.start + 1 + np.flatnonzero(np.diff(ridge.positions(lesson)[test]))
    assert len(changes) > 50 and not (lesson.desk.market.time[changes] % (8 * HOUR)).any()


def test_ridge_trades_less_as_costs_rise_and_respects_allow_short():
    bars = planted("trend", 10_000, 0).bars
    free, costly, prohibitive = (
        traded(ridge.positions, lessons_on(bars, costing(bps))).curve.turnover.sum() for bps in (0, 5, 1000)
    )
    assert free > 2 * costly > prohibitive == 0
    assert ridge.positions(lessons_on(bars, costing(0, allow_short=0))[0]).min() == 0


def test_momentum_takes_the_side_of_the_past_year_once_a_month():
    closes = 1000.0 + np.r_[np.arange(500), 1000 - np.arange(500, 1000)]  # a peak on day 500
    bars = replace(bars_of(closes, closes), time=START + 24 * HOUR * np.arange(1000))
    side = momentum.positions(lessons_on(bars, costing(0))[0])
    days = bars.time[1:][np.diff(side) != 0].astype("datetime64[ns]").astype("datetime64[D]")
    # It has a year from 2022-01-05. The year's return turns 183 days after the peak, on 2022-11-18.
    assert days.astype(str).tolist() == ["2022-02-01", "2022-12-01"]
    assert side[[0, 500, -1]].tolist() == [0, 1, -1]


@pytest.mark.parametrize("lowest", [-1.0, 0.0])
def test_the_networks_gradient_matches_autograd(lowest):
    random = np.random.default_rng(0)
    first, second, design, earned = (random.normal(0, 0.5, size) for size in ((5, 4), 4, (60, 5), 30))
    cost = random.random(30) / 5
    a, b = (torch.tensor(weights, requires_grad=True) for weights in (first, second))
    position = lowest + (1 - lowest) * torch.sigmoid(2 * (torch.tensor(design) @ a).relu() @ b)
    net = position[:30] * torch.tensor(earned) - torch.tensor(cost) * (position[:30] - position[30:]).abs()
    (net.mean() / net.square().mean().sqrt()).backward()
    ours = mlp.sharpe_gradient(mlp.Network(first, second, lowest), mlp.Steps(design, earned, cost))
    for gradient, weights in zip(ours, (a, b), strict=True):
        np.testing.assert_allclose(gradient, weights.grad, atol=1e-9)


def test_the_pooled_rivals_find_a_planted_rule():
    market = planted_universe("relative", 30, 3000, 0)
    given = lessons_on(list(market.instruments), at_its_costs(market, **{"account.neutral": True}))
    best = score(lambda lesson: np.concatenate(market.best_targets), given)
    assert min(score(rival, given) for rival in (ridge.positions, mlp.positions)) > 0.6 * best > 0


@pytest.mark.skipif(not EURUSD.exists(), reason="the real markets are not beside the repository")
def test_ridge_finds_the_known_edge_in_eurusd():
    account = traded(ridge.positions, lessons_on(read_bars(EURUSD).bars, costing(0), folds=4))
    assert sharpe(account.curve, account.time) > 9
