"""Headers, uneven rows, and which column is which."""

import itertools

import numpy as np
import pandas as pd
import pytest

from agent.errors import DataError
from tests.dataset.reader.samples import CLOSES, COLUMNS, HEADER, ROWS, assert_same, random_bars, read, warned

LAYOUTS = {
    "separator hint": ["sep=,", HEADER, *ROWS],
    "code fence": ["```csv", HEADER, *ROWS, "```"],
    "comments": ["# one, two, three", "#" + HEADER, *ROWS[:2], "# a pause", *ROWS[2:]],
    "a summary above": ["Open,High,Low,Close", "10.5,12.0,10.25,10.75", "", HEADER, *ROWS],
    "dates above": ["From,2024-01-15,To,2024-01-18", HEADER, *ROWS],
    "totals": [HEADER, *ROWS, "Total,44.25,46.5,42.75,44.5,825"],
    "a dated footer": [HEADER, *ROWS, "Updated 2024-01-19 10:00 CST,,,,,"],
    "a repeated header": [HEADER, *ROWS[:2], HEADER, *ROWS[2:]],
    "blank lines": ["", HEADER, "", ROWS[0], "   ", ",,,,,", *ROWS[1:], "", ""],
    "trailing separators": [HEADER, *(row + "," for row in ROWS)],
    "some trailing separators": [HEADER + ",", ROWS[0] + ",,", *ROWS[1:]],
    "row names without a label": [HEADER, *(f"{k},{row}" for k, row in enumerate(ROWS))],
    "dates without a label": ["open,high,low,close,volume", *ROWS],
    "numbers for a header": ["0,1,2,3,4,5", *ROWS],
    "whole lines in quotes": [f'"{line}"' for line in (HEADER, *ROWS)],
    "single quotes": [",".join(f"'{cell}'" for cell in line.split(",")) for line in (HEADER, *ROWS)],
    "quotes after a space": [", ".join(f'"{cell}"' for cell in line.split(",")) for line in (HEADER, *ROWS)],
    "a note over two lines": [HEADER + ",note", ROWS[0] + ',"a\nb"', *(row + "," for row in ROWS[1:])],
    "names over two lines": [",".join(f'"{name} \n"' for name in HEADER.split(",")), *ROWS],
    "aligned": ["".join(f"{cell:>12}" for cell in line.split(",")) for line in (HEADER, *ROWS)],
    "markdown": [f"| {line.replace(',', ' | ')} |" for line in (HEADER, "---,---,---,---,---,---", *ROWS)],
    "colons": [line.replace(",", ":") for line in (HEADER, *ROWS)],
    "full-width commas": [line.replace(",", "\uff0c") for line in (HEADER, *ROWS)],
    "a numeric ticker": ["Price,Open,High,Low,Close,Volume", "Ticker" + ",7203" * 5, "Date,,,,,", *ROWS],
    "the ticker on top": ["Ticker" + ",LOW" * 5, "Price,Open,High,Low,Close,Volume", "Date,,,,,", *ROWS],
    "numbered names": ["timestamp,1. open,2. high,3. low,4. close,5. volume", *ROWS],
    "prefixed names": ["Index,SPY.Open,SPY.High,SPY.Low,SPY.Close,SPY.Volume", *ROWS],
    "suffixed names": ["Date,Open_C,High_C,Low_C,Close_C,Volume_C", *ROWS],
    "units in names": ["Date,Open ($),High (USD),Low (USD),Close (USD),Volume (shares)", *ROWS],
    "one odd name": ["Date,Open,High,Low,Finish,Volume", *ROWS],
    "bid only": ["time,bid_o,bid_h,bid_l,bid_c,volume", *ROWS],
    "only adjusted": ["date,adjOpen,adjHigh,adjLow,adjClose,adjVolume", *ROWS],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(save, name):
    reading = read(save(LAYOUTS[name]))
    bars = reading.bars
    assert (bars.close.tolist(), bars.timestamps()[0], reading.rows_dropped) == (
        CLOSES,
        "2024-01-15T00:00:00",
        0,
    )
    assert [getattr(bars, column)[0] for column in COLUMNS] == [10.5, 11.25, 10.25, 11.0, 100]


def test_a_header_over_several_lines_is_read_by_name(save):
    with pytest.raises(DataError, match="line 4: '0' in Close Price is zero"):
        read(save(['Date,"Prev\nClose","Close\nPrice"', "2024-01-15,10.5,0"]))


def test_a_printed_dataframe(save):
    frame = random_bars(30)
    assert_same(read(save(frame.to_string())).bars, frame)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("header", [[HEADER], []])
def test_a_few_bars_can_be_read(save, count, header):
    reading = read(save(header + ROWS[:count]))
    assert (reading.bars.close.tolist(), reading.bars.volume[0], reading.warnings) == (
        CLOSES[:count],
        100,
        [],
    )
    assert ("Bars", str(count)) in reading.summary()


@pytest.mark.parametrize("order", list(itertools.permutations(COLUMNS[:4])), ids="-".join)
def test_without_a_header_the_values_give_the_order(save, order):
    frame = random_bars(100)
    reading = read(save(frame[[*order, "volume"]][::-1].to_csv(header=False)))
    assert_same(reading.bars, frame)
    assert warned(reading, "Going by the values") == (list(order) != COLUMNS[:4])


@pytest.mark.parametrize(
    "columns",
    [
        "open high low close adjusted volume",
        "open high low close average volume count",
        "volume average open close high low",
        "count volume close high low open",
        "end open high low close volume",
    ],
)
def test_without_a_header_other_columns_do_not_mislead(save, columns):
    frame = random_bars(100)
    frame = frame.assign(
        adjusted=frame.close * 0.99, average=frame[COLUMNS[:4]].mean(axis=1), count=range(100)
    )
    frame["end"] = frame.index + pd.Timedelta("59min")
    assert_same(read(save(frame[columns.split()].to_csv(header=False))).bars, frame)


def test_without_a_header_too_few_bars_in_an_odd_order_are_refused(save):
    path = save(random_bars(3)[["low", "high", "open", "close"]].to_csv(header=False))
    with pytest.raises(DataError, match=r"--data\.open_column"):
        read(path)
    assert read(path, open_column="4", close_column="5").columns["high"] == "column 3"


def test_look_alike_columns_are_passed_over(save):
    header = (
        "Date,Prev Close,Open Interest,Open,High,52 Week High,Low,Last,Close,close_30_sma,Quote Volume,Volume"
    )
    bars = read(save([header, "2024-01-15,1,2,10.5,11.25,3,10.25,4,11.0,5,6,100"])).bars
    assert [getattr(bars, column)[0] for column in COLUMNS] == [10.5, 11.25, 10.25, 11.0, 100]


@pytest.mark.parametrize("other", ["Prev Close", "VWAP", "Volume"])
def test_a_missing_close_is_not_made_up(save, other):
    frame = random_bars(50).drop(columns="volume").rename(columns={"close": other})
    with pytest.raises(DataError, match=r"--data\.close_column"):
        read(save(frame.to_csv()))


def test_bands_are_not_taken_for_a_high_and_low():
    close = random_bars().close
    frame = pd.DataFrame({"close": close, "upper": close + 1, "lower": close - 1, "centre": close + 0.1})
    assert set(read(frame).columns) == {"time", "close"}


def test_settings_name_the_columns(save):
    path = save(["a,b,x,y,z,w,n", "2024-01-15,09:30,1,4,2,3,7", "2024-01-15,09:31,1,4,2,3,7"])
    named = {
        "open_column": "z",
        "high_column": "Y",
        "low_column": "3",
        "close_column": "w",
        "volume_column": "n",
    }
    bars = read(path, time_column="a+b", **named).bars
    assert [getattr(bars, column)[0] for column in COLUMNS] == [2, 4, 1, 3, 7]
    assert bars.bar_seconds == 60
    with pytest.raises(DataError, match=r"no column 'q' \(--data.close_column\). Its columns are a, b, x"):
        read(path, close_column="q")


def test_column_zero_means_none(save):
    reading = read(save([HEADER, *ROWS]), open_column="0", volume_column="0")
    assert reading.bars.open.tolist() == [11.0, *CLOSES[:-1]]
    assert not reading.describe()["has_volume"]


def test_two_different_closes_are_refused(save):
    path = save(["date,close,close", "2024-01-15,1.5,2.5"])
    with pytest.raises(DataError, match="columns 2 and 3 are both named 'close'"):
        read(path)
    assert read(path, close_column="3").bars.close[0] == 2.5


@pytest.mark.parametrize(
    "header",
    [
        ["time,BidOpen,BidHigh,BidLow,BidClose,AskOpen,AskHigh,AskLow,AskClose"],
        [",Bid,,,,Ask,,,", "time,Open,High,Low,Close,Open,High,Low,Close"],
    ],
)
def test_bid_and_ask_give_their_middle(save, header):
    reading = read(save([*header, "2024-01-15,98,102,97,99,100,104,99,101"]))
    assert [getattr(reading.bars, column)[0] for column in COLUMNS] == [99, 103, 98, 100, 0]
    assert warned(reading, "half of it is typically 100 bp")


def test_plain_bid_and_ask(save):
    assert read(save(["time,bid,ask,bid size", "2024-01-15,99,101,5"])).bars.close[0] == 100


def test_a_header_that_does_not_match_the_values(save):
    frame = random_bars()
    with pytest.raises(DataError, match=r"the high .* is below the low"):
        read(frame.rename(columns={"high": "low", "low": "high"}))
    assert warned(read(frame.rename(columns={"open": "close", "close": "open"})), "probably swapped")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (
            [HEADER, ROWS[0], "2024-01-16,1,011.0,11.75,10.75,11.5,250", *ROWS[2:]],
            "line 3: the row has 7 fields",
        ),
        ([HEADER, *(row.replace(".", ",") for row in ROWS)], "line 2: the rows have 10 fields"),
        ([HEADER, ROWS[0], ROWS[1].replace(",250", ',"250'), *ROWS[2:]], "line 3: a quote"),
        ([HEADER, ROWS[0], '"' + ROWS[1], *ROWS[2:]], "line 3: a quote"),
    ],
)
def test_rows_that_would_shift_or_vanish_are_refused(save, lines, cause):
    with pytest.raises(DataError, match=cause):
        read(save(lines))


