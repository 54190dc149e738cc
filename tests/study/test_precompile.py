"""The process that compiles the account beside a first run's training."""

import subprocess
import sys

import psutil
import pytest

from agent.study import precompile
from tests.helpers import ROOT

COUNT = """
from agent.ledger.account import _run
from agent.study.precompile import small_study
import agent
small_study()
print(len(_run.signatures))
agent.train({bars!r}, {out!r}, settings={{"model.kind": "ridge", "train.folds": 2}}, quiet=True)
print(len(_run.signatures), "torch" in __import__("sys").modules)
"""


def helpers():
    living = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in living if precompile.__name__ in child.cmdline()]


def test_the_small_study_compiles_what_a_study_needs(bars_file, tmp_path):
    code = COUNT.format(bars=str(bars_file), out=str(tmp_path / "run"))
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["2", "2", "False"], done.stderr  # the optimiser's, and for given weights


def test_it_starts_only_where_it_would_help_and_ends_with_a_failure(monkeypatch):
    for threads, uncompiled in ((1, True), (2, False)):
        monkeypatch.setattr(type(precompile.account._run), "is_missing_from_cache", uncompiled)
        with precompile.compiling_the_account(threads):
            assert not helpers()
    monkeypatch.setattr(type(precompile.account._run), "is_missing_from_cache", True)
    with pytest.raises(KeyboardInterrupt), precompile.compiling_the_account(2):
        [helper] = helpers()
        raise KeyboardInterrupt
    assert not helper.is_running()
