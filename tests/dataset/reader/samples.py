"""Bars with known values, and small helpers to write and read them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from agent.dataset.reader import ReadOptions, read_bars

DATA = Path(__file__).parents[4] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="needs the real files in ../shared/data")

COLUMNS = ["open", "high", "low", "close", "volume"]
HEADER = "date,open,high,low,close,volume"
ROWS = [
    "2024-01-15,10.5,11.25,10.25,11.0,100",
    "2024-01-16,11.0,11.75,10.75,11.5,250",
    "2024-01-17,11.5,12.0,11.25,11.25,175",
    "2024-01-18,11.25,11.5,10.5,10.75,300",
]
CLOSES = [11.0, 11.5, 11.25, 10.75]


def random_bars(count=200, seed=0, start="2023-03-01", step="1h", price=100.0, decimals=2):
    """A random walk on a DatetimeIndex, rounded as a vendor would round it."""
    rng = np.random.default_rng(seed)
    close = price * np.exp(np.cumsum(rng.normal(0, 0.006, count)))
    opening = np.append(price, close[:-1]) * np.exp(rng.normal(0, 0.001, count))
    high = np.maximum(opening, close) * np.exp(rng.uniform(0, 0.004, count))
    low = np.minimum(opening, close) * np.exp(-rng.uniform(0, 0.004, count))
    volume = np.round(rng.lognormal(9, 2, count))
    index = pd.date_range(start, periods=count, freq=step, name="date").as_unit("ns")
    return pd.DataFrame(np.array([opening, high, low, close, volume]).T, index, COLUMNS).round(decimals)


def read(source, **settings):
    return read_bars(source, ReadOptions(**settings))


def assert_same(bars, frame):
    """`bars` holds exactly the stamps and values of `frame`."""
    np.testing.assert_array_equal(bars.time, frame.index.as_unit("ns").asi8)
    for name in COLUMNS:
        np.testing.assert_array_equal(getattr(bars, name), frame[name], err_msg=name)


def warned(reading, *phrases):
    return any(all(phrase in warning for phrase in phrases) for warning in reading.warnings)
