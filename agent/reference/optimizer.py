"""Adam (Kingma and Ba, 2015) with decoupled decay, a group lasso on the features, and the lagged copy."""

from math import sqrt

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.layout import Shapes, offsets
from agent.core.state import NetworkState, TrainingState
from agent.jit import in_place
from agent.reference import simd
from agent.reference.launch import Array, Launches, Slots, Tasks, by_name, each_member, stage
from agent.reference.simd import Vector

_NEGLIGIBLE = 1e-30
_CRITIC = -1  # in place of one of the actor's halves


@in_place
def refresh_due(collected: int, steps_per_tick: int, isv: Slots) -> bool:
    """Whether this tick completes the member's rollout."""
    return collected + steps_per_tick >= isv.rollout_steps


@stage
def update_critic(state: TrainingState) -> Launches:
    """One Adam step, then move the target network by `target_tau`."""
    yield _step(state, state.critic, state.layout.critic, _CRITIC)


@stage
def update_actor(state: TrainingState, half: int) -> Launches:
    """One Adam step. After the second half, the frozen copy is refreshed if the rollout is complete."""
    yield _step(state, state.actor, state.layout.actor, half)


def _step(state: TrainingState, network: NetworkState, shapes: Shapes, half: int) -> Tasks:
    return each_member(
        _adam,
        by_name(state.isv),
        half,
        state.tick,
        state.collected,
        state.shape.steps_per_tick,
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


@in_place(forceinline=True)
def _toward(old: Vector, new: Vector, share: float) -> Vector:
    """What decays to nearly 0 becomes 0: it would stay subnormal, which some CPUs are slow at."""
    value = old + share * (new - old)
    return simd.where(simd.absolute(value) < _NEGLIGIBLE, 0, value)


@in_place
def _adam(
    slots: Array,
    half: int,
    tick: Array,
    collected: Array,
    steps_per_tick: int,
    training_steps: Array,
    sparsity: Array,
    width: int,
    first_bias: int,
    partial_sums: Array,
    first: Array,
    second: Array,
    weights: Array,
    lagged: Array,
) -> None:
    isv = slots[0]
    if half == _CRITIC:
        rate, count, tau = isv.critic_lr * isv.lr_factor, tick[0] + 1, isv.target_tau
    else:
        rate, count = isv.actor_lr, 2 * tick[0] + half + 1
        tau = np.float32(half == 1 and refresh_due(collected[0], steps_per_tick, isv))

    # What a window shows by chance shrinks with the root of its steps, and so do both regularisers.
    strength = rate * sqrt(c.REFERENCE_BARS / training_steps[0])
    kept = max(1 - strength * isv.weight_decay, 0.0)
    step = rate / (1 - isv.adam_beta1 ** float64(count))
    unbias = 1 / (1 - isv.adam_beta2 ** float64(count))
    for k in range(0, len(weights), simd.WIDTH):
        gradient = simd.full(0)
        for tile in range(len(partial_sums)):
            gradient += simd.load(partial_sums, (tile, k))
        mean = _toward(simd.load(first, k), gradient, 1 - isv.adam_beta1)
        square = _toward(simd.load(second, k), gradient * gradient, 1 - isv.adam_beta2)
        decayed = simd.load(weights, k) * (kept if k < first_bias else 1.0)
        simd.store(first, k, mean)
        simd.store(second, k, square)
        simd.store(weights, k, decayed - step * mean / (simd.sqrt(square * unbias) + c.ADAM_EPS))

    for feature in range(len(sparsity)):
        squares = 0.0
        for k in range(feature * width, (feature + 1) * width, simd.WIDTH):
            squares += simd.total(simd.load(weights, k) * simd.load(weights, k))
        size = max(sqrt(squares / width), c.TINY)
        kept = max(1 - strength * isv.input_sparsity * sparsity[feature] / size, 0.0)
        for k in range(feature * width, (feature + 1) * width, simd.WIDTH):
            simd.store(weights, k, simd.load(weights, k) * kept)

    for k in range(0, len(weights), simd.WIDTH):
        online = simd.load(weights, k)
        simd.store(lagged, k, online if tau == 1 else _toward(simd.load(lagged, k), online, float64(tau)))
