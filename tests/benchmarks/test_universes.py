"""The generated universes hold the rule that they claim, or none."""

import numpy as np
import pytest
from scipy import stats

from agent.dataset.doubts import find_doubts
from agent.dataset.synthetic import ar1
from benchmarks.markets import NULL_UNIVERSES, PLANTED_UNIVERSES, null_universe, planted_universe, universes

DAY = 86_400 * 10**9


def moves(bars):
    return bars.close[1:] / bars.close[:-1] - 1


@pytest.mark.parametrize("name", PLANTED_UNIVERSES)
def test_the_forecast_is_the_expected_move(name):
    move, forecast = universes._RULES[name](np.random.default_rng(0), (40, 10_000))
    fit = stats.linregress(forecast.ravel(), move.ravel())
    assert fit.slope == pytest.approx(1, abs=0.25)  # one that had seen its own bar would be far above 1


@pytest.mark.parametrize("name", PLANTED_UNIVERSES)
def test_the_best_targets_earn_on_the_next_bar(name):
    one = planted_universe(name, 40, 5000, 0)
    pairs = zip(one.instruments, one.best_targets, strict=True)
    gains = sum(side[:-1] * moves(bars) / moves(bars).std() for bars, side in pairs)
    assert 1.5 < gains.mean() / gains.std() * 261**0.5 < 6


def test_the_nonlinear_rule_has_no_linear_part():
    move, forecast = universes._nonlinear(np.random.default_rng(0), (40, 5000))
    for persistence in (0, 0.8, 0.9, 0.97):
        assert abs(np.corrcoef(ar1(move, persistence).ravel(), forecast.ravel())[0, 1]) < 0.1


def test_the_relative_rule_leaves_the_mean_alone():
    assert np.abs(universes._relative(np.random.default_rng(0), (10, 500))[1].sum(0)).max() < 1e-12


def test_null_instruments_list_late_delist_and_keep_their_own_holidays():
    listed = null_universe("together", 60, 1000, 0)
    first, last = (np.array([bars.time[end] for bars in listed]) for end in (0, -1))
    assert 3 < (first > first.min() + 100 * DAY).sum() < 25
    assert 1 < (last < last.max() - 50 * DAY).sum() < 15
    assert len({bars.time.tobytes() for bars in listed}) == 60


def test_a_late_close_seems_to_foretell_an_early_one():
    def by_day(bars):
        days = dict(zip(bars.time[1:] // DAY, moves(bars), strict=True))
        return np.array([days.get(day, 0.0) for day in range(3652, 3652 + 7000)])

    early, _, late = map(by_day, null_universe("apart_closes", 3, 5000, 1))
    assert np.corrcoef(late[:-1], early[1:])[0, 1] > 0.08
    assert abs(np.corrcoef(early[:-1], late[1:])[0, 1]) < 0.05
    assert abs(np.corrcoef(late[:-2], early[2:])[0, 1]) < 0.05


def test_real_stamps_give_the_hours():
    listed = null_universe("apart_stamps", 3, 200, 0)
    assert [set(bars.time % DAY * 24 // DAY) for bars in listed] == [{6}, {14}, {22}]


@pytest.mark.parametrize("kind", [*NULL_UNIVERSES, *PLANTED_UNIVERSES])
def test_no_doubt_is_raised_but_for_missing_opens(kind):
    null = kind in NULL_UNIVERSES
    listed = null_universe(kind, 6, 2500, 1) if null else planted_universe(kind, 6, 2500, 1).instruments
    kinds = {doubt.kind for bars in listed for doubt in find_doubts(bars, ())}
    assert kinds == ({"closes_only"} if kind == "apart_closes" else set())
