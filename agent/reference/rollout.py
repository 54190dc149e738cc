"""`horizon` steps for every lane: networks, direction, size and ledger."""

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.records import POSITION, TRAJECTORY, ActorRow, TrajectoryStep
from agent.core.state import TrainingState
from agent.dataset.steps import STEP
from agent.jit import jit
from agent.reference.direction import by_direction, direction_of, first_best, is_cooling
from agent.reference.distributions import distributions, draw
from agent.reference.forward import (
    Critic,
    MemberMarket,
    account_inputs,
    actor_outputs,
    actors_of,
    critic_hidden,
    critics_of,
    markets_of,
    observe,
    size_logits,
    size_odds,
)
from agent.reference.lane import advance, lane_at
from agent.reference.launch import TILE, Array, Slots, by_name, launch, launch_tiles, store
from agent.reference.orders import interval_of, lane_terms, step_at
from agent.reference.places import bar_of_step, place_lanes
from agent.reference.random import bits, uniform


@jit
def _rollout(
    start: int,
    stop: int,
    isv: Slots,
    seed: int,
    tick: int,
    market: MemberMarket,
    critic: Critic,
    actor: ActorRow,
    start_bar: Array,
    next_bar: Array,
    lanes: Array,
    trajectory: Array,
    last_value: Array,
) -> None:
    """Lanes `start` to `stop`. A step's number counts lanes within bars, and indexes `trajectory`."""
    count, terms, interval = len(start_bar), lane_terms(isv), interval_of(isv)
    horizon = trajectory.shape[1] // count
    x = np.empty((stop - start, len(market.mean)), np.float32)
    uniforms = np.empty((c.SIZE_STREAM + 1, stop - start), np.float32)
    for lane in range(start, stop):
        next_bar[lane] = start_bar[lane] + horizon * interval

    for ahead in range(horizon + 1):
        for row in range(len(x)):
            account, bar = lane_at(lanes, start + row), start_bar[start + row] + ahead * interval
            position, distance = account_inputs(
                account.exposure, account.stop, market.steps[bar, STEP.vol], terms
            )
            observe(x, row, market, bar, position, distance)
        outputs = actor_outputs(actor, x)
        if ahead == horizon:  # only the value is needed, for the advantages
            for row in range(len(x)):
                last_value[start + row] = outputs[row, c.ACTOR_VALUE]
            break

        for stream in range(len(uniforms)):
            for row in range(len(x)):
                uniforms[stream, row] = uniform(bits(seed, tick, stream, ahead * count + start + row))
        returns = distributions(np.dot(critic.heads, critic_hidden(critic, x).T), critic.head_bias)
        samples = draw(returns.mass, returns.total, uniforms)

        for row in range(len(x)):
            lane = start + row
            account, e_dir = lane_at(lanes, lane), by_direction(returns.mean, row)
            cooling = is_cooling(account.cooldown, ahead, isv)
            direction = direction_of(e_dir, by_direction(samples, row), cooling, isv)
            logits, mark = size_logits(outputs, row, direction == c.SHORT), uniforms[c.SIZE_STREAM, row]
            odds, normaliser = size_odds(logits)
            size = (odds[0] <= mark) + (odds[0] + odds[1] <= mark)
            step = step_at(market.steps, start_bar[lane] + ahead * interval)
            following, target, fill = advance(account, direction, size, step, terms, isv)
            store(lanes, lane, following)
            if fill.ruined:
                next_bar[lane] = -1 - (start_bar[lane] + horizon * interval)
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
                modes=3.0 * first_best(size_logits(outputs, row, True))
                + first_best(size_logits(outputs, row, False)),
                seen_position=float64(x[row, -3]),
                seen_stop=float64(x[row, -1]),
            )
            store(trajectory, ahead * count + lane, decision)


@jit
def _remember(
    isv: Slots, tick: int, start_bar: Array, trajectory: Array, bars: Array, positions: Array, sizes: Array
) -> None:
    """Copy this tick's steps into the replay ring."""
    steps = trajectory.shape[1]
    for step in range(steps):
        row = (tick * steps + step) % len(bars)
        bars[row], sizes[row] = bar_of_step(step, start_bar, isv), trajectory[TRAJECTORY.modes, step]
        positions[POSITION.exposure, row] = trajectory[TRAJECTORY.exposure, step]
        positions[POSITION.stop, row] = trajectory[TRAJECTORY.stop, step]
        positions[POSITION.held, row] = trajectory[TRAJECTORY.held, step]


def rollout(state: TrainingState) -> None:
    """Move the lanes on, and write `start_bar`, `trajectory`, `last_value` and the replay ring."""
    isv, trajectory = by_name(state.isv), state.trajectory.flatten(2)
    place_lanes(state)
    launch_tiles(
        _rollout,
        state.shape.lanes,
        TILE,
        isv,
        state.seed,
        state.tick,
        markets_of(state),
        critics_of(state, state.critic.online),
        actors_of(state, state.actor.lagged),
        state.start_bar,
        state.bar,
        state.lanes,
        trajectory,
        state.last_value,
    )
    ring = state.replay_bar, state.replay_lane, state.replay_sizes
    launch(_remember, isv, state.tick, state.start_bar, trajectory, *ring)
