"""Every kernel compiles for an Ampere card. No GPU is needed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED_BYTES = 99 * 1024
# Triton compiles a size of 1 as a constant, which can break code that runs at any other size.
CASES = {
    "default": pytest.param(["0"]),
    "sizes of 1": pytest.param(["0", "lanes=1", "horizon=1", "batch=1", "replay=64"], marks=pytest.mark.slow),
    "32 user columns": pytest.param(["32"], marks=pytest.mark.slow),
    "the widest": pytest.param(["96", "hidden=128"], marks=pytest.mark.slow),
}


@pytest.fixture(scope="module", params=CASES.values(), ids=CASES)
def report(kernels, request):
    ignored = ("TRITON_INTERPRET", "TRITON_OVERRIDE_ARCH")
    environment = {name: value for name, value in os.environ.items() if name not in ignored}
    command = [sys.executable, "-m", "tests.triton_kernels.compile_sm86", *request.param]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_every_kernel_compiles_for_sm_86(report):
    assert sorted({kernel["name"] for kernel in report["compiled"]}) == report["declared"]
    assert all(kernel["target"] == "sm_86" and kernel["cubin"] for kernel in report["compiled"])


def test_each_fits_in_99_kb_of_shared_memory(report):
    assert [kernel for kernel in report["compiled"] if kernel["shared"] > SHARED_BYTES] == []


def test_no_atomic_is_on_floats(report):
    atomics = {atomic for kernel in report["compiled"] for atomic in kernel["atomics"]}
    assert atomics, "the replay's integer atomics should show"
    assert [atomic for atomic in atomics if re.search(r"\.b?f\d|\.cas\.", atomic)] == []
