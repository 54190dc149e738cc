"""The threads that train on a CPU. The twins free the GIL, so threads share the work and the bars."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

from agent.io.threads import blas, cores

MOST_THREADS = 16  # more would mostly wait for the GIL


def training_threads() -> int:
    """`OMP_NUM_THREADS` and `torch.set_num_threads` lower it."""
    return min(cores(), torch.get_num_threads(), MOST_THREADS)


def keep_within_quota() -> None:
    """PyTorch and BLAS start a thread for each of the host's cores, however few a container may use."""
    if cores() < torch.get_num_threads():
        torch.set_num_threads(cores())
        blas().limit(limits=cores(), user_api="blas")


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


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(min(cores(), MOST_THREADS) - 1, 1), "training")
