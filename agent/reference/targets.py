"""Double-DQN C51 targets (van Hasselt et al., 2016; Bellemare et al., 2017).

An order does not move the market, so what each of the four directions would have earned at a replayed
bar is known. Every drawn row therefore gives four targets, which share one draw of the market's noise.
"""

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.records import CRITIC_STATS, TRANSITION
from agent.core.state import TrainingState
from agent.dataset.steps import STEP
from agent.jit import inner, jit
from agent.ledger.flows import settle
from agent.reference.direction import by_direction, first_best
from agent.reference.distributions import distributions
from agent.reference.forward import (
    HEAD,
    Critic,
    MemberMarket,
    account_inputs,
    critic_hidden,
    critics_of,
    markets_of,
    observe,
)
from agent.reference.launch import TILE, Array, Slots, by_name, launch_tiles
from agent.reference.orders import interval_of, lane_terms, step_at, wanted_exposure
from agent.reference.projection import project_row
from agent.reference.replay import position_at
from agent.reference.reward import shape_reward


@inner
def _next_inputs(
    start: int,
    stop: int,
    market: MemberMarket,
    bars: Array,
    drawn: Array,
    interval: int,
    transitions: Array,
    best: int,
) -> tuple[Array, Array]:
    """The critic's inputs after each direction of each row, and which of them is whose: [4, rows].

    Hold mostly leads where another direction does, and then shares its inputs. Unless `best` is -1, only
    outcomes with that best next direction are taken, and the others are given -1.
    """
    x = np.empty((4 * (stop - start), len(market.mean)), np.float32)
    whose, count = np.empty((4, stop - start), np.int64), 0
    positions, distances = transitions[TRANSITION.next_position], transitions[TRANSITION.next_stop]
    for row in range(stop - start):
        k = start + row
        for direction in range(4):
            position, distance, own = positions[direction, k], distances[direction, k], -1
            if best < 0 or transitions[TRANSITION.next_best, direction, k] == best:
                for earlier in range(direction):
                    if positions[earlier, k] == position and distances[earlier, k] == distance:
                        own = whose[earlier, row]
                if own < 0:
                    observe(x, count, market, bars[drawn[k]] + interval, float64(position), float64(distance))
                    own, count = count, count + 1
            whose[direction, row] = own
    return x[:count], whose


@jit
def _look_ahead(
    start: int,
    stop: int,
    isv: Slots,
    market: MemberMarket,
    critic: Critic,
    drawn: Array,
    bars: Array,
    positions: Array,
    sizes: Array,
    transitions: Array,
) -> None:
    terms, interval = lane_terms(isv), interval_of(isv)
    for k in range(start, stop):
        index = np.int64(drawn[k])
        bar, (exposure, stop_price, held) = np.int64(bars[index]), position_at(positions, index)
        step, next_vol = step_at(market.steps, bar), market.steps[bar + interval, STEP.vol]
        for direction in range(4):
            size = sizes[index] // 3 if direction == c.SHORT else sizes[index] % 3
            fill = settle(exposure, wanted_exposure(direction, size, exposure, isv), stop_price, step, terms)
            parts = shape_reward(direction, exposure, held, fill, step, isv)
            reward = parts.base + parts.cost + parts.carry + parts.micro + parts.opp_cost
            position, distance = account_inputs(fill.exposure, fill.stop, next_vol, terms)
            transitions[TRANSITION.reward, direction, k] = reward
            transitions[TRANSITION.next_position, direction, k] = position
            transitions[TRANSITION.next_stop, direction, k] = distance

    x, whose = _next_inputs(start, stop, market, bars, drawn, interval, transitions, np.int64(-1))
    returns = distributions(np.dot(critic.heads, critic_hidden(critic, x).T), critic.head_bias)
    for direction in range(4):
        for k in range(start, stop):
            e_dir = by_direction(returns.mean, whose[direction, k - start])
            transitions[TRANSITION.next_best, direction, k] = best = first_best(e_dir)
            transitions[TRANSITION.next_value, direction, k] = e_dir[best]


def look_ahead(state: TrainingState) -> None:
    """Take each direction from each drawn row, and ask the online critic what is best next."""
    launch_tiles(
        _look_ahead,
        state.shape.batch,
        TILE // 2,  # a row has up to four inputs
        by_name(state.isv),
        markets_of(state),
        critics_of(state, state.critic.online),
        state.drawn,
        state.replay_bar,
        state.replay_lane,
        state.replay_sizes,
        state.transitions,
    )


@jit
def _make_targets(
    start: int,
    stop: int,
    isv: Slots,
    market: MemberMarket,
    critic: Critic,
    drawn: Array,
    bars: Array,
    transitions: Array,
    targets: Array,
    critic_stats: Array,
) -> None:
    for best in range(4):  # each outcome needs only its best direction's part of the last layer
        x, whose = _next_inputs(start, stop, market, bars, drawn, interval_of(isv), transitions, best)
        head = slice(best * HEAD, (best + 1) * HEAD)
        returns = distributions(
            np.dot(critic.heads[head], critic_hidden(critic, x).T), critic.head_bias[head]
        )
        for direction in range(4):
            for k in range(start, stop):
                row, target = whose[direction, k - start], targets[direction, k]
                if row >= 0:
                    reward = transitions[TRANSITION.reward, direction, k]
                    project_row(returns.mass, row, returns.total[0, row], reward, isv, target)
                    gap = returns.mean[0, row] - transitions[TRANSITION.next_value, direction, k]
                    critic_stats[CRITIC_STATS.target_gap, direction, k] = abs(gap)
                    critic_stats[CRITIC_STATS.edge_mass, direction, k] = target[0] + target[c.ATOMS - 1]


def make_targets(state: TrainingState) -> None:
    """Project the target network's distribution of the best next action. Writes `targets`, `critic_stats`."""
    launch_tiles(
        _make_targets,
        state.shape.batch,
        2 * TILE,
        by_name(state.isv),
        markets_of(state),
        critics_of(state, state.critic.lagged),
        state.drawn,
        state.replay_bar,
        state.transitions,
        state.targets,
        state.critic_stats,
    )
