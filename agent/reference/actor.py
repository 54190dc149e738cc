"""The size actor's advantages (Schulman et al., 2016) and its PPO gradient (Schulman et al., 2017)."""

from math import exp, log, sqrt
from typing import Any

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.layout import offsets
from agent.core.records import ACTOR_BATCH, ActorRow
from agent.core.state import TrainingState
from agent.jit import in_place
from agent.reference import simd
from agent.reference.forward import (
    MemberMarket,
    actor_outputs,
    actors_of,
    features_at,
    markets_of,
    observe,
    output_weights,
    padded_inputs,
    size_logits,
    size_odds,
)
from agent.reference.launch import TILE, Array, Launches, Slots, by_name, clip, each_member, each_tile, stage
from agent.reference.layers import store_gradient
from agent.reference.places import bar_of_step


@in_place
def _estimate_advantages(
    slots: Array, actor_batch: Array, rewards: Array, last_value: Array, advantages: Array
) -> None:
    isv = slots[0]
    for lane in range(len(last_value)):
        advantage, next_value = 0.0, last_value[lane]
        for bar in range(len(advantages) - 1, -1, -1):
            reward, value = 0.0, actor_batch[ACTOR_BATCH.value, bar, lane]
            for component in range(len(rewards)):
                reward += rewards[component, bar, lane]
            error = clip(reward, -c.MAX_REWARD, c.MAX_REWARD) + isv.gamma * next_value - value
            decay = isv.gamma * isv.gae_lambda * (1 - actor_batch[ACTOR_BATCH.ruined, bar, lane])
            advantage = error + decay * advantage
            advantages[bar, lane], next_value = advantage, value


@stage
def estimate_advantages(state: TrainingState) -> Launches:
    """GAE over this tick's steps. Ruin cuts the trace but still bootstraps. Writes `advantages`."""
    yield each_member(
        _estimate_advantages,
        by_name(state.isv),
        state.actor_batch,
        state.rewards,
        state.last_value,
        state.advantages,
    )


@in_place
def _surrogate_slope(ratio: float, advantage: float, isv: Slots) -> float:
    """Of PPO's clipped objective, against the logarithm of the ratio. The advantage is standardised here."""
    variance = isv.advantage_var if isv.advantage_weight > 0 else 1.0
    scaled = (advantage - isv.advantage_mean) / sqrt(variance + c.TINY)
    scaled = clip(scaled, -c.MAX_ADVANTAGE, c.MAX_ADVANTAGE)
    unclipped = np.sign(scaled) * (ratio - 1) <= isv.ppo_clip
    return scaled * ratio if unclipped and 1 / isv.ppo_ratio_clamp <= ratio <= isv.ppo_ratio_clamp else 0.0


@in_place
def _output_gradient(
    first: int,
    half_batch: int,
    isv: Slots,
    outputs: Array,
    actor_batch: Array,
    advantages: Array,
    ratios: Array,
    d_outputs: Array,
) -> None:
    """Write the loss's gradient into `d_outputs`, [8, 64], and `ratios`, for the steps from `first`."""
    log_prior = log(isv.size_prior_quarter), log(isv.size_prior_half), log(isv.size_prior_full)
    for output in range(len(d_outputs)):
        simd.store(d_outputs, output, simd.full(0))
    for row in range(len(outputs)):
        k = first + row
        value_error = outputs[row, c.ACTOR_VALUE] - advantages[k] - actor_batch[ACTOR_BATCH.value, k]
        d_outputs[c.ACTOR_VALUE, row], ratios[k] = isv.value_loss_weight * value_error / half_batch, 0
        taken, direction = int(actor_batch[ACTOR_BATCH.size, k]), int(actor_batch[ACTOR_BATCH.direction, k])
        if taken < 0:
            continue
        logits, divergence = size_logits(outputs, row, direction), 0.0
        odds, normaliser = size_odds(logits)
        ratios[k] = ratio = exp(logits[taken] - normaliser - actor_batch[ACTOR_BATCH.log_prob, k])
        slope = _surrogate_slope(ratio, advantages[k], isv)
        for size in range(3):
            divergence += odds[size] * (logits[size] - log_prior[size])
        for size in range(3):
            d_prior = odds[size] * (logits[size] - log_prior[size] - divergence)
            d_logit = slope * (odds[size] - (size == taken)) + isv.size_prior_weight * d_prior
            d_outputs[size if direction == c.SHORT else 3 + size, row] = d_logit / half_batch


