"""Without a GPU, the kernels run in Triton's interpreter and the `gpu` tests are skipped."""

import importlib.util
import os

import pytest
import torch

from agent.backend import Backend
from tests.clusters import loopback as loopback
from tests.helpers import TINY, bars_frame, command, flags
from tests.triton_kernels.interpreter import quicken_interpreter

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ.setdefault("TRITON_INTERPRET", "1")  # read when a kernel is defined


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(scope="session")
def twin():
    return Backend("torch", torch.device("cpu"))


@pytest.fixture(scope="session")
def kernels():
    """Compiled on a GPU, interpreted without one."""
    if importlib.util.find_spec("triton") is None:
        pytest.skip("Triton is not installed: it runs on Linux only")
    if not HAS_GPU:
        quicken_interpreter()
    return Backend("triton", torch.device("cuda", 0) if HAS_GPU else torch.device("cpu"))


@pytest.fixture(scope="session", params=["twin", "kernels"])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def bars_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("bars") / "bars.csv"
    bars_frame(1500).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, bars_file):
    """A finished run's folder, and what the command printed. Tests must not change it."""
    run = tmp_path_factory.mktemp("first") / "run"
    ended = command("train", bars_file, "--out", run, *flags(TINY))
    assert ended.code == 0, ended.err
    return run, ended


@pytest.fixture(scope="session")
def run(first_run):
    return first_run[0]
