"""Finds the header and the first bar among a sheet's or a text file's opening rows."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np

from agent.dataset.bars import PRICES
from agent.dataset.reader import limits
from agent.dataset.reader.dates import looks_like_date
from agent.dataset.reader.table import Column, Log, SourceTable, text_array
from agent.dataset.reader.words import header_score, meaning

HEAD_ROWS = 400  # the header must lie within these
_FOOTER_ROWS = 40

_DIGITS = r"(?:\d{1,3}(?:\s\d{3})+|[.,]?\d)(?:\d|[.,'\u2019]\d)*\.?(?:[eE][-+]?\d+)?"
_CURRENCY, _UNIT = r"[A-Z]{0,3}[^\w\s.,;:|#]|[A-Z]{3}", r"[^\W\d]{1,3}|[^\w\s.,;:|]"
_NUMBER = re.compile(rf"[-+(\u2212]?(?:{_CURRENCY})? ?-?{_DIGITS}\s?(?:{_UNIT})?\)?")
_LEADING_DIGIT, _JOINED_DIGITS = re.compile(r"\W*\d"), re.compile(r"\d[-+/:., ]\d")
_ZONE = re.compile(r"\b(?:UTC|GMT)\b(?: ?[-+]\d\d?(?::?\d\d)?)?(?![/-]?\w)")
_CLOCK = re.compile(
    r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[AaPp]\.?[Mm]\.?)?(?: ?[A-Z]{1,4}| ?[-+]\d\d:?\d\d)?"
)


@dataclass(frozen=True)
class Header:
    """start: the first row of data. names and groups: one for each column, or none without a header.

    zone: UTC or an offset from it, if a title above says so. symbol: if a header row gives just one.
    """

    start: int
    names: list[str]
    groups: list[str]
    zone: str = ""
    symbol: str = ""


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time of day."""
    return len(cell) < 80 and (cell.replace(".", "", 1).isdecimal() or _is_written_value(cell))


@lru_cache(maxsize=4096)  # the files of a folder have the same dates and symbols
def _is_written_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _CLOCK.fullmatch(cell) or looks_like_date(cell))


def tidy(cell: Any) -> str:
    return "" if cell is None else str(cell).strip().strip("\ufeff\u200b\"'").strip()


def filled_width(cells: list[str]) -> int:
    """The number of cells up to the last that is not empty."""
    return next((k for k in range(len(cells), 0, -1) if cells[k - 1]), 0)


def find_header(rows: list[list[str]]) -> Header | None:
    """The layout of these opening rows, or None if they show neither a header nor values."""
    header = _layout(rows)
    return header and replace(header, zone=_zone_in(rows[: header.start]))


def _zone_in(rows: list[list[str]]) -> str:
    """The one zone that the titles give. One after a time of day only says when the file was fetched."""
    titles = "\n".join(" ".join(row) for row in rows if _score(row) < 2)[:20_000]
    zones = set(_ZONE.findall(re.sub(r"(?i)\d:\d\d(?: ?[ap]m)? ?\(?(?:UTC|GMT)", "", titles)))
    local = re.search(r"(?i)\b(?:not|local|eastern|central|pacific|america/|europe/|australia/)", titles)
    return zones.pop() if len(zones) == 1 and not local else ""


