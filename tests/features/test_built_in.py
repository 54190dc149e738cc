"""The built-in features, the sizing volatility and the scaler, against pandas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from agent import constants as c
from agent.dataset.dataset import build_dataset
from agent.features.compute import compute_features
from agent.features.feature_set import FeatureSet, built_in_features
from agent.features.scaler import fit_scaler
from tests.features.panels import EXECUTION, across, by_symbol, features_of, panel_of, ragged

FRAME = ragged()
SPANS = (1, 1.5, 2, 3, 4, 6, 9, 13, 19, 28, 40, 58, 84, 120, 175, 250, 360, 512)


def from_zero(series, span):
    return pd.concat([pd.Series([0.0]), series]).ewm(span=span, adjust=False).mean().iloc[1:]


def own_features(f):
    before = f.close.shift() / (f.split + f.dividend / f.close)
    r, volume = np.log(f.close / before), f.volume / f.split.cumprod()
    fast, slow = (np.sqrt((r**2).ewm(span=span).mean()).fillna(0) for span in (64, 1024))
    vol = np.maximum(fast, slow / 4).clip(lower=1e-8)
    known = vol.shift().where(vol.shift() > 1e-8, vol)
    z, angle = (r / known).clip(-8, 8).fillna(0), 2 * np.pi * f.timestamp.dt.hour / 24
    columns = {f"trend_{span}": from_zero(z, span) * span**0.5 for span in SPANS}
    columns |= {
        "vol_proxy": vol,
        "vol_ratio": np.log(vol / slow.clip(lower=1e-8)),
        "burst": from_zero(z.abs(), 8),
        "previous_return": z.shift(fill_value=0),
        "gap": (np.log(f.open / before) / known).clip(-8, 8).fillna(0),
        "range": np.log(1 + np.log(f.high / f.low) / vol),
        "close_in_range": (2 * (f.close - f.low) / (f.high - f.low) - 1).fillna(0),
        "volume_surprise": np.log(0.1 + (volume / volume.ewm(span=256).mean()).fillna(0)),
        "day_sin": np.sin(angle),
        "day_cos": np.cos(angle),
        "weekday": f.timestamp.dt.day_of_week,
    }
    return pd.DataFrame(columns)


OWN = by_symbol(FRAME, own_features)


def test_an_instruments_own_features():
    features = features_of(FRAME, FeatureSet(built_in_features(False), ("y",)))
    assert set(features.names[:-1]) == set(OWN) and features.names[c.VOL_PROXY_COLUMN] == "vol_proxy"
    expected = OWN.assign(y=FRAME.y)[list(features.names)]
    np.testing.assert_allclose(features.values, expected, rtol=1e-7, atol=1e-12)  # float32's rounding
    assert (features.values.dtype, features.values.flags.c_contiguous) == (np.float32, True)


@pytest.mark.parametrize("lagged", [False, True])
@pytest.mark.parametrize("neutral", [False, True])
def test_a_universes_features(neutral, lagged):
    features = features_of(FRAME, FeatureSet(built_in_features(True), neutral=neutral, lagged=lagged))
    found = pd.DataFrame(features.values, columns=features.names)
    trend = OWN.trend_13
    overall, group = (across(FRAME, trend, lambda wide: wide.mean(axis=1), one).fillna(0) for one in (0, 1))
    expected = {
        "universe_trend_13": (overall * (not neutral), lagged),
        "relative_trend_13": (trend - group, lagged),
        "trend_13": (trend - group * neutral, lagged and neutral),
        "vol_proxy": (OWN.vol_proxy, lagged and neutral),
    }
    for name, (values, waits) in expected.items():
        shifted = values.groupby(FRAME.symbol).shift(int(waits), fill_value=0)
        np.testing.assert_allclose(found[name], shifted, atol=1e-6, err_msg=name)  # a difference of float32s
    np.testing.assert_allclose(features.volatility, OWN.vol_proxy, rtol=1e-7)


@pytest.mark.parametrize(("bar_seconds", "span"), [(86_400, 64), (300, 1024)])
def test_risk_is_the_fast_volatility_on_daily_bars_and_the_slow_within_the_hour(bar_seconds, span):
    frame = FRAME[FRAME.symbol == "D"].copy()
    halted = np.arange(len(frame)) // 30 == 5
    frame.loc[halted, ["open", "high", "low", "close"]] = frame.close[halted].iloc[0]
    dataset, _ = build_dataset(panel_of(frame), replace(EXECUTION, bar_seconds=bar_seconds))
    risk = compute_features(dataset, FeatureSet(built_in_features(False)))[0].risk
    traded = (frame.high > frame.low) | (frame.close.diff() != 0)
    variance = (np.log(frame.close).diff() ** 2).ewm(span=span).mean() / traded.ewm(span=span).mean()
    np.testing.assert_allclose(risk, np.sqrt(variance).fillna(0), rtol=2e-7)


def test_a_price_that_never_moves_has_finite_features_and_no_risk():
    frame = FRAME.assign(open=5.0, high=5.0, low=5.0, close=5.0, volume=0.0, split=1.0, dividend=0.0)
    features = features_of(frame, FeatureSet(built_in_features(True)))
    assert np.isfinite(features.values).all() and not features.risk.any()


def test_the_scaler_standardises_all_its_parts_and_silences_a_constant():
    rows = np.random.default_rng(0).normal([1e4, 0, 7], [1, 1e-3, 0], (70_000, 3)).astype(np.float32)
    mean, scale = fit_scaler(rows)
    np.testing.assert_allclose(mean, rows.mean(0, dtype=float), rtol=1e-7)
    np.testing.assert_allclose(scale, [*1 / rows[:, :2].std(0, dtype=float), 0], rtol=1e-7)
