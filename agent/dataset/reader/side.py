"""Side files: stamped rows of the user's own numbers, which need no prices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Floats, Ints
from agent.dataset.phrases import plural
from agent.dataset.reader.columns import named_column
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.extras import NOT_A_FEATURE, feature_values, is_missing
from agent.dataset.reader.numbers import decimal_mark, garbled, to_floats
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.sources import Loader
from agent.dataset.reader.stamps import Stamps, read_stamps
from agent.dataset.reader.symbols import named_symbol_column, symbols_in
from agent.dataset.reader.table import Column, Log, Table, by_layout, matches
from agent.dataset.reader.timeline import ADVICE, find_timeline
from agent.dataset.reader.words import fold, words_of
from agent.errors import DataError

_ADVICE = (
    "Give it a column of dates as YYYY-MM-DD, with the last day of each year, month or week: 2023-01-31 for "
    "January 2023. --data.time_format helps only if the bars are written the same way."
)


class Stamped(NamedTuple):
    """time: nanoseconds, in UTC if `utc`, else as written. dated: they are dates, with no time of day."""

    time: Ints
    utc: bool
    dated: bool


@dataclass(frozen=True, eq=False)
class SideFile:
    """Rows by ascending `time`, which may repeat. `time`, `utc` and `dated` are as in `Stamped`.

    known_at: `NO_TIME` where its cell is empty. columns: those wanted that the file has, NaN where missing.
    offered: the names of all its columns of values.
    """

    name: str
    time: Ints
    utc: bool
    dated: bool
    known_at: Stamped | None
    symbols: NDArray[np.str_] | None
    columns: dict[str, Floats]
    offered: list[str]
    warnings: list[str]


def read_side_file(source: Any, names: Sequence[str], options: ReadOptions | None = None) -> SideFile:
    """The columns `names` of a file or DataFrame.

    It may be written otherwise than the bars, so their `options` count only where it leaves a question open.
    """
    options = options or ReadOptions()
    keys = ("day_first", "decimal", "timezone", "time_format", "encoding")
    answers = {key: value for key in keys if (value := getattr(options, key)) is not None}
    if options.encoding and not all(name.isascii() for name in names):  # a wrong guess would hide them
        return _read(source, names, ReadOptions(**answers))
    try:
        found = _read(source, names, ReadOptions())
        doubts = " ".join(found.warnings)
    except DataError as error:
        if not any(f"--data.{key}" in str(error) for key in answers):
            raise
        doubts = str(error)
    asked = {key: value for key, value in answers.items() if f"--data.{key}" in doubts}
    return _read(source, names, ReadOptions(**asked)) if asked else found


def _read(source: Any, names: Sequence[str], options: ReadOptions) -> SideFile:
    log = Log()
    name, tables = Loader(options, log).read(source)
    for problem in log.unread.values():
        raise DataError(problem)
    table, *others = by_layout(tables, name)
    if others:
        raise DataError(f"The files in {name} do not all have the same columns. Give them one by one.")
    known = next((c for c in table.columns if "".join(words_of(c.name)) == "knownat"), None)
    wanted = {name: named_column(table, name, "features") for name in names if _has(table, name)}
    rest = replace(table, columns=[c for c in table.columns if c is not known and c not in wanted.values()])
    try:
        timeline = find_timeline(rest, options, log)
        stamps, dates, taken = timeline.stamps, timeline.columns[0], timeline.taken
    except DataError as error:
        if known is None or any(matches(c.text(), r"\d[-/.]\d+[-/.]\d").any() for c in rest.columns):
            raise DataError(str(error).replace(ADVICE, _ADVICE)) from None
        stamps, dates, taken = _stamps(known, table, options, log), known, frozenset()
    columns = {name: _numbers(column, table, options, log) for name, column in wanted.items()}
    filled = np.any([~np.isnan(values) for values in columns.values()], axis=0)
    table.refuse(filled & ~stamps.valid, dates, "is not a stamp like the others.", log)
    order = np.flatnonzero(stamps.valid)
    order = order[np.argsort(stamps.time[order], kind="stable")]
    told = _known_at(known, table, options, log) if known else None
    if zone := (told or stamps).unread_zone:
        log.warn(
            f"The stamps of {table.name} name the zone {zone}, which is not read, so they take the "
            "bars' zone. If that is another, rows may be seen early. Give each its offset, such as -05:00."
        )
    symbol = named_symbol_column(rest)
    texts, index = symbols_in(symbol) if symbol else ([], order)
    return SideFile(
        table.name,
        *_stamped(stamps, order),
        known_at=_stamped(told, order) if told else None,
        symbols=np.array(texts)[index[order]] if symbol else None,
        columns={name: values[order] for name, values in columns.items()},
        offered=[c.label for c in table.columns if c.number not in taken and c not in (known, symbol)],
        warnings=log.warnings,
    )


def _has(table: Table, name: str) -> bool:
    return any(fold(name.strip()) in (fold(c.name).strip("<>"), fold(c.label)) for c in table.columns)


def _stamps(column: Column, table: Table, options: ReadOptions, log: Log) -> Stamps:
    stamps = read_stamps([column], options, lambda row: log.where(table.origins[row]))
    table.refuse(~stamps.valid & ~is_missing(column), column, "is not a date or a time.", log)
    if stamps.warning:
        log.warn(stamps.warning)
    return stamps


def _known_at(column: Column, table: Table, options: ReadOptions, log: Log) -> Stamps:
    """Beside times, a plain date is a time that nobody knew, so it stands for the end of its day."""
    stamps = _stamps(column, table, options, log)
    timed = matches(column.text(), r"\d:\d\d|(?i:\d ?[ap]m)")
    if timed.any() and (plain := stamps.valid & ~timed).any():
        log.warn(
            f"In {table.name}, known_at has no time of day in {plural(int(plain.sum()), 'row')}, first at "
            f"{log.where(table.origins[plain.argmax()])}. Each counts from the end of its date."
        )
        return replace(stamps, time=stamps.time + DAY * plain)
    return stamps


def _stamped(stamps: Stamps, order: Ints) -> Stamped:
    return Stamped(stamps.time[order], stamps.utc, not (stamps.time[stamps.valid] % DAY).any())


def _numbers(column: Column, table: Table, options: ReadOptions, log: Log) -> Floats:
    numbers = to_floats(column, decimal_mark([column], table, options, log))
    table.refuse(garbled(column, numbers), column, "is not a number. Correct or empty the cell.", log)
    numbers, bad = feature_values(column, numbers)
    table.refuse(bad, column, NOT_A_FEATURE, log)
    return numbers
