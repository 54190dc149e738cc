"""Dates, clocks, zones and epochs."""

import pandas as pd
import pytest

from agent.errors import DataError, SettingsError
from tests.dataset.reader.samples import read, warned


@pytest.fixture
def stamped(save):
    """Reads closes under these stamps."""

    def go(stamps, header="time", **settings):
        return read(
            save([f"{header};close", *(f"{s};{100.5 + k}" for k, s in enumerate(stamps))]), **settings
        )

    return go


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-01-31", "2024-01-31T00:00:00"),
        ("2024-1-31 9:05", "2024-01-31T09:05:00"),
        ("2024-01", "2024-01-01T00:00:00"),
        ("202403", "2024-03-01T00:00:00"),
        ("2024M03", "2024-03-01T00:00:00"),
        ("2024Q4", "2024-10-01T00:00:00"),
        ("2024-Q2", "2024-04-01T00:00:00"),
        ("20240131", "2024-01-31T00:00:00"),
        ("20240131.0", "2024-01-31T00:00:00"),
        ("31012024", "2024-01-31T00:00:00"),
        ("202401310930", "2024-01-31T09:30:00"),
        ("20240131093015", "2024-01-31T09:30:15"),
        ("20240131093015250", "2024-01-31T09:30:15.250"),
        ("2024013109", "2024-01-31T09:00:00"),
        ("20240131 0930", "2024-01-31T09:30:00"),
        ("20240131T093015Z", "2024-01-31T09:30:15Z"),
        ("20240131  09:30:00", "2024-01-31T09:30:00"),
        ("20240131 09:30:00 US/Eastern", "2024-01-31T14:30:00Z"),
        ("2024-07-31 09:30:00 America/New_York", "2024-07-31T13:30:00Z"),
        ("2024-01-31T09:30:00+01:00[Europe/Paris]", "2024-01-31T08:30:00Z"),
        ("2024-01-31 09:30:00 EST", "2024-01-31T14:30:00Z"),
        ("2024-01-31 09:30:00 IST", "2024-01-31T09:30:00"),
        ("2024-01-31 09:30:00 UTC", "2024-01-31T09:30:00Z"),
        ("2024-01-31 09:30:00,250", "2024-01-31T09:30:00.250"),
        ("2024-01-31T09:30:00.123456789-0330", "2024-01-31T13:00:00.123456789Z"),
        ("2024-01-31 24:00", "2024-02-01T00:00:00"),
        ("2024-01-31 11-PM", "2024-01-31T23:00:00"),
        ("1/31/2024 12:00:00 AM", "2024-01-31T00:00:00"),
        ("1/31/2024 12:30 PM", "2024-01-31T12:30:00"),
        ("1/31/2024, 1:30\u202fp.m.", "2024-01-31T13:30:00"),
        ("1/31/2024 3 PM", "2024-01-31T15:00:00"),
        ("31.01.2024 09.30.15", "2024-01-31T09:30:15"),
        ("31.01.2024 00:00:00.000 GMT+0200", "2024-01-30T22:00:00Z"),
        ("09:30 31/01/2024", "2024-01-31T09:30:00"),
        ("31-JAN-62", "1962-01-31T00:00:00"),
        ("January 31st, 2024", "2024-01-31T00:00:00"),
        ("31. März 2024", "2024-03-31T00:00:00"),
        ("3 de mayo de 2024", "2024-05-03T00:00:00"),
        ("14 juillet 2024 9h30", "2024-07-14T09:30:00"),
        ("Wed, 31 Jan 2024 09:30:00 GMT", "2024-01-31T09:30:00Z"),
        ("Wed Jan 31 09:30:00 2024", "2024-01-31T09:30:00"),
        ("Wed Jan 31 2024 09:30:00 GMT+0530 (India Standard Time)", "2024-01-31T04:00:00Z"),
        ("2024年1月31日 下午3:00", "2024-01-31T15:00:00"),
        ("1706693400", "2024-01-31T09:30:00Z"),
        ("1706693400.25", "2024-01-31T09:30:00.250Z"),
        ("1706693400000", "2024-01-31T09:30:00Z"),
        ("1.7066934e12", "2024-01-31T09:30:00Z"),
        ("1,706,693,400,000", "2024-01-31T09:30:00Z"),
        ("1706693400000001", "2024-01-31T09:30:00.000001Z"),
        ("1706693400000000001", "2024-01-31T09:30:00.000000001Z"),
        ("45322", "2024-01-31T00:00:00"),
        ("45322.3958333333", "2024-01-31T09:30:00"),
        ("45322,3958333333", "2024-01-31T09:30:00"),
    ],
)
def test_one_stamp(stamped, text, expected):
    assert stamped([text]).bars.timestamps().tolist() == [expected]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("date;time", ["20240131;0", "20240131;93000"], ["00:00:00", "09:30:00"]),
        ("date;time", ["20240131;5", "20240131;930"], ["00:05:00", "09:30:00"]),
        ("date;hour", ["2024-01-31;0", "2024-01-31;5"], ["00:00:00", "05:00:00"]),
        ("date;time", ["45322;0", "45322;0.395833333"], ["00:00:00", "09:30:00"]),
        ("time;date", ["9:30 AM;1/31/2024", "1:30 PM;1/31/2024"], ["09:30:00", "13:30:00"]),
        ("date;time;half", ["1/31/2024;9:30;AM", "1/31/2024;1:30;PM"], ["09:30:00", "13:30:00"]),
        ("date;time", ["2024-01-31 00:00:00;09:30", "2024-01-31 00:00:00;09:31"], ["09:30:00", "09:31:00"]),
        ("date;time", ["2024-01-31 09:30;09:30", "2024-01-31 09:31;09:31"], ["09:30:00", "09:31:00"]),
        ("year;month;day;hour;minute", ["2024;1;31;9;5", "2024;1;31;10;0"], ["09:05:00", "10:00:00"]),
        ("year;month;day;time", ["2024;1;31;9:05", "2024;1;31;10:00"], ["09:05:00", "10:00:00"]),
        ("Time (UTC+2)", ["2024-01-31 09:30", "2024-01-31 09:31"], ["07:30:00Z", "07:31:00Z"]),
    ],
)
def test_stamps_over_several_columns(stamped, header, cells, expected):
    assert stamped(cells, header).bars.timestamps().tolist() == [f"2024-01-31T{clock}" for clock in expected]


