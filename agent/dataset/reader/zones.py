"""Local clock time as UTC."""

from collections.abc import Callable
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from agent.dataset.bars import Ints
from agent.dataset.reader.dates import parse_offset
from agent.errors import DataError, SettingsError

NO_TIME = np.iinfo(np.int64).min  # what NumPy and pandas store for NaT


def find_zone(name: str) -> ZoneInfo | int | None:
    """A zone by its name, or a fixed offset in nanoseconds."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return parse_offset(name)


def zone_setting(name: str) -> ZoneInfo | int:
    zone = find_zone(name)
    if zone is None:
        raise SettingsError(
            f"data.timezone: there is no zone {name!r}. Give one like America/New_York or +02:00."
        )
    return zone


def timestamp_in_utc(local: int, zone: str, label: str) -> int:
    """One timestamp of `data.timezone`, in nanoseconds. One in autumn's repeated hour is unclear."""
    first, again = to_utc(np.array([local, local]), zone_setting(zone), lambda _: label)
    if first != again:
        raise DataError(f"{label}: the clocks change in {zone} then. Give this timestamp its UTC offset.")
    return int(first)


def to_local(time: Ints, zone: ZoneInfo | int) -> Ints:
    """Timestamps in UTC, as the zone's clocks show them."""
    if isinstance(zone, int):
        return time + zone
    return pd.DatetimeIndex(time.view("datetime64[ns]"), tz="UTC").tz_convert(zone).tz_localize(None).asi8


def to_utc(local: Ints, zone: ZoneInfo | int, where: Callable[[int], str]) -> Ints:
    """In autumn's repeated hour, a timestamp is the later one if the clock has already been that far."""
    if isinstance(zone, int):
        return local - zone
    index = pd.DatetimeIndex(local.view("datetime64[ns]"))
    both = [
        index.tz_localize(zone, ambiguous=np.full(len(local), dst), nonexistent="NaT").asi8
        for dst in (True, False)
    ]
    early, late = np.minimum(*both), np.maximum(*both)
    if (early == NO_TIME).any():
        row = int(np.argmax(early == NO_TIME))
        raise DataError(
            f"{where(row)}: {index[row]} does not exist in {zone}, where the clocks change then. "
            "The timestamps must be in another zone (--data.timezone)."
        )
    rows = np.flatnonzero(early != late)[:: 1 if not len(local) or local[0] <= local[-1] else -1]
    years = index[rows].year.to_numpy()
    for year in np.unique(years):
        hour = rows[years == year]
        again = hour[1:][local[hour[1:]] <= np.maximum.accumulate(local[hour])[:-1]]
        early[again] = late[again]
    return early
