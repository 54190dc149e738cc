from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from agent.account.ensemble import join

from agent.data.features import fit_scaler, prepare
from agent.data.folds import plan_folds
from agent.data.reader import read_bars
from agent.data.steps import STEP
from agent.data.synthetic import planted
from agent.evaluation import baselines
from agent.evaluation.best import best_sharpe
from agent.evaluation.statistics import sharpe, sharpe_per_bar
from agent.isv.bootstrap import starting_row
from tests.evaluation.scripted import costing, gapped_bars, study

EURUSD = Path(__file__).parents[3] / "shared/data/markets/eurusd_1m.csv.gz"


def scaler_of(market, fold):
    return fit_scaler(market.features[fold.train.start : fold.train.stop])


def ridge_track(market, row, folds=2):
    tested = plan_folds(len(market.steps), folds, 0.4)[:-1]
    return join([baselines.ridge(market, fold, scaler_of(market, fold), row) for fold in tested])


@pytest.fixture(scope="module")
def trend():
    market = planted("trend", 60_000, 0)
    return market, prepare(market.bars)


def test_buy_and_hold_buys_at_the_second_open_and_sells_at_the_last():
    bars = gapped_bars(1000, 0)
    holding = study(bars, costing(10)).summary["baselines"]["buy_and_hold"]
    bought, sold = bars.open[601], bars.open[-1]
    assert holding["total_return"] == pytest.approx(
        (sold - bought - 0.001 * (sold + bought)) / bars.close[600]
    )
    assert holding["trades"] == 1


def test_ridge_weights_match_least_squares():
    market, window = prepare(gapped_bars(10_000, 0)), range(32, 9000)
    mean, scale = fit_scaler(market.features[32:9000])
    x = np.c_[np.clip((market.features[32:8999] - mean) * scale, -5, 5), np.ones(8967)]
    steps = market.steps[32:8999]
    y = (steps[:, STEP.move] - steps[:, STEP.gap]) / steps[:, STEP.vol]
    penalty = baselines.PENALTY**0.5 * np.eye(x.shape[1])
    expected = np.linalg.lstsq(np.r_[x, penalty], np.r_[y, np.zeros(len(penalty))])[0]
    assert baselines.fit_ridge(market, window, (mean, scale))[:, 0] == pytest.approx(expected, abs=1e-6)


def test_ridge_reads_nothing_after_its_training_window():
    bars, other = gapped_bars(3000, 0), gapped_bars(3000, 1)
    fold = plan_folds(3000, 2, 0.4)[0]
    end = fold.train.stop
    prices = {
        n: np.r_[getattr(bars, n)[:end], getattr(other, n)[end:]] for n in ("open", "high", "low", "close")
    }
    markets = prepare(bars), prepare(replace(bars, **prices))
    first, second = (baselines.fit_ridge(market, fold.train, scaler_of(market, fold)) for market in markets)
    assert (first == second).all()


def test_ridge_is_a_fair_rival_under_costs(trend):
    known, market = trend
    track = ridge_track(market, starting_row(known.settings))
    assert sharpe_per_bar(track.net) > 0.8 * best_sharpe(known, range(36_000, 60_000))


def test_ridge_trades_less_as_costs_rise_and_respects_allow_short(trend):
    free, costly, prohibitive = (ridge_track(trend[1], costing(bps)).turnover.sum() for bps in (0, 5, 1000))
    assert free > 2 * costly > prohibitive == 0
    assert ridge_track(trend[1], costing(0, allow_short=0)).target.min() == 0


@pytest.mark.skipif(not EURUSD.exists(), reason="the real markets are not beside the repository")
def test_ridge_finds_the_known_edge_in_eurusd():
    bars = read_bars(EURUSD).bars
    track = ridge_track(prepare(bars), costing(0), folds=4)
    assert sharpe(track, bars.time[-len(track) :]) == pytest.approx(9.5, abs=0.5)
