"""Compiles scalar loops with numba, and keeps the machine code from one process to the next."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}


def jit(function: Function | None = None, **options: Any) -> Any:
    """`@jit` or `@jit(**options)`: `numba.njit`, cached and without the GIL. Dividing by 0 is as in numpy.

    numba notices a change to a function's own file, but not to the functions and constants that the file
    imports, and would go on running the old code. So the cache's folder is named after those too.
    """
    if function is None:
        return lambda function: jit(function, **options)
    config: Any = numba.config  # its settings are made as it is imported
    chosen: dict[str, Any] = {"cache": bool(root := _cache_root())} | _OPTIONS | options
    usual = config.CACHE_DIR
    config.CACHE_DIR = str(root / _digest(function.__module__)) if root else ""
    try:
        return numba.njit(**chosen)(function)
    finally:
        config.CACHE_DIR = usual


def inner(function: Function | None = None, **options: Any) -> Any:
    """For a function that only compiled functions call. It compiles sooner, and is cached within them."""
    return jit(function, cache=False, no_cpython_wrapper=True, **options)


def in_place(function: Function | None = None, **options: Any) -> Any:
    """`inner`, for one that makes no array. It is spared the slow counting of references to them."""
    return inner(function, _nrt=False, **options)


def is_uncompiled(module: ModuleType) -> bool:
    """Whether there is a cache, and it holds none of the module's functions yet."""
    own = [one for one in vars(module).values() if is_jitted(one) and one.__module__ == module.__name__]
    folders = {path for one in own if (path := one.stats.cache_path)}
    return bool(folders) and not any(any(Path(folder).glob("*.nbi")) for folder in folders)


@cache
def _cache_root() -> Path | None:
    """In the user's cache, so that a read-only install has one too. None if it cannot be written."""
    home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = Path(os.path.expanduser(home), "isv-agent")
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
        elif isinstance(value, ModuleType) and value.__name__.startswith("agent."):
            digest.update(_source(value))
        elif isinstance(value, int | float | tuple) or type(value).__module__.startswith("numpy.dtypes"):
            digest.update(f"{name} {value!r}".encode())
        elif isinstance(value, type) and issubclass(value, tuple):
            digest.update(f"{name} {getattr(value, '_fields', ())}".encode())
    return digest.hexdigest()[:16]


def _source(module: ModuleType) -> bytes:
    return Path(module.__file__ or "").read_bytes()