def test_short_rows_keep_their_place_and_their_line_numbers(save):
    lines = [
        "title",
        "",
        HEADER,
        ROWS[0],
        "",
        ROWS[1].removesuffix(",250"),
        "2024-01-16,0.77 Dividend",
        *ROWS[2:],
    ]
    reading = read(save(lines))
    assert (reading.bars.close.tolist(), reading.bars.volume[1], reading.rows_dropped) == (CLOSES, 0, 1)
    assert warned(reading, "fewer than 6 fields", "line 6")
    assert warned(reading, "Dropped 1 row", "line 7")
    with pytest.raises(DataError, match="line 10: '0' in open is zero"):
        read(save([*lines, "2024-01-19,0,1,1,1,1"]))


@pytest.mark.parametrize("columns", [COLUMNS, COLUMNS[:4]])
def test_a_file_cut_off_anywhere_in_its_last_line_never_gives_a_wrong_price(save, columns):
    frame = random_bars(40, price=4000)[columns]
    text = frame.to_csv(float_format="%.2f").rstrip()
    for cut in range(text.rindex("\n") + 2, len(text), 1 + len(columns) % 2):
        reading = read(save(text[:cut]))
        if len(reading.bars) == 39 or reading.bars.close[-1] != frame.close.iloc[-1]:
            assert warned(reading, "line 41"), text[cut - 20 : cut]
        np.testing.assert_allclose(reading.bars.close, frame.close[: len(reading.bars)], rtol=1e-3)
