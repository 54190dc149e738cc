"""The third tick of three unlike members, recorded on the twins so that any stage can be rerun on its own.

The kernels multiply in float16, and a rounding that crosses a ReLU's kink or PPO's clip changes a gradient
by whole rows. So weights and inputs here are exact in float16, and rows are kept clear of those edges. What
is left is the rounding of activations, 5e-4 each, and tolerances can stay near that.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import torch

from agent.backend import choose
from agent.core.records import ACTOR_BATCH
from agent.training.tick import build_tick, follow_schedules
from tests.triton_kernels import plain
from tests.triton_kernels.states import (
    POOLED,
    RAGGED,
    VARIED,
    gradient_units,
    market_for,
    members_of,
    new_state,
    refresh_copies,
    roughen,
    snapshot,
    universe,
)

STAGES = {
    "rollout": ("rollout", "rollout"),
    "sample": ("replay", "sample"),
    "look_ahead": ("targets", "look_ahead"),
    "make_targets": ("targets", "make_targets"),
    "critic_gradient": ("critic", "critic_gradient"),
    "update_critic": ("optimizer", "update_critic"),
    "estimate_advantages": ("actor", "estimate_advantages"),
    "actor_gradient_0": ("actor", "actor_gradient", 0),
    "update_actor_0": ("optimizer", "update_actor", 0),
    "actor_gradient_1": ("actor", "actor_gradient", 1),
    "update_actor_1": ("optimizer", "update_actor", 1),
    "finish_tick": ("finish", "finish_tick"),
    "validate": ("validate", "validate"),
}
RATIOS = torch.tensor(
    [0.5, 0.9, 0.99, 1.01, 1.1, 1.6, 0.05]
)  # inside and outside each member's clip and clamp
KINK = 3e-3


def run(backend, stage, state):
    if stage == "rollout":  # with the two stages that record the rest of its steps
        backend.module("replay").renew(state)
        backend.module("rollout").rollout(state)
        backend.module("score_rollout").score_rollout(state)
        return state
    module, function, *arguments = STAGES[stage]
    getattr(backend.module(module), function)(state, *arguments)
    return state


def before(backend, stage, shape=RAGGED):
    """A state on this backend, just as that stage found it."""
    state = _new_state(backend, shape)
    recorded = _recorded(shape)[stage]
    recorded = recorded | {name: recorded[name] / unit for name, unit in gradient_units(state).items()}
    for name, tensor in state.tensors().items():
        tensor.copy_(recorded[name])
    return state


def after(backend, stage, shape=RAGGED):
    """The state that the stage leaves on this backend. Tests share it, so they must not change it."""
    return _after(backend, stage, shape)


@cache
def _after(backend, stage, shape):
    return run(backend, stage, before(backend, stage, shape))


@cache
def _coarse_market(shape):
    market = market_for(shape)
    grid = 2 ** np.round(np.log2(market.features.std(0))) / 64
    return replace(market, features=np.round(market.features / grid) * grid)


def _new_state(backend, shape):
    market = _coarse_market(shape)
    market, members = universe(market) if shape == POOLED else (market, members_of(*VARIED))
    return new_state(backend, members, shape, market)


@cache
def _recorded(shape):
    twin = choose("cpu")
    state = roughen(_new_state(twin, shape))
    state.scale.copy_(2 ** state.scale.log2().round())
    state.mean.copy_(((state.mean * state.scale * 16).round() / 16 / state.scale).nan_to_num())
    for _ in range(2):
        build_tick(state, twin)()
    follow_schedules(state, 16)
    record = {}
    for stage in STAGES:
        for network in (state.critic, state.actor):
            network.online.copy_(network.online.half())
            network.lagged.copy_(network.lagged.half())
            network.gradient.copy_(
                (network.gradient.bfloat16() * 2**20).round() / 2**20
            )  # exact on a GPU too
        state.targets.copy_(state.targets.half())
        refresh_copies(state)
        for member in range(len(VARIED)):
            _keep_clear_of_edges(state, member, stage)
        record[stage] = snapshot(state)
        run(twin, stage, state)
    return record


def _keep_clear_of_edges(state, member, stage):
    if stage == "critic_gradient":
        x = plain.account_inputs(state, member, *plain.replayed_accounts(state, member))
        _, second = plain.critic(state, state.critic.online[member].double(), x)
        state.importance[member] *= second[:, : state.shape.hidden].abs().amin(1) > KINK
    if stage.startswith("actor_gradient"):
        state.actor_batch[member, ACTOR_BATCH.value] += (
            0.25  # value errors that cancel would leave only their rounding
        )
        _, taken, _ = plain.actor(state, member, state.actor.online[member].double())
        state.actor_batch[member, ACTOR_BATCH.log_prob].flatten()[:] = (
            taken - RATIOS[torch.arange(len(taken)) % 7].log()
        )
