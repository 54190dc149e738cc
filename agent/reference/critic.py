"""The critic's gradient."""

from math import log

import numpy as np

from agent import constants as c
from agent.core.layout import offsets
from agent.core.records import CRITIC_STATS, CriticRow
from agent.core.state import TrainingState
from agent.jit import in_place, inner, jit
from agent.reference.backward import gradient_row, store_gradient, through_relu
from agent.reference.distributions import RETURNS, Distributions, distributions
from agent.reference.forward import (
    HEAD,
    RELU,
    CriticWeights,
    MemberMarket,
    critics_of,
    inputs_at,
    layer,
    markets_of,
    padded_column,
)
from agent.reference.launch import TILE, Array, Launches, Slots, by_name, each_tile, stage
from agent.reference.orders import lane_terms
from agent.reference.replay import Replay, drawn_rows, replays_of, reprioritise


@inner
def _logit_gradient(
    returns: Distributions, start: int, targets: Array, importance: Array, isv: Slots, stats: Array
) -> Array:
    """The loss's gradient, laid out as the logits are. Writes the rows' losses and TD errors into `stats`."""
    logits, mass, total, mean = returns
    d_logits = np.empty(logits.shape, np.float32)
    atoms = len(logits) // 4 - 1  # not the constant, for which the loops would be unrolled and compile slowly
    for direction in range(4):
        first = direction * HEAD
        for row in range(logits.shape[1]):
            k, own_mean, normaliser = start + row, mean[direction, row], log(total[direction, row])
            error, loss = -own_mean, np.float32(0)
            for atom in range(atoms):
                error += targets[direction, k, atom] * RETURNS[atom]
                loss += targets[direction, k, atom] * (normaliser - logits[first + atom, row])
            stats[CRITIC_STATS.loss, direction, k], stats[CRITIC_STATS.td_error, direction, k] = loss, error

            weight, pull = np.float32(importance[k] / (4 * len(importance))), isv.mean_loss_weight * error
            per_mass = np.float32(1) / total[direction, row]
            for atom in range(atoms):
                probability = mass[first + atom, row] * per_mass
                d_mean_loss = pull * probability * (own_mean - RETURNS[atom])
                d_logits[first + atom, row] = weight * (
                    probability - targets[direction, k, atom] + d_mean_loss
                )
            d_logits[first + atoms, row] = 0
    return d_logits


@in_place(fastmath={"reassoc"})
def _row_sum(table: Array, row: int) -> np.float32:
    total = np.float32(0)
    for column in range(table.shape[1]):
        total += table[row, column]
    return total


@jit
def _critic_gradient(
    start: int,
    stop: int,
    slots: Array,
    market: MemberMarket,
    critic: CriticWeights,
    at: CriticRow,
    ring: Replay,
    drawn: Array,
    importance: Array,
    targets: Array,
    stats: Array,
    partial_sums: Array,
) -> None:
    isv, (bars, accounts) = slots[0], drawn_rows(ring, drawn[start:stop])
    x = inputs_at(market, bars, accounts, np.int64(0), lane_terms(isv))[0]
    first = layer(x, critic.w1, critic.b1, RELU)
    second = layer(first, critic.w2, critic.b2, RELU)
    returns = distributions(np.dot(critic.heads, second.T), critic.head_bias)
    d_logits = _logit_gradient(returns, start, targets, importance, isv, stats)

    gradient, d_heads = gradient_row(partial_sums, start, stop), np.dot(d_logits, second)
    for logit in range(len(d_heads)):
        column = padded_column(logit)
        gradient[at.b3 + column] = _row_sum(d_logits, logit)
        for unit in range(d_heads.shape[1]):
            gradient[at.w3 + unit * c.HEADS + column] = d_heads[logit, unit]
    d_second = through_relu(np.dot(d_logits.T, critic.heads), second)
    store_gradient(gradient, at.w2, at.b2, first, d_second)
    store_gradient(gradient, at.w1, at.b1, x, through_relu(np.dot(d_second, critic.w2.T), first))


@stage
def critic_gradient(state: TrainingState) -> Launches:
    """Write `critic.gradient`, the loss and TD error in `critic_stats`, and the drawn rows' priorities.

    The loss is the mean, over rows and directions, of
    `importance * (cross-entropy + mean_loss_weight * TD error ** 2 / 2)`. The means decide the
    trades, and cross-entropy alone spends most of the network on the distributions' shape.
    """
    critics, copy_heads = critics_of(state, state.critic.online)
    yield copy_heads
    yield each_tile(
        _critic_gradient,
        state.shape.batch,
        TILE,
        by_name(state.isv),
        markets_of(state),
        critics,
        CriticRow(*offsets(state.layout.critic)),
        replays_of(state),
        state.drawn,
        state.importance,
        state.targets,
        state.critic_stats,
        state.critic.gradient,
    )
    yield reprioritise(state)
