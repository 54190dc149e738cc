"""The critic's gradient."""

from math import log

import numpy as np

from agent import constants as c
from agent.core.layout import offsets, unpack
from agent.core.records import CRITIC_STATS, CriticRow
from agent.core.state import TrainingState
from agent.dataset.steps import STEP
from agent.jit import jit
from agent.reference.backward import store_gradient, through_layer
from agent.reference.distributions import RETURNS, distributions
from agent.reference.forward import (
    HEAD,
    RELU,
    Critic,
    MemberMarket,
    account_inputs,
    critics_of,
    layer,
    markets_of,
    observe,
)
from agent.reference.launch import TILE, Array, Slots, by_name, launch_tiles
from agent.reference.orders import lane_terms
from agent.reference.replay import position_at, reprioritise


@jit
def _critic_gradient(
    start: int,
    stop: int,
    isv: Slots,
    market: MemberMarket,
    critic: Critic,
    w3: Array,
    at: CriticRow,
    drawn: Array,
    importance: Array,
    bars: Array,
    positions: Array,
    targets: Array,
    critic_stats: Array,
    partial_sums: Array,
) -> None:
    terms, x = lane_terms(isv), np.empty((stop - start, len(market.mean)), np.float32)
    for row in range(len(x)):
        index = np.int64(drawn[start + row])
        bar, account = np.int64(bars[index]), position_at(positions, index)
        position, distance = account_inputs(
            account.exposure, account.stop, market.steps[bar, STEP.vol], terms
        )
        observe(x, row, market, bar, position, distance)
    first = layer(x, critic.w1, critic.b1, RELU)
    second = layer(first, critic.w2, critic.b2, RELU)
    returns = distributions(np.dot(critic.heads, second.T), critic.head_bias)

    d_logits = np.empty((len(x), c.HEADS), np.float32)
    for direction in range(4):
        for row in range(len(x)):
            k, mean, total = start + row, returns.mean[direction, row], returns.total[direction, row]
            error, loss, normaliser = -mean, np.float32(0), log(total)
            for atom in range(c.ATOMS):
                error += targets[direction, k, atom] * RETURNS[atom]
                loss += targets[direction, k, atom] * (
                    normaliser - returns.logits[direction * HEAD + atom, row]
                )
            (
                critic_stats[CRITIC_STATS.loss, direction, k],
                critic_stats[CRITIC_STATS.td_error, direction, k],
            ) = loss, error

            weight, pull = np.float32(importance[k] / (4 * len(drawn))), isv.mean_loss_weight * error
            d_head, per_mass = d_logits[row, direction * c.PADDED_ATOMS :], np.float32(1) / total
            for atom in range(c.ATOMS):
                probability = returns.mass[direction * HEAD + atom, row] * per_mass
                d_mean_loss = pull * probability * (mean - RETURNS[atom])
                d_head[atom] = weight * (probability - targets[direction, k, atom] + d_mean_loss)
            for atom in range(c.ATOMS, c.PADDED_ATOMS):
                d_head[atom] = 0

    d_second = through_layer(second, w3, d_logits)
    gradient = partial_sums[start // c.ROW_TILE]
    store_gradient(gradient, at.w3, at.b3, second, d_logits)
    store_gradient(gradient, at.w2, at.b2, first, d_second)
    store_gradient(gradient, at.w1, at.b1, x, through_layer(first, critic.w2, d_second))


def critic_gradient(state: TrainingState) -> None:
    """Write `critic.gradient`, the loss and TD error in `critic_stats`, and the drawn rows' priorities.

    The loss is the mean, over rows and directions, of
    `importance * (cross-entropy + mean_loss_weight * TD error ** 2 / 2)`. The means decide the
    trades, and cross-entropy alone spends most of the network on the distributions' shape.
    """
    network, shapes = state.critic, state.layout.critic
    network.gradient.numpy().fill(0)
    launch_tiles(
        _critic_gradient,
        state.shape.batch,
        TILE,
        by_name(state.isv),
        markets_of(state),
        critics_of(state, network.online),
        CriticRow(*unpack(network.online.numpy(), shapes)).w3,
        CriticRow(*offsets(shapes)),
        state.drawn,
        state.importance,
        state.replay_bar,
        state.replay_lane,
        state.targets,
        state.critic_stats,
        network.gradient,
    )
    reprioritise(state)
