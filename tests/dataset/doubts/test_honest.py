"""Honest data is left alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

from agent.config import Config
from agent.dataset.bars import PRICES
from agent.dataset.doubts import BLOCKS, find_doubts
from agent.dataset.fills import resolve_fill
from agent.dataset.leaks import find_leaks
from agent.dataset.reader import read_bars, read_universe
from agent.dataset.synthetic import ReturnPath, ar1, to_bars
from agent.study.examine import examine
from agent.study.source import load_source
from benchmarks.markets import NULL_KINDS, PLANTED, column_market, null_market, planted
from benchmarks.markets.flaws import flawed
from tests.dataset.reader.samples import DATA, needs_data, random_bars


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
    drift = spread * ar1(rng.standard_normal(100_000), persistence)
    bars = to_bars(ReturnPath(drift + rng.standard_normal(100_000), drift), rng)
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
    bars = to_bars(ReturnPath(drift + rng.standard_normal(len(drift)), drift, extra={"signal": signal}), rng)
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


def turning_points(bars, reach):
    high, low = (pd.Series(price) for price in (bars.high, bars.low))
    window = {"window": 2 * reach + 1, "center": True}
    return 1.0 * (high == high.rolling(**window).max()) - (low == low.rolling(**window).min())


def leaking(bars, columns):
    extra = {name: np.nan_to_num(np.asarray(column, float)) for name, column in columns.items()}
    return [leak.column for leak in find_leaks(replace(bars, extra=extra))]


def test_rare_marks_leak_only_if_they_are_set_in_hindsight():
    bars = null_market("clustered", 12_000, 0)
    close = pd.Series(np.log(bars.close))
    coming = close.shift(-20) - close
    early = {f"turn {reach}": turning_points(bars, reach) for reach in (2, 30)}
    early["rally"] = coming > coming.quantile(0.98)
    known = {f"{name}, late": column.shift(30 if "30" in name else 20) for name, column in early.items()}
    known["fractal, once confirmed"] = early["turn 2"].shift(2)
    known["crash"] = close.diff() < close.diff().quantile(0.005)
    assert leaking(bars, early | known) == list(early)


def test_turning_points_show_in_closes_alone_and_not_in_a_price_that_only_rises():
    bars = replace(bare(null_market("random_walk", 3000, 0)), has_open=False)
    close = pd.Series(bars.close)
    assert leaking(bars, {"peak": close == close.rolling(21, center=True).max()}) == ["peak"]
    rising = bare(replace(bars, close=100 + np.random.default_rng(0).uniform(0.01, 0.02, 3000).cumsum()))
    assert leaking(rising, {"month's end": np.arange(3000) % 21 == 0}) == []


def test_a_mark_that_is_followed_by_a_whole_standard_deviation_is_no_leak():
    rng = np.random.default_rng(0)
    mark = rng.choice((-1.0, 0.0, 1.0), 20_000, p=(0.005, 0.99, 0.005))
    drift = np.append(0.0, mark[:-1])
    assert (
        leaking(to_bars(ReturnPath(drift + rng.standard_normal(len(drift)), drift), rng), {"mark": mark})
        == []
    )


def test_a_long_file_is_searched_beyond_its_last_bars_and_over_whole_days():
    bars = null_market("random_walk", 60_000, 0)
    close, day = pd.Series(bars.close), bars.time // (86_400 * 10**9)
    moves = close.pct_change()
    early = {
        "against the mean of today": close / close.groupby(day).transform("mean"),
        "a day ahead": close.shift(-288) / close,
        "until it went live": moves.shift(-1).where(close.index < 38_000, moves),
    }
    known = {"against the mean of yesterday": close / close.groupby(day).transform("mean").shift(288).bfill()}
    assert leaking(bars, early | known) == list(early)


def test_a_line_that_knows_the_future_shows_through_its_ratio_to_the_price():
    bars = null_market("random_walk", 3000, 0)
    close, rows = pd.Series(bars.close), np.arange(3000)
    last = close[9::10].reset_index(drop=True)
    turns = np.flatnonzero(close == close.rolling(41, center=True).max())
    lines = {  # and the bars after which each is known
        "average": (last.rolling(20, min_periods=1).mean()[rows // 10], 10),
        "exponential": (last.ewm(span=20).mean()[rows // 10], 10),
        "interpolated": (np.interp(rows, rows[9::10], last), 10),
        "zigzag": (np.interp(rows, turns, close[turns]), np.diff(turns).max() + 20),
        "pivot": (pd.Series(bars.high).where(turning_points(bars, 3) > 0).ffill().bfill(), 3),
        "centred": (close.rolling(601, center=True, min_periods=1).mean(), 300),
    }
    early, known = {}, {"round": close / close.round(0)}
    for name, (line, wait) in lines.items():
        line = pd.Series(np.asarray(line))
        early[name], known[f"{name}, late"] = (
            (100 * (close / x - 1)).round(6) for x in (line, line.shift(wait).fillna(close))
        )
    assert leaking(bars, early | known) == list(early)


def test_a_study_keeps_the_leaks_that_reading_found(monkeypatch):
    frame = random_bars(300)
    frame["coming"] = frame["close"].pct_change().shift(-1).fillna(0)
    source = load_source(frame, config := Config.of({"data.features": "coming"}))
    monkeypatch.delattr("agent.dataset.doubts.finding.find_leaks")
    assert "leak" in [doubt.kind for doubt in examine(source.universe, config, (), {})[2]]


def test_no_quarterly_figure_of_a_short_history_leaks_by_chance():
    bars, rng = null_market("random_walk", 280, 0), np.random.default_rng(0)
    coming = np.diff(np.log(bars.close[::20]), append=0.0)[:-1]
    figures = rng.standard_normal((200_000, 12)).argsort(1)
    luck = zscore(figures, axis=1) @ zscore(coming[1:]) / 12
    assert luck.max() > 0.9
    assert leaking(bars, {"luckiest": np.repeat([-1, *figures[luck.argmax()], -1], 20)}) == []


@pytest.mark.parametrize("seed", range(5))
def test_a_quarters_own_return_leaks_even_in_four_years(seed):
    bars = null_market("random_walk", 16 * 63, seed)
    returns = np.diff(np.log(bars.close[62::63]), prepend=np.log(bars.open[0]))
    assert leaking(bars, {"quarter": np.repeat(returns, 63)}) == ["quarter"]


def test_a_fund_that_accrues_interest_is_not_interpolated():
    bars, rng = null_market("random_walk", 2000, 0), np.random.default_rng(0)
    close = (90 * np.cumprod(1.00015 + rng.normal(0, 1e-4, 2000))).round(2)
    assert BLOCKS not in [
        d.effect for d in find_doubts(replace(bare(replace(bars, close=close)), has_open=False))
    ]


def test_a_friday_close_that_monday_repeats_is_no_filled_weekend():
    bars = null_market("random_walk", 500, 0)
    bars.close[5::50] = bars.close[4::50]
    time = pd.bdate_range("2024-01-01", periods=500).as_unit("ns").asi8
    doubts = find_doubts(replace(bare(bars), time=time, has_open=False))
    assert BLOCKS not in [doubt.effect for doubt in doubts]


def test_a_column_beyond_any_real_signal_is_doubted_and_a_sure_leak_is_warned_of_too():
    strong, sure = column_market(5000, 0, strength=0.3).bars, flawed("slower_return", 3000, 0, bar_size="1h")
    assert [doubt.kind for doubt in find_doubts(strong)] == ["leak"]
    assert find_doubts(strong, ["leak"]) == [] and not find_leaks(strong)[0].certain
    (leak,) = find_leaks(sure)
    assert leak.certain and "until its next change" in leak.sentence


@needs_data
@pytest.mark.slow
@pytest.mark.parametrize("name", ["futures_1d", "etfs_1d", "crypto_1d", "crypto_4h"])
def test_no_real_instrument_is_blocked(name):
    doubts = read_universe(DATA / "universes" / f"{name}.csv.gz").doubts
    assert [doubt for doubt in doubts if doubt.effect == BLOCKS] == []


@needs_data
@pytest.mark.parametrize(
    "name",
    [
        "btcusdt_5m",
        "ethusdt_1h",
        pytest.param("eurusd_1m", marks=pytest.mark.slow),
        "es_futures_5m",
        "sp500_cfd_1h",
        "spy_1d",
    ],
)
def test_real_markets_keep_their_verdict_and_their_fill(name):
    bars = read_bars(DATA / "markets" / f"{name}.csv.gz").bars
    doubts = find_doubts(bars)
    assert [doubt for doubt in doubts if doubt.effect == BLOCKS] == []
    assert resolve_fill(bars, doubts).fill == "next_open"
    for part in (bars[start : start + 1500] for start in range(0, 4500, 1500)):
        for tick in np.median(np.abs(np.diff(part.close))) * np.array([1, 3]):
            coarse = replace(part, **{key: (getattr(part, key) / tick).round() * tick for key in PRICES})
            assert BLOCKS not in [doubt.effect for doubt in find_doubts(coarse)]
