"""Files, folders and archives as tables. A file's first bytes say what it is; its name does not."""

import bz2
import gzip
import lzma
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from agent.dataset.reader import limits
from agent.dataset.reader.delimited import count_lines, read_delimited
from agent.dataset.reader.documents import read_json
from agent.dataset.reader.file_names import SURE_SUFFIXES, undated
from agent.dataset.reader.frames import read_arrow, read_object, read_parquet
from agent.dataset.reader.grid import grid_table
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.symbols import mentions
from agent.dataset.reader.table import Log, SourceTable, decoding, listed
from agent.dataset.reader.text import json_start, refuse_other_text, to_utf8
from agent.dataset.reader.workbook import FromGrid, FromText, read_workbook
from agent.errors import DataError

_CHUNK = 8 * limits.MIB
_PACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_ZIP, _PARQUET, _ARROW = (b"PK\x03\x04", b"PK\x05\x06"), b"PAR1", (b"ARROW1", b"FEA1", b"\xff\xff\xff\xff")
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook",
    b"%PDF": "a PDF",
    b"\x80\x04\x95": "a pickle, which is never opened because it can run code",
    b"\x80\x05\x95": "a pickle, which is never opened because it can run code",
    b"\x89HDF": "an HDF5 file",
    b"SQLite format": "an SQLite database",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!": "a RAR archive",
}
_BINARY = (*_PACKERS, *_ZIP, _PARQUET, *_ARROW, *_UNSUPPORTED)
_DATA_SUFFIX = re.compile(rf"\.(?:{SURE_SUFFIXES})$", re.I)
_MAYBE_DATA_SUFFIX = re.compile(r"(\.txt|\.json|^[^.]*)$", re.I)  # as often notes as bars


@dataclass(frozen=True)
class _Member:
    """A file in a folder or an archive."""

    path: PurePosixPath
    size: int
    open: Callable[[], Any]


