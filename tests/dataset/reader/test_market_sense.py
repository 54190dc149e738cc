"""Adjustment, splits, gaps, duplicates and symbols."""

import numpy as np
import pandas as pd
import pytest

from agent.dataset.reader import read_universe
from agent.errors import DataError
from tests.dataset.reader.samples import CLOSES, COLUMNS, HEADER, ROWS, assert_same, random_bars, read, warned

PRICES = COLUMNS[:4]


def test_clean_bars_are_described_without_warnings(save):
    reading = read(save([HEADER, *ROWS]))
    assert reading.describe() == {
        **{"bars": 4, "first_timestamp": "2024-01-15T00:00:00", "last_timestamp": "2024-01-18T00:00:00"},
        **{"first_close": 11.0, "last_close": 10.75, "first_adj_close": None, "last_adj_close": None},
        "adjusted_for": None,
        **{"rows_dropped": 0, "duplicates_dropped": 0, "has_volume": True, "inconsistent_ohlc_bars": 0},
        **{"bar_seconds": 86_400, "features": [], "symbols": [], "warnings": [], "doubts": []},
        "gaps": {"count": 0, "long": 0, "longest_seconds": 0, "longest_after": None},
        "columns": {"time": "date", **{name: name for name in COLUMNS}},
    }
    assert dict(reading.summary())["Bar size"] == "1 day"


def test_adj_close_scales_all_prices_but_not_what_is_shown(save):
    lines = [
        "Date,Open,High,Low,Close,Adj Close",
        "2024-01-15,100,120,80,110,55",
        "2024-01-16,56,60,50,58,58",
    ]
    reading = read(save(lines))
    assert [getattr(reading.bars, name).tolist() for name in PRICES] == [
        [50, 56],
        [60, 60],
        [40, 50],
        [55, 58],
    ]
    assert (reading.describe()["first_close"], reading.describe()["first_adj_close"]) == (110, 55)
    assert len(reading.warnings) == 1
    assert warned(reading, "scaled by Adj Close")
    with pytest.raises(DataError, match=r"line 4: .*negative.*Adj Close"):
        read(save([*lines, "2024-01-17,56,60,50,58,-1"]))


def test_a_missing_adj_close_keeps_the_ratio():
    frame = random_bars(10).assign(adjclose=lambda f: f.close / 2)
    frame.iloc[[0, 5], -1] = np.nan
    reading = read(frame)
    np.testing.assert_allclose(reading.bars.close, frame.close / 2)
    assert warned(reading, "missing in 2 bars")


@pytest.mark.parametrize("columns", [COLUMNS, ["close"]])
@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (1 / 2, "2-for-1 split"),
        (2 / 3, "3-for-2 split"),
        (10, "1-for-10 split"),
        (1000, "jumps by"),
        (0.8, None),
    ],
)
def test_splits_and_jumps(columns, factor, words):
    frame = random_bars(100, step="D")
    frame.loc["2023-04-01":, PRICES] *= factor
    found = [warning for warning in read(frame[columns]).warnings if "2023-04-01" in warning]
    assert [words in warning for warning in found] == ([True] if words else [])


def test_weekends_and_nights_are_gaps_but_not_long_ones():
    frame = random_bars(24 * 70)
    frame = frame[(frame.index.day_of_week < 5) & (frame.index.hour < 7)]
    reading = read(frame)
    assert (reading.gaps.count, reading.gaps.long, reading.warnings) == (49, 0, [])
    reading = read(frame.drop(frame["2023-03-20":"2023-03-24"].index))
    assert warned(reading, "1 long gap", "9.8 days, after 2023-03-17T06:00:00", "as across one bar.")
    paused = frame.drop(frame["2023-03-20":"2023-03-24"].index)
    assert warned(read_universe({"A": paused, "B": frame}), "1 long gap", "held across a gap")


def test_a_day_is_a_long_gap_where_the_market_never_closes():
    frame = random_bars(24 * 70)
    assert read(frame.drop(frame.loc["2023-03-20"].index)).gaps.long == 1


