"""Columns as timestamps: typed, text, epochs, spreadsheet serials, or a date beside a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agent.dataset.bars import NS_PER_SECOND, Ints, Mask
from agent.dataset.reader.dates import DAY, FIRST_YEAR, LAST_YEAR, TIMESTAMP, Clock, parse_clock, parse_offset
from agent.dataset.reader.day_order import NO_DAY, UnclearDates, read_days
from agent.dataset.reader.numbers import evident_mark, to_floats
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.table import Column, distinct, matches
from agent.dataset.reader.zones import NO_TIME, find_zone, to_local, to_utc, zone_setting
from agent.errors import DataError, SettingsError

Where = Callable[[int], str]

_UNITS = {"s": NS_PER_SECOND, "ms": 1_000_000, "us": 1_000, "ns": 1}
_EARLIEST, _LATEST = (
    int(np.datetime64(f"{year}", "ns").astype(np.int64)) for year in (FIRST_YEAR, LAST_YEAR + 1)
)
_EPOCH_SECONDS = (1e8, 5e9)  # 1973 to 2128: narrower than the factor of 1,000 between units
_SERIAL_DAYS, _SERIAL_1970 = (7_000, 80_000), 25_569  # a spreadsheet's days: 1919 to 2119
_DIGITS = (
    r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))([01]\d|2[0-3])([0-5]\d)?([0-5]\d)?(\d{3})?$"
)
_ZONE_IN_HEADER = r"[(\[]([A-Z]{1,3}T|MSK|[A-Za-z]+/[A-Z][a-z]\w+)[)\]]"
_NUMBER = r"^-?(?:\d+|\d{1,3}(?:[,.'\pZ]\d{3})+)(?:[.,]\d+)?(?:[eE]\+?\d+)?$"
_REORDERED = (
    (_DIGITS, r"\1 \2:\3:\4.\5"),
    (r"^(\d{8})[ T](\d\d)(\d\d)(Z?)$", r"\1 \2:\3\4"),
    (r"^(\d{4}-\d\d-\d\d)[ T](\d\d)$", r"\1 \2:00"),
    (r"^(\d{4}-\d\d-\d\d) (\d\d)-([AP]M)$", r"\1 \2:00 \3"),
    (r"^(\d{4}-\d\d-\d\d) ?(Z|UTC|[-+]\d\d:\d\d)$", r"\1 00:00\2"),
    (r"^(.*[A-Za-z] +\d\d?) (\d\d?:\d\d.*) (\d{4})$", r"\1 \3 \2"),  # the year last, as ctime has it
    (r"^(\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?),? (.{6,})$", r"\2 \1"),  # the time first
)


@dataclass(frozen=True, eq=False)
class Timestamps:
    """time: nanoseconds, or `NO_TIME`. zoned: the rows that are in UTC. warning: how a doubt was settled.

    offset: the one that a header or a title gave. unread_zone: a name, such as ET, that gave none.
    """

    time: Ints
    zoned: Mask
    warning: str | None = None
    offset: int = 0
    unread_zone: str = ""

    @property
    def valid(self) -> Mask:
        return self.time != NO_TIME

    @property
    def utc(self) -> bool:
        return bool(self.zoned[self.valid].all())


def read_timestamps(columns: list[Column], options: ReadOptions, where: Where) -> Timestamps:
    """The timestamps in one column, in a date and a time column, or in columns from the year on down."""
    if len(columns) > 2:
        timestamps = _from_text(_joined(columns), options, where)
    elif len(columns) == 1:
        timestamps = _from_column(columns[0], options, where)
    elif options.time_format and re.search("%[HIT]", options.time_format):
        timestamps = _by_format(
            pc.binary_join_element_wise(*(c.text() for c in columns), " "), options.time_format
        )
    else:
        clocks = _clock_text(columns[1])
        intraday = pc.count_distinct(clocks).as_py() > 2
        timestamps = _add_clocks(_from_column(columns[0], options, where, intraday), clocks, where)
    timestamps.time[(timestamps.time < _EARLIEST) | (timestamps.time >= _LATEST)] = NO_TIME
    names, zone = " ".join(column.name for column in columns), columns[0].zone
    if zone and not (options.timezone or timestamps.zoned.any() or re.search("(?i)UTC|GMT|local", names)):
        if not parse_offset(zone):
            names = zone
        elif (timestamps.time[timestamps.valid] % DAY).any():  # a plain date is the same date in any zone
            doubt = (
                f"The timestamps were read as {zone} all year, as the title says; --data.timezone decides."
            )
            names, timestamps = (
                zone,
                replace(timestamps, warning=" ".join(filter(None, (timestamps.warning, doubt)))),
            )
    return _localise(timestamps, names, options, where)


def written_offsets(columns: list[Column], timestamps: Timestamps) -> Ints:
    """How far ahead of UTC each of the `timestamps` was written, in nanoseconds."""
    last = columns[-1]
    if pa.types.is_timestamp(last.values.type) and last.values.type.tz:
        zoned = pd.DatetimeIndex(last.values.to_pandas()).as_unit("ns")
        return zoned.tz_localize(None).asi8 - zoned.asi8
    if not last.is_text:
        return np.full(len(timestamps.time), timestamps.offset)
    texts, index = distinct(_clock_text(last) if len(columns) > 1 else _split(last.text())[1])
    clocks = [clock or Clock(0) for clock in _clocks(texts)]
    offsets = np.array([timestamps.offset if clock.offset is None else clock.offset for clock in clocks])[
        index
    ]
    for zone, rows in _named_zones(clocks, index, timestamps.valid):
        offsets[rows] = to_local(timestamps.time[rows], zone) - timestamps.time[rows]
    return offsets


def _from_column(column: Column, options: ReadOptions, where: Where, intraday: bool = False) -> Timestamps:
    if pa.types.is_timestamp(column.values.type):
        return _from_typed(column.values)
    if options.time_format in _UNITS:
        return _from_epoch(column, _UNITS[options.time_format])
    if options.time_format:
        return _by_format(column.text(), options.time_format)
    sample = _digits(column.sample(400))
    filled = max(int(matches(sample, r"\d").sum()), 1)
    if 2 * matches(sample, _NUMBER).sum() <= filled:
        return _from_text(column.text(), options, where, intraday)
    calendar = matches(sample, rf"{_DIGITS}|^\d{{8}}$|^\d{{6}}$").sum() >= 0.9 * filled
    if calendar and matches(sample, r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])$").sum() >= filled:
        if matches(sample, r"^\d\d(?:00|1[3-9]|[2-9]\d)").any():  # as a day, it would have no such month
            return _by_format(_digits(column), "%Y%m")
        raise UnclearDates(f"{where(0)}: {column.cell(0)} could be a month or a day. Set --data.time_format.")
    if matches(sample, r"^\d\.\d{5}E\+\d\d$").sum() > 0.5 * filled:
        raise UnclearDates(
            f"{where(0)}: a spreadsheet has rounded the timestamps, as in {column.cell(0)}. Export them "
            "again."
        )
    return _from_text(_digits(column), options, where, intraday) if calendar else _from_epoch(column, None)


def _digits(column: Column) -> pa.ChunkedArray:
    """The column's text, with whole numbers written as such."""
    if pa.types.is_floating(column.values.type):
        whole = pc.and_(
            pc.equal(pc.floor(column.values), column.values), pc.less(pc.abs(column.values), 2.0**62)
        )
        integers = pc.if_else(whole, column.values, 0.0).cast(pa.int64(), safe=False)
        return pc.if_else(whole, integers.cast(pa.string()), column.text())
    text = column.text()
    return (
        pc.replace_substring_regex(text, r"^(\d+)\.0+$", r"\1")
        if matches(text[:64], r"^\d+\.0+$").any()
        else text
    )


