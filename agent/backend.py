"""The one place that chooses between the Triton kernels and their PyTorch twins."""

import importlib
import importlib.util
import re
import warnings
from dataclasses import dataclass
from types import ModuleType

import torch

from agent.errors import SettingsError

PACKAGES = {"triton": "agent.triton_kernels", "torch": "agent.reference"}
MIN_CAPABILITY = (8, 0)  # Ampere


@dataclass(frozen=True)
class Backend:
    """Where the work runs. `name` is a key of `PACKAGES`."""

    name: str
    device: torch.device

    def module(self, name: str) -> ModuleType:
        """This backend's file of that name. A kernel and its twin have the same file name and signature."""
        return importlib.import_module(f"{PACKAGES[self.name]}.{name}")

    def wake(self) -> None:
        """Do the slow parts of a GPU's first use. They free the GIL, so another thread can do them early."""
        if self.device.type == "cuda":
            torch.zeros(1, device=self.device)
            self.module("launch").identify_compiler()


def choose(device: str = "auto") -> Backend:
    """Triton on a CUDA device, the twins on the CPU. `auto` takes the GPU if it can be used."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,3})?", device):
        raise SettingsError(f"train.device must be auto, cpu, cuda or cuda:N, not {device!r}.")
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
        return "PyTorch finds no CUDA device"
    if index >= torch.cuda.device_count():
        return f"there are only {torch.cuda.device_count()} CUDA device(s)"
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed (it runs on Linux only)"
    if torch.cuda.get_device_capability(index) < MIN_CAPABILITY:
        return f"the kernels need an Ampere card or later, not a {torch.cuda.get_device_name(index)}"
    return ""
