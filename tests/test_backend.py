"""What stands between a card and the kernels. The card is pretended; the compiler and headers are real."""

import shutil
import sysconfig
from pathlib import Path

import pytest
import torch

from agent.backend import choose
from agent.errors import SettingsError

pytest.importorskip("triton", reason="Triton runs on Linux only")
needs_tools = pytest.mark.skipif(
    not (shutil.which("gcc") and Path(sysconfig.get_path("include"), "Python.h").exists()),
    reason="needs gcc and Python's headers",
)


@pytest.fixture(autouse=True)
def card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    for name in ("CC", "CPATH", "C_INCLUDE_PATH"):
        monkeypatch.delenv(name, raising=False)


def assert_refused(advice):
    with pytest.warns(UserWarning, match=f"Running on the CPU: .*{advice}"):
        assert choose("auto").name == "torch"
    with pytest.raises(SettingsError, match=advice):
        choose("cuda")


@needs_tools
def test_a_card_with_all_its_tools_is_used():
    assert choose("auto").name == "triton"


def test_without_a_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_refused("C compiler.*apt install build-essential")
    monkeypatch.setenv("CC", "absent")
    assert_refused("CC names 'absent'")


@needs_tools
def test_without_pythons_headers(monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_paths", lambda _: {"include": str(tmp_path)})
    assert_refused(r"Python\.h.*python3\.\d+-dev")


def test_a_rocm_card(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert_refused("ROCm")


def test_no_device_names_the_oldest_driver(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(SettingsError, match="driver 580 or later"):
        choose("cuda")