def _layout(rows: list[list[str]]) -> Header | None:
    values = [0 if _heads_series(row) else sum(map(is_value, row)) for row in rows]
    counts = Counter(count for count in values if count)
    usual = max(counts, key=lambda count: counts[count] * count**2, default=0)
    full = [k for k, count in enumerate(values) if count and count >= usual]
    # The middle full row is surely a bar, so the header lies above it and any footer below.
    middle = max(full[len(full) // 2], 1) if full else len(rows)
    scores = [_score(row) for row in rows[:middle]]
    if max(scores, default=0) >= 2:
        return _header_at(scores.index(max(scores)), rows, values)
    if not full:
        return None
    first = next((k for k, n in enumerate(values) if 2 * n > usual and not _counts_up(rows[k])), full[0])
    least = max(2, filled_width(rows[first]) - 1)
    above = [k for k in range(first) if not values[k] and len(rows[k]) >= least]
    dates = max(sum(map(looks_like_date, rows[first])), 1)  # their columns may have no names
    above = [k for k in above if sum(map(bool, rows[k])) >= max(usual - dates, 1)]
    if not above:
        return Header(first, [], [])
    return _header_at(max(above[-3:], key=lambda k: (sum(map(bool, rows[k])), _score(rows[k]))), rows, values)


def _heads_series(row: list[str]) -> bool:
    """`DATE,DGS10` or `Date,7203,6758`: the names of series can look like amounts."""
    if any(map(_JOINED_DIGITS.search, row)):
        return False
    names = row[:1] if any(map(_LEADING_DIGIT.match, row)) else row  # `DGS10,DATE` too
    return any(not re.search(r"\d", name) and meaning(name)[:2] == ("time", 0) for name in names)


def _score(row: list[str]) -> int:
    """The roles that a row names, if most of it is words."""
    return (
        header_score(row) if 2 * sum(map(bool, map(_LEADING_DIGIT.match, row))) <= sum(map(bool, row)) else 0
    )


def _header_at(main: int, rows: list[list[str]], values: list[int]) -> Header:
    """The header whose names are in row `main`, with the rows of labels next to it."""
    below = range(main + 1, len(rows))
    start = next((k for k in below if values[k] and not _names_symbols(rows[k])), len(rows))
    over = [
        row for row in rows[max(main - 2, 0) : main] if filled_width(row) > 2
    ]  # no title, no `Symbol,ACME`
    under = [row for row in rows[main + 1 : min(start, main + 4)] if len(row) > 1]
    symbol = lone_symbol([row for row in (*over, *under) if len(row) > 2])
    return Header(start, *merge_levels([rows[main], *over, *under]), symbol=symbol)


def _counts_up(row: list[str]) -> bool:
    """The labels that pandas writes for columns without names."""
    labels = [cell for cell in row if cell]
    return len(labels) > 1 and labels == [str(k) for k in range(len(labels))]


def _names_symbols(row: list[str]) -> bool:
    """A header row of symbols, which may well be numbers."""
    return meaning(row[0].rstrip("sS")) == ("symbol", 0, ())


def lone_symbol(levels: list[list[str]]) -> str:
    """As yfinance writes one instrument: a level called Ticker, with one symbol for all the columns."""
    for level in filter(_names_symbols, levels):
        symbols = list(filter(None, level[1:]))
        if len(set(symbols)) == 1 < len(symbols):
            return symbols[0]
    return ""


def merge_levels(levels: list[list[str]]) -> tuple[list[str], list[str]]:
    """Several header rows as one name a column, and the group that tells columns of equal name apart."""
    levels = [list(level) for level in zip(*zip_longest(*levels, fillvalue=""), strict=True)]
    if not levels:
        return [], []
    main = max(levels, key=lambda level: max(header_score(level), 1))
    others = [level for level in levels if level is not main]
    names = list(main)
    for k, name in enumerate(main):
        if k and not name and any(level[k] and level.count(level[k]) > 1 for level in others):
            names[k] = names[k - 1]  # a merged cell above several symbols
            continue
        fits = [level[k] for level in others if meaning(level[k]).role == "time" or (level[k] and not name)]
        if fits and (not name or (k == 0 and meaning(name).role != "time")):
            names[k] = max(fits, key=lambda label: meaning(label).role == "time")
    prices = [k for k, name in enumerate(names) if meaning(name).role in PRICES]
    for level in others if len({names[k] for k in prices}) < len(prices) else ():
        spread = list(level)
        for k in range(1, len(spread)):  # merged cells
            spread[k] = spread[k] or spread[k - 1]
        if len({(names[k], spread[k]) for k in prices}) == len(prices):
            return names, ["" if meaning(n).role == "time" else g for n, g in zip(names, spread, strict=True)]
    return names, [""] * len(names)


def columns_of(header: Header, arrays: list[Any]) -> list[Column]:
    """The arrays under the header's names."""
    blanks = [""] * len(arrays)
    labels = zip(header.names + blanks, header.groups + blanks, arrays, strict=False)
    return [Column(name, k, values, group, header.zone) for k, (name, group, values) in enumerate(labels, 1)]


def grid_table(rows: list[Any], name: str, log: Log) -> SourceTable | None:
    """A table from rows of Python values, or None if they hold none."""
    limits.check_shape(len(rows), max(map(len, rows), default=0), name)
    header = find_header([[tidy(cell) for cell in row] for row in rows[:HEAD_ROWS]])
    if header is None:
        return None
    arrays = [text_array(cells) for cells in zip_longest(*rows[header.start :])]
    origins = log.origins(name, "row", np.arange(header.start, len(rows)) + 1)
    return without_footer(SourceTable(name, columns_of(header, arrays), origins)).of_symbol(header.symbol)


def without_footer(table: SourceTable) -> SourceTable:
    """The table less any last rows that are blank, or that begin with words and have few values."""
    columns = [column.values.slice(max(len(table) - _FOOTER_ROWS, 0)) for column in table.columns[:64]]
    rows = [[tidy(cell) for cell in row] for row in zip(*(c.to_pylist() for c in columns), strict=True)]
    values = [sum(map(is_value, row)) for row in rows]
    most, footer = max(values, default=0), 0
    starts = {row[0] for row, count in zip(rows, values, strict=True) if count == most}  # perhaps a symbol
    for row, count in zip(rows[::-1], values[::-1], strict=True):
        first = next(filter(None, row), "")
        if first and (2 * count > most or first[0].isdigit() or is_value(first) or first in starts):
            break
        footer += 1
    return table.head(len(table) - footer)