def _from_typed(values: pa.ChunkedArray) -> Timestamps:
    unit = _UNITS[values.type.unit]
    counts = np.asarray(values.cast(pa.int64()).fill_null(NO_TIME))
    time = np.where((counts >= _EARLIEST // unit) & (counts < _LATEST // unit), counts * unit, NO_TIME)
    return Timestamps(time, np.full(len(time), values.type.tz is not None))


def _from_epoch(column: Column, unit: int | None) -> Timestamps:
    """Their size gives the unit, row by row where files in different units have been joined."""
    try:
        whole = np.asarray(column.values.cast(pa.int64()).fill_null(NO_TIME))
        values = np.where(whole == NO_TIME, np.nan, whole)
    except pa.ArrowInvalid:
        values = to_floats(column, evident_mark([column]) or ".")
        values[np.abs(values) >= 2.0**62] = np.nan
        whole = np.floor(np.nan_to_num(values)).astype(np.int64)
    sizes = np.abs(values[~np.isnan(values)])
    size = float(np.quantile(sizes[:: len(sizes) // 1000 + 1], 0.9, method="lower")) if len(sizes) else 0.0
    if unit is None and _SERIAL_DAYS[0] < size < _SERIAL_DAYS[1] and sizes.min() > _SERIAL_DAYS[0]:
        seconds = np.round((np.where(values < _SERIAL_DAYS[1], values, np.nan) - _SERIAL_1970) * 86_400)
        time = np.nan_to_num(seconds).clip(-9e9).astype(np.int64) * NS_PER_SECOND
        return Timestamps(np.where(np.isnan(seconds), NO_TIME, time), np.zeros(len(time), bool))
    units = np.full(len(values), unit) if unit else _units_of(values)
    if (units[~np.isnan(values)] == 0).any():  # timestamps near 1970 are too small to tell
        units[:] = _units_of(np.array([size]))[0]
    # A float holds today's seconds to about a microsecond.
    fraction = np.round(np.nan_to_num(values - whole) * units, -3).astype(np.int64)
    valid = (units > 0) & (np.abs(values) * units < _LATEST)
    return Timestamps(np.where(valid, whole * units + fraction, NO_TIME), np.ones(len(values), bool))


def _units_of(values: np.ndarray) -> Ints:
    """The unit in which each value is a likely timestamp, or 0."""
    units, sizes = np.zeros(len(values), np.int64), np.abs(values)
    for unit in _UNITS.values():
        low, high = (seconds * (NS_PER_SECOND // unit) for seconds in _EPOCH_SECONDS)
        units[(sizes >= low) & (sizes < high)] = unit
    return units


def _by_format(text: pa.ChunkedArray, pattern: str) -> Timestamps:
    zoned = "%z" in pattern.lower()
    try:
        index = pd.to_datetime(text.to_pylist(), format=pattern, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise SettingsError(f"data.time_format {pattern!r} is not a strptime format: {error}") from error
    return replace(_from_typed(pa.chunked_array([pa.array(index)])), zoned=np.full(len(text), zoned))


def _from_text(
    text: pa.ChunkedArray, options: ReadOptions, where: Where, intraday: bool = False
) -> Timestamps:
    head = text.slice(0, 64).drop_null()
    for kind in (pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
        try:
            if len(head.cast(kind)):  # failing is slow, so try a few first
                return _from_typed(text.cast(kind))
        except pa.ArrowInvalid:
            continue
    dates, clocks = _split(text)
    texts, index = distinct(dates)
    intraday = intraday or (len(text) >= 4 * len(texts) and pc.count_distinct(clocks).as_py() > 2)
    days, warning = read_days(texts, options.day_first, intraday, lambda k: where(int(np.argmax(index == k))))
    time = np.where(days == NO_DAY, NO_TIME, days * DAY)[index]
    return _add_clocks(Timestamps(time, np.zeros(len(time), bool), warning), clocks, where)


def _split(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Each timestamp's date, and its time of day with any zone."""
    text = text.fill_null("")
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring_regex(text, "[\u00a0\u202f]", " ")
    head = text.slice(0, 64)
    for pattern, replacement in _REORDERED:
        if 2 * matches(head, pattern).sum() > matches(head, r"\d").sum():
            text = pc.replace_substring_regex(text, pattern, replacement)
            if pattern == _DIGITS:
                text = pc.replace_substring(
                    pc.utf8_rtrim(pc.replace_substring(text, "::", ":00:"), ".:"), ":.", "."
                )
            break
    pieces = [_split_chunk(chunk) for chunk in text.chunks]
    dates, clocks = (pa.chunked_array([piece[k] for piece in pieces], pa.string()) for k in (0, 1))
    return dates, clocks


def _split_chunk(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    if matches(
        text, r"^[\d./-]{6,10} (?:\d\d?:\d\d|\d{6})"
    ).all():  # several times faster than the full pattern
        parts = pc.split_pattern(text, " ", max_splits=1)
        return pc.list_element(parts, 0), pc.list_element(parts, 1)
    date, clock, digits = pc.extract_regex(text, TIMESTAMP).flatten()
    return date, pc.binary_join_element_wise(clock, digits, "")


def _add_clocks(dates: Timestamps, clocks: pa.ChunkedArray, where: Where) -> Timestamps:
    """The dates at these times of day."""
    texts, index = distinct(clocks)
    parsed = _clocks(texts)
    known = [clock or Clock(0) for clock in parsed]
    valid = dates.valid & np.array([clock is not None for clock in parsed], bool)[index]
    shifts = np.array([clock.since_midnight - (clock.offset or 0) for clock in known], np.int64)
    time = np.where(valid, dates.time + shifts[index], NO_TIME)
    zoned = dates.zoned | np.array([clock.offset is not None for clock in known], bool)[index]
    for zone, rows in _named_zones(known, index, valid):
        time[rows], zoned[rows] = to_utc(time[rows], zone, _among(rows, where)), True
    return Timestamps(
        time, zoned, dates.warning, unread_zone=max((clock.zone for clock in known), default="")
    )


def _clocks(texts: list[str]) -> list[Clock | None]:
    chicago = any(text.endswith("CDT") for text in texts)  # then CST is not China's
    return [parse_clock(text.replace("CST", "-06:00") if chicago else text) for text in texts]


def _named_zones(clocks: list[Clock], index: Ints, valid: Mask) -> Iterator[tuple[ZoneInfo | int, Ints]]:
    """Each zone such as US/Eastern, and the rows that name it."""
    for name in sorted({clock.zone for clock in clocks if "/" in clock.zone})[:64]:
        if (zone := find_zone(name)) is not None:
            yield zone, np.flatnonzero(valid & np.array([clock.zone == name for clock in clocks])[index])


def _among(rows: Ints, where: Where) -> Where:
    return lambda k: where(int(rows[k]))


def _clock_text(column: Column) -> pa.ChunkedArray:
    """A time-of-day column as text: 930 and 93000 are 09:30, and so is a spreadsheet's 0.3958."""
    if pa.types.is_timestamp(column.values.type):
        local = pa.array(
            column.values.to_pandas().dt.tz_localize(None)
        )  # pyarrow needs a zone database for it
        return pa.chunked_array([pc.replace_substring_regex(local.cast(pa.string()), r"^\S+ ", "")])
    text = _digits(column).fill_null("-")
    texts, index = distinct(text)
    whole = [t for t in texts if t.isascii() and t.isdigit()]
    if fractions := {
        t: float(t.replace(",", ".")) for t in texts if re.fullmatch(r"0[.,]\d{3,}|0\.[257]5?", t)
    }:
        seconds = {t: round(value * 86_400) for t, value in fractions.items()}
        texts = [
            f"{seconds[t] // 3600}:{seconds[t] // 60 % 60:02}:{seconds[t] % 60:02}" if t in seconds else t
            for t in texts
        ]
    elif whole:
        width = next((size for size in (2, 4, 6) if max(map(len, whole)) <= size), 9)
        width = 4 if width == 2 and max(map(int, whole)) > 24 else width  # else they are hours
        texts = [re.sub(r"^(\d{6})(\d{3})$", r"\1.\2", t.zfill(width)) if t.isdigit() else t for t in texts]
    else:  # a spreadsheet may put its day zero before the time
        texts = [re.sub(r"^(?:1899-12-3[01]|1900-01-01|1970-01-01|0 days)[ T]", "", t) for t in texts]
    return pa.chunked_array([pa.array(texts, pa.string()).take(index)])


def _joined(columns: list[Column]) -> pa.ChunkedArray:
    """Year, month, day and perhaps hour, minute and second as ISO text."""
    parts = [pc.utf8_lpad(_digits(column), 2, "0") for column in columns[:6]]
    date = pc.binary_join_element_wise(*parts[:3], "-")
    if len(parts) == 3:
        return date
    return pc.binary_join_element_wise(date, pc.binary_join_element_wise(*parts[3:], ":"), " ")


def _localise(timestamps: Timestamps, header: str, options: ReadOptions, where: Where) -> Timestamps:
    """Applies the zone that the settings or the header give to timestamps that carry none."""
    rows = np.flatnonzero(timestamps.valid & ~timestamps.zoned)
    named = re.search(r"(?:UTC|GMT)(?: ?[-+]\d\d?(?::?\d\d)?)?", header.upper())
    zone = zone_setting(options.timezone) if options.timezone else parse_offset(named[0]) if named else None
    if len(rows) and zone is not None:
        timestamps.time[rows] = to_utc(timestamps.time[rows], zone, _among(rows, where))
        timestamps.zoned[rows] = True
        return replace(timestamps, offset=zone if isinstance(zone, int) else 0, unread_zone="")
    if 0 < len(rows) < timestamps.valid.sum():
        raise DataError(
            f"{where(int(rows[0]))}: this timestamp has no zone, while others have one. "
            "Set --data.timezone to the zone of those without."
        )
    label = re.search(_ZONE_IN_HEADER, header)
    return replace(
        timestamps, unread_zone=(timestamps.unread_zone or (label[1] if label else "")) * bool(len(rows))
    )
