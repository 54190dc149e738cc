"""Private: small modules that read signals from the ISV and write their outputs to it.

Each `update(isv)` takes the [members, 512] tensor and changes its own output slots in place. None
branches on data, syncs, copies from the host or reads another's output, so a CUDA graph may replay
them side by side. A controller is its file here, and its `controlled` line in `agent.isv.slots`.
"""

import importlib
from collections.abc import Callable

from torch import Tensor

from agent.controllers.emit import start
from agent.isv.slots import controller_outputs

__all__ = ["start", "updates"]


def updates() -> dict[str, Callable[[Tensor], None]]:
    """Each controller's `update`, by its name."""
    return {name: importlib.import_module(f"{__name__}.{name}").update for name in controller_outputs()}
