"""Columns that were fitted on the whole file leak, and their honest twins do not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

from agent.dataset.leaks import find_leaks, find_pooled_leaks
from agent.dataset.reader import ReadOptions, read_universe
from agent.dataset.synthetic import ReturnPath, to_bars
from tests.dataset.frames import frame_of, walks
from tests.helpers import shared_file


def leaking(bars, columns):
    extra = {name: np.nan_to_num(np.asarray(column, float)) for name, column in columns.items()}
    return [leak.column for leak in find_leaks(replace(bars, extra=extra))]


def table_of(instruments):
    table = pd.concat([frame_of(bars).assign(symbol=bars.symbol) for bars in instruments], ignore_index=True)
    return table.assign(move=table.groupby("symbol")["close"].pct_change())


def leaking_in_all(instruments, columns):
    parts = {name: np.split(np.nan_to_num(column), len(instruments)) for name, column in columns.items()}
    given = [replace(b, extra={name: parts[name][k] for name in parts}) for k, b in enumerate(instruments)]
    return [leak.column for leak in find_pooled_leaks(given)]


@pytest.mark.parametrize(("bars", "seed"), [(300, 0), (1000, 1), (6000, 2)])
def test_a_scaling_leaks_only_if_it_was_fitted_on_the_whole_file(bars, seed):
    (market,) = walks(1, bars, seed)
    close = pd.Series(market.close)
    trend, past, recent = close.pct_change(60), close.expanding(2), close.rolling(50)
    low, high = pd.Series(market.low).rolling(100).min(), pd.Series(market.high).rolling(100).max()
    low[150], high[250] = close[150], close[250]
    whole = {
        "standard score": (close - close.mean()) / close.std(),
        "rounded": ((close - close.mean()) / close.std(ddof=0)).round(2),
        "single precision": ((close - close.mean()) / close.std()).astype(np.float32),
        "with a warm-up": (trend - trend.mean()) / trend.std(),
        "lowest to highest": (close - close.min()) / (close.max() - close.min()),
        "centred": close - close.mean(),
        "over its mean": (close / close.mean()).round(6),
    }
    honest = {
        "expanding": (close - past.mean()) / past.std(),
        "rolling": (close - recent.mean()) / recent.std(),
        "stochastic": (close - recent.min()) / (recent.max() - recent.min()),
        "stochastic, with wicks": (close - low) / (high - low),
        "drawdown": close / close.cummax(),
        "noise": np.random.default_rng(9).standard_normal(bars),
        "hour, rounded": np.cos(2 * np.pi * np.arange(bars) / 100).round(4),
        "age": np.linspace(0, 1, bars),
        "season": 2**0.5 * np.sin(2 * np.pi * np.arange(bars) / 50),
    }
    assert leaking(market, whole | honest) == list(whole)


@pytest.mark.parametrize(("bars", "seed"), [(600, 0), (2500, 1), (8000, 2)])
def test_a_mean_return_by_the_calendar_leaks_only_if_it_takes_in_later_bars(bars, seed):
    (market,) = walks(1, bars, seed)
    move, time = pd.Series(market.close).pct_change(), pd.to_datetime(market.time)
    whole = {
        "month": move.groupby(time.month).transform("mean").round(6),
        "weekday": move.groupby(time.day_of_week).transform("mean"),
        "next bar, in per cent": 100 * np.log1p(move).shift(-1).groupby(time.day_of_week).transform("mean"),
        "day of the month": move.groupby(time.day).transform("mean"),
    }
    honest = {
        "month so far": move.groupby(time.month).transform(lambda own: own.expanding().mean()),
        "month of the first half": move[: bars // 2].groupby(time.month[: bars // 2]).mean()[time.month],
        "month's number": time.month,
        "weekday's number": time.day_of_week,
        "own return, rounded": move.round(2),
        "side of own return": np.digitize(move, [-0.01, 0, 0.01]),
    }
    assert leaking(market, whole | honest) == list(whole)


def test_the_true_expected_return_of_each_weekday_is_no_leak():
    rng = np.random.default_rng(0)
    drift = np.tile([0.12, -0.1, 0.03, -0.05, 0.08], 1600)
    for _ in range(10):
        market = to_bars(ReturnPath(drift + rng.standard_normal(len(drift)), drift), rng, daily=True)
        assert leaking(market, {"expected": drift}) == []


def test_what_was_fitted_on_the_whole_table_shows_in_all_instruments_together():
    table = table_of(instruments := walks(30, 400))
    close, by_date = table["close"], table.groupby("timestamp")["close"]
    whole = {
        "standard score": (close - close.mean()) / close.std(),
        "month": table.groupby(table["timestamp"].dt.month)["move"].transform("mean"),
        "symbol": table.groupby("symbol")["move"].transform("mean"),
    }
    honest = {
        "across each date": (close - by_date.transform("mean")) / by_date.transform("std", ddof=0),
        "rank": by_date.rank(pct=True),
        "sector": table["symbol"].str[-1].astype(float),
        "close": close,
    }
    assert leaking_in_all(instruments, whole | honest) == list(whole)


@pytest.mark.parametrize(("scaled", "found"), [(1, []), (3, ["leak"])])
def test_one_exact_scaling_among_many_instruments_is_chance(scaled, found):
    columns = (zscore(b.close) if k < scaled else b.close for k, b in enumerate(walks(12, 200)))
    frames = {
        f"S{k}": frame_of(b).assign(z=z) for k, (b, z) in enumerate(zip(walks(12, 200), columns, strict=True))
    }
    assert [doubt.kind for doubt in read_universe(frames, ReadOptions(features=("z",))).doubts] == found


def test_a_leak_that_each_short_history_hides_shows_in_all():
    table = table_of(instruments := walks(60, 100))
    coming, noise = (
        100 * table.groupby("symbol")["move"].shift(-1),
        np.random.default_rng(9).normal(size=6000),
    )
    columns = {"leak": coming + 3 * noise, "signal": coming + 10 * noise, "close": table["close"]}
    assert leaking(instruments[0], {"leak": columns["leak"][:100]}) == []
    assert leaking_in_all(instruments, columns) == ["leak"]


@pytest.mark.parametrize(
    ("name", "column", "leaks"),
    [
        ("factor_scaled_on_the_whole_file", "z", True),
        ("factor_scaled_on_the_whole_file.twin", "z", False),
        ("monthly_mean_of_the_whole_file", "x", True),
        ("falls_by_its_borrow_cost", "x", False),
    ],
)
def test_inspect_names_the_leaks_of_the_vendors_files(name, column, leaks):
    reading = read_universe(shared_file(f"vendors/{name}.csv.gz"), ReadOptions(features=(column,)))
    assert any(doubt.kind == "leak" for doubt in reading.doubts) == leaks
