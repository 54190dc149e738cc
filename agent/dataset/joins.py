"""Side files, joined to bars as of the time at which each of their rows was known."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from agent.dataset.bars import NS_PER_SECOND, Floats, Ints, Mask, iso_timestamps
from agent.dataset.delays import DAY, Delay, parse_delay, spacing
from agent.dataset.phrases import duration, plural
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.side import SideFile, read_side_file
from agent.dataset.reader.table import listed
from agent.dataset.reader.zones import NO_TIME, zone_setting
from agent.dataset.releases import ReleaseSchedule, fred_schedule
from agent.errors import DataError, SettingsError

Warn = Callable[[str], None]
HOUR = 3600 * NS_PER_SECOND
FRED_HOUR = 22  # in UTC. Its releases come at 16:15 in New York, which is the next day in Asia
SLOWER, SLOW_RUN = 3, 6  # times the file's spacing, for so many steps in a row


@dataclass(frozen=True, eq=False)
class BarTimes:
    """The bars' timestamps, and their zone: `data.timezone`, or else each one's written offset, in ns."""

    time: Ints
    utc: bool
    zone: str | None = None
    offsets: Ints | None = None

    def read(self, local: Ints) -> Ints:
        """Timestamps without a zone, as the bars count time. Where the clocks change, the later one holds."""
        if self.utc and self.zone:
            zone = zone_setting(self.zone)
            if isinstance(zone, int):
                return local - zone
            index = pd.DatetimeIndex(local.view("datetime64[ns]"))
            readings = [
                index.tz_localize(
                    zone, ambiguous=np.full(len(local), dst), nonexistent=pd.Timedelta(HOUR)
                ).asi8
                for dst in (True, False)
            ]
            return np.maximum(*readings)
        if self.offsets is None:
            return local
        shown = np.minimum.accumulate((self.time + self.offsets)[::-1])[::-1]
        after = np.searchsorted(shown, local, "right")
        before, after = np.maximum(after - 1, 0), np.minimum(after, len(shown) - 1)
        exact = self.time[before] + self.offsets[before] == local
        return local - np.minimum(self.offsets[before], self.offsets[np.where(exact, before, after)])

    def reader(self, zoned: bool, file: str) -> Callable[[Ints], Ints]:
        """What turns a file's timestamps, with a zone or without, into the bars' time."""
        if zoned and not self.utc:
            raise DataError(
                f"The timestamps of {file} have a zone, and the bars' have none, so they cannot be "
                "lined up. Set --data.timezone to the bars' zone."
            )
        return (lambda time: time) if zoned else self.read

    def releases(self, file: SideFile, rows: Ints) -> Ints:
        """When these rows came out, as the bars count time, or `NO_TIME` where no column says."""
        known = np.full(len(rows), NO_TIME)
        for release in file.releases:
            if (told := release.time[rows] != NO_TIME).any():
                times = self.reader(release.utc, file.name)(release.time[rows[told]])
                known[told] = np.maximum(known[told], times)
        return known


@dataclass(frozen=True, eq=False)
class _Series:
    """One column: `values[k]` holds from `known[k]` on. pause: the longest wait for a row that is usual."""

    known: Ints
    values: Floats
    pause: int

    def as_of(self, time: Ints) -> Floats:
        row = np.searchsorted(self.known, time, "right") - 1
        return np.where(row >= 0, self.values[row], np.nan) if len(self.known) else np.full(len(time), np.nan)


@dataclass(frozen=True, eq=False)
class _Side:
    """A side file. given: its `data.join_delay`. as_written: `data.join_as_written`."""

    file: SideFile
    given: Delay | None
    as_written: bool

    @cached_property
    def spacing(self) -> Delay | None:
        steps = np.concatenate([np.diff(self.file.time[rows]) for rows in self.file.rows_by_symbol.values()])
        return spacing(steps[steps > 0]) if steps.any() else None

    @cached_property
    def counts_from_midnight(self) -> bool:
        """Whether a plain date may be taken for a time. A column of times stores one as its midnight."""
        if not self.file.releases:
            return self.file.dated and self.given == Delay()
        midnights = [
            told.time[(told.time != NO_TIME) & ~told.dated] % DAY == 0 for told in self.file.releases
        ]
        slow = self.spacing is None or self.spacing.rough_ns >= DAY
        return any(each.any() and (slow or each.all()) for each in midnights)

    @cached_property
    def schedules(self) -> dict[str, ReleaseSchedule]:
        """For each daily series of FRED's whose time of release nothing else gives."""
        file = self.file
        if self.as_written or self.given is not None or not file.dated or self.spacing != Delay(days=1):
            return {}
        stem = os.path.basename(file.name)
        found = {name: fred_schedule(label, file.header, stem) for name, label in file.labels.items()}
        return {name: schedule for name, schedule in found.items() if schedule}

    def is_slower(self, name: str, usual: int) -> bool:
        """Whether a column keeps a pace of its own, as a monthly figure does in a table of daily ones."""
        filled = ~np.isnan(self.file.columns[name])
        steps = (np.diff(self.file.time[rows[filled[rows]]]) for rows in self.file.rows_by_symbol.values())
        return any(b"\1" * SLOW_RUN in (each > SLOWER * usual).tobytes() for each in steps)

    def rows_of(self, symbol: str, pooled: bool, warn: Warn) -> Ints:
        groups, name = self.file.rows_by_symbol, self.file.name
        alike = [symbol] if symbol in groups else [s for s in groups if s.casefold() == symbol.casefold()]
        if len(alike) == 1 or list(groups) == [""]:
            return groups[alike[0] if alike else ""]
        if pooled:
            return np.zeros(0, np.int64)
        if len(groups) > 1:
            raise DataError(
                f"{name} has rows of {listed(groups)}, and none of {symbol!r}, which the bars are. Give the "
                "bars a symbol column, or name their file after the symbol."
            )
        warn(f"{name} has rows of {listed(groups)} alone, which the bars do not name. All were joined.")
        return next(iter(groups.values()))

    def series(self, rows: Ints, clock: BarTimes) -> dict[str, _Series]:
        """A late revision of an older row does not replace a newer row."""
        timed, found = {}, {}
        for name, column in self.file.columns.items():
            if (schedule := self.schedules.get(name)) not in timed:
                timed[schedule] = self._known(rows, clock, schedule)
            known = timed[schedule]
            order = np.argsort(known, kind="stable")
            kept = order[~np.isnan(column[rows[order]])]
            timestamps = self.file.time[rows[kept]]
            kept = kept[timestamps >= np.maximum.accumulate(timestamps)]
            steps, values = np.diff(known[kept]), column[rows[kept]]
            clash = (steps == 0) & (np.diff(self.file.time[rows[kept]]) == 0) & (np.diff(values) != 0)
            if clash.any():
                timestamp = iso_timestamps(self.file.time[rows[kept[1:][clash][:1]]], self.file.utc)[0]
                raise DataError(
                    f"{self.file.name} has two values of {name!r} at {timestamp}. Tell instruments apart by "
                    "a column named symbol, and revisions by one named known_at."
                )
            pause = int(1.5 * np.quantile(steps, 0.99)) if len(steps) else 0
            found[name] = _Series(known[kept], values, pause)
        return found

    def _known(self, rows: Ints, clock: BarTimes, schedule: ReleaseSchedule | None) -> Ints:
        """When each row was known, as the bars count time."""
        known = clock.releases(self.file, rows)
        # A delay counts from a release date too, if the file has no other dates.
        due = (known == NO_TIME) | (self.file.by_release and self.given is not None)
        if due.any():
            known[due] = np.maximum(known[due], self._due(self.file.time[rows[due]], clock, schedule))
        return known

    def _due(self, time: Ints, clock: BarTimes, schedule: ReleaseSchedule | None) -> Ints:
        """When rows with these timestamps are known, where no column says so."""
        read = clock.reader(self.file.utc, self.file.name)
        if schedule:
            dates = schedule.release_dates(time)
            return np.maximum(read(dates + DAY), dates + FRED_HOUR * HOUR * clock.utc)
        delay = self.spacing if self.given is None else self.given
        if delay is None:
            raise DataError(
                f"{self.file.name} has only one timestamp, so its spacing is unknown. Set --data.join_delay."
            )
        due = delay.on_calendar(time)
        known = read(due) + delay.ns
        if not self.file.dated:  # on the short day of spring, a day is still 24 hours
            known = np.maximum(known, read(time) + due - time + delay.ns)
        # The hour that autumn repeats is written twice, and the first time was an hour earlier.
        known[:-1][(np.diff(time) == 0) & (read(time) - read(time - HOUR) > HOUR)[:-1]] -= HOUR
        return known


