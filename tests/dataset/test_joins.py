"""No joined value is seen before its time."""

from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.config import resolve
from agent.dataset.delays import Delay, parse_delay
from agent.dataset.joins import BarTimes, Sides
from agent.dataset.reader import ReadOptions, read_bars, read_universe
from agent.errors import DataError, SettingsError
from agent.study.upgrade import stored_config

ZONES = ["UTC", "America/New_York", "Europe/London", "Asia/Kolkata", "Australia/Sydney"]
WEEKS = ["2024-03-05", "2024-03-26", "2024-04-02", "2024-10-01", "2024-10-22", "2024-10-29"]  # clocks change


def bars_at(stamps):
    close = 100 + np.random.default_rng(0).normal(0, 0.2, len(stamps)).cumsum()
    return pd.DataFrame(
        {"timestamp": stamps, "open": close, "high": close + 1, "low": close - 1, "close": close}
    )


def read(stamps, side, delay=None, **options):
    options = ReadOptions(features=("x",), join=(str(side),), join_delay=(delay,) if delay else (), **options)
    return read_bars(bars_at(stamps), options)


def seen(reading):
    """The value at each bar that was kept, by the day or the minute."""
    return {
        s[:16].removesuffix("T00:00"): x
        for s, x in zip(reading.bars.timestamps(), reading.bars.extra["x"], strict=True)
    }


def warned(reading, words):
    return any(words in text for text in reading.warnings)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    zone=st.sampled_from(ZONES),
    week=st.sampled_from(WEEKS),
    bar_form=st.sampled_from(["typed", "text", "setting"]),
    side_form=st.sampled_from(["local", "dates", "zoned", "known_at"]),
    other=st.sampled_from(ZONES),
    hours=st.sampled_from([1, 5]),
    delay=st.sampled_from([None, 0, 45, 200]),
)
def test_a_value_is_seen_from_its_time_on(
    tmp_path_factory, zone, week, bar_form, side_form, other, hours, delay
):
    home, start = ZoneInfo(zone), datetime.fromisoformat(week).replace(tzinfo=UTC)
    moments = [start + timedelta(minutes=30 * k) for k in range(48 * 8)]
    if side_form == "dates":
        midnights = [(start + timedelta(days=k)).replace(tzinfo=home) for k in range(-2, 9)]
        rows, written = [m.astimezone(UTC) for m in midnights], [m.date().isoformat() for m in midnights]
        due = [(m + timedelta(days=1)).astimezone(UTC) for m in midnights]
    else:
        rows = [start + timedelta(hours=hours * k) for k in range(-9, 200 // hours)]
        written = [
            row.astimezone(home if side_form == "local" else ZoneInfo(other)).isoformat() for row in rows
        ]
        written = [text[:19] for text in written] if side_form == "local" else written
        due = [row + timedelta(hours=hours) for row in rows]
    due = due if delay is None else [row + timedelta(minutes=delay) for row in rows]
    side = pd.DataFrame({"date": written, "x": range(len(rows))})
    if side_form == "known_at":
        due = [row + timedelta(minutes=17 * (k % 3)) for k, row in enumerate(rows)]
        side["known_at"] = [moment.astimezone(home).isoformat() for moment in due]
    side.to_csv(path := tmp_path_factory.mktemp("side") / "side.csv", index=False)

    local = [moment.astimezone(home) for moment in moments]
    stamps = {
        "typed": pd.DatetimeIndex(moments).tz_convert(zone),
        "text": [moment.isoformat() for moment in local],
        "setting": [moment.isoformat()[:19] for moment in local],
    }[bar_form]
    reading = read(
        stamps,
        path,
        None if delay is None else f"{delay}min",
        timezone=zone if bar_form == "setting" else None,
    )

    expected = np.array([max(k for k, known in enumerate(due) if known <= moment) for moment in moments])
    found = reading.bars.extra["x"]
    assert (found <= expected).all()
    # Only a lone stamp in the hour that autumn repeats is unclear, and it is taken as the later.
    assert (found < expected).sum() <= (2 if side_form == "local" and hours > 1 else 0)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("date", "%Y%m%d %H:%M:%S US/Eastern"),
        ("date", "%Y-%m-%dT%H:%M:%S-05:00[America/New_York]"),
        ("date", "%a %b %d %Y %H:%M:%S GMT-0500 (Eastern Standard Time)"),
        ("date", "%Y%m%dT%H%M%S-0500"),
        ("date,time", "%Y-%m-%d,%H:%M EST"),
        ("Time (UTC-5)", "%Y-%m-%d %H:%M"),
    ],
)
def test_stamps_without_a_zone_take_the_bars_however_that_is_written(save, header, form):
    stamps = pd.date_range("2024-01-15 09:00", periods=48, freq="h").strftime(form)
    bars = save([f"{header},close", *(f"{stamp},{100 + k % 7}" for k, stamp in enumerate(stamps))])
    side = save(["date,x", "2024-01-15 16:00,1", "2024-01-16 16:00,2"], "side.csv")
    reading = read_bars(bars, ReadOptions(features=("x",), join=(str(side),), join_delay=("0",)))
    assert min(seen(reading)) == "2024-01-15T21:00"


