"""One timestamp for each trading day, week or month, where instruments write theirs differently."""

import numpy as np

from agent.dataset.bars import Bars, Floats, Ints
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.table import Log

_SATURDAY, _SUNDAY = 5, 6
_HALF_HOUR, _FARTHEST_EAST = DAY // 48, 14 * DAY // 24
_CLEAR = 3  # standard errors


def _weekday(days: Ints) -> Ints:
    return (days + 3) % 7


def trading_days(bars: Bars, written: Floats | None) -> Ints:
    """Each bar's date, in days since 1970. written: the dates on the timestamps' own clock, if known.

    Local midnight east of Greenwich falls on the day before in UTC, and so a week's first bar on a Sunday.
    """
    days, clock = np.divmod(bars.time, DAY)
    if written is not None and not np.isnan(written).any() and (written != days).any():
        return written.astype(np.int64)
    late = (clock >= DAY - _FARTHEST_EAST) & (clock % _HALF_HOUR == 0)
    if not (bars.utc and late.any()) or np.diff(bars.time).min(initial=DAY) < DAY * 3 // 4:
        return days
    weekends = [(_weekday(each) >= _SATURDAY).sum() for each in (days, days + late)]
    return days + late if weekends[1] < 0.6 * weekends[0] else days


def common_timestamps(instruments: list[Bars], days: list[Ints], log: Log) -> list[Ints]:
    """Each instrument's timestamps, alike for the bars of one period. days: their `trading_days`."""
    times = [bars.time for bars in instruments]
    sizes = [np.median(np.diff(time[:200])) / DAY if len(time) > 1 else np.nan for time in times]
    size = np.nanmedian(sizes) if not np.isnan(sizes).all() else 0.0
    alike = [k for k, own in enumerate(sizes) if not abs(own / size - 1) > 0.4] if size > 0.9 else []
    if len(alike) < 2:
        return times
    if size < 1.5:
        unit, periods = "day", [days[k] for k in alike]
        shifted = any((days[k] != times[k] // DAY).any() for k in alike)
        differ = shifted and len(np.unique(np.concatenate([times[k] for k in alike]))) > len(
            np.unique(np.concatenate(periods))
        )
    elif 6 < size < 8:
        unit, periods = "week", _weeks([instruments[k] for k in alike], [days[k] for k in alike])
        differ = len({np.bincount(_weekday(times[k] // DAY)).argmax() for k in alike}) > 1
    elif 27 < size < 32:
        unit, periods = "month", [days[k].view("M8[D]").astype("M8[M]").view(np.int64) for k in alike]
        starts = (month.view("M8[M]").astype("M8[D]").view(np.int64) for month in periods)
        differ = np.ptp([np.median(days[k] - start) for k, start in zip(alike, starts, strict=True)]) > 4
    else:
        return times
    if not differ:
        return times
    calendar, index = np.unique(np.concatenate(periods), return_inverse=True)
    common = np.full(len(calendar), np.iinfo(np.int64).min)
    np.maximum.at(common, index, DAY * np.concatenate([days[k] for k in alike]))
    for k, own in zip(alike, periods, strict=True):
        # Of two bars in one period, such as a last one that is unfinished, the first keeps its date.
        moved = np.where(np.append(np.diff(own) > 0, True), common[calendar.searchsorted(own)], DAY * days[k])
        times[k] = moved if (np.diff(moved) > 0).all() else times[k]
    log.warn(f"The instruments date a {unit}'s bar differently. Bars of one {unit} were given one timestamp.")
    return times


def _weeks(instruments: list[Bars], days: list[Ints]) -> list[Ints]:
    """Weeks from Monday. A Sunday ends its week, unless the returns show that it begins the next."""
    weeks = [(own + 3) // 7 for own in days]
    sundays = np.array([np.bincount(_weekday(own)).argmax() == _SUNDAY for own in days])
    if sundays.all() or not sundays.any():
        return weeks
    first = min(own[0] for own in weeks)
    signs = np.zeros((2, max(own[-1] for own in weeks) - first + 1))
    for bars, own, sunday in zip(instruments, weeks, sundays, strict=True):
        signs[int(sunday), own[1:] - first] += np.sign(np.diff(bars.close))
    lead = signs[1, :-1] * (signs[0, 1:] - signs[0, :-1])
    begins = lead.sum() > _CLEAR * np.linalg.norm(lead)
    return [own + (sunday and begins) for own, sunday in zip(weeks, sundays, strict=True)]
