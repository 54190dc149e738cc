"""The processes that compile beside a first run."""

import subprocess
import sys

import psutil
import pytest

from agent.study import precompile
from tests.helpers import ROOT

# Prints the stages' functions that a study asks numba for after the tasks.
LEFT_OVER = """
import agent
from agent.jit.function import CompiledFunction
from agent.study.precompile import MOST_PROCESSES, tasks
assert len([task() for task in tasks()]) == MOST_PROCESSES and "torch" not in __import__("sys").modules
STAGES = "agent.features.engine", "agent.forecast.policy", "agent.portfolio", "agent.ledger"
usual = CompiledFunction.compile
def compile(self, sig):
    if self.__module__.startswith(STAGES):
        print(self.__name__)
    return usual(self, sig)
CompiledFunction.compile = compile
settings = {{"train.folds": 1, "train.seeds": 1, "train.steps": 2048, "train.device": "cpu"}}
agent.train({bars!r}, {out!r}, settings=settings, quiet=True)
"""


def helpers():
    living = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in living if precompile.__name__ in child.cmdline()]


def test_the_tasks_compile_the_stages_as_a_study_calls_them(bars_file, tmp_path):
    code = LEFT_OVER.format(bars=str(bars_file), out=str(tmp_path / "run"))
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


@pytest.mark.parametrize(
    ("cores", "threads", "uncompiled", "started"),
    [(1, "", True, 0), (4, "1", True, 0), (4, "", False, 0), (2, "", True, 1), (16, "16", True, 2)],
)
def test_they_start_on_spare_cores_and_end_with_the_work(monkeypatch, cores, threads, uncompiled, started):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.setattr(precompile, "free_memory", lambda: 2.5 * precompile.BYTES_A_PROCESS)
    monkeypatch.setattr(precompile, "cores", lambda: cores)
    monkeypatch.setattr(precompile, "is_uncompiled", lambda _: uncompiled)
    with pytest.raises(KeyboardInterrupt), precompile.compiling_ahead():
        assert len(helpers()) == started
        raise KeyboardInterrupt
    assert not helpers()
