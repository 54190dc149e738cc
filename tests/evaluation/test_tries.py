from itertools import combinations

import numpy as np
import pytest
from arch.bootstrap import SPA
from scipy import stats

from agent.evaluation.findings import Evidence, Reason, Verdict
from agent.evaluation.series import BarSeries
from agent.evaluation.statistics import block_length
from agent.evaluation.tries import (
    OtherTries,
    adjusted_p_values,
    could_be_best,
    counting_tries,
    overfitting_probability,
    period_edges,
)


def with_t(t, bars=1000, seed=0):
    """Independent columns whose plain t values are exactly these."""
    noise = np.random.default_rng(seed).standard_normal((bars, len(t)))
    return (noise - noise.mean(0)) / noise.std(0) + np.divide(t, np.sqrt(bars))


@pytest.mark.parametrize(("bars", "best"), [(600, 1.5), (600, 2.8), (3000, 2.3)])
def test_the_p_value_of_the_best_agrees_with_arch(bars, best):
    """The columns differ in scale, some are alike, and some lose heavily."""
    returns = with_t([best, *np.linspace(-1, 1, 11), *[-8] * 4], bars) * np.linspace(0.01, 0.04, 16)
    returns[:, 1:5] = 0.3 * returns[:, 1:5] + returns[:, [5]]
    test = SPA(np.zeros(bars), -returns, block_length(bars), reps=1500, bootstrap="circular", seed=0)
    test.compute()
    ours = adjusted_p_values(np.add.reduceat(returns, period_edges(bars)[:-1]), bars).min()
    # Each estimates the best column's standard error in its own way, which moves its t by a few percent.
    assert ours == pytest.approx(test.pvalues["consistent"], rel=0.2, abs=0.01)


def test_independent_tries_compound_and_copies_losers_and_cash_do_not():
    returns = with_t([2.2, *[0] * 19], bars=1024)
    alone = adjusted_p_values(returns[:, :1], 1024)[0]
    assert alone == pytest.approx(stats.norm.sf(2.2), abs=0.012)
    assert adjusted_p_values(returns, 1024)[0] == pytest.approx(1 - (1 - alone) ** 20, rel=0.25)
    harmless = np.c_[np.repeat(returns[:, :1], 20, 1), returns[:, 1:] - 0.5, np.zeros(1024)]
    assert list(adjusted_p_values(harmless, 1024)[[0, -1]]) == [alone, 1]


def test_a_try_that_traded_once_does_not_hide_an_edge():
    returns = np.c_[with_t([5]), np.zeros((1000, 2))]
    returns[500, 1:] = -1, 1
    assert adjusted_p_values(returns, 1000)[0] < 0.01


@pytest.mark.parametrize(("timing_t", "reason"), [(2.2, Reason.MANY_TRIES), (5, Reason.SIGNIFICANT)])
def test_where_every_try_rides_the_market_the_timing_must_pass_too(timing_t, reason):
    timing, time = with_t([timing_t, *[0] * 29]), np.arange(1, 1001)
    net = 0.2 * timing + with_t([5], seed=1)
    own = BarSeries(time, net[:, 0], net[:, 0], timing[:, 0], *np.zeros((3, 1000)))
    others = OtherTries(list(map(str, range(29))), np.arange(1001), net[:, 1:], timing[:, 1:])
    verdict = counting_tries(Verdict(Reason.SIGNIFICANT, Evidence(5, timing_t, 50)), own, others)
    assert verdict.reason is reason and verdict.tries.count == 30 and verdict.tries.p_value < 0.01


def test_those_that_could_be_the_best_are_told_apart_in_pairs():
    """The third trails the best by little, but on every bar."""
    returns = with_t([4, 3, 0, -2])
    returns[:, 2] = returns[:, 0] - 0.01 + 0.01 * returns[:, 2]
    assert list(could_be_best(np.c_[returns, returns[:, 0]], 1000)) == [True, True, False, False, True]


def test_the_probability_of_overfitting_is_that_of_a_plain_count():
    returns, below = with_t([1, 0.5, 0, 0, -1], bars=16), []
    for chosen in combinations(range(8), 4):
        half = np.isin(np.arange(16) // 2, chosen)
        first, second = (part.mean(0) / part.std(0) for part in (returns[half], returns[~half]))
        below.append(second[first.argmax()] < np.median(second))
    assert overfitting_probability(returns) == pytest.approx(np.mean(below)) and 0 < np.mean(below) < 1
    assert overfitting_probability(with_t([10, 0, 0, 0])) == 0
