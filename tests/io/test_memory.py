import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import torch

import agent
from agent.io import memory
from tests.helpers import ROOT, refusal

HUGE = 2**58  # bytes: more than any address space
MB = 10**6

_UNDER_A_LIMIT = """
import resource, psutil
from agent.io.memory import require_memory

resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 200 * 10**6,) * 2)
require_memory(100 * 10**6, "")
require_memory(300 * 10**6, "Lower it.")
"""


def test_work_that_cannot_fit_is_refused_with_what_to_lower():
    memory.require_memory(MB, "")
    with pytest.raises(agent.RunError, match=r"needs about 1,000,000\.0 GB of memory.* free\. Lower it\."):
        memory.require_memory(1e15, "Lower it.")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps to the limit")
def test_a_limit_on_the_address_space_counts():
    ended = subprocess.run([sys.executable, "-c", _UNDER_A_LIMIT], cwd=ROOT, capture_output=True, text=True)
    assert "needs about 300 MB of memory, and this process, under `ulimit -v`" in ended.stderr


@pytest.mark.parametrize(
    ("line", "top", "limit", "use", "cache", "unlimited"),
    [
        ("0::/job/step", "", "memory.max", "memory.current", "inactive_file", "max"),
        (
            "3:cpu:/x\n2:memory:/job/step",
            *("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file", 2**63),
        ),
    ],
    ids=["version-2", "version-1"],
)
def test_the_limit_of_a_group_above_counts(line, top, limit, use, cache, unlimited, tmp_path, monkeypatch):
    (tmp_path / "cgroup").write_text(line)
    for name, most in (("job", 50 * MB), ("job/step", unlimited)):
        (folder := tmp_path / top / name).mkdir(parents=True)
        for file, text in ((limit, most), (use, 40 * MB), ("memory.stat", f"anon 5\n{cache} {15 * MB}")):
            (folder / file).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    memory.require_memory(25 * MB, "")
    with pytest.raises(agent.RunError, match="this container or job has 25 MB free"):
        memory.require_memory(26 * MB, "")


@pytest.mark.parametrize(
    "allocate",
    [lambda: torch.empty(HUGE // 4), lambda: pa.allocate_buffer(HUGE), lambda: np.empty(HUGE // 8)],
    ids=["torch", "arrow", "numpy"],
)
def test_a_failed_allocation_ends_in_a_message(allocate, bars_file, monkeypatch):
    for place in ("agent.api.resolve", "agent.cli.commands.resolve"):
        monkeypatch.setattr(place, lambda *_: allocate())
    with pytest.raises(agent.RunError, match=r"Out of memory\. Use fewer bars"):
        agent.load(bars_file)
    assert refusal("inspect", bars_file).startswith("Error: Out of memory.")


def test_other_errors_pass_untouched():
    for error in (RuntimeError("shapes differ"), agent.DataError("bad_alloc.csv is empty")):
        with pytest.raises(type(error)) as raised, memory.memory_explained():
            raise error
        assert raised.value is error
