"""Excel workbooks."""

import warnings
from collections.abc import Callable
from typing import IO, Any

from agent.dataset.reader import limits
from agent.dataset.reader.file_names import SHEET
from agent.dataset.reader.table import Log, SourceTable, decoding, listed
from agent.dataset.reader.words import header_score
from agent.errors import DataError

FromText = Callable[[bytes | bytearray, str, Log], SourceTable]
FromGrid = Callable[[list[Any], str, Log], SourceTable | None]

_MAX_SHEET_ROWS = 1_048_576  # Excel's own limit


def read_workbook(
    stream: IO[bytes], name: str, wanted: str | None, log: Log, text: FromText, grid: FromGrid
) -> list[SourceTable]:
    """The sheet named `wanted`, or else the sheets that look most like bars."""
    import openpyxl

    with decoding(name, "a workbook"), warnings.catch_warnings(action="ignore"):  # about styles, not values
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = [s for s in book.worksheets if wanted is None or s.title.casefold() == wanted.casefold()]
        if not sheets:
            raise DataError(
                f"{name} has no sheet {wanted!r} (--data.sheet). It has {listed(book.sheetnames)}."
            )
        sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
        grids = {f"{name}{SHEET}{sheet.title}": _rows(sheet, name) for sheet in sheets}
    found = [_table(rows, label, log, text, grid) for label, rows in grids.items()]
    tables = [table for table in found if table] or [table for table in found if table is not None]
    if not tables:
        raise DataError(
            f"{name} holds no table of the kind wanted. Its sheets are {listed(book.sheetnames)}."
        )
    best = max(tables, key=lambda table: (header_score([c.name for c in table.columns]), len(table)))
    if skipped := [table.name for table in tables if table.signature != best.signature]:
        log.warn(f"Skipped {listed(skipped)}, in favour of {best.name}. --data.sheet chooses another.")
    return [table for table in tables if table.signature == best.signature]


def _rows(sheet: Any, name: str) -> list[tuple[Any, ...]]:
    sheet.reset_dimensions()  # writers often declare them wrongly
    rows: list[tuple[Any, ...]] = []
    cells = 0
    for row in sheet.iter_rows(values_only=True):
        cells += len(row)
        limits.check(len(row), limits.MAX_COLUMNS, name, "columns")
        limits.check(len(rows), _MAX_SHEET_ROWS, name, "rows or more")
        limits.check_bytes(8 * cells, name, limits.MAX_DOCUMENT_BYTES)
        rows.append(row)
    return rows


def _table(
    rows: list[tuple[Any, ...]], name: str, log: Log, text: FromText, grid: FromGrid
) -> SourceTable | None:
    if any(cell is not None for row in rows for cell in row[1:]):
        return grid(rows, name, log)
    # A CSV file opened with the wrong separator leaves each line in the first cell.
    lines = "".join(f"{row[0] if row and row[0] is not None else ''}\n" for row in rows)
    try:
        return text(lines.encode(errors="replace"), name, log)
    except DataError:
        return None
