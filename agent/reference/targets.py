"""Double-DQN C51 targets (van Hasselt et al., 2016; Bellemare et al., 2017).

An order does not move the market, so what each of the four directions would have earned at a replayed
bar is known. Every drawn row therefore gives four targets, which share one draw of the market's noise.
"""

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.records import CRITIC_STATS, POSITION, TRANSITION
from agent.core.state import TrainingState
from agent.dataset.steps import STEP
from agent.jit import inner, jit
from agent.ledger.flows import settle
from agent.reference.direction import by_direction, first_best
from agent.reference.distributions import distributions
from agent.reference.forward import (
    HEAD,
    CriticWeights,
    MemberMarket,
    account_inputs,
    critic_hidden,
    critics_of,
    features_at,
    markets_of,
    observe,
)
from agent.reference.launch import TILE, Array, Launches, by_name, each_member, each_tile, gather, stage
from agent.reference.orders import interval_of, lane_terms, step_at, wanted_exposure
from agent.reference.projection import project_row
from agent.reference.replay import Replay, drawn_rows, replays_of
from agent.reference.reward import shape_reward


@inner
def _next_inputs(
    market: MemberMarket, next_bars: Array, transitions: Array, start: int, best: int
) -> tuple[Array, Array]:
    """The critic's inputs after each direction of each row from `start`, and which is whose: [4, rows].

    Hold mostly leads where another direction does, and then shares its inputs. Unless `best` is -1, only
    transitions with that best next direction are taken, and the others are given -1.
    """
    bars, whose = np.empty(4 * len(next_bars), np.int64), np.empty((4, len(next_bars)), np.int64)
    positions, distances = transitions[TRANSITION.next_position], transitions[TRANSITION.next_stop]
    count = 0
    for row in range(len(next_bars)):
        k = start + row
        for direction in range(4):
            own = -1
            if best < 0 or transitions[TRANSITION.next_best, direction, k] == best:
                for other in range(direction):
                    if (
                        positions[other, k] == positions[direction, k]
                        and distances[other, k] == distances[direction, k]
                    ):
                        own = whose[other, row]
                if own < 0:
                    bars[count], own, count = next_bars[row], count, count + 1
            whose[direction, row] = own

    x = features_at(market, bars[:count])
    for direction in range(4):
        for row in range(len(next_bars)):
            if whose[direction, row] >= 0:
                position, distance = positions[direction, start + row], distances[direction, start + row]
                observe(x, whose[direction, row], float64(position), float64(distance))
    return x, whose


@jit
def _take_directions(
    slots: Array, table: Array, ring: Replay, drawn: Array, transitions: Array, next_bars: Array
) -> None:
    isv = slots[0]
    terms, (bars, accounts) = lane_terms(isv), drawn_rows(ring, drawn)
    for k in range(len(drawn)):
        next_bars[k] = bars[k] + interval_of(isv)
    steps, next_steps = gather(table, bars), gather(table, next_bars)
    for k in range(len(drawn)):
        exposure, stop = float64(accounts[POSITION.exposure, k]), float64(accounts[POSITION.stop, k])
        held, sizes, step = float64(accounts[POSITION.held, k]), ring.sizes[drawn[k]], step_at(steps, k)
        for direction in range(4):
            size = sizes // 3 if direction == c.SHORT else sizes % 3
            fill = settle(exposure, wanted_exposure(direction, size, exposure, isv), stop, step, terms)
            parts = shape_reward(direction, exposure, held, fill, step, isv)
            reward = parts.base + parts.cost + parts.carry + parts.micro + parts.opp_cost
            position, distance = account_inputs(fill.exposure, fill.stop, next_steps[k, STEP.vol], terms)
            transitions[TRANSITION.reward, direction, k] = reward
            transitions[TRANSITION.next_position, direction, k] = position
            transitions[TRANSITION.next_stop, direction, k] = distance


@jit
def _look_ahead(
    start: int, stop: int, market: MemberMarket, critic: CriticWeights, next_bars: Array, transitions: Array
) -> None:
    x, whose = _next_inputs(market, next_bars[start:stop], transitions, start, np.int64(-1))
    values = distributions(np.dot(critic.heads, critic_hidden(critic, x).T), critic.head_bias).mean
    for direction in range(4):
        for k in range(start, stop):
            e_dir = by_direction(values, whose[direction, k - start])
            transitions[TRANSITION.next_best, direction, k] = best = first_best(e_dir)
            transitions[TRANSITION.next_value, direction, k] = e_dir[best]


@stage
def look_ahead(state: TrainingState) -> Launches:
    """Take each direction from each drawn row, and ask the online critic what is best next."""
    markets, (critics, copy_heads) = markets_of(state), critics_of(state, state.critic.online)
    tables, next_bars = [market.steps for market in markets], np.empty(state.drawn.shape, np.int64)
    yield copy_heads + each_member(
        _take_directions,
        by_name(state.isv),
        tables,
        replays_of(state),
        state.drawn,
        state.transitions,
        next_bars,
    )
    tile = TILE // 2  # a row has up to four inputs
    yield each_tile(_look_ahead, state.shape.batch, tile, markets, critics, next_bars, state.transitions)


@jit
def _make_targets(
    start: int,
    stop: int,
    slots: Array,
    market: MemberMarket,
    critic: CriticWeights,
    bars: Array,
    drawn: Array,
    transitions: Array,
    targets: Array,
    stats: Array,
) -> None:
    isv, next_bars = slots[0], np.empty(stop - start, np.int64)
    for row in range(len(next_bars)):
        next_bars[row] = bars[drawn[start + row]] + interval_of(isv)
    for best in range(4):  # a transition needs only its best direction's part of the last layer
        x, whose = _next_inputs(market, next_bars, transitions, start, best)
        head = slice(best * HEAD, (best + 1) * HEAD)
        logits = np.dot(critic.heads[head], critic_hidden(critic, x).T)
        _, mass, total, mean = distributions(logits, critic.head_bias[head])
        for direction in range(4):
            for k in range(start, stop):
                row = whose[direction, k - start]
                if row >= 0:
                    reward, target = transitions[TRANSITION.reward, direction, k], targets[direction, k]
                    project_row(mass, row, total[0, row], reward, isv, target)
                    gap = mean[0, row] - transitions[TRANSITION.next_value, direction, k]
                    stats[CRITIC_STATS.target_gap, direction, k] = abs(gap)
                    stats[CRITIC_STATS.edge_mass, direction, k] = target[0] + target[c.ATOMS - 1]


@stage
def make_targets(state: TrainingState) -> Launches:
    """Project the target network's distribution of the best next action. Writes `targets`, `critic_stats`."""
    critics, copy_heads = critics_of(state, state.critic.lagged)
    yield copy_heads
    yield each_tile(
        _make_targets,
        state.shape.batch,
        2 * TILE,  # its transitions are split four ways
        by_name(state.isv),
        markets_of(state),
        critics,
        state.replay_bar,
        state.drawn,
        state.transitions,
        state.targets,
        state.critic_stats,
    )
