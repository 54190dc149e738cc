"""Without a GPU, the kernels run in Triton's interpreter and the `gpu` tests are skipped."""

import importlib.util
import os

import pytest
import torch

from agent.backend import Backend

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
    return Backend("triton", torch.device("cuda", 0) if HAS_GPU else torch.device("cpu"))


@pytest.fixture(scope="session", params=["twin", "kernels"])
def backend(request):
    return request.getfixturevalue(request.param)
