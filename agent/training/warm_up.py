"""Compiles and loads training's kernels before the clock starts, by running each once on a spare member."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import torch

from agent.backend import Backend
from agent.core.state import TrainingState
from agent.io.threads import cores
from agent.training.graphs import Work
from agent.training.tick import CONTROL_EVERY
from agent.training.trainer import Trainer

HEAD_START = 1.5  # seconds: a compile begins in Python, where the slowest should not queue for the GIL
_TICK = {  # the slowest to compile come first
    "rollout": ("rollout",),
    "validate": ("validate",),
    "targets": ("look_ahead", "make_targets"),
    "critic": ("critic_gradient",),
    "score_rollout": ("score_rollout",),
    "finish": ("finish_tick",),
    "replay": ("sample", "renew"),
    "actor": ("estimate_advantages",),
    "optimizer": ("update_critic",),
}
_warmed_up: set[object] = set()


def warm_up(state: TrainingState, backend: Backend) -> None:
    """Once in a process for each shape."""
    if (key := (backend, state.shape, state.layout, len(state.members[0].windows))) in _warmed_up:
        return
    ticks = CONTROL_EVERY if backend.device.type == "cuda" else 1
    spare = Trainer(state.market, state.members[:1], state.shape, ticks, backend)
    if backend.device.type == "cuda":
        _compile_side_by_side(spare.state, backend)
    spare.run(ticks)  # PyTorch loads the controllers' kernels, and the check's, on first use
    _warmed_up.add(key)


def _compile_side_by_side(state: TrainingState, backend: Backend) -> None:
    """Most of Triton's compiling frees the GIL, so threads will do."""

    def run(work: Work) -> None:
        with torch.cuda.device(backend.device):
            work()

    # The stages share one stream, and any order of them stays within the tables.
    slowest, *others = _stages(state, backend)
    with ThreadPoolExecutor(cores()) as pool:
        first = pool.submit(run, slowest)
        wait([first], HEAD_START)
        list(pool.map(run, others))
        first.result()


def _stages(state: TrainingState, backend: Backend) -> Iterator[Work]:
    for module, names in _TICK.items():
        yield from (partial(getattr(backend.module(module), name), state) for name in names)
    yield partial(backend.module("actor").actor_gradient, state, 0)
    yield partial(backend.module("optimizer").update_actor, state, 0)
