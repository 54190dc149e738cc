"""Array work side by side. numpy and Arrow free the GIL, so threads will do."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")
MOST_THREADS = 4  # each holds its own temporaries


@contextmanager
def threads() -> Iterator[ThreadPoolExecutor]:
    """On leaving, work that has not begun is dropped, so an error or a stop does not wait for it."""
    pool = ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def in_threads(function: Callable[[Item], Made], items: Iterable[Item]) -> list[Made]:
    with threads() as pool:
        return list(pool.map(function, items))