def test_what_may_be_seen_early_is_warned_of(save):
    hours = pd.date_range("2024-01-01", periods=96, freq="h", tz="UTC")
    for header, zone in (("date", " ET"), ("Time (ET)", "")):
        side = save([f"{header},x", f"2024-01-01 16:00{zone},1", f"2024-01-02 16:00{zone},2"])
        assert warned(read(hours, side), "name the zone ET")
    side = save(["date,x", "2024-01-01,1", "2024-01-02,2"])
    assert warned(read(hours, side, "0"), "no time of day") and not warned(
        read(hours, side), "no time of day"
    )
    days = pd.date_range("2023-01-01", "2023-12-31")
    side = save(["date,y,x", *(f"{day:%Y-%m-%d},1,{day.month if day.day == 1 else ''}" for day in days)])
    assert warned(read(days, side), "far slower") and not warned(read(days, side, "45d"), "far slower")


def test_a_plain_date_among_times_is_known_at_its_end(save):
    hours = pd.date_range("2024-01-01", periods=96, freq="h")
    rows = ["date,known_at,x", "2023-11-01,2024-01-01 16:00,1", "2023-12-01,2024-01-02,2"]
    reading = read(hours, save(rows))
    assert (seen(reading)["2024-01-02T23:00"], seen(reading)["2024-01-03"]) == (1, 2)
    assert warned(reading, "no time of day in 1 row")
    rows[2] = "2023-12-01,2024-01-02 00:00:00,2"
    assert warned(read(hours, save(rows)), "no time of day")


@pytest.mark.parametrize(
    "rows",
    [
        ("year", "2022", "2023"),
        ("year,month", "2023,1", "2023,2"),
        ("date", "Jan-23", "Feb-23"),
        ("date", "2023-W01", "2023-W02"),
    ],
)
def test_a_period_that_is_not_read_is_refused_with_the_form_to_use(save, rows):
    side = save([f"{row},{value}" for row, value in zip(rows, "x12", strict=True)])
    with pytest.raises(DataError, match="YYYY-MM-DD, with the last day"):
        read(pd.date_range("2023-01-01", "2023-12-31"), side)


def test_a_delay_that_ends_inside_its_period_is_warned_of(save):
    days, side = (
        pd.date_range("2023-01-01", "2023-12-31"),
        save(["date,x", "2023Q1,1", "2023Q2,2", "2023Q3,3"]),
    )
    assert warned(read(days, side, "45d"), "before the period has ended")
    assert not warned(read(days, side, "1q45d"), "before the period has ended")


