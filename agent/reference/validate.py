"""The greedy policy on each member's validation windows, split over lanes that start flat."""

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.records import EPISODE, LANE, VALIDATION_SUMS, ActorRow, Lane, ValidationSums
from agent.core.state import TrainingState
from agent.jit import jit
from agent.reference.direction import by_direction, direction_of, first_best
from agent.reference.distributions import distributions
from agent.reference.forward import (
    CriticWeights,
    MemberMarket,
    actor_outputs,
    actors_of,
    critic_hidden,
    critics_of,
    inputs_at,
    markets_of,
    size_logits,
)
from agent.reference.lane import advance, lane_at
from agent.reference.launch import TILE, Array, Launches, by_name, each_tile, stage, store
from agent.reference.orders import interval_of, lane_terms, step_at


@jit
def _validate(
    start: int,
    stop: int,
    slots: Array,
    market: MemberMarket,
    critic: CriticWeights,
    actor: ActorRow,
    first_bar: Array,
    lengths: Array,
    sums: Array,
) -> None:
    isv = slots[0]
    terms, interval, count, longest = lane_terms(isv), interval_of(isv), 0, 0
    for lane in range(start, stop):
        store(sums, lane, ValidationSums(0.0, 0.0, 0.0))
    while start + count < stop and lengths[start + count] > 0:  # the lanes in use come first
        count, longest = count + 1, max(longest, lengths[start + count])
    bars, lanes = np.empty(count, np.int64), np.empty((len(LANE), count), np.float32)
    for row in range(count):
        store(lanes, row, Lane(0.0, 0.0, 0.0, 0.0, 0.0, cooldown=float64(isv.cooldown_bars_remaining)))

    for ahead in range(longest):
        for row in range(count):  # a lane that has finished stays at its last bar
            bars[row] = first_bar[start + row] + min(ahead, lengths[start + row] - 1) * interval
        x, steps = inputs_at(market, bars, lanes, np.int64(0), terms)
        returns = distributions(np.dot(critic.heads, critic_hidden(critic, x).T), critic.head_bias)
        outputs = actor_outputs(actor, x)
        for row in range(count):
            lane = start + row
            if ahead >= lengths[lane]:
                continue
            account, e_dir = lane_at(lanes, row), by_direction(returns.mean, row)
            direction = direction_of(e_dir, e_dir, account.cooldown > 0, isv)
            size = first_best(size_logits(outputs, row, direction))
            step = step_at(steps, row)
            following, _, fill = advance(account, direction, size, step, terms, isv)
            store(lanes, row, following)
            sums[VALIDATION_SUMS.steps, lane] += 1
            sums[VALIDATION_SUMS.total, lane] += fill.net
            sums[VALIDATION_SUMS.squares, lane] += fill.net * fill.net


@stage
def validate(state: TrainingState) -> Launches:
    """Run the target critic and the online actor, with positions of up to 1. Writes `validation_sums`."""
    critics, copy_heads = critics_of(state, state.critic.lagged)
    yield copy_heads
    yield each_tile(
        _validate,
        c.VALIDATION_LANES,
        TILE,
        by_name(state.isv),
        markets_of(state),
        critics,
        actors_of(state, state.actor.online),
        state.episodes[:, EPISODE.first],
        state.episodes[:, EPISODE.steps],
        state.validation_sums,
    )