@pytest.mark.parametrize("daily", [100, 400])
def test_a_change_of_bar_size(daily):
    frame = pd.concat([random_bars(daily, start="2021-01-01", step="D"), random_bars(250)])
    assert warned(read(frame), "bar size changes, between 1 hour and 1 day")


def test_a_range_that_misses_the_close(save):
    reading = read(save([HEADER, *ROWS, "2024-01-19,11,11.5,10.5,11.75,1"]))
    assert (len(reading.bars), reading.inconsistent_bars) == (5, 1)
    assert warned(reading, "high and low do not contain", "line 6")


def test_duplicates(save):
    reading = read(save([HEADER, *ROWS, ROWS[1], ROWS[1].replace("11.0", "11.00")]))
    assert (reading.bars.close.tolist(), reading.duplicates_dropped, reading.rows_dropped) == (CLOSES, 2, 0)
    assert warned(reading, "2 exact duplicates")
    with pytest.raises(
        DataError, match=r"line 3 and bars.csv, line 6 .* 2024-01-16.* volume differs \(250 and 251\)"
    ):
        read(save([HEADER, *ROWS, ROWS[1].replace("250", "251")]))


def test_shuffled_rows_are_sorted():
    frame = random_bars()
    reading = read(frame.sample(frac=1, random_state=0))
    assert_same(reading.bars, frame)
    assert warned(reading, "out of order")
    assert not read(frame[::-1]).warnings


@pytest.mark.parametrize("volume", [0, np.nan, -1, None])
def test_no_volume_is_fine(volume):
    frame = random_bars()
    reading = read(frame[PRICES] if volume is None else frame.assign(volume=volume))
    assert not reading.bars.volume.any()
    assert not reading.warnings
    assert reading.describe()["has_volume"] == (volume is not None)


@pytest.mark.parametrize("header", [["date,close"], ["DATE,DGS10"], ["day,value"], []])
def test_closes_alone_fill_at_the_deciding_close(save, header):
    reading = read(save([*header, "2024-01-15,10.5", "2024-01-16,12", "2024-01-17,11"]))
    expected = [[10.5, 10.5, 12], [10.5, 12, 12], [10.5, 10.5, 11], [10.5, 12, 11]]
    assert [getattr(reading.bars, name).tolist() for name in PRICES] == expected
    assert warned(reading, "only a close", "fills")


@pytest.mark.parametrize(("name", "header"), [("Ticker", True), ("Wertpapier", True), ("any", False)])
def test_overlapping_symbols_need_the_setting(save, name, header):
    frame = random_bars(50)
    both = pd.concat([frame.assign(**{name: "NA"}), (frame * 2).assign(**{name: "BRK.B"})]).sort_index()
    path = save(both.to_csv(header=header))
    with pytest.raises(DataError, match=r"2 symbols that overlap.*--data.symbol: BRK.B, NA"):
        read(path)
    reading = read(path, symbol="na")
    assert_same(reading.bars, frame)
    assert (reading.symbols, reading.warnings) == (["NA"], [])
    with pytest.raises(DataError, match=r"BRK\.B, NA"):
        read(path, symbol="MSFT")


def test_interleaved_symbols_overlap_without_sharing_a_stamp():
    with pytest.raises(DataError, match="overlap"):
        read(random_bars(50).assign(symbol=["A", "B"] * 25))


def test_contracts_that_follow_one_another_are_one_series():
    frame = random_bars(50)
    reading = read(frame.assign(contract=["ESZ3"] * 20 + ["ESH4"] * 30))
    assert_same(reading.bars, frame)
    assert reading.symbols == ["ESZ3", "ESH4"]
    assert warned(reading, "ESZ3, ESH4") and warned(reading, "roll")


def test_a_symbol_for_data_that_names_none():
    assert warned(read(random_bars(), symbol="ACME"), "names no symbols")
