"""Files that hold several symbols: choosing one, or joining contracts that follow one another."""

import re
from collections.abc import Sequence

import numpy as np

from agent.dataset.bars import Ints
from agent.dataset.reader.dates import looks_like_date
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.table import Column, Log, Table, distinct, listed, matches
from agent.dataset.reader.words import meaning, plain_name
from agent.errors import DataError

_SYMBOL = r"^\^?\pL[\pL\d ./:=!_&-]*$|^\d+\.\pL+$|^\d{4,6}$"
_PLAIN_TAGS = {"id", "ts", "raw", "root", "trading", "underlying", "股票", "证券"}


def _named_columns(table: Table) -> list[Column]:
    found = [c for c in table.columns if meaning(c.name).role == "symbol" or c.name.casefold() == "ts_code"]
    found = [
        c for c in found if set(meaning(c.name).tags) <= _PLAIN_TAGS and c.values.null_count < len(table)
    ]
    found = [c for c in found if not matches(c.sample(64).text(), r"^-?\d+[.,]\d+$").any()]
    return sorted(found, key=lambda column: (meaning(column.name).doubt, bool(meaning(column.name).tags)))


def symbols_in(column: Column) -> tuple[list[str], Ints]:
    """The distinct symbols, and each row's index into them."""
    written, index = distinct(column.text())
    places: dict[str, int] = {}
    same = [places.setdefault(plain_name(text), len(places)) for text in written]
    return list(places), index if len(places) == len(written) else np.array(same)[index]


def named_symbol_column(table: Table) -> Column | None:
    """The column whose name leaves no doubt that it holds symbols."""
    return next((column for column in _named_columns(table) if not meaning(column.name).doubt), None)


def _word_columns(table: Table) -> list[Column]:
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


def select_symbol(tables: list[Table], wanted: str) -> tuple[list[Table], str | None]:
    """The rows of the symbol `wanted`, and its name as written. Tables without symbols are left whole."""
    wanted = plain_name(wanted)
    if found := [hit for table in tables if (hit := _rows_of(table, wanted))]:
        return [table for table, _ in found], found[0][1]
    columns = [column for table in tables for column in _named_columns(table)[:1]]
    if names := sorted({name for column in columns for name in distinct(column.text())[0] if name}):
        raise DataError(
            f"There is no symbol {wanted!r} (--data.symbol). The data holds {listed(names, 200)}."
        )
    return tables, None


def _rows_of(table: Table, wanted: str) -> tuple[Table, str] | None:
    for column in _named_columns(table) + _word_columns(table):
        names, index = symbols_in(column)
        hits = [k for k, name in enumerate(names) if name == wanted]
        if hits := hits or [k for k, name in enumerate(names) if name.casefold() == wanted.casefold()]:
            return table.filter(np.isin(index, hits)), names[hits[0]]
    return None


def symbol_column(table: Table, taken: frozenset[int], time: Ints) -> Column | None:
    """The column of symbols. Unless plainly named, it must part rows of equal stamps or change in runs."""
    named = _named_columns(table)
    for column in dict.fromkeys(named + _word_columns(table)):
        if column.number in taken:
            continue
        if meaning(column.name)[:2] == ("symbol", 0):
            return column
        names, index = distinct(column.text())
        in_runs = np.count_nonzero(np.diff(index)) < len(names) <= max(len(index) / 4, 1)
        if (in_runs and (column in named or not column.name)) or _parts_equal_stamps(index, time):
            return column
    return None


def _parts_equal_stamps(index: Ints, time: Ints) -> bool:
    steps = np.diff(time)
    if (steps > 0).all() or (steps < 0).all():
        return False
    order = np.lexsort((index, time))
    repeats = np.diff(time[order]) == 0
    return bool(2 * (repeats & (np.diff(index[order]) != 0)).sum() > repeats.sum())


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
