"""Which column, or pair of columns, holds the bars' stamps."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agent.data.reader.columns import named_column
from agent.data.reader.dates import looks_like_date
from agent.data.reader.options import ReadOptions
from agent.data.reader.stamps import Stamps, Where, read_stamps
from agent.data.reader.table import Column, Log, Table, matches
from agent.data.reader.words import meaning, words_of
from agent.errors import DataError

_MAX_CANDIDATES = 12
_CLOSING = {"close", "closing", "end", "to", "stop", "last"}
# Times that a row may carry which are not its bar's.
_UNRELATED = ("high", "low", "updat", "creat", "modif", "ingest", "insert", "load", "download", "fetch", "retriev",
              "recv", "receiv", "export", "expir", "matur", "deliver", "next", "prev", "earning", "report")  # fmt: skip
_PARTS = (
    "year yyyy yr jahr",
    "month mm mon monat",
    "day dd tag",
    "hour hh hr stunde",
    "minute min",
    "second sec",
)


@dataclass(frozen=True, eq=False)
class Timeline:
    """columns: those that the stamps came from. rivals: all that hold times, and so are not prices."""

    columns: list[Column]
    stamps: Stamps
    rivals: list[Column]


def find_timeline(table: Table, options: ReadOptions, log: Log) -> Timeline:
    """The stamps that the settings name, or else the best of those that the table offers."""
    found: list[Timeline] = []
    errors: list[DataError] = []

    def where(row: int) -> str:
        return log.where(table.origins[row])

    tiers = [[_named(table, options.time_column)]] if options.time_column else _candidates(table)
    for tier in tiers:
        for columns in tier[:_MAX_CANDIDATES]:
            try:
                found += _attempt(columns, table, options, where)
            except DataError as error:
                errors.append(error)
        if found or errors:
            break
    best = _best(found)
    if errors and (best is None or not _is_sound(best)):
        raise errors[0]
    if best is None:
        raise DataError(_no_stamps(table, [columns for tier in tiers for columns in tier], log))
    if best.stamps.warning:
        log.warn(best.stamps.warning)
    return Timeline(best.columns, best.stamps, [column for each in found for column in each.columns])


def _named(table: Table, setting: str) -> list[Column]:
    whole = any(column.name.casefold() == setting.casefold() for column in table.columns)
    return [named_column(table, name, "time_column") for name in ([setting] if whole else setting.split("+"))]


def _candidates(table: Table) -> list[list[list[Column]]]:
    """In tiers: columns named as times or plainly holding dates; then numbers that run like a clock."""
    clocks = [column for column in table.columns if _is_clock(column)]
    sure = [
        [c] for c in table.columns if c not in clocks and (meaning(c.name).role == "time" or _holds_dates(c))
    ]
    parts = [next((c for c in table.columns if c.name.casefold() in names.split()), None) for names in _PARTS]
    present = [part for part in parts[: [*parts, None].index(None)] if part]
    unnamed = [
        [c] for c in table.columns[:16] + table.columns[16:][-1:] if not meaning(c.name).role and _runs(c)
    ]
    headerless = not any(column.name for column in table.columns)
    if len(present) >= 3:
        sure.append(present + clocks[:1] if len(present) == 3 else present)
    return [sure + unnamed] if headerless else [sure, unnamed]


def _holds_dates(column: Column) -> bool:
    if not column.is_text:
        return bool(pa.types.is_timestamp(column.values.type))
    cells = [cell for cell in column.sample(16).text().to_pylist() if cell]
    return 2 * sum(not cell.isdigit() and looks_like_date(cell) for cell in cells) > len(cells)


def _is_clock(column: Column) -> bool:
    if not column.is_text:
        return False
    text = column.sample(64).text().drop_null()
    return 2 * matches(text, r"^\d\d?(?::\d\d[\d:.,]*| ?[AaPp][Mm])(?: ?[-+A-Za-z].*)?$").sum() > len(text)


def _runs(column: Column) -> bool:
    """Whether a column without a telling name holds large numbers that mostly move one way, or comes first."""
    text = column.sample(400).text().drop_null()
    large = matches(text, r"^-?\d{8,}(?:\.\d+)?$|^\d\.\d+[eE]\+?[01]?\d$")
    serial = matches(text, r"^\d{5,6}(?:\.\d+)?$") & (column.number == 1)
    if 2 * (large | serial).sum() <= len(text):
        return False
    steps = np.diff(np.asarray(text.filter(pa.array(large | serial)).cast(pa.float64())))
    if serial.any() and (np.abs(steps) == 1).all() and len(steps) > 7 and not column.name:
        return False  # more likely a row number than a spreadsheet's days
    return (column.number == 1 and large.any()) or min((steps > 0).sum(), (steps < 0).sum()) <= 0.1 * len(
        steps
    )


def _attempt(columns: list[Column], table: Table, options: ReadOptions, where: Where) -> list[Timeline]:
    """The stamps in `columns` if they hold any, joined to the time of day if that is in another column."""
    clock = _clock_for(columns[0], table) if len(columns) == 1 and not options.time_column else None
    columns, clock = (
        [_with_half_day(column, table) for column in columns],
        clock and _with_half_day(clock, table),
    )
    if clock and _all_midnight(columns[0]):
        joined = read_stamps([columns[0], clock], options, where)
        if joined.valid.any():
            return [Timeline([columns[0], clock], joined, [])]
    stamps = read_stamps(columns, options, where)
    filled = len(table) - columns[0].values.null_count
    return [Timeline(columns, stamps, [])] if stamps.valid.sum() > 0.2 * filled else []


def _with_half_day(column: Column, table: Table) -> Column:
    """The column with AM or PM after each value, if those have a column of their own."""
    half = table.columns[min(column.number, len(table.columns) - 1)]
    if column.is_text and half.is_text and matches(half.sample(16).text(), "^[AaPp][Mm]$").mean() > 0.5:
        return replace(column, values=pc.binary_join_element_wise(column.text(), half.text(), " "))
    return column


def _clock_for(date: Column, table: Table) -> Column | None:
    """The nearest column that holds times of day."""
    others = [c for c in table.columns if c.number != date.number and not _is_unrelated(c)]
    clocks = [c for c in others if _is_clock(c) or (_names_clock(c) and _small_numbers(c))]
    follower = [c for c in others if c.number == date.number + 1 and not meaning(c.name).role]
    follower = [c for c in follower if _small_numbers(c)]
    if not clocks and follower and len(date.sample(400).values.unique()) < 0.6 * min(len(table), 400):
        clocks = follower
    return min(
        clocks, key=lambda c: (_is_closing(c) != _is_closing(date), abs(c.number - date.number)), default=None
    )


def _names_clock(column: Column) -> bool:
    words = words_of(column.name)
    return words == ["hour"] or (
        meaning(column.name)[:2] == ("time", 0) and not {"date", "zone", "frame"} & set(words)
    )


def _small_numbers(column: Column) -> bool:
    """Whether a column could be times of day written as 930, 093000, 9.30, a share of a day, or on day zero."""
    text = column.sample(64).text().drop_null()
    pattern = r"^(?:\d{1,6}(?:\.0)?|[012]?\d{5}000|0[.,]\d+|\d\d?[.h]\d\d(?:\.\d\d)?)$|^(?:1899-12|1900-01-01|1970-01-01|0 days)"
    return matches(text, pattern).sum() > 0.8 * len(text)


def _all_midnight(column: Column) -> bool:
    """Whether a column of dates is without times of its own."""
    text = column.sample(400).text()
    timed = matches(text, r"\d:\d\d|\d[ T]\d{6}|^\d{9,}|^\d{5}\.\d*[1-9]")
    return not (timed & ~matches(text, r"[ T](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? ?[Aa][Mm])$")).any()


def _is_closing(column: Column) -> bool:
    return bool(_CLOSING.intersection(words_of(column.name)))


def _is_unrelated(column: Column) -> bool:
    return any(word.startswith(_UNRELATED) for word in words_of(column.name))


def _order(timeline: Timeline) -> tuple[int, bool]:
    """How many distinct stamps there are, and whether they are in order, either way."""
    time = timeline.stamps.time[timeline.stamps.valid]
    steps = np.diff(time)
    ordered = bool((steps >= 0).all() or (steps <= 0).all())
    return 1 + int(np.count_nonzero(steps if ordered else np.diff(np.sort(time)))), ordered


def _is_sound(timeline: Timeline) -> bool:
    """Whether these stamps will do in place of others that could not be read."""
    column = timeline.columns[0]
    if _is_unrelated(column) or _small_numbers(column):
        return False
    return _order(timeline)[0] > 0.9 * timeline.stamps.valid.sum()


def _best(found: list[Timeline]) -> Timeline | None:
    """Distinct stamps first, then ordered ones, then the bar's opening, then those with a zone."""
    if len(found) < 2:
        return found[0] if found else None
    orders = [_order(timeline) for timeline in found]
    most = max(count for count, _ in orders)

    def flaws(k: int) -> tuple[int, ...]:
        (count, ordered), stamps, column = orders[k], found[k].stamps, found[k].columns[0]
        vague = bool(column.name) and meaning(column.name).role != "time"
        first = int(stamps.time[stamps.valid].min())
        return (
            *(
                2 * count < most,
                _is_unrelated(column),
                -count,
                not ordered,
                _is_closing(column),
                not stamps.utc,
            ),
            *(vague, 0 if column.name else first),
        )

    return found[min(range(len(found)), key=flaws)]


def _no_stamps(table: Table, tried: list[list[Column]], log: Log) -> str:
    advice = "Set --data.time_column to name the column, or --data.time_format to say how it is written."
    if not tried:
        named = f"Its columns are {table.listing()}. " if any(column.name for column in table.columns) else ""
        first = ", ".join(column.cell(0) for column in table.columns[:8])
        return f"{table.name} has no column of dates or times. {named}Its first row is {first}. {advice}"
    column = tried[0][0]
    row = int(np.argmax(np.asarray(column.values.is_valid())))
    return f"{log.where(table.origins[row])}: {column.cell(row)} in {column.label} is not a date or time. {advice}"