def test_months_are_the_calendars(save):
    days = pd.date_range("2023-01-01", "2023-12-31")
    firsts = seen(
        read(days, save(["date,x", "2023-01-01,1", "2023-02-01,2", "2023-03-01,3", "2023-04-01,4"]))
    )
    assert (min(firsts), firsts["2023-02-28"], firsts["2023-03-01"], firsts["2023-03-31"]) == (
        "2023-02-01",
        1,
        2,
        2,
    )
    ends = seen(read(days, save(["date,x", "2023-01-31,1", "2023-02-28,2", "2023-03-31,3", "2023-04-30,4"])))
    assert (min(ends), ends["2023-03-30"], ends["2023-03-31"], ends["2023-05-30"]) == ("2023-02-28", 1, 2, 3)
    quarters = seen(
        read(days, save(["date,x", "2022-10-01,1", "2023-01-01,2", "2023-04-01,3", "2023-07-01,4"]))
    )
    assert [quarters[day] for day in ("2023-03-31", "2023-04-01", "2023-09-30", "2023-10-01")] == [1, 2, 3, 4]


def test_a_slow_file_is_warned_of_until_its_delay_is_given(save):
    side = save(["date,x", *(f"2023-{month:02}-01,{month}" for month in range(1, 13))])
    days = pd.date_range("2023-01-01", "2023-12-31")
    plain, delayed = read(days, side), read(days, side, "45d")
    assert warned(plain, "come out late") and warned(plain, "Dropped the first 31 bars")
    assert not warned(delayed, "come out late") and not warned(delayed, "ends early")
    assert min(seen(delayed)) == "2023-02-15"
    assert warned(read(pd.date_range("2023-06-01", "2024-04-01"), side, "45d"), "ends early")
    with pytest.raises(SettingsError, match="minutes or months"):
        read(days, side, "1m")


def test_revisions_and_empty_cells(save):
    rows = ["01,2024-01-03,1", "01,2024-01-05,1.5", "02,2024-01-07,2", "01,2024-01-09,1.7", "03,2024-01-10,"]
    side = save(["date,known_at,x", *(f"2023-12-{row}" for row in rows)])
    values = read(pd.date_range("2024-01-01", "2024-01-12"), side).bars.extra["x"]
    assert values.tolist() == [1, 1, 1.5, 1.5, 2, 2, 2, 2, 2]


def test_a_symbol_column_joins_by_instrument(save):
    days = pd.date_range("2024-01-01", periods=4)
    side = save(["date,symbol,x", "2024-01-01,A,1", "2024-01-01,b,5", "2024-01-02,A,2", "2024-01-02,b,6"])
    options = ReadOptions(features=("x",), join=(str(side),))
    universe = read_universe({symbol: bars_at(days) for symbol in "ABC"}, options)
    assert [bars.extra["x"].tolist() for bars in universe.bars] == [[0, 1, 2, 2], [0, 5, 6, 6], [0] * 4]
    assert warned(universe, "C: The feature 'x' has no value in any bar, and counts as 0")
    bars_at(days).to_csv(path := side.with_name("B.csv"), index=False)
    assert read_bars(path, options).bars.extra["x"].tolist() == [5, 6, 6]
    with pytest.raises(DataError, match="has rows of A, b, and none of"):
        read(days, side)


def test_a_value_is_missed_only_while_its_instrument_is_a_member(save, tmp_path):
    days = pd.date_range("2024-01-01", periods=30)
    scored = {"A": days, "LEFT": days[:10], "JOINED": days[10:]}
    side = save(["date,symbol,x", *(f"{d:%F},{name},{d.day}" for name, own in scored.items() for d in own)])
    bars, members = {symbol: bars_at(days) for symbol in (*scored, "NEVER")}, tmp_path / "members.csv"
    options = ReadOptions(features=("x",), join=(str(side),), join_delay=("0",), members=str(members))

    members.write_text("symbol,start,end\nA,,\nLEFT,,2024-01-10\nJOINED,2024-01-11,\n")
    universe = read_universe(bars, options)
    assert not warned(universe, "overdue") and not warned(universe, "no value")

    members.write_text("symbol,start,end\nA,,\nLEFT,,2024-01-15\nJOINED,2024-01-08,\n")
    universe = read_universe(bars, options)
    assert warned(universe, "overdue in the last 19 bars") and warned(universe, "no value in the first 10")


HOURS = pd.date_range("2024-02-12", periods=24 * 5, freq="h")
RELEASES = ["2023-12-31,2024-01-11,1", "2024-01-31,2024-02-13,2"]


