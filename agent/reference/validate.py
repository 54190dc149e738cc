"""The greedy policy on each member's validation windows, split over lanes that start flat."""

from typing import Any

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.records import EPISODE, LANE, VALIDATION_SUMS, ActorRow, CriticRow, Lane, ValidationSums
from agent.core.state import TrainingState
from agent.jit import in_place
from agent.reference import simd
from agent.reference.direction import by_direction, direction_of, first_best
from agent.reference.forward import (
    MemberMarket,
    actor_outputs,
    actors_of,
    critic_distributions,
    critic_hidden,
    critics_of,
    inputs_at,
    markets_of,
    padded_inputs,
    size_logits,
)
from agent.reference.lane import advance, lane_at
from agent.reference.launch import TILE, Array, Launches, by_name, each_tile, stage, store
from agent.reference.orders import interval_of, lane_terms, step_at


@in_place
def _validate(
    start: int,
    stop: int,
    slots: Array,
    market: MemberMarket,
    critic: CriticRow,
    actor: ActorRow,
    first_bar: Array,
    lengths: Array,
    sums: Array,
) -> None:
    isv = slots[0]
    terms, interval, rows, longest = lane_terms(isv), interval_of(isv), 0, 0
    for lane in range(start, stop):
        store(sums, lane, ValidationSums(0.0, 0.0, 0.0))
        if lengths[lane] > 0:  # the lanes in use come first
            rows, longest = rows + 1, max(longest, lengths[lane])
    bars, x = simd.integers(rows), simd.floats(rows, padded_inputs(market))
    first, second = simd.floats(rows, len(critic.w2)), simd.floats(rows, len(critic.w2))
    hidden = simd.floats(rows, c.ACTOR_WIDTH)
    mass, outputs = simd.floats(rows, c.HEADS), simd.floats(rows, c.ACTOR_OUTPUTS)
    lanes, means = simd.floats(len(LANE), rows), simd.floats(4, rows)
    for row in range(rows):
        store(lanes, row, Lane(0.0, 0.0, 0.0, 0.0, 0.0, cooldown=float64(isv.cooldown_bars_remaining)))

    for ahead in range(longest):
        for row in range(rows):  # a lane that has finished stays at its last bar
            bars[row] = first_bar[start + row] + min(ahead, lengths[start + row] - 1) * interval
        inputs_at(market, bars, lanes, np.int64(0), terms, x)
        critic_hidden(critic, x, first, second)
        critic_distributions(critic, second, mass, means)
        actor_outputs(actor, x, hidden, outputs)
        for row in range(rows):
            lane = start + row
            if ahead >= lengths[lane]:
                continue
            account, e_dir = lane_at(lanes, row), by_direction(means, row)
            direction = direction_of(e_dir, e_dir, account.cooldown > 0, isv)
            size = first_best(size_logits(outputs, row, direction))
            following, _, fill = advance(
                account, direction, size, step_at(market.steps, bars[row]), terms, isv
            )
            store(lanes, row, following)
            sums[VALIDATION_SUMS.steps, lane] += 1
            sums[VALIDATION_SUMS.total, lane] += fill.net
            sums[VALIDATION_SUMS.squares, lane] += fill.net * fill.net


@in_place
def _validate_tiles(start: int, stop: int, *arguments: Any) -> None:
    for first in range(start, stop, TILE):
        _validate(first, min(first + TILE, stop), *arguments)


@stage
def validate(state: TrainingState) -> Launches:
    """Run the target critic and the online actor, with positions of up to 1. Writes `validation_sums`."""
    yield each_tile(
        _validate_tiles,
        c.VALIDATION_LANES,
        by_name(state.isv),
        markets_of(state),
        critics_of(state, state.critic.lagged),
        actors_of(state, state.actor.online),
        state.episodes[:, EPISODE.first],
        state.episodes[:, EPISODE.steps],
        state.validation_sums,
    )
