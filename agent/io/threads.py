"""Array work side by side. numpy and Arrow free the GIL, so threads will do."""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache, wraps
from itertools import islice
from threading import Lock
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Made = TypeVar("Made")
Function = TypeVar("Function", bound=Callable[..., Any])
SWITCH_SECONDS = 2e-4
MOST_THREADS = 8  # each holds its own temporaries


@cache
def cores() -> int:
    """Those that this process may use, given its affinity and its container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


def most_threads() -> int:
    return min(MOST_THREADS, cores())


@contextmanager
def threads() -> Iterator[ThreadPoolExecutor]:
    """On leaving, work that has not begun is dropped, so an error or a stop does not wait for it."""
    pool = ThreadPoolExecutor(most_threads())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def in_threads(function: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    with threads() as pool:
        return list(pool.map(function, items))


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, of which a thread makes the next while the caller works on this one."""
    with threads() as pool:
        coming = pool.submit(list, islice(items, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(items, 1))
            yield made[0]


def pipelined(work: Callable[[int, int], None], items: int, stages: int) -> None:
    """Each `work(item, stage)` comes after that item's earlier stages, and that stage's earlier items."""
    if stages == 1:
        for item in range(items):
            work(item, 0)
        return
    with threads() as pool:
        for step in range(items + stages - 1):
            ready = [stage for stage in range(stages) if 0 <= step - stage < items]
            list(pool.map(work, [step - stage for stage in ready], ready))


def cached_with_owner(function: Function) -> Function:
    """Caches a function for as long as its first argument lives. Threads that ask together share one call."""
    known: WeakKeyDictionary[Any, dict[Hashable, tuple[Lock, list[Any]]]] = WeakKeyDictionary()

    @wraps(function)
    def cached(owner: Any, *arguments: Hashable) -> Any:
        lock, result = known.setdefault(owner, {}).setdefault(arguments, (Lock(), []))
        with lock:
            if not result:
                result.append(function(owner, *arguments))
        return result[0]

    return cast(Function, cached)


@contextmanager
def quick_switching() -> Iterator[None]:
    """Or a thread that returns from array work waits 5 ms for the GIL, while another runs Python."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, SWITCH_SECONDS))
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Its own threads would compete with ours, and their number could change a product's last bit."""
    return blas().limit(limits=1, user_api="blas")


@cache
def blas() -> ThreadpoolController:
    import scipy.linalg.cython_blas  # noqa: F401 (numba's BLAS, which must be loaded to be found)

    return ThreadpoolController()
