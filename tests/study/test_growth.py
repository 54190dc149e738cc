"""A later release adds a slot, a feature and a controller, and still opens all that earlier ones stored."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, TINY, flags

pytestmark = pytest.mark.slow  # a copy of the package compiles everything again
CONTROLLER = """from agent.controllers.emit import emit, observed
from agent.isv import slots as s


def update(isv):
    emit(isv, s.PATIENCE, isv[:, s.PATIENCE_TARGET.index], observed(isv[:, s.CRITIC_LOSS.index]))
"""
SLOTS = """
PATIENCE_TARGET = _setting(9, "patience_target", 7, 0, 10, "a new slot, ahead of most others")
PATIENCE = controlled(250, "patience", 0.1, 10, "a new controller's output", pin=251, default=1)
"""


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """Runs Python in a copy of the project that has the additions."""
    root = tmp_path_factory.mktemp("later")
    for name in ("agent", "benchmarks", "tests"):
        shutil.copytree(ROOT / name, root / name)
    shutil.copy(ROOT / "pyproject.toml", root)
    edit(root / "agent/isv/slots.py", "# fmt: on", f"{SLOTS}# fmt: on")
    (root / "agent/controllers/patience.py").write_text(CONTROLLER)
    edit(
        root / "agent/features/built_in.py", '    "burst": ', '    "calm": "decay(z * z, 20)",\n    "burst": '
    )

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(root)}
        line = [sys.executable, *map(str, arguments)]
        done = subprocess.run(line, cwd=root, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return python


def test_stored_runs_sweeps_and_predictors_decide_as_before_and_resume(later):
    assert " passed" in later("-m", "pytest", "-q", "tests/study/test_stored_runs.py")


def test_the_new_controller_shows_in_diagnostics_and_the_report(later, bars_file, tmp_path):
    later("-m", "agent", "train", bars_file, "--out", tmp_path, *flags(TINY))
    last = json.loads((tmp_path / "diag.jsonl").read_text().splitlines()[-1])
    assert last["controllers"]["patience"] == pytest.approx(1 + 0.3 * (7 - 1))
    assert last["isv_config"]["patience_target"] == 7
    assert ">patience" in (tmp_path / "report.html").read_text()
