"""Compiles and loads a study's kernels side by side, by running each once on a spare member."""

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
    """Once in a process for each shape. Most of a compile frees the GIL, so threads will do."""
    instruments = len(state.members[0].windows)
    if (key := (backend, state.shape, state.layout, instruments)) in _warmed_up:
        return
    spare = Trainer(state.market, state.members[:1], state.shape, CONTROL_EVERY, backend)

    def run(work: Work) -> None:
        with torch.cuda.device(backend.device):
            work()

    # The stages share one stream, and any order of them stays within the tables.
    slowest, *others = _stages(spare.state, backend)
    with ThreadPoolExecutor(cores()) as pool:
        first = pool.submit(run, slowest)
        wait([first], HEAD_START)
        list(pool.map(run, others))
        first.result()
    spare.run(CONTROL_EVERY)  # PyTorch loads the controllers' kernels, and the check's, on first use
    _warmed_up.add(key)


def _stages(state: TrainingState, backend: Backend) -> Iterator[Work]:
    for module, names in _TICK.items():
        yield from (partial(getattr(backend.module(module), name), state) for name in names)
    yield partial(backend.module("actor").actor_gradient, state, 0)
    yield partial(backend.module("optimizer").update_actor, state, 0)
