"""Choosing the bars' timestamps among those that a table offers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agent.dataset.reader import time_columns
from agent.dataset.reader.columns import named_column
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.table import Column, Log, SourceTable
from agent.dataset.reader.timestamps import Timestamps, Where, read_timestamps
from agent.dataset.reader.words import meaning, words_of
from agent.errors import DataError

_MAX_CANDIDATES = 12
_ADVICE = "Set --data.time_column to name the column, or --data.time_format to say how it is written."


@dataclass(frozen=True, eq=False)
class Timeline:
    """columns: those that the timestamps came from. taken: the numbers of all the columns that hold times."""

    columns: list[Column]
    timestamps: Timestamps
    taken: frozenset[int] = frozenset()

    @cached_property
    def order(self) -> tuple[int, bool]:
        """How many distinct timestamps there are, and whether they are in order, either way."""
        time = self.timestamps.time[self.timestamps.valid]
        steps = np.diff(time)
        ordered = bool((steps >= 0).all() or (steps <= 0).all())
        return 1 + int(np.count_nonzero(steps if ordered else np.diff(np.sort(time)))), ordered

    @cached_property
    def first(self) -> int:
        return int(self.timestamps.time[self.timestamps.valid].min())

    @property
    def sound(self) -> bool:
        """Whether these timestamps could be the bars' own."""
        related = not time_columns.is_unrelated(self.columns[0])
        return related and self.order[0] > 0.9 * self.timestamps.valid.sum()


def find_timeline(table: SourceTable, options: ReadOptions, log: Log, advice: str = _ADVICE) -> Timeline:
    """Those that the settings name, or else the best that can be read. advice: for a table with none."""
    found: list[Timeline] = []
    errors: list[DataError] = []
    tiers = [[_named(table, options.time_column)]] if options.time_column else time_columns.candidates(table)
    for tier in tiers:
        for columns in tier[:_MAX_CANDIDATES]:
            try:
                found += _attempt(columns, table, options, lambda row: log.where(table.origins[row]))
            except DataError as error:
                errors.append(error)
        if found or errors:
            break
    found = _agreeing(found)
    best = _best(found)
    if errors and (best is None or not _can_stand_in(best)):
        raise errors[0]
    if best is None:
        raise DataError(
            f"{_no_timestamps(table, [columns for tier in tiers for columns in tier], log)} {advice}"
        )
    if best.timestamps.warning:
        log.warn(best.timestamps.warning)
    return replace(best, taken=frozenset(column.number for each in found for column in each.columns))


def block_dates(table: SourceTable) -> dict[int, Column]:
    """Where each block of columns has its own dates: those of every column, by its number."""
    timely = [c for c in table.columns if meaning(c.name).role == "time" or not c.name]
    dates = [column for column in timely if _names_own_dates(column, table)] if len(timely) > 1 else []
    places = [date.number for date in dates]
    if len(dates) < 2 or 1 in np.diff(places):
        return {}
    numbers = [column.number for column in table.columns]
    on_the_right = places[0] > numbers[0] and places[-1] == numbers[-1]
    blocks = (
        np.searchsorted(places, numbers) if on_the_right else np.searchsorted(places, numbers, "right") - 1
    )
    return {number: dates[block] for number, block in zip(numbers, blocks, strict=True) if block >= 0}


def _names_own_dates(column: Column, table: SourceTable) -> bool:
    """`Date`, `Date.1` and `SPY_date` beside `SPY_close` do, and `ex_date` does not."""
    place = table.columns.index(column)
    beside = [c for c in table.columns[max(place - 1, 0) : place + 2] if c is not column]
    words = {word for c in beside for word in words_of(c.label)}
    plain = all(tag.isdigit() or tag in words for tag in meaning(column.name).tags)
    return plain and (meaning(column.name)[:2] == ("time", 0) or time_columns.holds_dates(column))


def _named(table: SourceTable, setting: str) -> list[Column]:
    whole = any(column.name.casefold() == setting.casefold() for column in table.columns)
    return [named_column(table, name, "time_column") for name in ([setting] if whole else setting.split("+"))]


def _attempt(columns: list[Column], table: SourceTable, options: ReadOptions, where: Where) -> list[Timeline]:
    """The timestamps in `columns` if any, joined to the time of day if that is in another column."""
    columns = [time_columns.with_half_day(column, table) for column in columns]
    if len(columns) == 1 and not options.time_column and (clock := time_columns.clock_for(columns[0], table)):
        joined = read_timestamps([columns[0], clock], options, where)
        if joined.valid.any():
            return [Timeline([columns[0], clock], joined)]
    timestamps = read_timestamps(columns, options, where)
    filled = len(table) - columns[0].values.null_count
    return [Timeline(columns, timestamps)] if timestamps.valid.sum() > 0.2 * filled else []


def _agreeing(found: list[Timeline]) -> list[Timeline]:
    """A volume can pass for an epoch. So where there are plain dates, numbers must lie near them."""
    if len(found) < 2:
        return found
    dated = [each for each in found if time_columns.holds_dates(each.columns[0])]
    anchor = next((each for each in dated or found if each.sound), None)
    return [
        each for each in found if not anchor or each in dated or abs(each.first - anchor.first) < 32 * DAY
    ]


def _can_stand_in(timeline: Timeline) -> bool:
    """Whether these timestamps will do in place of others that could not be read."""
    column = timeline.columns[0]
    credible = meaning(column.name).role == "time" or timeline.order[0] >= 20
    return timeline.sound and credible and not time_columns.is_bare_clock(column)


def _best(found: list[Timeline]) -> Timeline | None:
    """Distinct timestamps first, then ordered ones, then the bar's opening, then those with a zone."""
    if len(found) < 2:
        return found[0] if found else None
    most = max(each.order[0] for each in found)

    def flaws(each: Timeline) -> list[int]:
        (count, ordered), column = each.order, each.columns[0]
        vague = bool(column.name) and meaning(column.name).role != "time"
        grave = [2 * count < most, time_columns.is_unrelated(column), vague, -count, not ordered]
        return [
            *grave,
            time_columns.is_closing(column),
            not each.timestamps.utc,
            0 if column.name else each.first,
        ]

    return min(found, key=flaws)


def _no_timestamps(table: SourceTable, tried: list[list[Column]], log: Log) -> str:
    if not tried:
        named = f"Its columns are {table.listing()}. " if any(column.name for column in table.columns) else ""
        first = ", ".join(column.cell(0) for column in table.columns[:8])
        return f"{table.name} has no column of dates or times. {named}Its first row is {first}."
    column = tried[0][0]
    row = int(np.argmax(np.asarray(column.values.is_valid())))
    return f"{log.where(table.origins[row])}: {column.cell(row)} in {column.label} is not a date."
