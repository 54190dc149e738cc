"""What every format is turned into before it is interpreted, and the log kept along the way."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agent.dataset.bars import Ints, Mask
from agent.errors import DataError, IsvAgentError


@dataclass
class Log:
    """Warnings and counts. An *origin* is an integer that names a row's file and line."""

    warnings: list[str] = field(default_factory=list)
    rows_dropped: int = 0
    duplicates_dropped: int = 0
    unwanted: list[str] = field(default_factory=list)  # the ends of tables wholly outside the chosen dates
    guessed_encoding: str = ""
    doubts_follow: bool = False  # so a warning need not say what one of them will
    unread: dict[str, str] = field(default_factory=dict)  # why, for each damaged file of a folder
    left_out: dict[str, str] = field(default_factory=dict)  # and for each symbol whose own columns are
    empty: list[str] = field(default_factory=list)  # files with a header alone
    problems: list[Callable[[int], str]] = field(default_factory=list)  # each gives an origin's complaint
    _places: list[tuple[str, str]] = field(default_factory=list)

    def fork(self) -> "Log":
        """An empty log for one instrument, which knows the same origins."""
        return Log(doubts_follow=self.doubts_follow, problems=self.problems, _places=self._places)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def origins(self, source: str, unit: str, numbers: Ints) -> Ints:
        """The origins of `source`'s rows, which its user knows as `unit` (line, row) `numbers`."""
        self._places.append((source, unit))
        return numbers + ((len(self._places) - 1) << 32)

    def source(self, origin: int) -> str:
        return self._places[origin >> 32][0]

    def where(self, origin: int) -> str:
        source, unit = self._places[origin >> 32]
        return f"{source}, {unit} {origin & 0xFFFFFFFF}"


