"""The returns of `account.benchmark`, which is one of the instruments or a file of bars."""

import os
from functools import lru_cache

import numpy as np

from agent.dataset.bars import Bars, Floats, Ints
from agent.dataset.dataset import Dataset
from agent.dataset.reader import read_bars
from agent.errors import SettingsError


def benchmark_returns(dataset: Dataset, name: str, time: Ints, since: int) -> Floats:
    """Its total return up to each time, from the one before or from `since`. NaN if it had no bar."""
    if name in dataset.symbols:
        k = dataset.symbols.index(name)
        rows = slice(dataset.starts[k], dataset.starts[k + 1])
        known = dataset.age[rows] > 0
        ends, returns = dataset.bars.time[rows][known], dataset.returns[rows][known]
    elif os.path.isabs(name):
        bars = benchmark_bars(name)
        ends, returns = bars.time[1:], bars.close[1:] / bars.close[:-1] - 1
    else:  # a symbol that has no bars here
        ends, returns = time[:0], np.zeros(0)
    first, stop = ends.searchsorted([since, time[-1]], "right")
    places = time.searchsorted(ends[first:stop])
    growth = np.bincount(places, np.log1p(returns[first:stop]), len(time))
    return np.where(np.bincount(places, minlength=len(time)) > 0, np.expm1(growth), np.nan)


def benchmark_bars(path: str) -> Bars:
    """With dividends reinvested. The file is read again whenever it has changed."""
    if not os.path.isfile(path):
        raise SettingsError(f"{path} (--account.benchmark) does not exist. Give the benchmark's file again.")
    return _read(path, os.stat(path).st_mtime_ns, os.stat(path).st_size)


@lru_cache(4)
def _read(path: str, modified: int, size: int) -> Bars:
    return read_bars(path).bars.adjusted()


def require_benchmark(dataset: Dataset, name: str, span: range) -> None:
    """Refuse one that could not be compared with an account over these time indexes."""
    if name in dataset.symbols:
        bars = dataset.bars_of(dataset.symbols.index(name))
    elif os.path.isabs(name):
        bars = benchmark_bars(name)
    else:
        raise SettingsError(
            f"account.benchmark is {name}, which is neither a symbol of these bars nor a file."
        )
    if bars.bar_seconds > 1.5 * dataset.execution.bar_seconds:
        raise SettingsError(
            f"account.benchmark ({name}) has longer bars than the data. Give bars of the same size."
        )
    time = dataset.time[span.start : span.stop]
    latest = bars.time.searchsorted(time, "right") - 1
    missing = (latest < 0) | (time - bars.time[latest] > dataset.max_silence)
    if missing.any():
        first, last = (dataset.timestamp(span.start + k) for k in np.flatnonzero(missing)[[0, -1]])
        raise SettingsError(
            f"account.benchmark ({name}) lacks bars between {first} and {last}, where the account is "
            "measured against it. Give a longer series, or set data.end or train.test_start."
        )
