"""Small tables with rows by symbol: instrument specifications, positions and members.

A row with few values counts too, so none is taken for a footer or mended, as in a file of bars.
"""

import csv
import io
import re
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from agent.dataset.reader import limits
from agent.dataset.reader.dialects import USUAL_SEPARATORS, Text, split
from agent.dataset.reader.grid import HEAD_ROWS, filled_width, tidy
from agent.dataset.reader.numbers import evident_mark, to_floats
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.sources import Loader
from agent.dataset.reader.table import Column, Log, SourceTable, decoding, matches, shown, text_array
from agent.dataset.reader.words import plain_name
from agent.errors import DataError

_SYMBOL_NAMES = ("symbol", "ticker", "instrument")
_NO_ROW = re.compile(r"|```|# .*|(?:Grand )?Totals?:?")  # how rows begin that are no symbol's


@dataclass(frozen=True, eq=False)
class Keyed:
    """symbols: one for each row. columns: the others, by their names in snake case."""

    table: SourceTable
    log: Log
    symbols: list[str]
    columns: dict[str, Column]

    def cells(self, name: str) -> list[str]:
        return _cells(self.columns[name])

    def numbers(self, name: str) -> list[float | None]:
        """None for an empty cell. Anything else that is no number is refused."""
        cells = self.cells(name)
        bare = [re.sub(r"(?i)(?<=\d) ?bps?$", "", cell) for cell in cells] if name.endswith("_bps") else cells
        column = self.columns[name]
        if not column.is_numeric:
            column = replace(column, values=text_array(bare))
        values = to_floats(column, self._mark(name))
        self.refuse((np.isnan(values) & np.array(cells, bool)).tolist(), name, "is not a number.")
        return [value if cell else None for value, cell in zip(values.tolist(), cells, strict=True)]

    def refuse(self, bad: list[bool], name: str, problem: str) -> None:
        if any(bad):
            raise DataError(self.table.complaint(bad.index(True), self.columns[name], problem, self.log))

    def where_header(self) -> str:
        return self.log.where(self.table.header) if self.table.header else self.table.name

    def _mark(self, name: str) -> str:
        """The numbers' own decimal mark, or else the one that a spreadsheet pairs with the separator."""
        column, separator = self.columns[name], self.table.separator
        if mark := evident_mark([column]) or evident_mark(list(self.columns.values())):
            return mark
        if unclear := {";": r"\d\.\d{3}\b", "\t": r"\d,\d{3}\b", "|": r"\d,\d{3}\b"}.get(separator):
            problem = "could have a decimal mark or a thousands mark. Save it without thousands marks."
            self.refuse(matches(column.text(), unclear).tolist(), name, problem)
        return "," if separator == ";" else "."


def read_keyed(source: Any, what: str, repeats: bool = False) -> Keyed:
    """The table in a file or a DataFrame. `what` it is for goes into messages. repeats: of a symbol."""
    log = Log()
    name, tables = Loader(ReadOptions(), log, _from_text, _from_grid).read(source)
    for problem in log.unread.values():
        raise DataError(problem)
    if len(tables) != 1:
        raise DataError(f"{name} holds several tables, and {what} takes one.")
    table = tables[0]
    columns: dict[str, Column] = {}
    for column in table.columns:
        cells = _cells(column)
        if not column.name and (not any(cells) or all(map(str.isdigit, cells))):
            continue  # a spreadsheet's margin, or pandas' row numbers
        if columns.setdefault(_key(column.label), column) is not column:
            raise DataError(f"{table.name} has two columns named {column.label!r}.")
    key = next((key for key in _SYMBOL_NAMES if key in columns), None)
    if key is None:
        raise DataError(f"{table.name} has no column `symbol` ({what}). Its columns are {table.listing()}.")
    symbols = _cells(columns.pop(key))
    seen: dict[str, int] = {}
    for symbol, origin in zip(symbols, table.origins.tolist(), strict=True):
        if not symbol:
            raise DataError(f"{log.where(origin)}: the symbol is missing.")
        if seen.setdefault(symbol, origin) != origin and not repeats:
            first = log.where(seen[symbol])
            raise DataError(f"{log.where(origin)}: the symbol {shown(symbol)} is repeated, after {first}.")
    return Keyed(table, log, symbols, columns)


def read_positions(source: Any) -> dict[str, float]:
    """The signed units held of each symbol, from a file or a DataFrame. A header alone is a flat account."""
    table = read_keyed(source, "--positions")
    if "units" not in table.columns:
        raise DataError(f"{table.where_header()}: there is no column `units`, only {table.table.listing()}.")
    units = table.numbers("units")
    table.refuse([held is None for held in units], "units", "is empty. Write 0 where nothing is held.")
    positions = {symbol: held or 0.0 for symbol, held in zip(table.symbols, units, strict=True)}
    for name in sorted({"side", "direction", "long_short"} & table.columns.keys()):
        sides = zip(table.cells(name), positions.values(), strict=True)
        unsigned = [side.casefold() in ("short", "sell", "s") and held > 0 for side, held in sides]
        table.refuse(unsigned, name, "stands beside units above 0. A short position has negative units.")
    return positions


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _cells(column: Column) -> list[str]:
    return [plain_name(tidy(cell)) for cell in column.values.to_pylist()]


def _header_row(rows: list[list[str]]) -> int | None:
    """Titles may stand above it."""
    keys = ({_key(cell) for cell in row} for row in rows[:HEAD_ROWS])
    return next((k for k, names in enumerate(keys) if names.intersection(_SYMBOL_NAMES)), None)


def _from_text(data: Text, name: str, log: Log) -> SourceTable:
    limits.check_bytes(len(data), name, limits.SMALL_BYTES)
    text = data.decode(errors="replace")
    lines = text.splitlines()[:HEAD_ROWS]
    for separator in USUAL_SEPARATORS:
        if _header_row([split(line, separator) for line in lines]) is not None:
            with decoding(name, "CSV"):
                stream = io.StringIO(text, newline="")
                rows = list(csv.reader(stream, delimiter=separator, skipinitialspace=True))
            if (table := _from_grid(rows, name, log, "line")) is not None:
                return replace(table, separator=separator)
    raise DataError(f"{name} has no header with a column `symbol`. It begins {shown(text.strip())}.")


def _from_grid(cells: list[Any], name: str, log: Log, unit: str = "row") -> SourceTable | None:
    limits.check_shape(len(cells), max(map(len, cells), default=0), name)
    rows = [[tidy(cell) for cell in row] for row in cells]
    if (top := _header_row(rows)) is None:
        return None
    filled = [
        k for k in range(top, len(rows)) if k == top or not _NO_ROW.fullmatch(next(filter(None, rows[k]), ""))
    ]
    origins = log.origins(name, unit, np.array(filled) + 1)
    for k, origin in zip(filled, origins, strict=True):
        if filled_width(rows[k]) > filled_width(rows[top]):
            raise DataError(
                f"{log.where(origin)}: the row has more fields than the header names. "
                "Name every column, and quote any number that contains the separator."
            )
    texts = zip_longest(*(rows[k] for k in filled), fillvalue="")
    columns = [Column(label, k, text_array(values)) for k, (label, *values) in enumerate(texts, 1)]
    return SourceTable(name, columns, origins[1:], header=int(origins[0]))
