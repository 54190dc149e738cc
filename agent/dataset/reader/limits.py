"""How much the reader takes. Each limit lies above real use, and is checked before the memory is spent."""

from agent.errors import DataError

MIB = 1 << 20
MAX_BYTES = 4096 * MIB  # of a file, and of everything that a source unpacks to
MAX_DOCUMENT_BYTES = 512 * MIB  # of JSON or a workbook, where every value becomes a Python object
MAX_LINE_BYTES = MIB
MAX_COLUMNS = 4096
MAX_ROWS = 50_000_000
MAX_CELLS = 500_000_000
MAX_UNEVEN_ROWS = 1_000_000  # rows whose number of fields is not the usual one
MAX_FILES = 20_000
MAX_INSTRUMENTS = 2000
MAX_NESTING = 3  # archives within archives
MAX_RATIO = 100  # unpacked over packed size; bars reach about 15
SMALL_BYTES = 64 * MIB  # up to here, any ratio will do


class TooLarge(DataError):
    """Past a limit. This stops the whole reading, where a damaged file is only left out."""


def check(count: float, limit: int, name: str, what: str) -> None:
    """Refuse `name` if it has more than `limit` of `what`."""
    if count > limit:
        raise TooLarge(f"{name} is too large: it has {count:,.0f} {what}, and the limit is {limit:,}.")


def check_instruments(count: int, name: str) -> None:
    if count > MAX_INSTRUMENTS:
        raise TooLarge(
            f"{name} is too large: it has {count:,} instruments, and the limit is {MAX_INSTRUMENTS:,}. "
            "Choose among them with --data.symbols."
        )


def check_bytes(size: float, name: str, limit: int = MAX_BYTES) -> None:
    """Refuse `name` if its size, unpacked, is over `limit`."""
    if size > limit:
        raise TooLarge(
            f"{name} is too large: it comes to about {size / MIB:,.0f} MiB, and the limit is "
            f"{limit // MIB:,} MiB. Keep fewer columns or dates."
        )


def check_ratio(unpacked: int, packed: int, name: str) -> None:
    """Refuse an archive that swells as no bars do."""
    if unpacked >= max(SMALL_BYTES, MAX_RATIO * packed):
        raise TooLarge(
            f"{name} is too large: it unpacks to over {MAX_RATIO} times its size, which is the limit. "
            "If it does hold bars, unpack it first."
        )


def check_shape(rows: float, columns: int, name: str) -> None:
    """Refuse a table with too many rows, columns or cells."""
    check(columns, MAX_COLUMNS, name, "columns")
    check(rows, MAX_ROWS, name, "rows")
    check(rows * columns, MAX_CELLS, name, "cells")


def check_lines(data: bytes | bytearray, name: str, start: int = 0) -> int:
    """Refuse text with an overlong line at or after `start`. Returns where to go on when `data` has grown."""
    while len(data) - start > MAX_LINE_BYTES:
        stop = start + MAX_LINE_BYTES + 1
        end = data.rfind(b"\n", start, stop)
        end = end if end >= 0 else data.rfind(b"\r", start, stop)
        if end < 0:
            line = data.count(b"\n", 0, start) + 1
            raise DataError(
                f"{name}, line {line}: the line is longer than the limit of {MAX_LINE_BYTES:,} bytes."
            )
        start = end + 1
    return start
