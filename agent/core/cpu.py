"""The threads that train on a CPU. The twins free the GIL, so threads share the work and the bars."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from agent.io.threads import cores

MOST_THREADS = 16  # more would mostly wait for the GIL


def training_threads() -> int:
    """`OMP_NUM_THREADS` and `torch.set_num_threads` lower it."""
    return min(cores(), torch.get_num_threads(), MOST_THREADS)


def keep_within_quota() -> None:
    """PyTorch and BLAS start a thread for each of the host's cores, however few a container may use."""
    if cores() < torch.get_num_threads():
        torch.set_num_threads(cores())
        _blas().limit(limits=cores(), user_api="blas")


def run_all(tasks: Sequence[Callable[[], object]]) -> None:
    """Run tasks that share no output, on this thread and any that are free. A task may call this too."""
    waiting = iter(tasks)

    def work() -> None:
        for task in waiting:
            task()

    helpers = [_pool().submit(work) for _ in range(min(training_threads(), len(tasks)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():  # one that has not begun is not needed, so a busy pool delays no one
                helper.result()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Its own threads would compete with ours, and their number could change a product's last bit."""
    return _blas().limit(limits=1, user_api="blas")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(min(cores(), MOST_THREADS) - 1, 1), "training")


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg.cython_blas  # noqa: F401 (numba's BLAS, which must be loaded to be found)

    return ThreadpoolController()
