"""Array work side by side. numpy and Arrow free the GIL, so threads will do."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Made = TypeVar("Made")
MOST_THREADS = 4  # each holds its own temporaries


@cache
def cores() -> int:
    """Those that this process may use, given its affinity and its container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


@contextmanager
def threads() -> Iterator[ThreadPoolExecutor]:
    """On leaving, work that has not begun is dropped, so an error or a stop does not wait for it."""
    pool = ThreadPoolExecutor(min(MOST_THREADS, cores()))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def in_threads(function: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    with threads() as pool:
        return list(pool.map(function, items))


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Its own threads would compete with ours, and their number could change a product's last bit."""
    return blas().limit(limits=1, user_api="blas")


@cache
def blas() -> ThreadpoolController:
    import scipy.linalg.cython_blas  # noqa: F401 (numba's BLAS, which must be loaded to be found)

    return ThreadpoolController()
