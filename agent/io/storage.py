"""Files that are whole or absent, and array files that are versioned and checksummed."""

import errno
import json
import os
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from agent.errors import RunError

PARTIAL = ".partial"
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


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path, newest: int) -> dict[str, Any]:
    """A JSON object whose `format` is at most `newest`."""
    try:
        content = json.loads(path.read_bytes())
        _check_format(path, content["format"], newest)
    except OSError as error:
        raise RunError(f"Cannot read {path}: {reason(error)}.") from None
    except (ValueError, KeyError, TypeError):
        raise DamagedFileError(f"{path} is damaged: it is not the JSON that isv-agent wrote.") from None
    return content


def _check_format(path: Path, written: int, newest: int) -> None:
    if written > newest:
        raise RunError(
            f"{path} is in format {written}, and this isv-agent reads up to format {newest}. Upgrade it."
        )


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
        save_file(arrays, partial, header | {"crc32": _checksum(arrays, header)})
        with suppress(OSError):  # safetensors ignores the umask; some file systems have no modes
            partial.chmod(partial.parent.stat().st_mode & 0o666)


def read_arrays(path: Path, newest: int) -> tuple[Arrays, dict[str, Any]]:
    """What `write_arrays` wrote."""
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata()
            _check_format(path, int(header["format"]), newest)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
        if _checksum(arrays, header) != header["crc32"]:
            raise DamagedFileError(f"{path} is damaged: its checksum does not match.")
        return arrays, json.loads(header["facts"])
    except OSError as error:
        raise RunError(f"Cannot read {path}: {reason(error)}.") from None
    except (SafetensorError, ValueError, KeyError, TypeError):
        raise DamagedFileError(f"{path} is damaged: it is cut short or is no file of isv-agent's.") from None
