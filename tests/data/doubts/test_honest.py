"""Honest data is left alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from agent.data.bars import PRICES
from agent.data.doubts import BLOCKS, find_doubts
from agent.data.fills import resolve_fill
from agent.data.leaks import find_leaks, leak_warnings
from agent.data.reader import read_bars, read_universe
from agent.data.synthetic import NULL_KINDS, PLANTED, column_market, null_market, planted
from agent.data.synthetic.flaws import flawed
from agent.data.synthetic.paths import Path, echo, to_bars
from tests.data.reader.samples import DATA, needs_data, random_bars


def bare(bars):
    """With no gap, wick or volume."""
    opening = np.append(bars.close[0], bars.close[:-1])
    high, low = np.maximum(opening, bars.close), np.minimum(opening, bars.close)
    return replace(bars, open=opening, high=high, low=low, volume=0 * bars.volume)


def rounded(bars):
    return replace(bars, **{name: getattr(bars, name).round(2) for name in PRICES})


@pytest.mark.parametrize("name", [*PLANTED, *NULL_KINDS])
def test_generated_markets_raise_no_doubt(name):
    whole = planted(name, 20_000, 0).bars if name in PLANTED else null_market(name, 20_000, 0)
    for count in (1, 2, 5, 41, 42, 300, 3000, 20_000):
        for bars in (
            whole[:count],
            bare(whole[:count]),
            rounded(whole[:count]),
            bare(rounded(whole[:count])),
        ):
            assert find_doubts(bars) == []
            assert resolve_fill(bars, []).fill == "next_open"


@pytest.mark.parametrize(("persistence", "spread"), [(0.5, 0.25), (-0.5, 0.2), (0.9, 0.45)])
def test_strong_momentum_that_fades_smoothly_is_no_flaw(persistence, spread):
    rng = np.random.default_rng(0)
    drift = spread * echo(rng.standard_normal(100_000), persistence)
    bars = to_bars(Path(drift + rng.standard_normal(100_000), drift), rng)
    assert find_doubts(bars) == find_doubts(bare(bars)) == []


@pytest.mark.parametrize("step", ["1h", "1D"])
def test_a_little_noise_in_every_open_is_no_spread(step):
    assert read_bars(random_bars(30_000, step=step, decimals=6)).doubts == []


def test_a_price_that_never_moves_is_only_without_a_trade():
    bars = null_market("random_walk", 500, 0)
    still = replace(bars, **dict.fromkeys(PRICES, np.ones(500)))
    assert [doubt.kind for doubt in find_doubts(still)] == ["no_trade"]


@pytest.mark.parametrize(("size", "days"), [(2, 2000), (4, 500), (7, 200), (24, 60), (288, 300)])
def test_an_honest_daily_column_is_no_leak(size, days):
    rng = np.random.default_rng(size)
    signal = np.repeat(rng.standard_normal(days), size)
    drift = 0.5 * signal / size**0.5  # a correlation of 0.45 with its day's return
    bars = to_bars(Path(drift + rng.standard_normal(len(drift)), drift, extra={"signal": signal}), rng)
    assert find_leaks(bars) == []


def test_slow_columns_made_from_the_past_are_no_leak():
    bars = null_market("clustered", 10_000, 0)
    close, day = pd.Series(bars.close), np.arange(10_000) // 24
    columns = {
        "side of an average": close > close.rolling(50, min_periods=1).mean(),
        "side of the last move": close.diff() > 0,
        "highest so far today": pd.Series(bars.high).groupby(day).cummax(),
        "highest of 20": pd.Series(bars.high).rolling(20, min_periods=1).max(),
        "yesterday's high": pd.Series(bars.high).groupby(day).transform("max").shift(24).bfill(),
        "today's open": pd.Series(bars.open).groupby(day).transform("first"),
        "a round price": close.round(0),
    }
    extra = {name: column.to_numpy(float) for name, column in columns.items()}
    assert find_leaks(replace(bars, extra=extra)) == []


def test_a_column_beyond_any_real_signal_is_doubted_and_a_sure_leak_is_warned_of_too():
    strong, sure = column_market(5000, 0, strength=0.3).bars, flawed("slower_return", 3000, 0, bar_size="1h")
    assert [doubt.kind for doubt in find_doubts(strong)] == ["leak"]
    assert find_doubts(strong, ["leak"]) == [] == leak_warnings(strong)
    assert "until its next change" in leak_warnings(sure)[0]


@needs_data
@pytest.mark.parametrize("name", ["futures_1d", "etfs_1d", "crypto_1d", "crypto_4h"])
def test_no_real_instrument_is_blocked(name):
    doubts = [
        d for bars in read_universe(DATA / "universes" / f"{name}.csv.gz").bars for d in find_doubts(bars)
    ]
    assert [doubt for doubt in doubts if doubt.effect == BLOCKS] == []


@needs_data
@pytest.mark.parametrize(
    "name", ["btcusdt_5m", "ethusdt_1h", "eurusd_1m", "es_futures_5m", "sp500_cfd_1h", "spy_1d"]
)
def test_real_markets_keep_their_verdict_and_their_fill(name):
    bars = read_bars(DATA / "markets" / f"{name}.csv.gz").bars
    doubts = find_doubts(bars)
    assert [doubt for doubt in doubts if doubt.effect == BLOCKS] == []
    assert resolve_fill(bars, doubts).fill == "next_open"
