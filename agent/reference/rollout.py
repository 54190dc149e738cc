"""`horizon` steps for every lane: networks, direction, size and ledger."""

from typing import Any

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.records import ActorRow, CriticRow, TrajectoryStep
from agent.core.state import TrainingState
from agent.jit import in_place
from agent.reference import simd
from agent.reference.direction import by_direction, direction_of, first_best, is_cooling
from agent.reference.distributions import draw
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
    size_odds,
)
from agent.reference.lane import advance, lane_at
from agent.reference.launch import TILE, Array, Launches, by_name, each_tile, stage, store
from agent.reference.orders import interval_of, lane_terms, step_at
from agent.reference.places import place_lanes
from agent.reference.random import bits, uniform
from agent.reference.replay import Replay, remember, replays_of


@in_place
def _rollout(
    start: int,
    stop: int,
    slots: Array,
    seed: Array,
    tick: Array,
    market: MemberMarket,
    critic: CriticRow,
    actor: ActorRow,
    start_bar: Array,
    next_bar: Array,
    lanes: Array,
    trajectory: Array,
    last_value: Array,
    ring: Replay,
) -> None:
    """Lanes `start` to `stop`. A step's number counts lanes within bars, and indexes `trajectory`."""
    isv = slots[0]
    count, terms, interval = len(start_bar), lane_terms(isv), interval_of(isv)
    horizon = trajectory.shape[1] // count
    rows, inputs = stop - start, len(market.mean)
    bars, x = simd.integers(rows), simd.floats(rows, padded_inputs(market))
    hidden, outputs = simd.floats(rows, c.ACTOR_WIDTH), simd.floats(rows, c.ACTOR_OUTPUTS)
    first, second = simd.floats(rows, len(critic.w2)), simd.floats(rows, len(critic.w2))
    mass = simd.floats(rows, c.HEADS)
    uniforms = simd.floats(c.SIZE_STREAM + 1, rows)
    means, samples = simd.floats(4, rows), simd.floats(4, rows)

    for ahead in range(horizon + 1):
        for row in range(rows):
            bars[row] = start_bar[start + row] + ahead * interval
        inputs_at(market, bars, lanes, start, terms, x)
        actor_outputs(actor, x, hidden, outputs)
        if ahead == horizon:  # only the value is needed, for the advantages
            break
        for stream in range(len(uniforms)):
            for row in range(rows):
                uniforms[stream, row] = uniform(bits(seed[0], tick[0], stream, ahead * count + start + row))
        critic_hidden(critic, x, first, second)
        critic_distributions(critic, second, mass, means)
        draw(mass, uniforms, samples)

        for row in range(rows):
            lane, number = start + row, ahead * count + start + row
            account, e_dir = lane_at(lanes, lane), by_direction(means, row)
            cooling = is_cooling(account.cooldown, ahead, isv)
            direction = direction_of(e_dir, by_direction(samples, row), cooling, isv)
            logits, mark = size_logits(outputs, row, direction), uniforms[c.SIZE_STREAM, row]
            odds, normaliser = size_odds(logits)
            size = (odds[0] <= mark) + (odds[0] + odds[1] <= mark)
            step = step_at(market.steps, bars[row])
            following, target, fill = advance(account, direction, size, step, terms, isv)
            store(lanes, lane, following)
            must_move = fill.ruined or (ahead > 0 and next_bar[lane] < 0)
            next_bar[lane] = -1 - (bars[row] + interval) if must_move else bars[row] + interval

            modes = 3 * first_best(size_logits(outputs, row, np.int64(c.SHORT)))
            modes += first_best(size_logits(outputs, row, np.int64(c.LONG)))
            remember(ring, tick[0] * horizon * count + number, bars[row], account, modes)
            decision = TrajectoryStep(
                direction=float64(direction),
                e_short=e_dir[c.SHORT],
                e_hold=e_dir[c.HOLD],
                e_long=e_dir[c.LONG],
                e_flat=e_dir[c.FLAT],
                exposure=account.exposure,
                stop=account.stop,
                held=account.held,
                target=target,
                size=float64(size),
                log_prob=logits[size] - normaliser,
                value=float64(outputs[row, c.ACTOR_VALUE]),
                modes=float64(modes),
                seen_position=float64(x[row, inputs - 3]),
                seen_stop=float64(x[row, inputs - 1]),
            )
            store(trajectory, number, decision)
    for row in range(rows):
        last_value[start + row] = outputs[row, c.ACTOR_VALUE]


@in_place
def _rollout_tiles(start: int, stop: int, *arguments: Any) -> None:
    for first in range(start, stop, TILE):
        _rollout(first, min(first + TILE, stop), *arguments)


@stage
def rollout(state: TrainingState) -> Launches:
    """Move the lanes on, and write `start_bar`, `trajectory`, `last_value` and the replay ring."""
    yield place_lanes(state)
    yield each_tile(
        _rollout_tiles,
        state.shape.lanes,
        by_name(state.isv),
        state.seed,
        state.tick,
        markets_of(state),
        critics_of(state, state.critic.online),
        actors_of(state, state.actor.lagged),
        state.start_bar,
        state.bar,
        state.lanes,
        state.trajectory.flatten(2),
        state.last_value,
        replays_of(state),
    )
