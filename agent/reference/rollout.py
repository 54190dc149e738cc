"""`horizon` steps for every lane: networks, direction, size and ledger."""

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.records import POSITION, TRAJECTORY, ActorRow, TrajectoryStep
from agent.core.state import TrainingState
from agent.jit import jit
from agent.reference.direction import by_direction, direction_of, first_best, is_cooling
from agent.reference.distributions import distributions, draw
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
    size_odds,
)
from agent.reference.lane import advance, lane_at
from agent.reference.launch import TILE, Array, Launches, by_name, each_member, each_tile, stage, store
from agent.reference.orders import interval_of, lane_terms, step_at
from agent.reference.places import bars_of_steps, place_lanes
from agent.reference.random import bits, uniform
from agent.reference.replay import Replay, replays_of


@jit
def _rollout(
    start: int,
    stop: int,
    slots: Array,
    seed: Array,
    tick: Array,
    market: MemberMarket,
    critic: CriticWeights,
    actor: ActorRow,
    start_bar: Array,
    next_bar: Array,
    lanes: Array,
    trajectory: Array,
    last_value: Array,
) -> None:
    """Lanes `start` to `stop`. A step's number counts lanes within bars, and indexes `trajectory`."""
    isv = slots[0]
    count, terms, interval = len(start_bar), lane_terms(isv), interval_of(isv)
    horizon = trajectory.shape[1] // count
    uniforms = np.empty((c.SIZE_STREAM + 1, stop - start), np.float32)
    for lane in range(start, stop):
        next_bar[lane] = start_bar[lane] + horizon * interval

    for ahead in range(horizon + 1):
        bars = bars_of_steps(ahead * count + start, ahead * count + stop, start_bar, isv)
        x, steps = inputs_at(market, bars, lanes, start, terms)
        outputs = actor_outputs(actor, x)
        if ahead == horizon:  # only the value is needed, for the advantages
            for row in range(len(x)):
                last_value[start + row] = outputs[row, c.ACTOR_VALUE]
            break

        for stream in range(len(uniforms)):
            for row in range(len(x)):
                uniforms[stream, row] = uniform(bits(seed[0], tick[0], stream, ahead * count + start + row))
        returns = distributions(np.dot(critic.heads, critic_hidden(critic, x).T), critic.head_bias)
        samples = draw(returns.mass, returns.total, uniforms)

        for row in range(len(x)):
            lane = start + row
            account, e_dir = lane_at(lanes, lane), by_direction(returns.mean, row)
            cooling = is_cooling(account.cooldown, ahead, isv)
            direction = direction_of(e_dir, by_direction(samples, row), cooling, isv)
            logits, mark = size_logits(outputs, row, direction), uniforms[c.SIZE_STREAM, row]
            odds, normaliser = size_odds(logits)
            size = (odds[0] <= mark) + (odds[0] + odds[1] <= mark)
            step = step_at(steps, row)
            following, target, fill = advance(account, direction, size, step, terms, isv)
            store(lanes, lane, following)
            if fill.ruined:
                next_bar[lane] = -1 - (start_bar[lane] + horizon * interval)
            likeliest_short = first_best(size_logits(outputs, row, np.int64(c.SHORT)))
            likeliest_long = first_best(size_logits(outputs, row, np.int64(c.LONG)))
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
                modes=3.0 * likeliest_short + likeliest_long,
                seen_position=float64(x[row, -3]),
                seen_stop=float64(x[row, -1]),
            )
            store(trajectory, ahead * count + lane, decision)


@jit
def _remember(slots: Array, tick: Array, start_bar: Array, trajectory: Array, ring: Replay) -> None:
    """Copy this tick's steps into the replay ring."""
    bars = bars_of_steps(np.int64(0), trajectory.shape[1], start_bar, slots[0])
    for step in range(len(bars)):
        row = (tick[0] * len(bars) + step) % len(ring.bars)
        ring.bars[row], ring.sizes[row] = bars[step], trajectory[TRAJECTORY.modes, step]
        ring.positions[POSITION.exposure, row] = trajectory[TRAJECTORY.exposure, step]
        ring.positions[POSITION.stop, row] = trajectory[TRAJECTORY.stop, step]
        ring.positions[POSITION.held, row] = trajectory[TRAJECTORY.held, step]


@stage
def rollout(state: TrainingState) -> Launches:
    """Move the lanes on, and write `start_bar`, `trajectory`, `last_value` and the replay ring."""
    isv, trajectory = by_name(state.isv), state.trajectory.flatten(2)
    critics, copy_heads = critics_of(state, state.critic.online)
    yield copy_heads + place_lanes(state)
    yield each_tile(
        _rollout,
        state.shape.lanes,
        TILE,
        isv,
        state.seed,
        state.tick,
        markets_of(state),
        critics,
        actors_of(state, state.actor.lagged),
        state.start_bar,
        state.bar,
        state.lanes,
        trajectory,
        state.last_value,
    )
    yield each_member(_remember, isv, state.tick, state.start_bar, trajectory, replays_of(state))
