"""The synthetic markets are as hard, as predictable and as unpredictable as they claim."""

from functools import cache

import numpy as np
import pytest
from scipy import stats
from statsmodels.tsa.statespace.sarimax import SARIMAX

from agent.dataset.synthetic import VOLATILITY, Planted, banded, best_band, demo_market, hidden_trend
from agent.errors import SettingsError
from agent.evaluation.best import best_sharpe
from benchmarks.markets import NULL_KINDS, PLANTED, column_market, null_market, planted, signals
from benchmarks.markets.prepared import prepare

BARS = 200_000
NONLINEAR = ("follow_fade", "unrest", "volatility_flip")
WITH_SIGNAL = [name for name in PLANTED if name != "noise"]


@cache
def market(name, seed=0):
    return planted(name, 600_000 if name == "weak_trend" else BARS, seed)


def moves(bars):
    return bars.close[1:] / bars.close[:-1] - 1


def linear_policy(bars):
    """The side of a least-squares forecast from the built-in features, fitted on the first half."""
    features = prepare(bars).features.astype(float)
    design = np.column_stack((stats.zscore(features).clip(-5, 5), np.ones(len(bars))))
    half = design[: len(bars) // 2]
    return design @ np.linalg.solve(half.T @ half, half.T @ moves(bars)[: len(half)])


def linear_score(name):
    one, unseen = market(name), range(BARS // 2, BARS)
    forecast, cost = linear_policy(one.bars), one.settings["fee_bps"] * 1e-4
    rivals = [Planted(one.bars, one.settings, banded(forecast, band * cost)) for band in (0, 0.5, 1)]
    return max(best_sharpe(rival, unseen) for rival in rivals) / best_sharpe(one, unseen)


@pytest.mark.parametrize("name", PLANTED)
def test_bars_are_well_formed(name):
    bars = market(name).bars
    assert (np.diff(bars.time) == 300e9).all()
    assert (bars.high >= np.maximum(bars.open, bars.close)).all()
    assert (bars.low <= np.minimum(bars.open, bars.close)).all()
    assert bars.low.min() > 0 and bars.volume.min() > 0
    assert moves(bars).std() == pytest.approx(1e-3, rel=0.12)
    assert (bars.open[1:] / bars.close[:-1] - 1).std() == pytest.approx(0.1 * moves(bars).std(), rel=0.03)
    assert stats.kurtosis(moves(bars)) > 2


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", WITH_SIGNAL)
def test_planted_markets_are_hard(name, seed):
    one = market(name) if seed == 0 else planted(name, len(market(name).bars), seed)
    low, high = (0.02, 0.03) if name == "weak_trend" else (0.06, 0.13)
    assert low < best_sharpe(one, range(len(one.bars))) < high
    assert 0.03 <= one.settings["fee_bps"] * 1e-4 / VOLATILITY <= 0.05
    assert np.abs(one.best_targets).max() == 1


def test_the_best_policy_on_noise_stays_flat():
    assert not market("noise").best_targets.any()
    assert best_sharpe(market("noise"), range(BARS)) == 0


def test_best_sharpe_is_the_ledger_on_those_very_bars():
    one, window = market("reversion"), range(1000, 1400)
    bars, cost = one.bars, one.settings["fee_bps"] * 1e-4
    held, nets = 0.0, []
    for t in window[:-1]:
        wanted = 0.0 if t == window[-2] else one.best_targets[t]
        if wanted * held > 0 and abs(held) <= 1.05:  # on the same side, it is left to drift
            wanted = held
        gap, move = bars.open[t + 1] / bars.close[t] - 1, bars.close[t + 1] / bars.close[t] - 1
        nets.append(held * gap + wanted * (move - gap) - cost * abs(wanted - held) * (1 + gap))
        held = wanted * (1 + move) / (1 + nets[-1])
    assert best_sharpe(one, window) == pytest.approx(np.mean(nets) / np.std(nets, ddof=1), rel=1e-9)


@pytest.mark.parametrize("name", [*WITH_SIGNAL, "hidden_trend"])
def test_the_drift_is_the_expected_move(name):
    path = (hidden_trend if name == "hidden_trend" else getattr(signals, name))(
        np.random.default_rng(1), 300_000, 25
    )
    fit = stats.linregress(path.drift / path.scale, path.moves / path.scale)
    # A drift that had seen its own bar's noise would have a slope far above 1.
    assert abs(fit.slope - 1) < 4 * fit.stderr


@pytest.mark.parametrize("name", WITH_SIGNAL)
def test_the_best_policy_sees_no_later_noise(name, monkeypatch):
    def drift(shock):
        def student(rng, bars, degrees):
            noise = rng.standard_normal(bars)
            noise[500:] += shock
            return noise

        monkeypatch.setattr("benchmarks.markets.noise.student", student)
        monkeypatch.setattr(signals, "student", student)
        return getattr(signals, name)(np.random.default_rng(0), 600, 20).drift

    plain, shocked = drift(0.0), drift(1.0)
    np.testing.assert_allclose(shocked[:501], plain[:501], atol=1e-12)
    assert np.abs(shocked[501:] - plain[501:]).max() > 0.01


def test_the_demo_filter_is_the_kalman_filter():
    path = hidden_trend(np.random.default_rng(0), 2000, 50)
    model = SARIMAX(path.moves, order=(1, 0, 0), measurement_error=True)
    values = {"ar.L1": 0.98, "var.measurement_error": 1.0, "sigma2": 0.15**2 * (1 - 0.98**2)}
    theirs = model.filter([values[name] for name in model.param_names]).fittedvalues
    np.testing.assert_allclose(path.drift[1000:], theirs[1000:], atol=1e-6)  # once the gain has settled


def test_the_demo_market():
    demo = demo_market()
    assert len(demo.bars) == 200_000
    assert demo.settings == {"fee_bps": 0.5, "slippage_bps": 0.0}
    # The filter's forecast has a deviation of 0.077, so its sign earns 0.077 * sqrt(2 / pi) before costs.
    assert best_sharpe(demo, range(200_000)) == pytest.approx(0.06, abs=0.007)
    assert demo.bars.fingerprint() == demo_market().bars.fingerprint()


def test_a_band_keeps_the_last_side():
    forecast = np.array([0.1, 0.3, 0.0, -0.2, -0.5, 0.2, 0.4])
    assert banded(forecast, 0.25).tolist() == [0, 1, 1, 1, -1, -1, 1]


def test_the_best_band_for_a_forecast_without_memory_is_the_cost():
    # Flipping gains 2 |forecast| once and costs 2 cost.
    forecast = 0.1 * np.random.default_rng(0).standard_normal(100_000)
    assert best_band(forecast, 0.05) == pytest.approx(0.05, abs=0.0051)


@pytest.mark.slow
@pytest.mark.parametrize("name", NONLINEAR)
def test_a_linear_model_gets_little_of_a_nonlinear_signal(name):
    assert linear_score(name) < 0.3


@pytest.mark.parametrize("name", ["trend", "reversion", "clustered", "regimes"])
@pytest.mark.slow
def test_a_linear_model_nears_the_best_policy_but_does_not_beat_it(name):
    assert 0.8 < linear_score(name) < 1.04  # two such policies differ by about 0.02 of luck


def test_each_seed_draws_its_own_time_scale_and_cost():
    markets = [planted("trend", 20_000, seed) for seed in range(8)]
    flips = [np.abs(np.diff(one.best_targets)).mean() for one in markets]
    assert max(flips) > 1.5 * min(flips)
    assert len({one.settings["fee_bps"] for one in markets}) == 8
    assert planted("trend", 20_000, 3).bars.fingerprint() == markets[3].bars.fingerprint()


@pytest.mark.parametrize("kind", NULL_KINDS)
def test_null_markets_cannot_be_predicted(kind):
    bars = null_market(kind, BARS, 0)
    rise = 3e-5 if kind.startswith("rising") else 0.0
    surprise = moves(bars) - rise
    features = prepare(bars).features[:-1].astype(float)
    products = np.column_stack((np.ones(len(surprise)), features - features.mean(0))) * surprise[:, None]
    assert np.abs(stats.ttest_1samp(products, 0).statistic).max() < 3.7  # 1 in 150 for the largest of 30
    clustering = np.corrcoef(np.abs(surprise[1:]), np.abs(surprise[:-1]))[0, 1]
    assert clustering > 0.1 if kind.endswith("clustered") else abs(clustering) < 0.01


def test_a_column_market_hides_its_signal_from_prices():
    one = column_market(50_000, 0)
    move = moves(one.bars)
    assert np.corrcoef(one.bars.extra["signal"][:-1], move)[0, 1] == pytest.approx(0.12, abs=0.015)
    assert max(abs(np.corrcoef(move[lag:], move[:-lag])[0, 1]) for lag in range(1, 20)) < 0.016


@pytest.mark.parametrize("make", [planted, null_market])
def test_an_unknown_name_lists_the_known(make):
    with pytest.raises(SettingsError, match=r"'sideways'.*clustered"):
        make("sideways", 1000, 0)
