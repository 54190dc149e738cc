"""Ray on loopback. The settings in `loopback` are all needed to keep it there."""

import importlib.util
import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT
from tests.tuning.wandb_server import stand_in

needs_ray = pytest.mark.skipif(
    importlib.util.find_spec("ray") is None, reason="the ray extra is not installed"
)


@pytest.fixture
def loopback(tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    with stand_in() as reports:
        yield inherited | {
            "HOME": str(tmp_path),
            "CUDA_VISIBLE_DEVICES": "",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": reports.url,
        }


def losing_a_node(cue, *arguments, env):
    """The command on two workers, of which one is killed once stderr has shown `cue`. Returns stderr."""
    script = [sys.executable, ROOT / "tests" / "two_nodes.py", cue, sys.executable, "-m", "agent"]
    env = env | {"CUDA_VISIBLE_DEVICES": "99"}  # Ray wants an id for each declared GPU; this one is none
    ended = subprocess.run(
        [*map(str, [*script, *arguments])], env=env, capture_output=True, text=True, cwd=ROOT
    )
    assert ended.returncode == 0, ended.stderr
    assert "Lost a busy worker: True" in ended.stderr
    return ended.stderr
