"""Which columns might hold timestamps, going by their names and a sample of their values."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agent.dataset.reader.dates import looks_like_date
from agent.dataset.reader.table import Column, SourceTable, matches
from agent.dataset.reader.words import meaning, words_of

_CLOSING = {"close", "closing", "end", "to", "stop", "last"}
# How the names begin of times that a row may carry, and that are not its bar's.
_UNRELATED = (
    *("high", "low", "updat", "creat", "modif", "ingest", "insert", "load", "download", "fetch", "retriev"),
    *("recv", "receiv", "export", "expir", "matur", "deliver", "next", "prev", "earning", "report"),
)
_PARTS = ("year yyyy yr jahr", "month mm mon monat", "day dd tag", "hour hh hr", "minute min", "second sec")
_CLOCK = r"^\d\d?(?::\d\d[\d:.,]*| ?[AaPp][Mm])(?: ?[-+A-Za-z].*)?$"
# 930, 093000, 093000000, a share of a day, 9.30, or a time on a spreadsheet's day zero.
_BARE_CLOCK = (
    r"^(?:\d{1,6}(?:\.0)?|[012]?\d{5}000|0[.,]\d+|\d\d?[.h]\d\d(?:\.\d\d)?)$"
    r"|^(?:1899-12|1900-01-01|1970-01-01|0 days)"
)
_MIDNIGHT = r"[ T](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? ?[Aa][Mm])$"


def candidates(table: SourceTable) -> list[list[list[Column]]]:
    """Columns, or runs of them from the year down, in tiers. A tier counts only if those before it fail."""
    clocks = [column for column in table.columns if _is_clock(column)]
    others = [column for column in table.columns if column not in clocks]
    named = [c for c in others if meaning(c.name).role == "time" or holds_dates(c)]
    doubtful = [[c] for c in named if _names_clock(c) and is_bare_clock(c)]
    sure = [[c] for c in named if [c] not in doubtful]
    unnamed = [[c] for c in others[:16] + others[16:][-1:] if not meaning(c.name).role and _runs(c)]
    parts = [next((c for c in others if c.name.casefold() in names.split()), None) for names in _PARTS]
    present = [part for part in parts[: [*parts, None].index(None)] if part]
    if len(present) >= 3:
        sure.append(present + clocks[:1] if len(present) == 3 else present)
    headerless = not any(column.name for column in table.columns)
    return [sure + unnamed] if headerless else [sure, unnamed, doubtful]


def holds_dates(column: Column) -> bool:
    """Whether the values are dates on their face, as no plain number is."""
    if not column.is_text:
        return bool(pa.types.is_timestamp(column.values.type))
    cells = [cell for cell in column.sample(16).text().to_pylist() if cell]
    return 2 * sum(not cell.isdigit() and looks_like_date(cell) for cell in cells) > len(cells)


def is_bare_clock(column: Column) -> bool:
    return _share(column, _BARE_CLOCK) > 0.8


def is_closing(column: Column) -> bool:
    return bool(_CLOSING.intersection(words_of(column.name)))


def is_unrelated(column: Column) -> bool:
    return any(word.startswith(_UNRELATED) for word in words_of(column.name))


def clock_for(date: Column, table: SourceTable) -> Column | None:
    """The nearest column of times of day, if `date` has none of its own."""
    text = date.sample(400).text()
    if (matches(text, r"\d:\d\d|\d[ T]\d{6}|^\d{9,}|^\d{5}\.\d*[1-9]") & ~matches(text, _MIDNIGHT)).any():
        return None
    repeats = len(text.unique()) < 0.6 * len(text)

    def suits(column: Column) -> bool:
        """Small numbers might be anything, so they need a plain name, or else dates that call for them."""
        role, _, tags = meaning(column.name)
        follows = column.number == date.number + 1 and not role
        likely = (_names_clock(column) and (repeats or not role or not tags)) or (follows and repeats)
        return _is_clock(column) or (likely and is_bare_clock(column))

    clocks = [c for c in table.columns if c.number != date.number and not is_unrelated(c) and suits(c)]
    clocks.sort(
        key=lambda c: (is_closing(c) != is_closing(date), not _is_clock(c), abs(c.number - date.number))
    )
    return with_half_day(clocks[0], table) if clocks else None


def with_half_day(column: Column, table: SourceTable) -> Column:
    """The column with AM or PM after each value, if those have a column of their own."""
    half = next((c for c in table.columns if c.number == column.number + 1), column)
    if column.is_text and half.is_text and _share(half, "^[AaPp][Mm]$") > 0.5:
        return replace(column, values=pc.binary_join_element_wise(column.text(), half.text(), " "))
    return column


def _share(column: Column, pattern: str) -> float:
    text = column.sample(64).text().drop_null()
    return float(matches(text, pattern).sum()) / max(len(text), 1)


def _is_clock(column: Column) -> bool:
    return column.is_text and _share(column, _CLOCK) > 0.5


def _names_clock(column: Column) -> bool:
    words = words_of(column.name)
    timely = meaning(column.name)[:2] == ("time", 0)
    return words == ("hour",) or (timely and not {"date", "zone", "frame"} & set(words))


def _runs(column: Column) -> bool:
    """Whether a column holds large numbers, and either comes first or mostly moves one way."""
    text = column.sample(400).text().drop_null()
    text = pc.replace_substring_regex(
        text, r"^(\d+)\D(\d{3})\D(\d{3})(?:\D(\d{3}))?(?:\D(\d{3}))?$", r"\1\2\3\4\5"
    )
    large = matches(text, r"^-?\d{8,}(?:\.\d+)?$|^\d\.\d+[eE]\+?[01]?\d$")
    serial = matches(text, r"^\d{5,6}(?:[.,]\d+)?$") & (column.number == 1)
    if 2 * (large | serial).sum() <= len(text):
        return False
    if column.number == 1 and large.any():
        return True
    numbers = pc.replace_substring(text.filter(pa.array(large | serial)), ",", ".").cast(pa.float64())
    steps = np.diff(np.asarray(numbers).clip(-1e300, 1e300))
    if serial.any() and not column.name and len(steps) > 7 and (np.abs(steps) == 1).all():
        return False  # more likely a row number than a spreadsheet's days
    return bool(min((steps > 0).sum(), (steps < 0).sum()) <= 0.1 * len(steps))
