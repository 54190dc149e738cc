import numpy as np
import pandas as pd
import pytest
from scipy import stats

from agent.evaluation.statistics import sharpe_per_bar
from agent.tuning.selection import deflated_sharpe, expected_best, importance, shape_of


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        (1, 0.99950801984),
        (2, 0.99059187961),
        (10, 0.85904190612),
        (100, 0.78096419768),
        (1000, 0.58069818536),
    ],
)
def test_deflated_sharpe_matches_skfolio(trials, expected):
    """Expected: `deflated_sharpe_ratio(returns, sharpes)` in skfolio 1.12.2, too heavy to depend on."""
    bar = np.arange(1000)
    returns = 0.003 + 0.01 * np.sin(bar * bar) - 0.1 * (bar % 97 == 0)  # skewness -5, kurtosis 43
    sharpes = [sharpe_per_bar(returns), *(0.06 * np.cos(np.arange(1, trials)))]
    winner = {"sharpe_per_bar": sharpes[0], "test_bars": len(returns) + 1, **shape_of(returns)}
    assert deflated_sharpe(winner, sharpes) == pytest.approx(expected, abs=1e-10)


def test_the_best_by_luck_is_the_mean_best_of_noise():
    noise = np.random.default_rng(0).standard_normal((2000, 100))
    mean = np.mean([expected_best(row) for row in noise])
    assert mean == pytest.approx(noise.max(1).mean(), rel=0.02)  # the formula is about 1% high at 100


def test_the_shape_of_returns_matches_scipy():
    returns = np.random.default_rng(0).exponential(1e-4, 500)
    expected = {"skewness": stats.skew(returns), "kurtosis": stats.kurtosis(returns, fisher=False)}
    assert shape_of(returns) == pytest.approx(expected)
    assert shape_of(np.zeros(9)) == {"skewness": 0, "kurtosis": 3}


def mattered(trials):
    return [row["setting"] for row in importance(trials, list(trials.columns[:-1])) if row["mattered"]]


def test_a_peak_and_a_choice_matter_and_a_follower_does_not():
    rng = np.random.default_rng(0)
    peak, choice = rng.random(200), rng.integers(2, size=200)
    trials = pd.DataFrame({"idle": rng.random(200), "choice": choice, "peak": peak})
    trials["follower"] = choice + rng.standard_normal(200)
    trials["objective"] = -8 * abs(peak - 0.5) + choice + 0.3 * rng.standard_normal(200)
    trials.loc[::10, "objective"] = np.nan
    assert mattered(trials) == ["peak", "choice"]


def test_each_of_many_choices_has_a_bin_of_its_own():
    trials = pd.DataFrame({"kind": list("abcdefgh") * 5})
    trials["objective"] = trials["kind"].isin(list("beg")) + 0.1 * np.random.default_rng(0).random(40)
    assert mattered(trials) == ["kind"]


def test_one_settings_test_is_a_one_way_analysis_of_ranks():
    rng = np.random.default_rng(1)
    trials = pd.DataFrame({"x": np.arange(30) % 3, "objective": rng.standard_normal(30)})
    ranks = stats.rankdata(trials["objective"])
    expected = stats.f_oneway(ranks[0::3], ranks[1::3], ranks[2::3]).pvalue
    assert importance(trials, ["x"])[0]["p_value"] == pytest.approx(expected)


def test_on_noise_a_setting_seldom_seems_to_matter():
    rng, names = np.random.default_rng(0), ["a", "b", "c", "objective"]
    alarms = [bool(mattered(pd.DataFrame(rng.random((40, 4)), columns=names))) for _ in range(200)]
    assert np.mean(alarms) < 0.1  # 5% is promised, and 200 draws add up to 4.6% at three deviations


@pytest.mark.parametrize("objectives", [[1.0], [1.0, 2.0], [0.0] * 20])
def test_too_little_evidence_credits_nothing(objectives):
    trials = pd.DataFrame({"x": range(len(objectives)), "objective": objectives})
    assert importance(trials, ["x"]) == [{"setting": "x", "share": 0, "p_value": 1, "mattered": False}]


def test_four_trials_that_fit_exactly_by_chance_prove_nothing():
    trials = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "objective": [1.0, 2.0, 3.0, 4.0]})
    assert not any(row["mattered"] for row in importance(trials, ["a", "b"]))
