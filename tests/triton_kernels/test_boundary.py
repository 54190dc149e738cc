"""Triton stays inside `agent/triton_kernels`, so that a machine without it can run the CPU path."""

import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
WITHOUT_TRITON = """
import sys
sys.modules["triton"] = None
from agent.backend import choose
from tests.triton_kernels.runs import finish, population, traded
from tests.triton_kernels.states import members_of
policies = finish(population(choose("cpu"), members_of({}), ticks=9)).policies
print(traded(policies, range(900, 920))[0].size)
"""


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_only_the_kernels_import_triton_or_each_other():
    paths = (ROOT / "agent").rglob("*.py")
    users = {path for path in paths if any("triton" in name for name in imported(path))}
    assert {path.parent.name for path in users} == {"triton_kernels"}


def test_the_cpu_path_trains_and_trades_without_triton():
    done = subprocess.run([sys.executable, "-c", WITHOUT_TRITON], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "20\n", done.stderr