class Loader:
    """Reads one source. The limits on bytes and files hold for all of it together.

    text and grid: make a table of delimited text, and of a sheet's rows.
    crowded: is given the name, the count and the first tables of more files than there may be instruments.
    """

    def __init__(
        self,
        options: ReadOptions,
        log: Log,
        text: FromText = read_delimited,
        grid: FromGrid = grid_table,
        crowded: Callable[[str, int, list[SourceTable]], None] | None = None,
    ) -> None:
        self._options, self._log, self._text, self._grid = options, log, text, grid
        self._crowded = crowded
        self._bytes = self._files = 0

    def read(self, source: Any) -> tuple[str, list[SourceTable]]:
        """The name and the tables of a path or a DataFrame."""
        if isinstance(source, str | os.PathLike):
            name = os.fsdecode(source)
            if not name or "\0" in name:
                raise DataError(f"{name!r} is not the name of a file or folder.")
            tables = self._path(Path(os.path.expanduser(name)))
        else:
            tables = [read_object(source, self._log)]
            name = tables[0].name
        limits.check(sum(map(len, tables)), limits.MAX_ROWS, name, "rows")
        return name, tables

    def _path(self, path: Path) -> list[SourceTable]:
        try:
            if path.is_dir():
                return self._collection(_folder_members(path), str(path), 0)
            with path.open("rb") as stream:
                return self._file(stream, path.stat().st_size, path.name, 0)
        except FileNotFoundError as error:
            hint = " Download it first: only local files are read." if re.match(r"\w+:/", str(path)) else ""
            raise DataError(f"There is no file or folder {str(error.filename)!r}.{hint}") from error
        except OSError as error:
            raise DataError(f"{error.filename or path} cannot be read: {error.strerror or error}.") from error

    def _file(self, stream: IO[bytes], size: int, name: str, depth: int) -> list[SourceTable]:
        limits.check_bytes(size, name)
        limits.check(depth, limits.MAX_NESTING, name, "levels of archives")
        if not stream.seekable():  # a pipe
            return self._content(self._drain(stream, name, lambda done: done), name, depth)
        magic = stream.read(8)
        stream.seek(0)
        if magic.startswith(_ZIP):
            return self._zip(stream, size, name, depth)
        for mark, unpack in _PACKERS.items():
            if magic.startswith(mark):
                with decoding(name, "a compressed file"):
                    data = self._drain(unpack(stream), name, partial(_unpacked_size, stream, size, name))
                return self._content(data, name, depth + 1)
        return self._content(self._drain(stream, name, lambda _: size), name, depth)

    def _drain(self, stream: IO[bytes], name: str, projected: Callable[[int], float]) -> bytearray:
        """All of a stream, unless its start shows that the whole (`projected` bytes) is past a limit."""
        data, checked = bytearray(), 0
        while chunk := stream.read(_CHUNK):
            data += chunk
            if len(data) < limits.SMALL_BYTES:
                continue
            total = max(projected(len(data)), len(data))
            limits.check_bytes(self._bytes + total, name)
            if json_start(data) is not None:
                limits.check_bytes(total, name, limits.MAX_DOCUMENT_BYTES)
            elif not (data.startswith(_BINARY) or _is_tar(data)):
                checked = limits.check_lines(data, name, checked)
                if len(data) < limits.SMALL_BYTES + _CHUNK:
                    _check_text(data, total, name, self._options.encoding)
        self._bytes += len(data)
        limits.check_bytes(self._bytes, name)
        return data

    def _content(self, data: bytearray, name: str, depth: int) -> list[SourceTable]:
        if data.startswith((*_PACKERS, *_ZIP)):
            return self._file(pa.BufferReader(pa.py_buffer(data)), len(data), name, depth)
        if _is_tar(data):
            return self._tar(data, name, depth)
        if data.startswith(_PARQUET):
            return [read_parquet(data, name, self._log)]
        if data.startswith(_ARROW):
            return [read_arrow(data, name, self._log)]
        for mark, kind in _UNSUPPORTED.items():
            if data.startswith(mark):
                raise DataError(f"{name} is {kind}. Save the bars as CSV, Parquet or xlsx.")
        data = to_utf8(data, self._options.encoding, self._log)
        refuse_other_text(data, name)
        if (start := json_start(data)) is not None:
            return [read_json(data, start, name, self._log)]
        return [self._text(data, name, self._log)]

    def _zip(self, stream: IO[bytes], size: int, name: str, depth: int) -> list[SourceTable]:
        with decoding(name, "a zip archive"):
            archive = zipfile.ZipFile(stream)
        files = [info for info in archive.infolist() if not info.filename.endswith("/")]
        unpacked = sum(info.file_size for info in files)  # zipfile never yields more than is declared
        limits.check_bytes(self._bytes + unpacked, name)
        limits.check_ratio(unpacked, size, name)
        if "xl/workbook.xml" in archive.namelist():
            limits.check_bytes(unpacked, name, limits.MAX_DOCUMENT_BYTES)
            return read_workbook(stream, name, self._options.sheet, self._log, self._text, self._grid)
        if any(info.flag_bits & 1 for info in files):
            raise DataError(f"{name} is protected by a password. Unpack it first.")
        members = (_Member(PurePosixPath(i.filename), i.file_size, partial(archive.open, i)) for i in files)
        return self._collection(members, name, depth + 1)

    def _tar(self, data: bytearray, name: str, depth: int) -> list[SourceTable]:
        self._bytes -= len(data)  # its members are counted as they are read
        with decoding(name, "a tar archive"):
            archive = tarfile.TarFile(fileobj=pa.BufferReader(pa.py_buffer(data)))
            files = [info for info in archive if info.isfile()]
        members = (_Member(PurePosixPath(i.name), i.size, partial(archive.extractfile, i)) for i in files)
        return self._collection(members, name, depth + 1)

    def _collection(self, members: Iterable[_Member], name: str, depth: int) -> list[SourceTable]:
        """The tables of a folder or archive. Notes are skipped, and a damaged file is noted in the log."""
        visible = []
        for member in members:
            self._files += 1
            limits.check(self._files, limits.MAX_FILES, name, "files or more")
            if not any(part.startswith((".", "__MACOSX", "~$")) for part in member.path.parts):
                visible.append(member)
        visible = _of_symbols(sorted(visible, key=lambda member: member.path), self._options.chosen)
        sure = [m for m in visible if _DATA_SUFFIX.search(m.path.name)]
        maybe = [m for m in visible if _MAYBE_DATA_SUFFIX.search(m.path.name) and not _is_notes(m)]
        if not sure:
            sure, maybe = maybe, []
        if not sure:
            holds = f" It holds {listed(str(m.path) for m in visible)}." if visible else ""
            raise DataError(f"{name} holds no files of bars.{holds}")
        limits.check_bytes(self._bytes + sum(member.size for member in sure), name)
        names = {(undated(member.path.name)) for member in sure}
        if self._crowded and len(names) > limits.MAX_INSTRUMENTS and not self._options.chosen:
            self._crowded(name, len(names), [t for m in sure[:8] for t in self._if_bars(m, name, depth)])
        tables = []
        for member in sure:
            try:
                tables += self._member(member, name, depth)
            except limits.TooLarge:
                raise
            except DataError as error:
                self._log.unread[f"{name}/{member.path}"] = str(error)
        layouts = {table.signature for table in tables}
        for member in maybe:
            found = self._if_bars(member, name, depth)
            if found and all(table.signature in layouts for table in found):
                tables += found
            else:
                self._log.warn(f"{name}/{member.path} was skipped: it is not laid out like the other files.")
        return tables

    def _member(self, member: _Member, parent: str, depth: int) -> list[SourceTable]:
        name = f"{parent}/{member.path}"
        if not depth:
            with member.open() as stream:
                return self._file(stream, member.size, name, depth)
        with decoding(name, "part of an archive"), member.open() as stream:
            data = self._drain(stream, name, lambda _: member.size)
        return self._content(data, name, depth)

    def _if_bars(self, member: _Member, parent: str, depth: int) -> list[SourceTable]:
        try:
            return self._member(member, parent, depth)
        except DataError:
            return []


