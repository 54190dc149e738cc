"""The range of dates that `data.start` and `data.end` keep."""

import re

import numpy as np

from agent.dataset.bars import Mask, iso_timestamps
from agent.dataset.reader.dates import DAY, FIRST_YEAR, LAST_YEAR, parse_clock
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.table import Log
from agent.dataset.reader.timestamps import Timestamps
from agent.dataset.reader.zones import to_utc, zone_setting
from agent.errors import DataError, SettingsError

_BOUND = re.compile(r"(\d{4})(?:[-/.]?(\d\d)(?:[-/.]?(\d\d)(?:[T ](\d.*))?)?)?", re.ASCII)


def in_span(timestamps: Timestamps, options: ReadOptions, log: Log) -> Mask:
    """The valid timestamps from the start to the end, both included."""
    start, end = _bound("start", timestamps.utc, options), _bound("end", timestamps.utc, options)
    if start is not None and end is not None and start > end:
        raise SettingsError(f"data.start ({options.start}) lies after data.end ({options.end}).")
    keep = timestamps.valid
    if start is not None:
        keep &= timestamps.time >= start
    if end is not None:
        keep &= timestamps.time <= end
    if not keep.any():
        time = timestamps.time[timestamps.valid]
        log.unwanted += iso_timestamps(np.array([time.min(), time.max()]), timestamps.utc).tolist()
    return keep


def _bound(setting: str, utc: bool, options: ReadOptions) -> int | None:
    text = getattr(options, setting)
    return time_of(f"data.{setting}", text, utc, options.timezone, last=setting == "end") if text else None


def time_of(setting: str, text: str, utc: bool, timezone: str | None, last: bool = False) -> int:
    """A setting's date or time, as the timestamps count. A period gives its start, or its `last`."""
    error = SettingsError(
        f"{setting} must be a date or time such as 2024-01-31 or 2024-01-31T09:30, not {text!r}."
    )
    match = _BOUND.fullmatch(str(text).strip())
    if not match or not (clock := parse_clock(match[4] or "")) or clock.zone:
        raise error
    try:
        period = np.datetime64("-".join(filter(None, match.groups()[:3])))
    except ValueError:
        raise error from None
    whole = last and not match[4]
    day = np.clip(
        (period + whole).astype("datetime64[D]"),
        *np.array([f"{FIRST_YEAR}", f"{LAST_YEAR + 1}"], "datetime64[D]"),
    )
    time = int(day.astype(np.int64)) * DAY + clock.since_midnight
    if clock.offset and not utc:
        raise DataError(
            f"{setting} has a zone, but the timestamps have none. Drop it, or set --data.timezone."
        )
    if clock.offset is None and timezone:
        time = int(to_utc(np.array([time]), zone_setting(timezone), lambda _: setting)[0])
    return time - (clock.offset or 0) - whole