def first_seen(reading, value):
    return min(time for time, x in seen(reading).items() if x == value)


@pytest.mark.parametrize(
    "name",
    [
        "known_at",
        "release_date",
        "Filing Date",
        "realtime_start",
        "publishedAt",
        "rdq",
        "ann_date",
        "公告日期",
    ],
)
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_a_date_of_release_counts_from_the_end_of_that_day(save, name, order):
    side = save([",".join(np.array(row.split(","))[[*order]]) for row in [f"date,{name},x", *RELEASES]])
    reading = read(HOURS, side)
    assert first_seen(reading, 2) == "2024-02-14" and not reading.warnings
    assert first_seen(read(HOURS.tz_localize("Asia/Tokyo"), side), 2) == "2024-02-13T15:00"


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_a_date_that_was_stored_as_its_midnight_is_still_a_date(tmp_path, kind):
    dates = {"date": ["2023-12-31", "2024-01-31"], "known_at": ["2024-01-11", "2024-02-13"]}
    side, path = pd.DataFrame(dates).apply(pd.to_datetime).assign(x=[1, 2]), tmp_path / f"side.{kind}"
    writers = {
        "csv": partial(side.to_csv, date_format="%F %T"),
        "parquet": side.to_parquet,
        "xlsx": side.to_excel,
    }
    writers[kind](path, index=False)
    assert first_seen(read(HOURS, path), 2) == "2024-02-14"


def test_of_several_dates_of_release_the_latest_holds_unless_one_is_known_at(save):
    rows = ["2023-12-31,2024-01-11,,1", "2024-01-31,2024-02-13 08:30,2024-02-14 17:00,2"]
    assert first_seen(read(HOURS, save(["date,announced,filed,x", *rows])), 2) == "2024-02-14T17:00"
    assert first_seen(read(HOURS, save(["date,known_at,filed,x", *rows])), 2) == "2024-02-13T09:00"


def test_a_file_whose_only_dates_are_its_releases(save):
    side = save(["release_date,release_time,x", "2024-01-11,08:30,1", "2024-02-13,08:30,2"])
    assert [first_seen(read(HOURS, side, delay), 2) for delay in (None, "2d")] == ["2024-02-14", "2024-02-15"]


def test_a_column_that_only_sounds_like_a_release_is_left_alone(save):
    side = save(["date,published,x", "2024-02-12,true,1", "2024-02-13,false,2"])
    assert first_seen(read(HOURS, side), 2) == "2024-02-14"


def test_alfreds_vintages_are_revisions_and_the_date_of_a_download_is_no_release(save):
    header = "realtime_start,realtime_end,date,x"
    vintages = ["2024-01-11,2024-02-12,2023-12-01,1", "2024-02-13,9999-12-31,2023-12-01,1.5"]
    reading = read(HOURS, save([header, *vintages, "2024-02-15,9999-12-31,2024-01-01,2"]))
    assert [first_seen(reading, x) for x in (1.5, 2)] == ["2024-02-14", "2024-02-16"]
    reading = read(
        HOURS, save([header, *(f"2024-06-01,2024-06-01,2024-02-{day},{day}" for day in (12, 13, 14))])
    )
    assert first_seen(reading, 13) == "2024-02-15" and warned(reading, "download")


@pytest.mark.parametrize(
    ("header", "file", "wednesday", "friday"),
    [
        ("observation_date,DGS10", "rates.csv", "02-16", "02-21"),  # Monday the 19th is a holiday
        ("DATE,UNLISTED1", "UNLISTED1.csv", "02-16", "02-21"),
        ("observation_date,UNLISTED1", "side.csv", "02-16", "02-21"),
        ("date,dexuseu", "side.csv", "02-21", "02-21"),
        ("DATE,SIGNAL", "side.csv", "02-15", "02-17"),
        ("observation_date,signal", "side.csv", "02-15", "02-17"),
    ],
)
def test_freds_daily_series_wait_for_their_release(save, header, file, wednesday, friday):
    days, column = pd.date_range("2024-02-01", "2024-02-29"), header.partition(",")[2]
    side = save([header, *(f"{day:%F},{day.day}" for day in days if day.day_of_week < 5)], file)

    def first_at_least(value, **options):
        bars = read_bars(bars_at(days), ReadOptions(features=(column,), join=(str(side),), **options)).bars
        return bars.timestamps()[bars.extra[column] >= value][0][5:10]

    assert (first_at_least(14), first_at_least(16)) == (wednesday, friday)
    assert first_at_least(14, join_delay=("1d",)) == first_at_least(14, join_as_written=True) == "02-15"


