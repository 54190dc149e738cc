"""The user's own columns, and the warning about those that know the future."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from agent.errors import DataError, SettingsError
from tests.dataset.reader.samples import HEADER, ROWS, random_bars, read, warned


@pytest.fixture
def with_signal(save):
    def go(cells, features=("signal",)):
        lines = [f"{row},{cell}" for row, cell in zip(ROWS, cells, strict=True)]
        return read(save([HEADER + ",Signal", *lines]), features=features)

    return go


def test_features_come_in_the_order_and_under_the_names_given(with_signal):
    extra = with_signal([-1, 0, "2.5%", 1e-9], ("volume", "signal")).bars.extra
    assert [(name, values.tolist()) for name, values in extra.items()] == [
        ("volume", [100, 250, 175, 300]),
        ("signal", [-1, 0, 0.025, 1e-9]),
    ]


def test_gaps_are_filled_from_the_past_only(with_signal):
    reading = with_signal(["", 2, "inf", "NaN"])
    assert reading.bars.extra["signal"].tolist() == [2, 2, 2]
    assert (reading.describe()["first_timestamp"][:10], reading.rows_dropped) == ("2024-01-16", 1)
    assert warned(reading, "first 1 bar")
    assert warned(reading, "missing or infinite in 2 bars")
    assert with_signal([1, "", "n/a", 4]).bars.extra["signal"].tolist() == [1, 1, 1, 4]


def test_true_and_false(with_signal):
    assert with_signal(["True", "false", "", "TRUE"]).bars.extra["signal"].tolist() == [1, 0, 0, 1]
    assert read(random_bars(2).assign(up=[True, False]), features=("up",)).bars.extra["up"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("cells", "features", "cause"),
    [
        ([1, "bull", 3, 4], ("signal",), "line 3: 'bull' in Signal is not a number"),
        ([1, 2, 1e39, 4], ("signal",), "line 4"),
        (["", "", "", ""], ("signal",), "holds no numbers"),
        ([1, 2, 3, 4], ("date",), "line 2: '2024-01-15' in date is not a number"),
        ([1, 2, 3, 4], ("rsi",), r"no column 'rsi' \(--data.features\). Its columns are date, open"),
    ],
)
def test_unusable_features_are_refused(with_signal, cells, features, cause):
    with pytest.raises(DataError, match=cause):
        with_signal(cells, features)


def test_a_feature_named_twice_is_refused(with_signal):
    with pytest.raises(SettingsError, match="twice"):
        with_signal([1, 2, 3, 4], ("signal", "signal"))


def test_a_constant_feature_is_pointed_out():
    assert warned(read(random_bars().assign(one=1.0), features=("one",)), "'one' never changes")


def leaking(frame, columns):
    reading = read(frame.assign(**columns), features=tuple(columns))
    return {name for name in columns if warned(reading, repr(name), "leaks the future")}


@pytest.mark.parametrize("count", [500, 5000])
def test_columns_that_know_the_future_get_the_warning(count):
    frame = random_bars(count, decimals=6)
    close, noise = frame.close, np.random.default_rng(1).normal(0, 0.006, count)
    future = close.pct_change().shift(-1)
    columns = {
        "next return": future,
        "negated and cubed": -(future**3),
        "its sign": (future > 0).astype(float),
        "half noise": future + noise,
        "next body": (close / frame.open).shift(-1),
        "next close": close.shift(-1),
        "next high": frame.high.shift(-1),
        "a later return": future.shift(-6),
        "a forward return": close.shift(-37) / close - 1,
        "a label": (close.shift(-10) > close).astype(float),
        "a centred average": close.rolling(21, center=True).mean(),
    }
    assert leaking(frame, columns) == set(columns)


@pytest.mark.parametrize("count", [90, 500, 5000])
@pytest.mark.parametrize("seed", range(3))
def test_honest_columns_get_none(count, seed):
    frame = random_bars(count, seed, decimals=6)
    close, rng = frame.close, np.random.default_rng(seed + 10)
    returns = close.pct_change()
    columns = {
        "return": returns,
        "past return": returns.shift(1),
        "momentum": close.pct_change(20),
        "price": close,
        "average": close.rolling(50).mean(),
        "distance": close / close.ewm(span=20).mean(),
        "volatility": returns.rolling(20).std(),
        "hour": frame.index.hour,
        "count": np.arange(count),
        "rare": rng.random(count) < 0.02,
        "a real signal": 0.15 * returns.shift(-1) / returns.std() + rng.normal(size=count),
    }
    assert leaking(frame, columns) == set()


def test_a_lasting_planted_drift_is_no_leak():
    rng = np.random.default_rng(0)
    drift = lfilter([0.2 * (1 - 0.98**2) ** 0.5], [1, -0.98], rng.normal(size=20_000))
    close = np.exp(np.cumsum(np.append(0, drift[:-1]) + rng.normal(size=20_000)) / 1000)
    frame = pd.DataFrame({"close": close}, pd.date_range("2020", periods=20_000, freq="h"))
    assert leaking(frame, {"drift": drift}) == set()


def test_a_price_that_bounces_between_bid_and_ask_is_no_leak():
    close = 100 + np.random.default_rng(0).normal(0, 0.01, 5000)
    frame = pd.DataFrame({"close": close}, pd.date_range("2020", periods=5000, freq="s"))
    columns = {"return": frame.close.pct_change(), "average": frame.close.rolling(50).mean()}
    assert leaking(frame, columns) == set()
