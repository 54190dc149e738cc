"""A compiled function: machine code for calls from Python, and LLVM's code for compiled callers to link."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from agent.jit.cache import module_folder
from agent.jit.linking import LinkingCompiler


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba would first import all that it can compile, which takes longer than loading all of ours."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


class _Dispatcher(CPUDispatcher):
    """Cached in `folder`, if there is one. Where another process is compiling the same, it waits for that."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any], folder: Path | None) -> None:
        super().__init__(function, {}, options, LinkingCompiler)
        self._folder = folder

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock, self._held_in_cache(sig):  # in this order, or threads could deadlock
            return super().compile(sig)

    def _held_in_cache(self, sig: Any) -> AbstractContextManager[Any]:
        if self._folder is None or sig in self.overloads:
            return nullcontext()
        # In one folder, two processes could save different signatures under one name.
        folder = self._folder / hashlib.sha256(str(sig).encode()).hexdigest()[:8]
        config: Any = numba.config  # its settings are made as it is imported
        usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            self._cache = _Cache(self.py_func)
        finally:
            config.CACHE_DIR = usual
        return FileLock(folder / "lock")


class CompiledFunction(_Dispatcher):
    """What `jit` returns. It is compiled by itself only if Python calls it, and else within its callers."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any], shared: bool) -> None:
        folder = module_folder(function.__module__)
        super().__init__(function, options, folder and folder / function.__name__)
        self._linked_folder = folder / f"{function.__name__}.linked" if folder and shared else None

    def compile_for_callers(self, *arguments: Any) -> None:
        """Compile what those link who pass arguments like these."""
        self._linked.compile(tuple(map(numba.typeof, arguments)))

    def __reduce__(self) -> Any:
        """It pickles by name, as any function does."""
        return self.py_func.__qualname__

    @cached_property
    def _linked(self) -> Any:
        return _Dispatcher(
            self.py_func, self.targetoptions | {"no_cpython_wrapper": True}, self._linked_folder
        )

    @property
    def _numba_type_(self) -> Any:
        """What the function's name means in compiled code."""
        return numba.types.Dispatcher(self._linked)
