"""Delimited text. The opening lines give the layout; pyarrow then splits the whole file into text cells."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.csv

from agent.dataset.bars import Ints
from agent.dataset.phrases import plural
from agent.dataset.reader import limits
from agent.dataset.reader.dates import looks_like_date
from agent.dataset.reader.dialects import Text, sniff, split
from agent.dataset.reader.grid import (
    HEAD_ROWS,
    Header,
    columns_of,
    filled_width,
    find_header,
    is_value,
    without_footer,
)
from agent.dataset.reader.table import Log, SourceTable, matches, shown, text_array
from agent.dataset.reader.words import meaning
from agent.errors import DataError

_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_HEAD_BYTES = 2 * limits.MAX_LINE_BYTES


def read_delimited(data: Text, name: str, log: Log) -> SourceTable:
    """The table in UTF-8 text."""
    limits.check_lines(data, name)
    lines = _opening_lines(data)
    dialect = sniff(lines, name)
    rows = [dialect.split(line) for line in lines]
    header = find_header(rows)
    if header is None:
        first = next((line for line in lines if line.strip()), b"").decode(errors="replace").strip()
        raise DataError(f"{name} holds no table of bars. It begins {shown(first, 200)}.")
    if header.start == len(rows):
        return SourceTable(name, [], np.empty(0, np.int64))
    width = _usual_width(rows[header.start :])
    limits.check_shape(count_lines(data), width, name)
    header = _align(header, rows[header.start :], width, name, log)
    skipped = sum(map(len, lines[: header.start]))
    body = dialect.rewrite(data[skipped:]) if dialect.rewrite else memoryview(data)[skipped:]
    cells, uneven = _parse(body, dialect.separator, width, name)
    total = cells.num_rows + len(uneven)
    above = len(data[:skipped].splitlines())
    origins = log.origins(name, "line", np.arange(total) + above + 1)
    if b'"' in data and above + total < count_lines(data):
        _check_quotes(cells, uneven, dialect.separator, origins, log)
    if uneven:
        cells, origins = _mend(cells, uneven, dialect.separator, origins, log)
    open_ends = () if data.endswith((b"\n", b"\r")) else tuple(origins[-1:].tolist())
    table = SourceTable(name, columns_of(header, cells.columns), origins, dialect.separator, open_ends)
    return without_footer(table).of_symbol(header.symbol)


def _opening_lines(data: Text) -> list[bytes]:
    """The first lines. A header whose quoted names have line breaks in them counts as one."""
    lines = [match.group() for match in islice(_LINE.finditer(data, 0, _HEAD_BYTES), HEAD_ROWS)]
    wordy = takewhile(lambda line: not re.search(rb"\d{4}|\d[.,/]\d", line), lines)
    odd = [k for k, line in enumerate(wordy) if line.count(b'"') % 2]
    for first, last in reversed(list(zip(odd[::2], odd[1::2], strict=False))):
        lines[first : last + 1] = [b"".join(lines[first : last + 1])]
    return lines


def count_lines(data: Text) -> int:
    ends = data.count(b"\n") or data.count(b"\r")
    return ends + (not data.endswith((b"\n", b"\r")))


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of fields, or a greater one that many rows have."""
    if len(set(map(len, rows))) == 1:
        return len(rows[0])
    widths = Counter(len(row) for row in rows if sum(map(is_value, row[:64])) > 1) or Counter([len(rows[0])])
    return max(widths, key=lambda width: (widths[width], width))


def _align(header: Header, rows: list[list[str]], width: int, name: str, log: Log) -> Header:
    """The header, checked against the rows beneath it."""
    named = filled_width(header.names)
    filled = sorted(filled_width(row) for row in rows if len(row) == width)[-1]
    if named > width:
        log.warn(f"{name}: the header names {named} columns, but the rows have only the first {width}.")
    if not named or filled <= len(header.names):
        return header
    firsts = [row[0] for row in rows if len(row) == width]
    has_time = any(meaning(label).role == "time" for label in header.names)
    row_names = not has_time or (all(map(str.isdigit, firsts)) and looks_like_date(rows[0][1]))
    if filled == named + 1 and row_names:  # R and pandas may leave the index without a label
        return replace(header, names=["", *header.names], groups=["", *header.groups])
    raise DataError(
        f"{name}, line {header.start + 1}: the rows have {filled} fields, but the header names {named}. "
        "Name every column, and quote any number that contains the separator."
    )