def _unpacked_size(packed: IO[bytes], size: int, name: str, done: int) -> float:
    """The whole's size, if the rest unpacks like the `done` bytes so far."""
    position = size if packed.closed else max(packed.tell(), 1)
    limits.check_ratio(done, position, name)
    return done * size / position


def _check_text(data: bytearray, total: float, name: str, encoding: str | None) -> None:
    """Refuses text whose first chunk shows that its `total` bytes are no table, or too large a one."""
    chunk = data[:_CHUNK]
    line = chunk[len(chunk) // 2 :][: 2 * limits.MAX_LINE_BYTES].splitlines()[:2][-1]
    width = 1 + max(map(line.count, (b",", b";", b"\t", b"|")))
    limits.check_shape(count_lines(chunk) * total / len(chunk), width, name)
    refuse_other_text(to_utf8(chunk, encoding, Log()), name)


def _is_tar(data: bytearray) -> bool:
    return data[257:263] in (b"ustar\0", b"ustar ")


def _is_notes(member: _Member) -> bool:
    return member.path.stem.casefold() in ("readme", "license", "licence", "notes", "_success")


def _folder_members(folder: Path) -> Iterable[_Member]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names):
            if path.is_file():
                relative = PurePosixPath(path.relative_to(folder).as_posix())
                yield _Member(relative, path.stat().st_size, partial(path.open, "rb"))


def _of_symbols(members: list[_Member], symbols: tuple[str, ...]) -> list[_Member]:
    """The files named after `symbols`, if each has any."""
    paths = [str(member.path.with_suffix("")) for member in members]
    named = [set(filter(mentions(symbol).search, paths)) for symbol in symbols]
    if not (named and all(named)):
        return members
    wanted = set().union(*named)
    return [member for member, path in zip(members, paths, strict=True) if path in wanted]
