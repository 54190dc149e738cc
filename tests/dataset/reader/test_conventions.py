"""What some countries and vendors write: month names, years, halted days, titles and encodings."""

import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import agent
from agent.dataset.reader.table import Column
from agent.errors import DataError, SettingsError
from tests.dataset.reader.samples import HEADER, ROWS, assert_same, random_bars, read, warned


@pytest.mark.parametrize(
    ("text", "date"),
    [
        ("Февр '16", "2016-02-01"),
        ("17 мая 2016", "2016-05-17"),
        ("17 жовтня 2016", "2016-10-17"),
        ("17. Mrz 2016", "2016-03-17"),
        ("17 août 2016", "2016-08-17"),
        ("17 juil. 2016", "2016-07-17"),
        ("17 Şubat 2016", "2016-02-17"),
        ("17 července 2016", "2016-07-17"),
        ("mar 17 de mayo de 2016", "2016-05-17"),
        ("2016年5月17日", "2016-05-17"),
    ],
)
def test_month_names(save, text, date):
    assert read(save(["date;close", f"{text};10.5"])).bars.timestamps()[0] == f"{date}T00:00:00"


def test_english_months_need_no_library(save):
    path = save(["Date,Close", "29-December-2023,10.5"])
    code = f"import sys, agent.dataset.reader as r; r.read_bars({str(path)!r}); "
    code += "sys.exit('babel' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_years_as_taiwan_counts_them(save):
    reading = read(save(["date,close", "99/12/31,10.5", "100/01/03,11"]))
    assert reading.bars.timestamps().tolist() == ["2010-12-31T00:00:00", "2011-01-03T00:00:00"]
    assert warned(reading, "line 3", "Taiwan")
    with pytest.raises(DataError, match="line 6"):
        read(save([HEADER, *ROWS, ROWS[0].replace("2024", "124")]))


def test_a_halted_day_is_a_bar_without_a_trade(save):
    reading = read(save([HEADER, *ROWS, "2024-01-19,0,0,0,10.75,0"]))
    assert [getattr(reading.bars, name)[-1] for name in HEADER.split(",")[1:]] == [10.75] * 4 + [0]
    assert warned(reading, "line 6", "without a trade")
    with pytest.raises(DataError, match="line 6: '0' in open is zero"):
        read(save([HEADER, *ROWS, "2024-01-19,0,0,0,10.75,5"]))


@pytest.mark.parametrize(
    ("title", "stamp"),
    [
        ("EUR/USD, all times in UTC", "09:30:00Z"),
        ("# Time zone: GMT+2", "07:30:00Z"),
        ("Downloaded 2024-02-01 08:00 UTC", "09:30:00"),
        ("Eastern time (UTC-5)", "09:30:00"),
        ("GMT/USDT", "09:30:00"),
    ],
)
def test_a_zone_in_the_title(save, title, stamp):
    path = save([title, HEADER, *(row.replace(",", " 09:30,", 1) for row in ROWS)])
    assert read(path).bars.timestamps()[0] == f"2024-01-15T{stamp}"
    assert read(path, timezone="+01:00").bars.timestamps()[0] == "2024-01-15T08:30:00Z"


def test_a_volume_that_a_wrong_guess_hides_is_not_lost_silently(save):
    path = save("date,open,high,low,close,Ογκος\n2024-01-02,2,3,1,2,500\n".encode("cp1253"))
    assert any("--data.encoding" in text for text in read(path).warnings)
    assert not read(path, encoding="cp1253").warnings


def test_the_encoding_can_be_set(save):
    path = save("\n".join(["Ημερομηνία,Κλείσιμο,Σήμα", "2024-01-15,10.5,1"]).encode("cp1253"))
    with pytest.raises(DataError, match=r"--data\.encoding"):
        read(path, features=("Σήμα",))
    assert read(path, features=("Σήμα",), encoding="cp1253").bars.extra["Σήμα"].tolist() == [1]
    with pytest.raises(SettingsError, match="no encoding 'zip'"):
        read(path, encoding="zip")


@pytest.mark.parametrize("key", ["data.symbol", "data.symbols"])
def test_symbols_that_spell_nothing(key):
    frames = {symbol: random_bars(9, seed) for seed, symbol in enumerate(["NULL", "None", "A"])}
    for symbol in ("NULL", "None"):
        assert agent.load(frames, settings={key: symbol}).close.tolist() == frames[symbol].close.tolist()
    assert (
        len(agent.load({"A": frames["A"], "B": frames["A"]}, settings={key: "None"})) == 18
    )  # as W&B unsets it
    assert len(agent.load(frames["A"], settings={key: "None"})) == 9


def test_zoned_stamps_need_no_zone_database(monkeypatch):
    unknown = pa.chunked_array([pa.array([0], pa.timestamp("s", "Not/InTheDatabase"))])
    assert Column("time", 1, unknown).cell(0) == "'1970-01-01 00:00:00Z'"
    monkeypatch.delattr(pc, "strftime")
    frame = random_bars(30)
    clock = pd.Timestamp("1900-01-01") + (frame.index - frame.index.normalize())
    split = frame.reset_index(drop=True).assign(date=frame.index.date, time=clock)
    assert_same(read(split, time_column="date+time").bars, frame)
