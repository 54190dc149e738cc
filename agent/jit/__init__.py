"""Compiles scalar loops with numba, and keeps the machine code from one process to the next."""

from collections.abc import Callable
from typing import Any

from agent.jit.function import CompiledFunction

# numba would take the last two from whichever function first calls this one.
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_OPTIONS |= {"_nrt": True, "fastmath": False}


def jit(function: Callable[..., Any] | None = None, *, shared: bool = False, **options: Any) -> Any:
    """`@jit` or `@jit(**options)`: `numba.njit`, cached and without the GIL. Dividing by 0 is as in numpy.

    shared: also cache what its compiled callers link, so that another process can compile it for them.
    """
    if function is None:
        return lambda function: jit(function, shared=shared, **options)
    return CompiledFunction(function, _OPTIONS | options, shared)


def in_place(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`jit`, for a function that makes no array. It is spared the slow counting of references to them."""
    return jit(function, _nrt=False, **options)