@dataclass(frozen=True, eq=False)
class Column:
    """name: empty without a header. number: from 1. group: its symbol or side, from a second header row.

    zone: what the table's title gives.
    """

    name: str
    number: int
    values: pa.ChunkedArray
    group: str = ""
    zone: str = ""

    @property
    def label(self) -> str:
        """The name as messages give it."""
        text = "".join(letter if letter.isprintable() else " " for letter in f"{self.name} {self.group}")
        return text.strip()[:200] or f"column {self.number}"

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.values.type))

    @property
    def is_numeric(self) -> bool:
        return bool(pa.types.is_integer(self.values.type) or pa.types.is_floating(self.values.type))

    @cached_property
    def has_digits(self) -> bool:
        """Kept, since every instrument of a wide table asks it of the columns that they share."""
        if self.values.null_count == len(self.values):
            return False
        return bool(matches(self.sample(64).text(), r"\d").any() or matches(self.text(), r"\pN").any())

    def text(self) -> pa.ChunkedArray:
        """The values as text, without padding."""
        return pc.utf8_trim(_as_text(self.values), " \t\u00a0\ufeff\u200b\"'")

    def cell(self, row: int) -> str:
        """One value, as a message shows it."""
        return shown(_as_text(self.values.slice(row, 1))[0].as_py() or "")

    def sample(self, count: int) -> "Column":
        """Up to `count` values, evenly spread."""
        if len(self.values) <= count:
            return self
        # Slices, since `take` would first join all the chunks.
        starts = np.linspace(0, len(self.values) - count // 8, 8, dtype=int)
        pieces = [chunk for start in starts for chunk in self.values.slice(start, count // 8).chunks]
        return replace(self, values=pa.chunked_array([pa.concat_arrays(pieces)]))


def _as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Timestamps with a zone are written in UTC: others need a database that pyarrow lacks on Windows."""
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return pc.binary_join_element_wise(
            values.cast(pa.timestamp(values.type.unit)).cast(pa.string()), "Z", ""
        )
    return values.cast(pa.string())


@dataclass(frozen=True, eq=False)
class SourceTable:
    """separator: of delimited text. open_ends: the origins of last lines that have no line end.

    header: its origin, where messages need one.
    """

    name: str
    columns: list[Column]
    origins: Ints
    separator: str = ""
    open_ends: tuple[int, ...] = ()
    header: int = 0

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def signature(self) -> tuple[object, ...]:
        """Equal for tables that can be stacked."""
        return (self.separator, *((c.name.casefold(), c.group, c.zone, c.values.type) for c in self.columns))

    def filter(self, keep: Mask) -> "SourceTable":
        columns = [replace(column, values=column.values.filter(pa.array(keep))) for column in self.columns]
        return replace(self, columns=columns, origins=self.origins[keep])

    def head(self, rows: int) -> "SourceTable":
        columns = [replace(column, values=column.values.slice(0, rows)) for column in self.columns]
        return replace(self, columns=columns, origins=self.origins[:rows])

    def of_symbol(self, symbol: str) -> "SourceTable":
        """With a column that names `symbol` on every row, unless that is empty."""
        if not symbol:
            return self
        values = plain(pa.repeat(text_array([symbol])[0], len(self)))
        number = max((column.number for column in self.columns), default=0) + 1
        return replace(self, columns=[Column("symbol", number, values), *self.columns])

    def refuse(self, bad: Mask, column: Column, problem: str, log: Log) -> None:
        """Refuses the first `bad` row, if there is one, for its cell in `column`."""
        if bad.any():
            raise DataError(self.complaint(int(bad.argmax()), column, problem, log))

    def complaint(self, row: int, column: Column, problem: str, log: Log) -> str:
        return f"{log.where(self.origins[row])}: {column.cell(row)} in {column.label} {problem}"

    def listing(self) -> str:
        return listed(column.label for column in self.columns)


def by_layout(tables: list[SourceTable], name: str) -> list[SourceTable]:
    """One table for each layout, so that all its files together settle any doubt."""
    layouts = defaultdict(list)
    for table in tables:
        if len(table) and table.columns:
            layouts[table.signature].append(table)
    if not layouts:
        raise DataError(f"{name} is empty: it has no rows of bars.")
    return [_stack(alike, name) for alike in layouts.values()]


def _stack(tables: list[SourceTable], name: str) -> SourceTable:
    """Tables of one signature, one below the other."""
    if len(tables) == 1:
        return tables[0]
    columns = []
    for k, column in enumerate(tables[0].columns):
        chunks = [chunk for table in tables for chunk in table.columns[k].values.chunks]
        columns.append(replace(column, values=pa.chunked_array(chunks, column.values.type)))
    origins = np.concatenate([table.origins for table in tables])
    open_ends = tuple(end for table in tables for end in table.open_ends)
    return SourceTable(name, columns, origins, tables[0].separator, open_ends)


def array_of(values: Sequence[Any]) -> pa.ChunkedArray:
    """Python or pandas values in their own type if they share one, else as text."""
    try:
        return plain(pa.array(values, from_pandas=True))
    except MemoryError:
        raise
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return text_array(values)


def text_array(values: Iterable[Any]) -> pa.ChunkedArray:
    cells = [None if v is None else str(v).encode(errors="replace") for v in values]
    return plain(pa.array(cells, pa.string()))


def plain(values: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """The values as numbers, text, timestamps or times of day. Others, such as lists, become nulls."""
    values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    kind = values.type
    if pa.types.is_dictionary(kind):
        return plain(values.cast(kind.value_type))
    if pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return values.cast(pa.float64())
    if pa.types.is_integer(kind) or pa.types.is_timestamp(kind):
        return values
    if pa.types.is_date(kind):
        return values.cast(pa.timestamp("ms"), safe=False)
    if pa.types.is_duration(kind):
        return (
            values.cast(pa.duration("us"), safe=False)
            .cast(pa.int64())
            .cast(pa.time64("us"))
            .cast(pa.string())
        )
    try:
        return values.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return pa.chunked_array([pa.nulls(len(values), pa.string())])


def matches(text: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    """Where the regular expression `pattern` is found."""
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False), dtype=bool)


def distinct(text: pa.ChunkedArray) -> tuple[list[str], Ints]:
    """The distinct texts in order of appearance, and each row's index into them."""
    text = text.fill_null("")
    values = pc.unique(text)
    return values.to_pylist(), np.asarray(pc.index_in(text, value_set=values), dtype=np.int64)


def shown(text: str, width: int = 60) -> str:
    """Text from a file, quoted, short and safe to print."""
    return repr(text if len(text) <= width else text[:width] + "...")


def listed(names: Iterable[str], most: int = 40) -> str:
    first = [shown(name)[1:-1] for name in islice(names, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


@contextmanager
def decoding(name: str, kind: str) -> Iterator[None]:
    """Wraps a library's decoder. On damaged input these raise all manner of errors, and document few."""
    try:
        yield
    except IsvAgentError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) and not re.search(r"size \d{12}", str(error)):
            raise  # unless it is for a size that no sound file claims
        reason = shown(str(error).strip() or type(error).__name__, 160)[1:-1]
        raise DataError(
            f"{name} cannot be read as {kind}; it is damaged or incomplete ({reason})."
        ) from error
