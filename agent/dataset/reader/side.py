"""Side files: timestamped rows of the user's own numbers, which need no prices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.reader.columns import named_column
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.extras import NOT_A_FEATURE, feature_values, is_missing
from agent.dataset.reader.numbers import decimal_mark, garbled, to_floats
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.sources import Loader
from agent.dataset.reader.symbols import named_symbol_column, symbols_in
from agent.dataset.reader.table import Column, Log, SourceTable, by_layout, matches
from agent.dataset.reader.timeline import find_timeline
from agent.dataset.reader.timestamps import Timestamps, read_timestamps
from agent.dataset.reader.words import fold
from agent.dataset.releases import KNOWN_AT, plain_name, tells_release
from agent.errors import DataError

_ADVICE = (
    "Give it a column of dates as YYYY-MM-DD, with the last day of each year, month or week: 2023-01-31 for "
    "January 2023. --data.time_format helps only if the bars are written the same way."
)
_ANSWERS = ("day_first", "decimal", "timezone", "time_format", "encoding")


class Release(NamedTuple):
    """When each row came out, as one column tells it: in nanoseconds, or `NO_TIME` where the cell is empty.

    time: in UTC if `utc`, else as written. dated: the rows that give only a date, which stand at its end.
    """

    column: str
    time: Ints
    utc: bool
    dated: Mask


@dataclass(frozen=True, eq=False)
class SideFile:
    """Rows by ascending `time`, which may repeat: nanoseconds, in UTC if `utc`, else as written.

    dated: those are dates, with no time of day. header: the names of all its columns.
    columns: those wanted that the file has, NaN where missing. labels: each one's name in the file.
    offered: the names of its columns of values. guesses: the warnings that a setting might answer.
    releases: when the rows came out; the latest holds. by_release: `time` is itself a release date.
    origins: see `SourceTable`.
    """

    name: str
    time: Ints
    origins: Ints
    utc: bool
    dated: bool
    header: list[str]
    releases: list[Release]
    by_release: bool
    symbols: NDArray[np.str_] | None
    columns: dict[str, Floats]
    labels: dict[str, str]
    offered: list[str]
    guesses: list[str]
    warnings: list[str]

    @cached_property
    def rows_by_symbol(self) -> dict[str, Ints]:
        """A file without symbols has one, which is empty."""
        if self.symbols is None:
            return {"": np.arange(len(self.time))}
        names, index = np.unique(self.symbols, return_inverse=True)
        groups = np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])
        return dict(zip(names.tolist(), groups, strict=True))


def read_side_file(source: Any, names: Sequence[str], options: ReadOptions | None = None) -> SideFile:
    """The columns `names` of a file or DataFrame.

    It may be written otherwise than the bars, so their `options` count only where it leaves a question open:
    the fewest of them are taken with which it reads without a guess.
    """
    options = options or ReadOptions()
    answers = {key: value for key in _ANSWERS if (value := getattr(options, key)) is not None}
    tries = [keys for count in range(len(answers) + 1) for keys in combinations(answers, count)]
    if options.encoding and not all(name.isascii() for name in names):  # a wrong guess would hide them
        tries = [keys for keys in tries if "encoding" in keys]
    found, errors = [], []
    for keys in tries:
        taken = ReadOptions(join_as_written=options.join_as_written, **{key: answers[key] for key in keys})
        try:
            found.append(_read(source, names, taken))
        except DataError as error:
            errors.append(error)
        if found and not found[-1].guesses:
            break
    if not found:
        raise errors[0]
    return min(found, key=lambda file: len(file.guesses))


def read_releases(source: Any, options: ReadOptions) -> list[SideFile]:
    """Of a source that is read as prices are, those tables that may say when their rows came out."""
    log = Log()
    options = ReadOptions(day_first=options.day_first, join_as_written=options.join_as_written)
    name, tables = Loader(options, log).read(source)
    return [
        _side_file(table, (), options, log)
        for table in by_layout(tables, name)
        if any(tells_release(plain_name(column.name)) for column in table.columns)
    ]


def _read(source: Any, names: Sequence[str], options: ReadOptions) -> SideFile:
    log = Log()
    name, tables = Loader(options, log).read(source)
    for problem in log.unread.values():
        raise DataError(problem)
    table, *others = by_layout(tables, name)
    if others:
        raise DataError(f"The files in {name} do not all have the same columns. Give them one by one.")
    return _side_file(table, names, options, log)


def _side_file(table: SourceTable, names: Sequence[str], options: ReadOptions, log: Log) -> SideFile:
    notes = Log()
    wanted = {name: named_column(table, name, "features") for name in names if _has(table, name)}
    told = _release_columns(table, [c for c in table.columns if c not in wanted.values()], options, log)
    apart = [
        *told,
        *wanted.values(),
        *(c for c in table.columns if told and plain_name(c.name) == "realtimeend"),
    ]
    rest = replace(table, columns=[column for column in table.columns if column not in apart])
    try:
        timeline = find_timeline(rest, options, log, _ADVICE)
        timestamps, dates, taken = timeline.timestamps, timeline.columns[0], timeline.taken
    except DataError:
        if not told or any(matches(c.text(), r"\d[-/.]\d+[-/.]\d").any() for c in rest.columns):
            raise
        (dates, timestamps), taken = next(iter(told.items())), frozenset()
    columns = {name: _numbers(column, table, options, log) for name, column in wanted.items()}
    filled = np.any([~np.isnan(values) for values in columns.values()], axis=0)
    table.refuse(filled & ~timestamps.valid, dates, "is not a timestamp like the others.", log)
    order = np.flatnonzero(timestamps.valid)
    order = order[np.argsort(timestamps.time[order], kind="stable")]
    releases = []
    for column, own in told.items():
        if plain_name(column.name) != KNOWN_AT and _is_download_date(own, timestamps):
            notes.warn(
                f"In {table.name}, {column.label} is the same in every row, as the date of a download is, so "
                "it does not say when each came out. Fetch all its releases, or set --data.join_delay."
            )
        else:
            releases.append(_release(column, own, order, options.join_as_written))
    if zone := next((own.unread_zone for own in told.values() or [timestamps] if own.unread_zone), ""):
        notes.warn(
            f"The timestamps of {table.name} name the zone {zone}, which is not read, so they take the "
            "bars' zone. If that is another, rows may be seen early. Give each its offset, such as -05:00."
        )
    symbol = named_symbol_column(rest)
    texts, index = symbols_in(symbol) if symbol else ([], order)
    unoffered = [symbol, *(column for column in apart if column not in wanted.values())]
    return SideFile(
        name=table.name,
        time=timestamps.time[order],
        origins=table.origins[order],
        utc=timestamps.utc,
        dated=not (timestamps.time[order] % DAY).any(),
        header=[column.label for column in table.columns],
        releases=releases,
        by_release=dates in told and plain_name(dates.name) != KNOWN_AT,
        symbols=np.array(texts)[index[order]] if symbol else None,
        columns={name: values[order] for name, values in columns.items()},
        labels={name: column.label for name, column in wanted.items()},
        offered=[c.label for c in table.columns if c.number not in taken and c not in unoffered],
        guesses=log.warnings,
        warnings=log.warnings + notes.warnings,
    )


def _has(table: SourceTable, name: str) -> bool:
    return any(fold(name.strip()) in (fold(c.name).strip("<>"), fold(c.label)) for c in table.columns)


def _release_columns(
    table: SourceTable, columns: list[Column], options: ReadOptions, log: Log
) -> dict[Column, Timestamps]:
    """Those that say when each row came out, with their timestamps. `known_at` outranks all the others."""
    stated = [column for column in columns if plain_name(column.name) == KNOWN_AT][:1]
    named = [] if options.join_as_written else [c for c in columns if tells_release(plain_name(c.name))]
    # A time of day in a column of its own is passed over, which only makes the row count later.
    clocks = [c for c in named if matches(c.text(), r"^\d\d?:\d\d").any()]
    found = {}
    for column in stated or [column for column in named if column not in clocks]:
        timestamps = read_timestamps([column], options, lambda row: log.where(table.origins[row]))
        if stated or timestamps.valid.any():  # or else it is a flag, or a release's number
            table.refuse(~timestamps.valid & ~is_missing(column), column, "is not a date or a time.", log)
            found[column] = timestamps
            if timestamps.warning:
                log.warn(timestamps.warning)
    return found


def _is_download_date(release: Timestamps, own: Timestamps) -> bool:
    """FRED gives the day of the request as every row's `realtime_start`, unless it is asked for vintages."""
    told, dates = (np.unique(timestamps.time[timestamps.valid]) for timestamps in (release, own))
    return bool(len(told) == 1 and release.valid[own.valid].all() and len(dates) > 2 and told[0] >= dates[-1])


def _release(column: Column, timestamps: Timestamps, order: Ints, as_written: bool) -> Release:
    """A plain date is a time that nobody knew, so it stands for the end of its day.

    Spreadsheets and data frames write a date as its midnight, so a column of midnights holds dates too.
    """
    timed = matches(column.text(), r"\d:\d\d|(?i:\d ?[ap]m)")
    dated = timestamps.valid & ~timed & timed.any()
    if (
        not as_written
        and not (timestamps.time[timestamps.valid] % DAY).any()
        and not (timestamps.utc and timed.any())
    ):
        dated = timestamps.valid
    return Release(column.label, (timestamps.time + DAY * dated)[order], timestamps.utc, dated[order])


def _numbers(column: Column, table: SourceTable, options: ReadOptions, log: Log) -> Floats:
    numbers = to_floats(column, decimal_mark([column], table, options, log))
    table.refuse(garbled(column, numbers), column, "is not a number. Correct or empty the cell.", log)
    numbers, bad = feature_values(column, numbers)
    table.refuse(bad, column, NOT_A_FEATURE, log)
    return numbers