@dataclass(eq=False)
class Sides:
    """The files of `data.join`. names: the features that come from them, and the file that has each."""

    options: ReadOptions
    names: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _sides: list[_Side] = field(default_factory=list)
    _offered: list[str] = field(default_factory=list)
    _versions: list[tuple[int, int]] = field(default_factory=list)
    _cache: dict[object, dict[str, _Series]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._read()

    def offer(self) -> str:
        """For a message about a feature that no file has."""
        return f" The side files have {listed(self._offered)}." if self._offered else ""

    def join(
        self, clock: BarTimes, symbol: str, pooled: bool, warn: Warn, member: Mask | bool = True
    ) -> dict[str, Floats]:
        """Each of `names` as of each bar, or NaN before it was known.

        pooled: there are other instruments. member: the bars on which it may be held, and so needs a value.
        """
        joined, time = {}, clock.time
        for side in self._sides:
            file = side.file
            for name, series in self._series(side, clock, symbol, pooled, warn).items():
                joined[name] = series.as_of(time)
                if not len(series.known) or series.known[0] > time[-1]:
                    if not pooled:
                        raise DataError(f"No value of {name!r} in {file.name} was known by the last bar.")
                elif ((overdue := time > series.known[-1] + series.pause) & member).any():
                    last, stale = iso_timestamps(series.known[-1:], clock.utc)[0], int(overdue.sum())
                    warn(
                        f"The side file {file.name} ends early: its last value of {name!r} was known at "
                        f"{last}, and is overdue in the last {plural(stale, 'bar')}, where it still stands."
                    )
            if side.counts_from_midnight and len(time) > 1 and np.diff(time).min() < DAY / 2:
                what = (
                    f"{file.releases[0].column} has rows with"
                    if file.releases
                    else "the delay is 0 and the timestamps have"
                )
                warn(
                    f"In {file.name}, {what} no time of day, so each counts from the first bar of "
                    "that date. If it came out later in the day, add the time."
                )
        return joined

    def at(
        self, clock: BarTimes, symbol: str, pooled: bool, warn: Warn, member: bool = True
    ) -> dict[str, float]:
        """`join` for one live bar. A file that has changed is read again. A feature not yet known is 0."""
        if self._versions != self._on_disk():
            self._read()
        return {
            name: float(np.nan_to_num(values[-1]) if name in self.options.features else values[-1])
            for name, values in self.join(clock, symbol, pooled, warn, member).items()
        }

    def _series(
        self, side: _Side, clock: BarTimes, symbol: str, pooled: bool, warn: Warn
    ) -> dict[str, _Series]:
        offsets = (0,) if clock.offsets is None else (clock.offsets.min(), clock.offsets.max())
        if offsets[0] != offsets[-1]:
            return side.series(side.rows_of(symbol, pooled, warn), clock)
        key = (side, "" if side.file.symbols is None else symbol, pooled, clock.utc, offsets[0])
        if key not in self._cache:
            self._cache[key] = side.series(side.rows_of(symbol, pooled, warn), clock)
        return self._cache[key]

    def _on_disk(self) -> list[tuple[int, int]]:
        found = [os.stat(path) for path in self.options.join if os.path.exists(path)]
        return [(status.st_mtime_ns, status.st_size) for status in found]

    def _read(self) -> None:
        options, versions = self.options, self._on_disk()
        sides, names, warnings, offered = [], dict[str, str](), [], list[str]()
        for path, delay in zip(
            options.join, options.join_delay or ["auto"] * len(options.join), strict=False
        ):
            file = read_side_file(path, options.columns, options)
            side = _Side(file, parse_delay(delay), options.join_as_written)
            offered += file.offered
            if not file.columns:
                warnings.append(
                    f"Nothing of {file.name} is used: name its columns in --data.features "
                    f"({listed(file.offered)})."
                )
                continue
            for name in file.columns:
                if name in names:
                    raise DataError(f"{names[name]} and {file.name} both have a column {name!r}. Rename one.")
                names[name] = file.name
            warnings += file.warnings + _cautions(side, delay)
            sides.append(side)
        self._sides, self.names, self.warnings, self._offered = sides, names, warnings, offered
        self._versions, self._cache = versions, {}


def _cautions(side: _Side, delay: str) -> list[str]:
    file, usual = side.file, side.spacing.rough_ns if side.spacing else 0
    if delay.strip().endswith("m") and usual > 20 * DAY:
        raise SettingsError(f"data.join_delay={delay} could be minutes or months. Write min or mo.")
    if file.releases:
        column, dated = file.releases[0].column, file.releases[0].dated
        empty = int(np.all([told.time == NO_TIME for told in file.releases], axis=0).sum())
        mixed = 0 < dated.sum() < (file.releases[0].time != NO_TIME).sum()
        return [
            f"In {file.name}, {column} is empty in {plural(empty, 'row')}, where the delay holds instead."
        ] * bool(empty) + [
            f"In {file.name}, {column} has no time of day in {plural(int(dated.sum()), 'row')}. Each counts "
            "from the end of its date."
        ] * bool(mixed)
    if side.given is not None:
        timestamps = file.time.view("datetime64[ns]")
        firsts = (timestamps.astype("datetime64[M]") == timestamps).all()
        return [
            f"The rows of {file.name} are dated on the first day of periods of about "
            f"{duration(usual / NS_PER_SECOND)}, and data.join_delay={delay} counts from that day. If a row "
            "describes its period, it is seen before the period has ended: give a longer delay."
        ] * bool(firsts and side.given.rough_ns < usual)
    if usual <= DAY:
        return [
            f"In {file.name}, {name!r} is far slower than the rows, at least for a stretch. Yet each "
            f"value is taken as known {duration(usual / NS_PER_SECOND)} after its timestamp. If it "
            "describes a longer period, it is seen early: set --data.join_delay, or add a known_at column."
            for name in file.columns
            if side.is_slower(name, usual)
        ] + [
            f"In {file.name}, {name!r} is taken for a series of FRED's, known from the end of "
            f"{schedule.in_words}. If you have it sooner, set --data.join_delay."
            for name, schedule in side.schedules.items()
        ]
    return [
        f"The rows of {file.name} are about {duration(usual / NS_PER_SECOND)} apart, and each is taken as "
        "known that long after its timestamp. Such figures come out late: set --data.join_delay to the time "
        "until release, such as 45d for a month dated on its first day, or add a known_at column."
    ]
