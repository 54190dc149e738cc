"""The pool of training threads."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from agent.core import cpu
from agent.io.threads import single_threaded_blas


@pytest.fixture
def three_threads(monkeypatch):
    with ThreadPoolExecutor(2) as pool:
        monkeypatch.setattr(cpu, "_pool", lambda: pool)
        monkeypatch.setattr(cpu, "training_threads", lambda: 3)
        yield


def test_tasks_run_side_by_side(three_threads):
    cpu.run_all([threading.Barrier(3, timeout=30).wait] * 3)


def test_nested_tasks_all_run_once_though_they_outnumber_the_threads(three_threads):
    done = []
    inner = [[partial(done.append, 10 * outer + k) for k in range(10)] for outer in range(10)]
    cpu.run_all([partial(cpu.run_all, tasks) for tasks in inner])
    assert sorted(done) == list(range(100))


def test_another_thread_s_error_reaches_the_caller(three_threads):
    together = threading.Barrier(3, timeout=30)

    def fail_elsewhere():
        together.wait()
        if threading.current_thread() is not threading.main_thread():
            raise MemoryError

    with pytest.raises(MemoryError):
        cpu.run_all([fail_elsewhere] * 3)


@pytest.mark.parametrize(("quota", "allowed", "expected"), [(2, 64, 2), (64, 1, 1), (64, 64, 16)])
def test_the_threads_follow_the_quota_and_torch_s_limit(quota, allowed, expected, monkeypatch):
    monkeypatch.setattr(cpu, "cores", lambda: quota)
    monkeypatch.setattr(torch, "get_num_threads", lambda: allowed)
    assert cpu.training_threads() == expected


def test_blas_is_held_to_one_thread():
    with single_threaded_blas():
        assert {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"} == {1}


def test_a_quota_lowers_torch_s_threads_and_never_raises_them(monkeypatch):
    asked = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", asked.append)
    for quota in (64, 8, 1):
        monkeypatch.setattr(cpu, "cores", lambda quota=quota: quota)
        with threadpool_limits():  # which puts BLAS's back
            cpu.keep_within_quota()
    assert asked == [1]
