"""Double-DQN C51 targets (van Hasselt et al., 2016; Bellemare et al., 2017).

An order does not move the market, so what each of the four directions would have earned at a replayed
bar is known. Every drawn row therefore gives four targets, which share one draw of the market's noise.
"""

from typing import Any

from numpy import float64

from agent import constants as c
from agent.core.records import CRITIC_STATS, POSITION, TRANSITION, CriticRow
from agent.core.state import TrainingState
from agent.dataset.steps import STEP
from agent.jit import in_place
from agent.ledger.flows import settle
from agent.reference import simd
from agent.reference.direction import by_direction, first_best
from agent.reference.distributions import softmax
from agent.reference.forward import (
    MemberMarket,
    account_inputs,
    critic_distributions,
    critics_of,
    features_at,
    markets_of,
    padded_inputs,
)
from agent.reference.launch import TILE, Array, Launches, Slots, by_name, each_tile, stage
from agent.reference.layers import LINEAR, RELU, add_product, find_nonzero, layer
from agent.reference.orders import interval_of, lane_terms, step_at, wanted_exposure
from agent.reference.projection import project_row
from agent.reference.replay import Replay, recall, replays_of
from agent.reference.reward import shape_reward


@in_place
def _next_hidden(
    start: int,
    isv: Slots,
    market: MemberMarket,
    critic: CriticRow,
    ring: Replay,
    drawn: Array,
    transitions: Array,
    whose: Array,
    second: Array,
) -> int:
    """Write the second hidden layer of the next states of the rows from `start`. Returns their number.

    A row's directions share the product of its features. Hold mostly leads where another direction does, and
    then shares its state too. `whose`, [4, rows], is given each direction's row of `second`.
    """
    rows, inputs, width = whose.shape[1], len(critic.w1), len(critic.w2)
    bars, x = simd.integers(rows), simd.floats(rows, padded_inputs(market))
    shared, first = simd.floats(rows, width), simd.floats(*second.shape)
    for row in range(rows):
        bars[row] = ring.bars[drawn[start + row]] + interval_of(isv)
    features_at(market, bars, x)
    layer(x, critic.w1, critic.b1, LINEAR, shared)

    positions, distances, count = transitions[TRANSITION.next_position], transitions[TRANSITION.next_stop], 0
    for row in range(rows):
        for direction in range(4):
            position, distance = positions[direction, start + row], distances[direction, start + row]
            own = count
            for other in range(direction):
                if positions[other, start + row] == position and distances[other, start + row] == distance:
                    own = whose[other, row]
            whose[direction, row] = own
            if own == count:
                count += 1
                for column in range(0, width, simd.WIDTH):  # add the inputs that `observe` gives
                    value = simd.load(shared, (row, column))
                    value = simd.fma(position, simd.load(critic.w1, (inputs - 3, column)), value)
                    value = simd.fma(abs(position), simd.load(critic.w1, (inputs - 2, column)), value)
                    value = simd.fma(distance, simd.load(critic.w1, (inputs - 1, column)), value)
                    simd.store(first, (own, column), simd.where(value < 0, 0, value))
    layer(first[:count], critic.w2, critic.b2, RELU, second)
    return count


@in_place
def _take_directions(
    start: int, stop: int, isv: Slots, steps: Array, ring: Replay, drawn: Array, transitions: Array
) -> None:
    terms, interval = lane_terms(isv), interval_of(isv)
    bars = simd.integers(stop - start)
    accounts = simd.floats(len(POSITION), len(bars))
    recall(ring, drawn, start, bars, accounts)
    for row in range(stop - start):
        simd.prefetch(steps, bars[row])
        simd.prefetch(steps, bars[row] + interval)
        simd.prefetch(ring.sizes, drawn[start + row])
    for row in range(stop - start):
        k, step, next_vol = start + row, step_at(steps, bars[row]), steps[bars[row] + interval, STEP.vol]
        exposure, stop_at = float64(accounts[POSITION.exposure, row]), float64(accounts[POSITION.stop, row])
        held, sizes = float64(accounts[POSITION.held, row]), ring.sizes[drawn[k]]
        for direction in range(4):
            size = sizes // 3 if direction == c.SHORT else sizes % 3
            fill = settle(exposure, wanted_exposure(direction, size, exposure, isv), stop_at, step, terms)
            parts = shape_reward(direction, exposure, held, fill, step, isv)
            reward = parts.base + parts.cost + parts.carry + parts.micro + parts.opp_cost
            position, distance = account_inputs(fill.exposure, fill.stop, next_vol, terms)
            transitions[TRANSITION.reward, direction, k] = reward
            transitions[TRANSITION.next_position, direction, k] = position
            transitions[TRANSITION.next_stop, direction, k] = distance