def _parse(body: Text | memoryview, separator: str, width: int, name: str) -> tuple[pa.Table, dict[int, str]]:
    """The rows of `width` fields, and the text of the others by their index among all rows."""
    uneven: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - 1] = row.text
        return "skip" if len(uneven) * (1 + width // 64) <= limits.MAX_UNEVEN_ROWS else "error"

    names = [str(k) for k in range(width)]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            # One thread, because only then does pyarrow number the rows that it sets aside.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_HEAD_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                strings_can_be_null=True,
                null_values=["", "null"],
            ),
        )
    except pa.ArrowInvalid as error:
        cause = (
            f"too many rows do not have its usual {width} fields"
            if len(uneven) > 1
            else "a quote never closes"
        )
        raise DataError(f"{name} cannot be split into rows: {cause}.") from error
    return cells, uneven


def _starts_like_a_bar(row: list[str], width: int) -> bool:
    return bool(re.fullmatch(r"\d[\d\WT]*", row[0])) or is_value(row[0]) or 2 * len(row) > width


def _even_rows(total: int, uneven: dict[int, str]) -> Ints:
    return np.delete(np.arange(total), list(uneven))


def _check_quotes(cells: pa.Table, uneven: dict[int, str], separator: str, origins: Ints, log: Log) -> None:
    """A field may run over several lines, but not if a stray quote has made it swallow other rows."""
    swallowed = rf"[\r\n](?:[^\r\n]*?\x{{{ord(separator):x}}}){{{min(cells.num_columns - 1, 4)}}}"
    even = _even_rows(len(origins), uneven)
    rows = [row for column in cells.columns for row in even[matches(column, swallowed)][:1]]
    rows += np.array(list(uneven), int)[matches(text_array(uneven.values()), swallowed)][:1].tolist()
    if rows:
        raise DataError(f'{log.where(origins[min(rows)])}: a quote (") opens here and does not close.')


def _mend(
    cells: pa.Table, uneven: dict[int, str], separator: str, origins: Ints, log: Log
) -> tuple[pa.Table, Ints]:
    """Puts uneven rows back: short ones padded, and a last one that was cut off left out."""
    width = cells.num_columns
    rows = {k: split(text, separator) for k, text in uneven.items()}
    bars = {
        k: row for k, row in rows.items() if row and (row[0][:1].isdigit() or any(map(is_value, row[1:3])))
    }
    for k, row in bars.items():
        if filled_width(row) > width and 2 * sum(map(is_value, row)) > width:
            raise DataError(
                f"{log.where(origins[k])}: the row has {filled_width(row)} fields where the others have "
                f"{width}. Quote any number that contains the separator."
            )
    short = [k for k, row in bars.items() if len(row) < width and _starts_like_a_bar(row, width)]
    if short == [len(origins) - 1]:
        log.warn(f"{log.where(origins[-1])}: the last line is cut short, and was dropped.")
        log.rows_dropped += 1
        del bars[short[0]]
    elif short := [k for k in short if sum(map(is_value, bars[k])) > 2]:
        log.warn(
            f"{plural(len(short), 'row')} with fewer than {width} fields, the first at "
            f"{log.where(origins[short[0]])}: the missing fields were taken to be the last ones."
        )
    padded = [
        text_array(row[k] or None if k < len(row) else None for row in bars.values()) for k in range(width)
    ]
    places = np.concatenate([_even_rows(len(origins), uneven), np.array(list(bars), int)])
    cells = pa.concat_tables([cells, pa.table(padded, cells.column_names)])
    if (np.diff(places) < 0).any():
        cells = cells.take(np.argsort(places, kind="stable"))
    return cells, origins[np.sort(places)]
