"""Adam (Kingma and Ba, 2015) with decoupled decay, a group lasso on the features, and the lagged copy.

A flat row is read as a matrix of the hidden width, whose first rows are then the features' weights.
"""

from math import prod

import triton
import triton.language as tl

from agent.core.layout import Shapes
from agent.core.state import NetworkState, TrainingState
from agent.triton_kernels.launch import Pointer, Value, launch, read, this_member, this_tile
from agent.triton_kernels.tables import c, s

TILE = 8  # rows of that matrix


@triton.jit
def refresh_due(collected: Value, steps_a_tick: Value, isv: Pointer) -> Value:
    """Whether this tick completes the member's rollout."""
    return (collected + steps_a_tick).to(tl.float32) >= read(isv, s.ROLLOUT_STEPS)


@triton.jit
def _unbiased(moment: Value, beta: Value, count: Value) -> Value:
    return moment / (1 - tl.exp(count.to(tl.float32) * tl.log(beta)))


@triton.jit(do_not_specialize=["rows", "matrix_rows", "feature_rows", "steps_a_tick", "half"])
def _adam(
    isv: Pointer,
    ticks: Pointer,
    collected: Pointer,
    training_steps: Pointer,
    sparsity: Pointer,
    online: Pointer,
    lagged: Pointer,
    first: Pointer,
    second: Pointer,
    online16: Pointer,
    lagged16: Pointer,
    gradients: Pointer,
    unit: Value,
    rows: Value,
    matrix_rows: Value,
    feature_rows: Value,
    steps_a_tick: Value,
    half: Value,
    ACTOR: tl.constexpr,
    PARTS: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    row = this_tile(ROWS)[:, None]
    place, real, size = row * WIDTH + tl.arange(0, WIDTH)[None, :], row < rows, rows * WIDTH
    if ACTOR:
        rate, count = read(isv, s.ACTOR_LR), 2 * tl.load(ticks + member) + half + 1
        tau = (refresh_due(tl.load(collected + member), steps_a_tick, isv) & (half == 1)).to(tl.float32)
    else:
        rate, count = read(isv, s.CRITIC_LR) * read(isv, s.LR_FACTOR), tl.load(ticks + member) + 1
        tau = read(isv, s.TARGET_TAU)

    own = member * size + place
    weights, behind = tl.load(online + own, mask=real, other=0.0), tl.load(lagged + own, mask=real, other=0.0)
    mean, square = tl.load(first + own, mask=real, other=0.0), tl.load(second + own, mask=real, other=0.0)
    gradient = tl.zeros((ROWS, WIDTH), tl.float32)
    for part in range(PARTS):
        partial = tl.load(gradients + (member * PARTS + part) * size + place, mask=real, other=0.0)
        gradient += partial.to(tl.float32) * unit
    beta1, beta2 = read(isv, s.ADAM_BETA1), read(isv, s.ADAM_BETA2)
    mean += (1 - beta1) * (gradient - mean)
    square += (1 - beta2) * (gradient * gradient - square)

    # What a window shows by chance shrinks with the root of its steps, and so do both regularisers.
    strength = rate * tl.rsqrt(tl.load(training_steps + member) / c.REFERENCE_BARS)
    weights *= tl.where(row < matrix_rows, tl.maximum(1 - strength * read(isv, s.WEIGHT_DECAY), 0.0), 1.0)
    weights -= rate * _unbiased(mean, beta1, count) / (tl.sqrt(_unbiased(square, beta2, count)) + c.ADAM_EPS)
    norm = tl.maximum(tl.sqrt(tl.sum(weights * weights, 1, keep_dims=True) / WIDTH), c.TINY)
    factor = tl.load(sparsity + member * feature_rows + row, mask=row < feature_rows, other=0.0)
    weights *= tl.maximum(1 - strength * read(isv, s.INPUT_SPARSITY) * factor / norm, 0.0)
    behind = tl.where(tau == 1, weights, behind + tau * (weights - behind))

    tl.store(first + own, mean, mask=real)
    tl.store(second + own, square, mask=real)
    tl.store(online + own, weights, mask=real)
    tl.store(lagged + own, behind, mask=real)
    tl.store(online16 + own, weights.to(tl.float16), mask=real)
    tl.store(lagged16 + own, behind.to(tl.float16), mask=real)


def update_critic(state: TrainingState) -> None:
    """One Adam step, then move the target network by `target_tau`."""
    _step(state, state.critic, state.layout.critic, 0)


def update_actor(state: TrainingState, half: int) -> None:
    """One Adam step. After the second half, the frozen copy is refreshed if the rollout is complete."""
    _step(state, state.actor, state.layout.actor, half)


def _step(state: TrainingState, network: NetworkState, shapes: Shapes, half: int) -> None:
    width = shapes[0][1]
    members, parts, size = network.gradient.shape
    matrices = sum(map(prod, shapes[: len(shapes) // 2]))
    launch(
        _adam,
        (triton.cdiv(size // width, TILE), members),
        state.isv,
        state.tick,
        state.collected,
        state.training_steps,
        state.sparsity,
        network.online,
        network.lagged,
        network.first,
        network.second,
        network.online16,
        network.lagged16,
        network.gradient,
        network.unit,
        size // width,
        matrices // width,
        state.layout.features,
        state.shape.steps_per_tick,
        half,
        ACTOR=network is state.actor,
        PARTS=parts,
        ROWS=TILE,
        WIDTH=width,
    )
