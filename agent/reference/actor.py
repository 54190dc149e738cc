"""The size actor's advantages (Schulman et al., 2016) and its PPO gradient (Schulman et al., 2017)."""

from math import exp, log, sqrt

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.layout import offsets
from agent.core.records import ACTOR_BATCH, ActorRow
from agent.core.state import TrainingState
from agent.jit import in_place, jit
from agent.reference.backward import gradient_row, store_gradient, through_relu
from agent.reference.forward import (
    LINEAR,
    RELU,
    MemberMarket,
    actors_of,
    features_at,
    layer,
    markets_of,
    observe,
    size_logits,
    size_odds,
)
from agent.reference.launch import TILE, Array, Launches, Slots, by_name, clip, each_member, each_tile, stage
from agent.reference.places import bars_of_steps


@jit(_nrt=False)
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


@jit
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
    isv = slots[0]
    first = first_step + start
    last = max(min(first_step + stop, len(ratios)), first)  # the second half may be a step shorter
    x = features_at(market, bars_of_steps(first, last, start_bar, isv))
    positions, distances = actor_batch[ACTOR_BATCH.seen_position], actor_batch[ACTOR_BATCH.seen_stop]
    for row in range(len(x)):
        observe(x, row, float64(positions[first + row]), float64(distances[first + row]))
    hidden = layer(x, actor.w1, actor.b1, RELU)
    outputs = layer(hidden, actor.w2, actor.b2, LINEAR)

    log_prior = log(isv.size_prior_quarter), log(isv.size_prior_half), log(isv.size_prior_full)
    d_outputs = np.empty(outputs.shape, np.float32)
    for row in range(len(x)):
        k = first + row
        for output in range(c.ACTOR_OUTPUTS):
            d_outputs[row, output] = 0
        value_error = outputs[row, c.ACTOR_VALUE] - advantages[k] - actor_batch[ACTOR_BATCH.value, k]
        d_outputs[row, c.ACTOR_VALUE], ratios[k] = isv.value_loss_weight * value_error / half_batch, 0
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
            d_outputs[row, size if direction == c.SHORT else 3 + size] = d_logit / half_batch

    gradient = gradient_row(partial_sums, start, stop)
    store_gradient(gradient, at.w2, at.b2, hidden, d_outputs)
    store_gradient(gradient, at.w1, at.b1, x, through_relu(np.dot(d_outputs, actor.w2.T), hidden))


@stage
def actor_gradient(state: TrainingState, half: int) -> Launches:
    """Write `actor.gradient` and `ratios` for one half (0 or 1) of this tick's steps.

    Each row adds `value_loss_weight * value error ** 2 / 2`, and one that drew a size adds PPO's clipped
    loss and `size_prior_weight * KL(policy, prior)`. The sum is divided by `half_batch`.
    """
    yield each_tile(
        _actor_gradient,
        state.half_batch,
        2 * TILE,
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
