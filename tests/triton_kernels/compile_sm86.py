"""Compile kernels for sm_86 with no GPU, and print what each needs as JSON. Run it without TRITON_INTERPRET.

    python -m tests.triton_kernels.compile_sm86 [USER_COLUMNS] [SHAPE_FIELD=VALUE ...]

The real launchers are called on CPU tensors, with each launch turned into a compile. So every kernel gets the
signature, alignment and warps that it has in training.
"""

import json
import pkgutil
import re
import sys
from inspect import getsource

import torch
import triton
from triton.backends.compiler import GPUTarget

from agent import triton_kernels
from agent.backend import Backend
from agent.core.shape import Shape
from agent.dataset.steps import STEP
from benchmarks.markets.prepared import prepare
from tests.triton_kernels.stages import STAGES, run
from tests.triton_kernels.states import gapped_bars, members_of, new_state

BACKEND = Backend("triton", torch.device("cpu"))


class Ampere:
    """As much of a driver as compiling asks for."""

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 86, 32)


def launch_thin_kernels(isv):
    plane, module = torch.zeros(1, 256), BACKEND.module
    module("direction").select_direction(torch.zeros(1, 4, 51, 256), torch.zeros(1, 4, 256), plane, isv)
    module("cooldown").update_cooldown(plane, plane, plane.bool(), plane, isv)
    module("orders").fill_orders(plane, plane, plane, torch.zeros(1, 256, len(STEP)), isv)
    module("reward").hold_opportunity_cost(plane.long(), plane, plane, isv)
    module("projection").project(torch.zeros(1, 256, 51), plane, isv)
    module("moments").update_variance(plane, isv)
    module("moments").update_kurtosis(plane, isv)


def declared_kernels():
    """Every kernel that some module hands to `launch`."""
    modules = (BACKEND.module(found.name) for found in pkgutil.iter_modules(triton_kernels.__path__))
    return sorted(
        {name for module in modules for name in re.findall(r"launch\(\s*(_\w+)", getsource(module))}
    )


def main(user_columns="0", *fields):
    shape = Shape(**{name: int(value) for name, value in (field.split("=") for field in fields)})
    market, compiled, launch = prepare(gapped_bars(extra=int(user_columns))), [], triton.JITFunction.run

    def compile_only(kernel, *args, warmup, **kwargs):
        binary = launch(kernel, *args, warmup=True, **kwargs)
        if warmup:
            return
        ptx = binary.asm["ptx"]
        compiled.append(
            {
                "name": kernel.__name__,
                "target": re.search(r"\.target (\w+)", ptx)[1],
                "cubin": len(binary.asm["cubin"]),
                "shared": binary.metadata.shared,
                "atomics": sorted(set(re.findall(r"\b(?:atom|red)\.[\w.:]+", ptx))),
            }
        )

    triton.runtime.driver.set_active(Ampere())
    triton.JITFunction.run = compile_only
    state = new_state(BACKEND, members_of({}), shape, market)
    for network in (state.critic, state.actor):
        network.gradient = network.gradient.half()  # as on a card
    for stage in STAGES:
        run(BACKEND, stage, state)
    launch_thin_kernels(state.isv)
    print(json.dumps({"declared": declared_kernels(), "compiled": compiled}))


if __name__ == "__main__":
    main(*sys.argv[1:])
