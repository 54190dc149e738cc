"""Compiling and its cache, across processes."""

import os
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest

from agent.jit import jit
from tests.helpers import ROOT

CALLEE = """
from agent.jit import jit
@jit(shared=True)
def scaled(x):
    return max(x, 0) * {factor}
"""
CALLER = """
from agent.jit import jit
from callee import scaled
@jit
def total(n):
    return scaled(n) + scaled(n + 1)
"""
# Prints the names of the modules' functions as they are compiled.
PRELUDE = """
from numba.core import event
import caller
from agent.jit.cache import is_uncompiled
from caller import scaled, total
class Names(event.Listener):
    def on_start(self, event):
        if event.data["dispatcher"].__module__ in ("caller", "callee"):
            print(event.data["dispatcher"].__name__)
    def on_end(self, event): ...
event.register("numba:compile", Names())
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(factor=2))
    (tmp_path / "caller.py").write_text(CALLER)

    def started(code, cache=tmp_path / "cache"):
        own = {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(map(str, (ROOT, tmp_path)))}
        command = [sys.executable, "-B", "-c", PRELUDE + code]
        return subprocess.Popen(command, env=os.environ | own, stdout=subprocess.PIPE, text=True)

    return started


def words(*processes):
    return [word for process in processes for word in process.communicate()[0].split()]


def test_processes_side_by_side_compile_a_function_once_and_again_when_its_callee_changes(start, tmp_path):
    assert sorted(words(start("print(total(1))"), start("print(total(2))"))) == ["10", "6", "scaled", "total"]
    (tmp_path / "callee.py").write_text(CALLEE.format(factor=3))
    assert words(start("print(total(1))")) == ["total", "scaled", "9"]


def test_one_process_compiles_a_shared_function_for_the_callers_in_another(start, tmp_path):
    assert words(start("scaled.compile_for_callers(1)")) == ["scaled"]
    code = "print(is_uncompiled(caller)); print(total(1), is_uncompiled(caller))"
    assert words(start(code)) == ["True", "total", "6", "False"]
    os.utime(tmp_path / "caller.py", (0, 0))
    assert words(start(code)) == ["True", "total", "6", "False"]


def test_it_runs_where_no_cache_can_be_written(start, tmp_path):
    code = "print(total(1), is_uncompiled(caller))"
    assert words(start(code, cache=tmp_path / "caller.py")) == ["total", "scaled", "6", "False"]


@jit
def zeros_and(value):
    values = np.zeros(3)
    values[1] = max(value, 0.5)
    return values


@jit
def first_two(value):
    return zeros_and(value)[:2]


def test_a_callee_has_no_machine_code_of_its_own_until_python_calls_it():
    assert first_two(2.0).tolist() == [0, 2] and not zeros_and.signatures
    assert zeros_and(0.0).tolist() == [0, 0.5, 0]
    assert numba.njit(lambda x: max(x, 0.5) + np.zeros(3).sum())(2.0) == 2  # a user's own still compile


def test_it_pickles_by_name():
    assert pickle.loads(pickle.dumps(first_two)) is first_two