def test_epochs_may_change_unit_or_cross_1970(stamped):
    assert stamped([1735689540000, 1735689600000000]).bars.bar_seconds == 60
    years = [stamp[:4] for stamp in stamped([-252374400, 86400, 946684800, 1706693400]).bars.timestamps()]
    assert years == ["1962", "1970", "2000", "2024"]
    assert stamped([0, 60000], time_format="ms").bars.timestamps()[1] == "1970-01-01T00:01:00Z"


@pytest.mark.parametrize(
    ("stamps", "cause"),
    [
        ([0, 1, 2], "line 2: '0' in time is not a date"),
        (["1.70669E+12", "1.70678E+12"], "rounded the timestamps"),
        (["200101", "200102"], "month or a day"),
        (["2024-02-28", "2024-02-30", "2024-03-01"], "line 3: '2024-02-30'"),
        (["2024-02-28 10:00", "2024-02-28 25:00"], "line 3"),
        (["2024-02-28 10:00Z", "2024-02-28 11:00"], "line 3: this timestamp has no zone"),
        (["13/01/2024", "01/14/2024"], "no one order: bars.csv, line 2 .* line 3"),
    ],
)
def test_unusable_stamps_are_refused(stamped, stamps, cause):
    with pytest.raises(DataError, match=cause):
        stamped(stamps)


def test_ambiguous_dates_need_the_setting(stamped):
    dates = [f"{day:02}/02/2024" for day in range(1, 11)]  # ten days, or ten months
    with pytest.raises(DataError, match=r"line 2: the date '01/02/2024' is ambiguous.*--data.day_first"):
        stamped(dates)
    assert stamped(dates, day_first=True).bars.timestamps()[-1] == "2024-02-10T00:00:00"
    assert stamped(dates, day_first=False).bars.timestamps()[-1] == "2024-10-02T00:00:00"
    with pytest.raises(DataError, match="line 12: '13/02/2024'"):
        stamped([*dates, "13/02/2024"], day_first=False)


def test_one_late_date_settles_the_order(stamped):
    reading = stamped(
        ["01/02/2024"] + [f"01/02/2024 {m // 60}:{m % 60:02}" for m in range(1, 1400)] + ["13/02/2024"]
    )
    assert reading.bars.timestamps()[0] == "2024-02-01T00:00:00"
    assert not warned(reading, "ambiguous")


