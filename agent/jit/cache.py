"""Where compiled code is kept.

numba notices a change to a function's own file, but not to the functions and constants that the file imports,
and would go on running the old code. So a module's folder is named after those too.
"""

import hashlib
import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType

import numba
from numba.extending import is_jitted


@cache
def module_folder(module: str) -> Path | None:
    """None if no cache can be written. numba compiles again for a file that was moved or touched."""
    root, file = _root(), sys.modules[module].__file__ or ""
    version = f"{_digest(module)} {file} {os.stat(file).st_mtime_ns}"
    return root / hashlib.sha256(os.fsencode(version)).hexdigest()[:16] if root else None


def is_uncompiled(module: ModuleType) -> bool:
    """Whether there is a cache, and it holds none of the module's functions yet."""
    folder = module_folder(module.__name__)
    return folder is not None and not any(folder.rglob("*.nbc"))


@cache
def _root() -> Path | None:
    """In the user's cache, so that a read-only install has one too."""
    home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = Path(os.path.expanduser(home), "isv-agent", f"{sys.implementation.cache_tag}-{numba.__version__}")
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        return None
    return root


@cache
def _digest(module: str) -> str:
    """Of a module's source, and of all that it has imported and that numba would compile in."""
    digest = hashlib.sha256(_source(sys.modules[module]))
    for name, value in vars(sys.modules[module]).items():
        if is_jitted(value) and value.__module__ != module:
            digest.update(_digest(value.__module__).encode())
        elif isinstance(value, ModuleType) and _is_ours(value.__name__):
            digest.update(_source(value))
        elif isinstance(value, int | float | tuple) or type(value).__module__.startswith("numpy.dtypes"):
            digest.update(f"{name} {value!r}".encode())
        elif isinstance(value, type) and issubclass(value, tuple):
            digest.update(f"{name} {getattr(value, '_fields', ())}".encode())
        elif hasattr(value, "__wrapped__") or isinstance(value, FunctionType):  # an intrinsic, or jitable
            digest.update(_source(sys.modules[value.__module__]) if _is_ours(value.__module__) else b"")
    return digest.hexdigest()


def _is_ours(module: str | None) -> bool:
    return str(module).startswith("agent.")


def _source(module: ModuleType) -> bytes:
    return Path(module.__file__ or "").read_bytes()
