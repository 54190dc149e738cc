import numpy as np
import pytest

from agent.evaluation import monitoring
from agent.evaluation.monitoring import live_performance
from agent.evaluation.series import BarSeries


def series(returns, ic=0.0):
    nothing = np.zeros(len(returns))
    return BarSeries(np.arange(len(returns)), returns, returns, nothing, nothing, nothing, nothing + ic)


@pytest.mark.parametrize("bars", [5, 100, pytest.param(3000, marks=pytest.mark.slow)])
def test_each_range_holds_nine_outcomes_in_ten(bars, monkeypatch):
    monkeypatch.setattr(monitoring, "PATHS", 300)
    random, held = np.random.default_rng(bars), []
    for _ in range(300):
        returns, ic = 2e-4 + 0.005 * random.standard_t(4, 2000 + bars), random.normal(0.05, 1, 2000 + bars)
        found = live_performance(series(returns[:2000], ic[:2000]), series(returns[2000:], ic[2000:]), False)
        held.append(
            [one.outcome == "within" for one in (found.total_return, found.drawdown, found.correlation)]
        )
    assert np.mean(held, 0) == pytest.approx([0.9] * 3, abs=0.06)  # the standard error is 0.017


def test_the_figures_are_worked_by_hand():
    test = series(0.01 * np.random.default_rng(0).standard_normal(100), ic=0.1)
    found = live_performance(test, series(np.log([1.1, 0.5, 1.2]), ic=np.array([0.3, 0, 0.3])), False)
    assert found.total_return.actual == pytest.approx([0.1, -0.45, -0.34])
    assert found.drawdown.actual == pytest.approx([0, 0.5, 0.5])
    assert found.correlation.actual == pytest.approx([0.3, 0.15, 0.2])
    assert (found.total_return.outcome, found.drawdown.outcome, found.edge_gone) == ("below", "above", None)


def test_an_edge_is_gone_if_it_stopped_even_after_a_good_start_and_not_if_the_market_is_only_wilder():
    noise = 0.01 * np.random.default_rng(0).standard_normal(4000)
    test, edge = series(noise[:2000] + 0.002), 0.002

    def gone(returns):
        return live_performance(test, series(returns), True).edge_gone

    assert not gone(noise[2000:] + edge) and not gone(4 * (noise[2000:] + edge))
    assert gone(noise[2000:] + np.where(np.arange(2000) < 1000, 3 * edge, 0))
    assert not gone(noise[2000:2050])