@in_place
def _back_through_outputs(
    actor: ActorRow, at: ActorRow, hidden: Array, d_outputs: Array, gradient: Array, d_hidden: Array
) -> None:
    """Write the last layer's `gradient`, and that of the ReLU's input. Its outputs do not fill a vector."""
    column = simd.floats(c.ACTOR_WIDTH)
    simd.store(gradient, at.b2, simd.full(0))
    for row in range(len(hidden)):
        simd.store(d_hidden, row, simd.full(0))
    for output in range(len(d_outputs)):
        weights, d_weights = output_weights(actor, output), simd.full(0)
        for row in range(len(hidden)):
            d_output = d_outputs[output, row]
            if d_output:
                own = simd.load(hidden, row)
                d_weights = simd.fma(d_output, own, d_weights)
                simd.store(
                    d_hidden,
                    row,
                    simd.fma(d_output, simd.where(own > 0, weights, 0), simd.load(d_hidden, row)),
                )
        gradient[at.b2 + output] = simd.total(simd.load(d_outputs, output))
        simd.store(column, 0, d_weights)
        for unit in range(len(column)):
            gradient[at.w2 + unit * c.ACTOR_OUTPUTS + output] = column[unit]


@in_place
def _actor_gradient(
    start: int,
    stop: int,
    first_step: int,
    half_batch: int,
    slots: Array,
    market: MemberMarket,
    actor: ActorRow,
    at: ActorRow,
    start_bar: Array,
    actor_batch: Array,
    advantages: Array,
    ratios: Array,
    partial_sums: Array,
) -> None:
    isv, first = slots[0], first_step + start
    rows = min(stop - start, len(ratios) - first)  # the second half may be a step shorter
    bars, x = simd.integers(rows), simd.floats(rows, padded_inputs(market))
    hidden = simd.floats(rows, c.ACTOR_WIDTH)
    d_hidden, outputs = simd.floats(*hidden.shape), simd.floats(rows, c.ACTOR_OUTPUTS)
    d_outputs, gradient = simd.floats(c.ACTOR_OUTPUTS, TILE), partial_sums[start // TILE]
    for row in range(rows):
        bars[row] = bar_of_step(first + row, start_bar, isv)
    features_at(market, bars, x)
    positions, distances = actor_batch[ACTOR_BATCH.seen_position], actor_batch[ACTOR_BATCH.seen_stop]
    for row in range(rows):
        observe(market, x, row, float64(positions[first + row]), float64(distances[first + row]))
    actor_outputs(actor, x, hidden, outputs)
    _output_gradient(first, half_batch, isv, outputs, actor_batch, advantages, ratios, d_outputs)
    _back_through_outputs(actor, at, hidden, d_outputs, gradient, d_hidden)
    store_gradient(x, len(actor.w1), d_hidden, gradient, at.w1, at.b1)


@in_place
def _actor_gradient_tiles(start: int, stop: int, *arguments: Any) -> None:
    for first in range(start, stop, TILE):
        _actor_gradient(first, min(first + TILE, stop), *arguments)


@stage
def actor_gradient(state: TrainingState, half: int) -> Launches:
    """Write `actor.gradient` and `ratios` for one half (0 or 1) of this tick's steps.

    Each row adds `value_loss_weight * value error ** 2 / 2`, and one that drew a size adds PPO's clipped
    loss and `size_prior_weight * KL(policy, prior)`. The sum is divided by `half_batch`.
    """
    yield each_tile(
        _actor_gradient_tiles,
        state.half_batch,
        half * state.half_batch,
        state.half_batch,
        by_name(state.isv),
        markets_of(state),
        actors_of(state, state.actor.online),
        ActorRow(*offsets(state.layout.actor)),
        state.start_bar,
        state.actor_batch.flatten(2),
        state.advantages.flatten(1),
        state.ratios,
        state.actor.gradient,
    )
