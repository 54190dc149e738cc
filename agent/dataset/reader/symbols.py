"""Files that hold several symbols: choosing one, or joining contracts that follow one another."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from agent.dataset.bars import Ints
from agent.dataset.reader.columns import ABSENT, named_column, stated_columns
from agent.dataset.reader.dates import looks_like_date
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.table import Column, Log, SourceTable, distinct, listed, matches
from agent.dataset.reader.timeline import find_timeline
from agent.dataset.reader.words import meaning, plain_name, statement, word_rank
from agent.dataset.reader.zones import NO_TIME
from agent.errors import DataError

_SYMBOL = r"^\^?\pL[\pL\d ./:=!_&-]*$|^\d+\.\pL+$|^\d{4,6}$"
_PLAIN_TAGS = {"id", "ts", "raw", "trading", "securities", "股票", "证券"}
_KEY = re.compile(r"(?i)(?:id|code|cd|no|num|key)$")  # how the name of a column of keys ends


def _named_columns(table: SourceTable) -> list[Column]:
    found = [c for c in table.columns if meaning(c.name).role == "symbol" or c.name.casefold() == "ts_code"]
    found = [
        c for c in found if set(meaning(c.name).tags) <= _PLAIN_TAGS and c.values.null_count < len(table)
    ]
    found = [c for c in found if not matches(c.sample(64).text(), r"^-?\d+[.,]\d+$").any()]
    return sorted(
        found,
        key=lambda column: (
            meaning(column.name).doubt,
            bool(meaning(column.name).tags),
            word_rank(column.name),
        ),
    )


def symbols_in(column: Column) -> tuple[list[str], Ints]:
    """The distinct symbols, and each row's index into them."""
    written, index = distinct(column.text())
    places: dict[str, int] = {}
    same = [places.setdefault(plain_name(text), len(places)) for text in written]
    return list(places), index if len(places) == len(written) else np.array(same)[index]


def named_symbol_column(table: SourceTable) -> Column | None:
    """The column whose name leaves no doubt that it holds symbols."""
    return next((column for column in _named_columns(table) if not meaning(column.name).doubt), None)


def _word_columns(table: SourceTable) -> list[Column]:
    """Columns that could be symbols, whatever they are called."""
    found = []
    for column in table.columns[:32]:
        text = column.sample(64).text().drop_null() if column.is_text else []
        if len(text) and matches(text, _SYMBOL).mean() > 0.8 and matches(text, r"\pL").any():
            found.append(column)
    return [column for column in found if not looks_like_date(column.cell(0)[1:-1])]


def mentions(symbol: str) -> re.Pattern[str]:
    """Finds `symbol` as a word of a file's name."""
    return re.compile(rf"(?<![a-z0-9]){re.escape(symbol)}(?![a-z0-9])", re.I)


def choose(names: list[str], options: ReadOptions) -> list[str]:
    """Those of `names` that the settings ask for: as written, in another case, or as a word of just one."""
    chosen: set[str] = set()
    names_of = {plain_name(name): name for name in names}
    for wanted in (names_of.get(plain_name(text), text) for text in options.chosen):
        hits = (
            [wanted] if wanted in names else [name for name in names if name.casefold() == wanted.casefold()]
        )
        hits = hits or list(filter(mentions(wanted).search, names))
        chosen.update(hits)
        if len(hits) != 1:
            setting = "symbol" if options.symbol else "symbols"
            raise DataError(
                f"There is no symbol {wanted!r} (--data.{setting}). "
                f"The data holds {listed(sorted(names), 200)}."
            )
    return [name for name in names if name in chosen or not options.chosen]


def select_symbol(
    tables: list[SourceTable], options: ReadOptions, log: Log
) -> tuple[list[SourceTable], str | None]:
    """The rows of `data.symbol`, and its name as written. Tables without symbols are left whole."""
    wanted = plain_name(options.symbol or "")
    if found := [hit for table in tables if (hit := _rows_of(table, wanted, options, log))]:
        return [table for table, _ in found], found[0][1]
    columns = [
        column for table in tables for column in (_set_column(table, options) or _named_columns(table))[:1]
    ]
    if names := sorted({name for column in columns for name in distinct(column.text())[0] if name}):
        raise DataError(
            f"There is no symbol {wanted!r} (--data.symbol). The data holds {listed(names, 200)}."
        )
    return tables, None


def _set_column(table: SourceTable, options: ReadOptions) -> list[Column]:
    name = options.symbol_column
    return [named_column(table, name, "symbol_column")] if name and name != ABSENT else []


def _key_columns(table: SourceTable) -> list[Column]:
    """Columns without fractions whose names end as those of identifiers do."""
    found = [c for c in table.columns if _KEY.search(c.name) or is_identifier(c)]
    return [column for column in found if not matches(column.sample(64).text(), r"^-?\d+[.,]\d+$").any()]


