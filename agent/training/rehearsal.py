"""Compiles and loads a study's kernels side by side, by running each once on a spare member."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import numpy as np
import torch

from agent.backend import Backend
from agent.core.holdings import Limits, Mandate, Wish
from agent.core.jobs import ORDINARY, Job
from agent.core.members import Policies
from agent.core.state import State
from agent.dataset.steps import Step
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
    "write_up": ("write_up",),
    "finish": ("finish_tick",),
    "replay": ("sample", "renew"),
    "actor": ("estimate_advantages",),
    "optimizer": ("update_critic",),
}
_rehearsed: set[object] = set()


def rehearse(state: State, backend: Backend) -> None:
    """Once in a process for each shape. Most of a compile frees the GIL, so threads will do."""
    instruments = len(state.members[0].windows)
    if (key := (backend, state.shape, state.layout, instruments)) in _rehearsed:
        return
    spare = Trainer(state.market, state.members[:1], state.shape, CONTROL_EVERY, backend)

    def run(work: Work) -> None:
        with torch.cuda.device(backend.device):
            work()

    # The stages share one stream, and any order of them stays within the tables.
    slowest, *others = *_stages(spare.state, backend), *_tests(spare, instruments, backend)
    with ThreadPoolExecutor(cores()) as pool:
        first = pool.submit(run, slowest)
        wait([first], HEAD_START)
        list(pool.map(run, others))
        first.result()
    spare.run(CONTROL_EVERY)  # PyTorch loads the controllers' kernels, and the check's, on first use
    _rehearsed.add(key)


def _stages(state: State, backend: Backend) -> Iterator[Work]:
    for module, names in _TICK.items():
        yield from (partial(getattr(backend.module(module), name), state) for name in names)
    yield partial(backend.module("actor").actor_gradient, state, 0)
    yield partial(backend.module("optimizer").update_actor, state, 0)


def _tests(spare: Trainer, instruments: int, backend: Backend) -> Iterator[Work]:
    """One bar of a seed's account, and one of a whole account."""
    results, market = spare.results(), spare.state.market.sources[0]
    policies = Policies(*(results[name].numpy() for name in Policies.__match_args__))
    job = Job(0, range(1), np.full(1, ORDINARY, np.int8))
    yield partial(backend.module("trade").trade, market, policies, [job], backend.device)

    nothing = np.zeros((1, instruments))
    steps, wish = Step(*[nothing] * len(Step._fields)), Wish(*[nothing] * len(Wish._fields))
    mandate = Mandate(steps, np.zeros(1), nothing[0] > 0, wish, Limits(*[0.0] * len(Limits._fields)))
    yield partial(backend.module("portfolio").run, [mandate], backend.device)