def test_a_release_in_new_york_is_not_seen_on_that_night_in_tokyo(save):
    side = save(["observation_date,DGS10", "2024-02-12,1", "2024-02-13,2", "2024-02-14,3"])
    options = ReadOptions(features=("DGS10",), join=(str(side),))
    bars = read_bars(bars_at(HOURS.tz_localize("Asia/Tokyo")), options).bars
    assert bars.timestamps()[bars.extra["DGS10"] == 2][0] == "2024-02-14T22:00:00Z"


def test_a_stored_run_joins_as_it_was_trained(save):
    for name, first in (("known_at", "2024-02-13"), ("release_date", "2024-02-12")):
        side = save([f"date,{name},x", *RELEASES])
        stored = stored_config({"data.join": [str(side)], "data.features": ["x"], "data.join_delay": ["1d"]})
        assert first_seen(read_bars(bars_at(HOURS), stored.data), 2) == first


def test_what_is_unclear_is_refused(save):
    days, side = (
        pd.date_range("2024-01-01", periods=4),
        save(["date,x", "2024-01-01,1", "2024-01-02,2"], "a.csv"),
    )
    options = ReadOptions(features=("x",), join=(str(side),))
    with pytest.raises(DataError, match="both have a column 'x'"):
        read_bars(bars_at(days).assign(x=1.0), options)
    with pytest.raises(DataError, match="both have a column 'x'"):
        read_bars(bars_at(days), ReadOptions(features=("x",), join=(str(side), str(side))))
    with pytest.raises(DataError, match=r"no column 'y'.*The side files have x"):
        read_bars(bars_at(days), ReadOptions(features=("y",), join=(str(side),)))
    for lines, words in {
        ("2024-01-01T00:00Z,1", "2024-01-02T00:00Z,2"): "data.timezone",
        ("2024-01-01,1", "2024-01-01,2", "2024-01-02,2"): "two values of 'x'",
        ("2024-01-01,1",): "data.join_delay",
        ("2025-01-01,1", "2025-01-02,2"): "known by the last bar",
    }.items():
        with pytest.raises(DataError, match=words):
            read(days, save(["date,x", *lines]))
    with pytest.raises(SettingsError, match="one delay for each file"):
        ReadOptions(join=("a", "b"), join_delay=("1d",))


def test_delays_as_people_write_them():
    assert parse_delay("45d") == parse_delay("45 days") == parse_delay("45D") == Delay(days=45)
    assert parse_delay("1mo15d") == Delay(1, 15) and parse_delay("1q") == parse_delay("3M") == Delay(3)
    assert parse_delay("1.5h") == parse_delay("90m") == Delay(ns=5400 * 10**9)
    assert (parse_delay("0"), parse_delay("auto")) == (Delay(), None)
    for text in ("45", "-1d", "1.5mo", "5ms", "11y", "soon"):
        with pytest.raises(SettingsError, match=r"data\.join_delay"):
            parse_delay(text)


def test_a_live_bar_sees_rows_that_were_added_since(save):
    lines = ["date,x", "2024-01-01,1", "2024-01-02,2"]
    sides, warnings = Sides(resolve(None, {"data.join": save(lines), "data.features": "x"}).data), []
    clock = BarTimes(np.array([pd.Timestamp("2024-01-09").value]), utc=False)
    assert sides.at(clock, "", False, warnings.append) == {"x": 2} and "ends early" in warnings.pop()
    assert sides.at(clock, "", False, pytest.fail, member=False) == {"x": 2}
    save([*lines, *(f"2024-01-0{day},{day}" for day in range(3, 10))])
    assert sides.at(clock, "", False, warnings.append) == {"x": 8} and not warnings
