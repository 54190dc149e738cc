"""Adam (Kingma and Ba, 2015) with decoupled decay, a group lasso on the features, and the lagged copy."""

from math import sqrt

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.layout import Shapes, offsets
from agent.core.state import NetworkState, TrainingState
from agent.jit import inner, jit
from agent.reference.launch import Array, Slots, by_name, launch

_NEGLIGIBLE = np.float32(1e-30)


def refresh_due(state: TrainingState) -> Array:
    """Whether this tick completes each member's rollout."""
    return state.collected.numpy() + state.shape.steps_per_tick >= by_name(state.isv)["rollout_steps"]


def update_critic(state: TrainingState) -> None:
    """One Adam step, then move the target network by `target_tau`."""
    isv = by_name(state.isv)
    rate = isv["critic_lr"] * isv["lr_factor"]
    _step(state, state.critic, state.layout.critic, rate, state.tick.numpy() + 1, isv["target_tau"])


def update_actor(state: TrainingState, half: int) -> None:
    """One Adam step. After the second half, the frozen copy is refreshed if the rollout is complete."""
    rate, tau = by_name(state.isv)["actor_lr"], refresh_due(state) * np.float32(half)
    _step(state, state.actor, state.layout.actor, rate, 2 * state.tick.numpy() + half + 1, tau)


def _step(
    state: TrainingState, network: NetworkState, shapes: Shapes, rate: Array, count: Array, tau: Array
) -> None:
    launch(
        _adam,
        by_name(state.isv),
        rate,
        count,
        tau,
        state.training_steps,
        state.sparsity,
        shapes[0][1],
        offsets(shapes)[len(shapes) // 2],
        network.gradient,
        network.first,
        network.second,
        network.online,
        network.lagged,
    )


@inner
def _toward(old: float, new: float, share: float) -> float:
    """What decays to nearly 0 becomes 0: it would stay subnormal, which some CPUs are slow at."""
    value = old + share * (new - old)
    return np.float32(0) if abs(value) < _NEGLIGIBLE else value


@jit
def _adam(
    isv: Slots,
    rate: float,
    count: int,
    tau: float,
    training_steps: float,
    sparsity: Array,
    width: int,
    first_bias: int,
    partial_sums: Array,
    first: Array,
    second: Array,
    weights: Array,
    lagged: Array,
) -> None:
    gradient = np.zeros(len(weights), np.float32)
    for tile in range(len(partial_sums)):
        for k in range(len(weights)):
            gradient[k] += partial_sums[tile, k]

    # What a window shows by chance shrinks with the root of its steps, and so do both regularisers.
    strength = rate * sqrt(c.REFERENCE_BARS / training_steps)
    kept = np.float32(max(1 - strength * isv.weight_decay, 0.0))
    for k in range(first_bias):
        weights[k] *= kept

    share1, share2 = np.float32(1 - isv.adam_beta1), np.float32(1 - isv.adam_beta2)
    step = np.float32(rate / (1 - isv.adam_beta1 ** float64(count)))
    unbias = np.float32(1 / (1 - isv.adam_beta2 ** float64(count)))
    for k in range(len(weights)):
        first[k] = _toward(first[k], gradient[k], share1)
        second[k] = _toward(second[k], gradient[k] * gradient[k], share2)
        weights[k] -= step * first[k] / (sqrt(second[k] * unbias) + np.float32(c.ADAM_EPS))

    for feature in range(len(sparsity)):
        own, squares = weights[feature * width :], 0.0
        for unit in range(width):
            squares += own[unit] * own[unit]
        size = max(sqrt(squares / width), c.TINY)
        kept = np.float32(max(1 - strength * isv.input_sparsity * sparsity[feature] / size, 0.0))
        for unit in range(width):
            own[unit] *= kept

    for k in range(len(weights)):
        lagged[k] = weights[k] if tau == 1 else _toward(lagged[k], weights[k], tau)