@pytest.mark.parametrize(
    ("dates", "last"),
    [
        (["11/01/2024", "12/01/2024", "01/02/2024"], "2024-02-01"),  # in order only one way
        (pd.date_range("2024-02-01", periods=72, freq="h").strftime("%m/%d/%Y %H:%M"), "2024-02-03"),
        (["01.02.2024", "02.02.2024"], "2024-02-02"),
    ],
)
def test_an_inferred_order_is_announced(stamped, dates, last):
    reading = stamped(dates)
    assert reading.bars.timestamps()[-1].startswith(last)
    assert warned(reading, "ambiguous", "--data.day_first")


@pytest.mark.parametrize(
    "layout", ["%y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%y%m%d", "%d%m%y", "%y-%b-%d", "%d-%b-%y"]
)
def test_two_digit_years(stamped, layout):
    days = pd.date_range("2023-01-10", periods=18).as_unit("ns")
    assert stamped(days.strftime(layout), "date").bars.time.tolist() == days.asi8.tolist()


def test_a_format_reads_what_nothing_else_does(stamped):
    with pytest.raises(DataError, match=r"--data\.time_format"):
        stamped(["2024 day 031"])
    assert stamped(["2024 day 031"], time_format="%Y day %j").bars.timestamps()[0] == "2024-01-31T00:00:00"
    with pytest.raises(SettingsError, match="time_format"):
        stamped(["2024"], time_format="%Q")


@pytest.mark.parametrize("step", [1, -1])
def test_the_repeated_hour_of_autumn_needs_a_zone(stamped, step):
    true = pd.date_range("2023-11-05 04:00", periods=12, freq="20min", tz="UTC").as_unit("ns")
    local = list(true.tz_convert("America/New_York").strftime("%Y-%m-%d %H:%M"))[::step]
    with pytest.raises(DataError, match=r"Conflicting duplicates.*--data.timezone"):
        stamped(local)
    bars = stamped(local, timezone="America/New_York").bars
    assert bars.utc
    assert bars.time.tolist() == true.asi8.tolist()
    assert bars.close.tolist() == [100.5 + k for k in range(12)][::step]


def test_a_wrong_zone_is_refused(stamped):
    with pytest.raises(DataError, match="line 2: 2023-03-12 02:30:00 does not exist"):
        stamped(["2023-03-12 02:30"], timezone="America/New_York")
    with pytest.raises(SettingsError, match="Mars/Olympus"):
        stamped(["2023-03-12 02:30"], timezone="Mars/Olympus")


@pytest.mark.parametrize(
    ("header", "cells", "chosen"),
    [
        ("date;unix", ["2024-01-31;1706693400", "2024-01-31;1706693460"], "unix"),
        ("close_time;open_time", ["1706693459;1706693400", "1706693519;1706693460"], "open_time"),
        (
            "local time;stamp",
            ["2023-11-05 01:00;2023-11-05 05:00", "2023-11-05 01:00;2023-11-05 06:00"],
            "stamp",
        ),
        ("updated;date", ["2024-03-01 10:00Z;2024-01-30", "2024-03-01 10:01Z;2024-01-31"], "date"),
        ("time;date", ["2024-03-02;2024-01-29", "2024-03-01;2024-01-30", "2024-03-03;2024-01-31"], "date"),
        ("date;timestamp", ["01/02/2024;1706745600", "02/02/2024;1706832000"], "timestamp"),
    ],
)
def test_of_several_time_columns_the_sound_one_is_used(stamped, header, cells, chosen):
    assert stamped(cells, header).columns["time"] == chosen


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({"start": "2024-02-01"}, 24),
        ({"end": "2024-01-31"}, 24),
        ({"end": "2024-01"}, 24),
        ({"end": "2024"}, 48),
        ({"start": "1000", "end": "9999-12-31"}, 48),
        ({"start": "2024-01-31T05:00", "end": "2024-01-31 07:00:00"}, 3),
        ({"start": "2024-02-01T00:00-05:00"}, 19),
        ({"start": "2024-02-01", "timezone": "Asia/Tokyo"}, 33),
    ],
)
def test_a_range_of_dates_includes_both_ends(stamped, settings, count):
    assert len(stamped(pd.date_range("2024-01-31", periods=48, freq="h", tz="UTC"), **settings).bars) == count


def test_a_bad_range_is_refused(stamped):
    for settings in ({"start": "01/02/2024"}, {"end": "2024-13-01"}, {"start": "2025", "end": "2024"}):
        with pytest.raises(SettingsError, match=r"data\.(start|end)"):
            stamped(["2024-01-31"], **settings)
    with pytest.raises(DataError, match=r"no bar within --data.start=2025.*2024-01-31"):
        stamped(["2024-01-31"], start="2025")
