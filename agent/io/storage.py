"""Files that are whole or absent, and stored files that are versioned and checksummed."""

import errno
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from agent.errors import RunError

PARTIAL = ".partial"
CHECKSUM = "crc32"
UNCHECKED_JSON = 1  # the format whose JSON files have no checksum
Arrays = dict[str, NDArray[Any]]


class DamagedFileError(RunError):
    """A stored file is cut short or altered."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path to write to. It becomes `path` only once it is whole and on the disk."""
    # A folder, because safetensors makes a temporary file of its own, which a kill would leave behind.
    workshop = path.with_name(f".{path.name}{PARTIAL}")
    partial = workshop / path.name
    try:
        workshop.mkdir(exist_ok=True)
        yield partial
        _sync(partial)
        partial.replace(path)
        if os.name == "posix":
            _sync(path.parent)
    except (OSError, SafetensorError) as error:
        raise RunError(f"Cannot write {path}: {reason(error)}.") from None
    finally:
        shutil.rmtree(workshop, ignore_errors=True)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RunError(f"Cannot write to the folder {folder}: {reason(error)}.") from None


def reason(error: Exception) -> str:
    """Why a file operation failed, in a few words."""
    if os.strerror(errno.ENOSPC) in str(error) or getattr(error, "errno", None) in (
        errno.ENOSPC,
        errno.EDQUOT,
    ):
        return "the disk is full (no space left)"
    return getattr(error, "strerror", None) or str(error)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot
            raise
    finally:
        os.close(descriptor)


def encoded(text: str) -> bytes:
    """UTF-8. The text may quote a file's name that is not, and such bytes are spelt out."""
    return text.encode(errors="backslashreplace")


def write_text(path: Path, text: str) -> None:
    write_files(path.parent, {path.name: text})


def write_files(folder: Path, files: Mapping[str, bytes | str]) -> None:
    """Write all of the files or, on a failure, no new one. They appear in the order given."""
    new = [folder / name for name in files if not os.path.lexists(folder / name)]
    try:
        with ExitStack() as stack:  # it unwinds backwards, and only when every file has been written
            for name, content in reversed(list(files.items())):
                partial = stack.enter_context(atomic(folder / name))
                partial.write_bytes(encoded(content) if isinstance(content, str) else content)
                _sync(partial)  # some file systems own up to a full disk only now
    except BaseException:
        for path in new:
            with suppress(OSError):
                path.unlink()
        raise


def _with_checksum(content: Mapping[str, Any]) -> dict[str, Any]:
    """The content as its JSON file holds it. The checksum is of the values, so line ends may change."""
    values = {key: value for key, value in content.items() if key != CHECKSUM}
    return values | {CHECKSUM: f"{zlib.crc32(json.dumps(values).encode()):08x}"}


def digest(*values: Any) -> str:
    """A name for JSON data, which changes with any value in it."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def _json_text(content: Mapping[str, Any]) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, _json_text(_with_checksum(content)))


def json_files(name: str, content: Mapping[str, Any], **tables: bytes) -> dict[str, bytes | str]:
    """For `write_files`: CSV tables, then a file of checksums, and last the JSON that describes them.

    The checksum is kept apart because programs compare this JSON field by field.
    """
    files = {f"{table}.csv": text for table, text in tables.items()}
    lines = [_with_checksum(content)[CHECKSUM], *(f"{text_checksum(v)} {k}" for k, v in files.items())]
    return {**files, Path(name).with_suffix(f".{CHECKSUM}").name: "\n".join(lines), name: _json_text(content)}


def text_checksum(text: bytes) -> str:
    """The same whichever line ends the file has been given since."""
    return format(zlib.crc32(text.replace(b"\r\n", b"\n") if b"\r" in text else text), "08x")


def listed_checksums(path: Path) -> dict[str, str]:
    """By file name, the checksums that `json_files` wrote beside the JSON at `path`."""
    listing = path.with_suffix(f".{CHECKSUM}")
    if not listing.exists():
        return {}
    own, *others = listing.read_text(errors="replace").split() or [""]
    return {path.name: own} | dict(zip(others[1::2], others[::2], strict=False))


def read_json(path: Path, newest: int, beside: bool = False) -> dict[str, Any]:
    """What `write_json` wrote or, with `beside`, `json_files`. Its `format` must be at most `newest`."""
    try:
        content = json.loads(path.read_bytes())
        written = content["format"]
        stored = listed_checksums(path).get(path.name) if beside else content.pop(CHECKSUM, None)
        unchecked = stored is None and (beside or written == UNCHECKED_JSON)
        _check(path, written, newest, unchecked or stored == _with_checksum(content)[CHECKSUM])
    except OSError as error:
        raise RunError(f"Cannot read {path}: {reason(error)}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedFileError(f"{path} is damaged: it is not the JSON that isv-agent wrote.") from None
    return content


def _check(path: Path, written: int, newest: int, intact: bool) -> None:
    if written > newest:  # never a DamagedFileError, on which a checkpoint is given up
        otherwise = "" if intact else " If no newer isv-agent wrote it, the file is damaged."
        raise RunError(
            f"{path} is in format {written}, and this isv-agent reads up to format {newest}. "
            f"Upgrade it.{otherwise}"
        )
    if not intact:
        raise DamagedFileError(f"{path} is damaged: its checksum does not match.")


def _checksum(arrays: Arrays, header: Mapping[str, str]) -> str:
    """CRC-32, which guards against damage, not forgery, at several times the speed of a hash."""
    value = zlib.crc32(f"{header['format']} {header['facts']}".encode())
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), value)
        value = zlib.crc32(array.reshape(-1).view(np.uint8).data, value)
    return f"{value:08x}"


def write_arrays(path: Path, version: int, arrays: Arrays, facts: Mapping[str, Any]) -> None:
    """One safetensors file, with `facts` as JSON in its header, so that the two cannot part."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"format": str(version), "facts": json.dumps(facts)}
    with atomic(path) as partial:
        save_file(arrays, partial, header | {CHECKSUM: _checksum(arrays, header)})
        _sort_metadata(partial)
        with suppress(OSError):  # safetensors ignores the umask; some file systems have no modes
            partial.chmod(partial.parent.stat().st_mode & 0o666)


def _sort_metadata(path: Path) -> None:
    """safetensors writes metadata in the order of a hash table, which differs from one call to the next."""
    with path.open("r+b") as file:
        size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(size))
        header["__metadata__"] = dict(sorted(header["__metadata__"].items()))
        text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
        assert len(text) <= size
        file.seek(8)
        file.write(text.ljust(size))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except OSError as error:
        raise RunError(f"Cannot read {path}: {reason(error)}.") from None
    except (SafetensorError, ValueError, KeyError, TypeError):
        raise DamagedFileError(f"{path} is damaged: it is cut short or is no file of isv-agent's.") from None


def read_arrays(path: Path, newest: int) -> tuple[Arrays, dict[str, Any]]:
    """What `write_arrays` wrote, if its format is at most `newest`."""
    with _opened(path) as file:
        header = file.metadata()
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
        intact = {"facts", CHECKSUM} <= header.keys() and _checksum(arrays, header) == header[CHECKSUM]
        _check(path, int(header["format"]), newest, intact)
        return arrays, json.loads(header["facts"])


def array_format(path: Path) -> int:
    """The format of a file that `write_arrays` wrote. Only its header is read."""
    with _opened(path) as file:
        return int(file.metadata()["format"])
