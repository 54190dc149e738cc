"""The critic's gradient."""

from math import log
from typing import Any

import numpy as np

from agent import constants as c
from agent.core.layout import offsets
from agent.core.records import CRITIC_STATS, POSITION, CriticRow
from agent.core.state import TrainingState
from agent.jit import in_place
from agent.reference import simd
from agent.reference.distributions import RETURNS, softmax
from agent.reference.forward import (
    MemberMarket,
    critic_hidden,
    critics_of,
    inputs_at,
    markets_of,
    padded_inputs,
)
from agent.reference.launch import TILE, Array, Launches, Slots, by_name, each_tile, stage
from agent.reference.layers import LINEAR, back_through_relu, layer, store_gradient
from agent.reference.orders import lane_terms
from agent.reference.replay import Replay, recall, replays_of, reprioritise


@in_place
def _logit_gradient(
    logits: Array, start: int, targets: Array, importance: Array, isv: Slots, stats: Array
) -> None:
    """Put the loss's gradient in place of the logits. Writes the rows' losses and TD errors into `stats`."""
    mass = simd.floats(*logits.shape)
    totals, means = simd.floats(4, len(logits)), simd.floats(4, len(logits))
    softmax(logits, mass, totals, means)
    for row in range(len(logits)):
        for direction in range(4):
            k, own = start + row, (row, direction * c.PADDED_ATOMS)
            total, mean = totals[direction, row], means[direction, row]
            target, returns = simd.load(targets, (direction, k)), simd.load(RETURNS, 0)
            error = simd.total(target * returns) - mean
            loss = simd.total(target * (log(total) - simd.load(logits, own)))
            stats[CRITIC_STATS.loss, direction, k], stats[CRITIC_STATS.td_error, direction, k] = loss, error

            weight, probability = importance[k] / (4 * len(importance)), simd.load(mass, own) * (1 / total)
            d_mean_loss = isv.mean_loss_weight * error * probability * (mean - returns)
            simd.store(logits, own, weight * (probability - target + d_mean_loss))


@in_place
def _critic_gradient(
    start: int,
    stop: int,
    slots: Array,
    market: MemberMarket,
    critic: CriticRow,
    at: CriticRow,
    ring: Replay,
    drawn: Array,
    importance: Array,
    targets: Array,
    stats: Array,
    partial_sums: Array,
) -> None:
    isv, rows, width = slots[0], stop - start, len(critic.w2)
    bars, accounts = simd.integers(rows), simd.floats(len(POSITION), rows)
    x, d_logits = simd.floats(rows, padded_inputs(market)), simd.floats(rows, c.HEADS)
    first, d_first = simd.floats(rows, width), simd.floats(rows, width)
    second, d_second = simd.floats(rows, width), simd.floats(rows, width)
    recall(ring, drawn, start, bars, accounts)
    inputs_at(market, bars, accounts, np.int64(0), lane_terms(isv), x)
    critic_hidden(critic, x, first, second)
    layer(second, critic.w3, critic.b3, LINEAR, d_logits)
    _logit_gradient(d_logits, start, targets, importance, isv, stats)
    back_through_relu(second, critic.w3, d_logits, d_second)
    back_through_relu(first, critic.w2, d_second, d_first)

    gradient = partial_sums[start // TILE]
    store_gradient(second, width, d_logits, gradient, at.w3, at.b3)
    store_gradient(first, width, d_second, gradient, at.w2, at.b2)
    store_gradient(x, len(critic.w1), d_first, gradient, at.w1, at.b1)


@in_place
def _critic_gradient_tiles(start: int, stop: int, *arguments: Any) -> None:
    for first in range(start, stop, TILE):
        _critic_gradient(first, min(first + TILE, stop), *arguments)


@stage
def critic_gradient(state: TrainingState) -> Launches:
    """Write `critic.gradient`, the loss and TD error in `critic_stats`, and the drawn rows' priorities.

    The loss is the mean, over rows and directions, of
    `importance * (cross-entropy + mean_loss_weight * TD error ** 2 / 2)`. The means decide the
    trades, and cross-entropy alone spends most of the network on the distributions' shape.
    """
    yield each_tile(
        _critic_gradient_tiles,
        state.shape.batch,
        by_name(state.isv),
        markets_of(state),
        critics_of(state, state.critic.online),
        CriticRow(*offsets(state.layout.critic)),
        replays_of(state),
        state.drawn,
        state.importance,
        state.targets,
        state.critic_stats,
        state.critic.gradient,
    )
    yield reprioritise(state)
