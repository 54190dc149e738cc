"""The one place that chooses between the Triton kernels and their CPU twins."""

import importlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import warnings
from concurrent.futures import Executor
from dataclasses import dataclass
from types import ModuleType

import torch

from agent.core.cpu import keep_within_quota
from agent.errors import SettingsError

PACKAGES = {"triton": "agent.triton_kernels", "torch": "agent.reference"}
MIN_CAPABILITY = (8, 0)  # Ampere
MIN_DRIVERS = {"12": 525, "13": 580}  # NVIDIA's, by the major version of CUDA that PyTorch was built for


@dataclass(frozen=True)
class Backend:
    """Where the work runs. `name` is a key of `PACKAGES`."""

    name: str
    device: torch.device

    def module(self, name: str) -> ModuleType:
        """This backend's file of that name. A kernel and its twin have the same file name and signature."""
        return importlib.import_module(f"{PACKAGES[self.name]}.{name}")

    def wake(self, pool: Executor) -> None:
        """Begin the slow parts of a GPU's first use. They free the GIL, so other threads can do them."""
        if self.device.type == "cuda":
            pool.submit(lambda: torch.zeros(1, device=self.device))
            pool.submit(self.module("launch").identify_compiler)


def choose(device: str = "auto") -> Backend:
    """Triton on a CUDA device, the twins on the CPU. `auto` takes the GPU if it can be used."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,3})?", device):
        raise SettingsError(f"train.device must be auto, cpu, cuda or cuda:N, not {device!r}.")
    keep_within_quota()
    cpu = Backend("torch", torch.device("cpu"))
    if device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
        return cpu
    index = int(device.partition(":")[2] or 0)
    obstacle = _obstacle(index)
    if not obstacle:
        return Backend("triton", torch.device("cuda", index))
    if device != "auto":
        raise SettingsError(f"train.device is {device}, but {obstacle}. Use --train.device=cpu.")
    warnings.warn(f"Running on the CPU: {obstacle}.", stacklevel=2)
    return cpu


def _obstacle(index: int) -> str:
    if not torch.cuda.is_available():
        return f"PyTorch finds no CUDA device{_driver_hint()}"
    if torch.version.hip:  # ROCm's PyTorch calls its cards CUDA devices too
        return "this PyTorch is for AMD's ROCm, and the kernels need an NVIDIA card and PyTorch for CUDA"
    if index >= torch.cuda.device_count():
        return f"there are only {torch.cuda.device_count()} CUDA device(s)"
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed (it runs on Linux only)"
    if torch.cuda.get_device_capability(index) < MIN_CAPABILITY:
        return f"the kernels need an Ampere card or later, not a {torch.cuda.get_device_name(index)}"
    return _build_obstacle()


def _driver_hint() -> str:
    if torch.version.cuda is None:
        return " (this build of it has no CUDA)"
    oldest = MIN_DRIVERS.get(torch.version.cuda.partition(".")[0])
    return f" (this build of it needs NVIDIA's driver {oldest} or later)" if oldest else ""


def _build_obstacle() -> str:
    """Triton compiles a C module on first use. This looks for the compiler and the headers where it does."""
    named = os.environ.get("CC")
    compiler = shutil.which("gcc") or shutil.which("clang") if named is None else shutil.which(named)
    if compiler is None and named is not None:
        return f"Triton needs a C compiler, and CC names {named!r}, which is not found"
    if compiler is None:
        return "Triton needs a C compiler (install gcc; on Debian or Ubuntu, `apt install build-essential`)"
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")  # Debian's own scheme
    line = [compiler, "-E", "-x", "c", f"-I{sysconfig.get_paths(scheme)['include']}", "-"]
    if subprocess.run(line, input=b"#include <Python.h>\n", capture_output=True).returncode:
        packages = f"build-essential python{sys.version_info.major}.{sys.version_info.minor}-dev"
        return (
            f"Triton needs Python's headers, and {compiler} cannot read Python.h "
            f"(on Debian or Ubuntu, `apt install {packages}`)"
        )
    return ""
