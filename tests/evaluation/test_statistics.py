import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from agent.evaluation import statistics
from tests.evaluation.scripted import HOUR, START, bars_of, costing, gapped_bars, study, with_net


def dependent_returns(count, seed, memory=0.4):
    return 1e-3 * (0.05 + lfilter([1], [1, -memory], np.random.default_rng(seed).standard_t(6, count)))


def test_figures_match_values_worked_by_hand():
    track = with_net([0.1, -0.2, 0.25, 0.05, 0], target=[1, -0.5, 0, 1, 0], turnover=[1, 1.5, 0.5, 1, 0])
    half_years = START + np.arange(5) * 4383 * HOUR
    deviation = math.sqrt((0.05**2 + 0.25**2 + 0.2**2) / 3)
    assert statistics.performance(track, half_years) == pytest.approx(
        {
            "total_return": 0.155,
            "annual_return": math.sqrt(1.155) - 1,
            "annual_volatility": deviation * math.sqrt(2),
            "sharpe": 0.05 / deviation * math.sqrt(2),
            "sharpe_per_bar": 0.05 / deviation,
            "sortino": 0.05 / 0.1 * math.sqrt(2),
            "max_drawdown": 0.2,
            "turnover": 2.0,
            "time_in_market": 0.75,
            "mean_exposure": 0.375,
        }
    )


def test_a_loss_on_the_first_bar_is_a_drawdown():
    figures = statistics.performance(with_net([-0.1, 0.5, 0]), START + np.arange(3) * HOUR)
    assert figures["max_drawdown"] == pytest.approx(0.1)


def test_an_idle_account_scores_zero_and_has_no_interval():
    figures = statistics.performance_with_interval(with_net(np.zeros(50)), START + np.arange(50) * HOUR)
    assert math.isnan(figures.pop("sharpe_low")) and math.isnan(figures.pop("sharpe_high"))
    assert set(figures.values()) == {0.0}
    assert statistics.newey_west_t(np.zeros(50)) == 0


def test_sharpe_is_annualised_correctly_for_a_market_that_closes_at_night():
    days = pd.bdate_range("2021-01-04", periods=261 * 4).as_unit("ns").asi8
    time = (days[:, None] + HOUR * np.arange(10, 17)).ravel()
    bars = replace(gapped_bars(len(time), 0, vol=0.002), time=time)
    test = study(bars, costing(1), seeds=1).summary["test"]
    # Seven bars a day and 261 weekdays a year. The median spacing, an hour, would give 8,766.
    assert test["bars_per_year"] == pytest.approx(7 * 261, rel=0.005)
    assert test["sharpe"] == pytest.approx(test["sharpe_per_bar"] * math.sqrt(7 * 261), rel=0.005)


def test_a_market_that_never_closes_has_every_hour():
    assert statistics.bars_per_year(bars_of([1] * 9, [1] * 9).time) == pytest.approx(8766)


@pytest.mark.parametrize(("count", "lags"), [(30, 3), (99, 3), (100, 4), (5000, 9)])
def test_newey_west_t_matches_arch(count, lags):
    kernel = pytest.importorskip("arch.covariance.kernel")
    returns = dependent_returns(count, count)
    variance = kernel.Bartlett(returns, bandwidth=lags).cov.long_run.item()
    assert statistics.newey_west_t(returns) == pytest.approx(returns.mean() / math.sqrt(variance / count))


@pytest.mark.parametrize("memory", [0.0, 0.6])
def test_the_sharpe_interval_matches_arch(memory):
    bootstrap = pytest.importorskip("arch.bootstrap")
    returns = dependent_returns(4000, 1, memory)
    theirs = bootstrap.CircularBlockBootstrap(16, returns, seed=1).conf_int(
        lambda sample: sample.mean() / sample.std(ddof=1), reps=3000, method="percentile"
    )[:, 0]
    # Each end's sampling error is about 2.5% of the width. Ignoring the memory would move it by 24%.
    assert statistics.sharpe_interval(returns) == pytest.approx(theirs, abs=0.07 * np.ptp(theirs))


def test_the_interval_covers_the_true_sharpe_about_as_often_as_it_says():
    samples = np.random.default_rng(0).normal(0.05, 1, (200, 1000))
    covered = [low <= 0.05 <= high for low, high in map(statistics.sharpe_interval, samples)]
    assert 0.9 <= np.mean(covered) <= 0.99
