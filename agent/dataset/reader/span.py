"""The range of dates that `data.start` and `data.end` keep."""

import re

import numpy as np

from agent.dataset.bars import Mask, iso_stamps
from agent.dataset.reader.dates import DAY, FIRST_YEAR, LAST_YEAR, parse_clock
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.stamps import Stamps
from agent.dataset.reader.table import Log
from agent.dataset.reader.zones import to_utc, zone_setting
from agent.errors import DataError, SettingsError

_BOUND = re.compile(r"(\d{4})(?:[-/.]?(\d\d)(?:[-/.]?(\d\d)(?:[T ](\d.*))?)?)?", re.ASCII)


def in_span(stamps: Stamps, options: ReadOptions, log: Log) -> Mask:
    """The valid stamps from the start to the end, both included."""
    start, end = _bound("start", stamps.utc, options), _bound("end", stamps.utc, options)
    if start is not None and end is not None and start > end:
        raise SettingsError(f"data.start ({options.start}) lies after data.end ({options.end}).")
    keep = stamps.valid
    if start is not None:
        keep &= stamps.time >= start
    if end is not None:
        keep &= stamps.time <= end
    if not keep.any():
        time = stamps.time[stamps.valid]
        log.unwanted += iso_stamps(np.array([time.min(), time.max()]), stamps.utc).tolist()
    return keep


def _bound(setting: str, utc: bool, options: ReadOptions) -> int | None:
    text = getattr(options, setting)
    return moment_of(f"data.{setting}", text, utc, options.timezone, last=setting == "end") if text else None


def moment_of(setting: str, text: str, utc: bool, timezone: str | None, last: bool = False) -> int:
    """A setting's date or time, as the stamps count. A period gives its first moment, or its `last`."""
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
    moment = int(day.astype(np.int64)) * DAY + clock.since_midnight
    if clock.offset and not utc:
        raise DataError(f"{setting} has a zone, but the stamps have none. Drop it, or set --data.timezone.")
    if clock.offset is None and timezone:
        moment = int(to_utc(np.array([moment]), zone_setting(timezone), lambda _: setting)[0])
    return moment - (clock.offset or 0) - whole