def is_identifier(column: Column) -> bool:
    return statement(column.name)[0] in ("identifier", "registration")


def _rows_of(
    table: SourceTable, wanted: str, options: ReadOptions, log: Log
) -> tuple[SourceTable, str] | None:
    """With a lasting identifier, these are the rows of the company that last had the ticker."""
    for column in _set_column(table, options) or _named_columns(table) + _word_columns(table) + _key_columns(
        table
    ):
        names, index = symbols_in(column)
        hits = [k for k, name in enumerate(names) if name == wanted]
        if hits := hits or [k for k, name in enumerate(names) if name.casefold() == wanted.casefold()]:
            rows = np.isin(index, hits)
            lasting = stated_columns(table).get("identifier")
            if lasting and not lasting.values.null_count and not options.symbol_column:
                companies, time = (
                    symbols_in(lasting)[1],
                    find_timeline(table, options, log.fork()).timestamps.time,
                )
                rows = companies == companies[rows][time[rows].argmax()]
            return table.filter(rows), names[hits[0]]
    return None


def symbol_column(
    table: SourceTable, taken: frozenset[int], time: Ints, options: ReadOptions
) -> Column | None:
    """The column that says whose each row is. Its name decides, and then its values; never its place."""
    if options.symbol_column:
        return next(iter(_set_column(table, options)), None)
    named = [column for column in _named_columns(table) if column.number not in taken]
    others = [column for column in _word_columns(table) + _key_columns(table) if column.number not in taken]
    candidates = list(dict.fromkeys(named + others))
    codes = cache(lambda column: distinct(column.text())[1])
    clashes = cache(lambda column: _clashes(codes(column) if column else 0 * time, time))

    def serves(column: Column) -> bool:
        """Unless plainly named, it must part rows of equal timestamps, or change in runs."""
        if meaning(column.name)[:2] == ("symbol", 0):
            return True
        count = codes(column).max() + 1
        in_runs = np.count_nonzero(np.diff(codes(column))) < count <= max(len(time) / 4, 1)
        if in_runs and (column in named or not column.name or is_identifier(column)):
            return True
        return 2 * clashes(column) < clashes(None) and (column in named or 2 * count <= len(time))

    def outranks(column: Column, chosen: Column) -> bool:
        """A lasting identifier outranks a ticker that it disagrees with, and an instrument its contracts."""
        own, other = codes(column), codes(chosen)
        if statement(chosen.name)[0] == "contract" and column in named:
            return bool(own.max() < other.max() and clashes(column) <= clashes(chosen))
        if not is_identifier(column) or is_identifier(chosen) or column.values.null_count:
            return column in named and 10 * clashes(column) < len(time) / 10 < clashes(chosen)
        if np.array_equal(own, other) or clashes(column) > clashes(chosen):
            return False
        return statement(column.name)[0] == "identifier" or not _changes_overnight(own, other, time)

    chosen = next(filter(serves, candidates), None)
    others = sorted(
        (c for c in candidates if c is not chosen), key=lambda c: (not is_identifier(c), statement(c.name))
    )
    others = [column for column in others if column in named or is_identifier(column)]
    return chosen and next((column for column in others if outranks(column, chosen)), chosen)


def _clashes(index: Ints, time: Ints) -> int:
    """How many rows repeat both the `index` and the time of another."""
    steps = np.diff(time)
    if (steps > 0).all() or (steps < 0).all():
        return 0
    order = np.lexsort((index, time))
    return int(
        ((np.diff(time[order]) == 0) & (np.diff(index[order]) == 0) & (time[order][1:] != NO_TIME)).sum()
    )


def _changes_overnight(identifiers: Ints, tickers: Ints, time: Ints) -> bool:
    """Whether some ticker has a new identifier on the very next date, which makes that no lasting one."""
    order, dates = np.lexsort((time, tickers)), np.unique(time, return_inverse=True)[1]
    same, changed, after = (
        np.diff(tickers[order]) == 0,
        np.diff(identifiers[order]) != 0,
        np.diff(dates[order]),
    )
    return bool((same & changed & (after == 1)).any())


def join_symbols(names: Sequence[str], index: Ints, time: Ints, log: Log) -> list[str]:
    """The symbols in order of time, given each row's `index` into `names`."""
    if len(names) == 1:
        return list(filter(None, names))
    named = np.array([bool(name) for name in names])[index]
    index, time = index[named], time[named]
    first, last = np.full(len(names), np.iinfo(np.int64).max), np.full(len(names), np.iinfo(np.int64).min)
    np.minimum.at(first, index, time)
    np.maximum.at(last, index, time)
    order = [k for k in np.argsort(first, kind="stable") if first[k] <= last[k]]
    symbols = [names[k] for k in order]
    if len(symbols) > 1:
        log.warn(
            f"{len(symbols):,} contracts follow one another ({listed(symbols, 8)}), and were joined into one "
            "series. If they are different instruments, name them in --data.symbols."
        )
    return symbols