@in_place
def _look_ahead(
    start: int,
    stop: int,
    slots: Array,
    market: MemberMarket,
    critic: CriticRow,
    ring: Replay,
    drawn: Array,
    transitions: Array,
) -> None:
    isv, rows = slots[0], stop - start
    whose, second = simd.integers(4, rows), simd.floats(4 * rows, len(critic.w2))
    _take_directions(start, stop, isv, market.steps, ring, drawn, transitions)
    count = _next_hidden(start, isv, market, critic, ring, drawn, transitions, whose, second)
    means = simd.floats(4, count)
    critic_distributions(critic, second[:count], simd.floats(count, c.HEADS), means)
    for direction in range(4):
        for k in range(start, stop):
            e_dir = by_direction(means, whose[direction, k - start])
            transitions[TRANSITION.next_best, direction, k] = best = first_best(e_dir)
            transitions[TRANSITION.next_value, direction, k] = e_dir[best]


@in_place
def _look_ahead_tiles(start: int, stop: int, *arguments: Any) -> None:
    for first in range(start, stop, TILE):
        _look_ahead(first, min(first + TILE, stop), *arguments)


@stage
def look_ahead(state: TrainingState) -> Launches:
    """Take each direction from each drawn row, and ask the online critic what is best next."""
    yield each_tile(
        _look_ahead_tiles,
        state.shape.batch,
        by_name(state.isv),
        markets_of(state),
        critics_of(state, state.critic.online),
        replays_of(state),
        state.drawn,
        state.transitions,
    )


@in_place
def _make_targets(
    start: int,
    stop: int,
    slots: Array,
    market: MemberMarket,
    critic: CriticRow,
    ring: Replay,
    drawn: Array,
    transitions: Array,
    targets: Array,
    stats: Array,
) -> None:
    isv, rows = slots[0], stop - start
    whose, second = simd.integers(4, rows), simd.floats(4 * rows, len(critic.w2))
    count = _next_hidden(start, isv, market, critic, ring, drawn, transitions, whose, second)
    nonzero = simd.integers(count, second.shape[1] // simd.WIDTH)
    find_nonzero(second[:count], nonzero)

    mass = simd.floats(rows, c.HEADS)
    for row in range(rows):
        for direction in range(4):  # a transition needs only its best direction's part of the last layer
            head = int(transitions[TRANSITION.next_best, direction, start + row]) * c.PADDED_ATOMS
            bias = simd.load(critic.b3, head)
            logits = add_product(bias, second, nonzero, whose[direction, row], critic.w3, head)
            simd.store(mass, (row, direction * c.PADDED_ATOMS), logits)
    totals, means = simd.floats(4, rows), simd.floats(4, rows)
    softmax(mass, mass, totals, means)

    for row in range(rows):
        for direction in range(4):
            k, target = start + row, targets[direction, start + row]
            probabilities = simd.load(mass, (row, direction * c.PADDED_ATOMS)) * (1 / totals[direction, row])
            project_row(probabilities, transitions[TRANSITION.reward, direction, k], isv, target)
            gap = means[direction, row] - transitions[TRANSITION.next_value, direction, k]
            stats[CRITIC_STATS.target_gap, direction, k] = abs(gap)
            stats[CRITIC_STATS.edge_mass, direction, k] = target[0] + target[c.ATOMS - 1]


@in_place
def _make_targets_tiles(start: int, stop: int, *arguments: Any) -> None:
    for first in range(start, stop, TILE):
        _make_targets(first, min(first + TILE, stop), *arguments)


@stage
def make_targets(state: TrainingState) -> Launches:
    """Project the target network's distribution of the best next action. Writes `targets`, `critic_stats`."""
    yield each_tile(
        _make_targets_tiles,
        state.shape.batch,
        by_name(state.isv),
        markets_of(state),
        critics_of(state, state.critic.lagged),
        replays_of(state),
        state.drawn,
        state.transitions,
        state.targets,
        state.critic_stats,
    )
