"""Prioritised replay (Schaul et al., 2016) over integer priorities, whose sums are exact in any order."""

from typing import NamedTuple

import numpy as np

from agent import constants as c
from agent.core.records import CRITIC_STATS, POSITION, Lane
from agent.core.state import TrainingState
from agent.jit import in_place
from agent.reference.launch import Array, Launches, Tasks, by_name, each_member, stage
from agent.reference.random import UNIFORM_BITS, bits


class Replay(NamedTuple):
    """One member's ring: each row's bar, its planes of `Position`, and the actor's likeliest sizes there."""

    bars: Array
    positions: Array
    sizes: Array


def replays_of(state: TrainingState) -> list[Replay]:
    return list(map(Replay, state.replay_bar.numpy(), state.replay_lane.numpy(), state.replay_sizes.numpy()))


@in_place
def remember(ring: Replay, step: int, bar: int, account: Lane, sizes: int) -> None:
    """step: counted from the start of training."""
    row = step % len(ring.bars)
    ring.bars[row], ring.sizes[row] = bar, sizes
    ring.positions[POSITION.exposure, row] = account.exposure
    ring.positions[POSITION.stop, row] = account.stop
    ring.positions[POSITION.held, row] = account.held


@in_place
def recall(ring: Replay, drawn: Array, start: int, bars: Array, accounts: Array) -> None:
    """Write the bars of the drawn rows from `start` on, and their planes of `Position`."""
    for row in range(len(bars)):
        bars[row] = ring.bars[drawn[start + row]]
        for plane in range(len(POSITION)):
            accounts[plane, row] = ring.positions[plane, drawn[start + row]]


@in_place
def _set_priority(priorities: Array, leaves: Array, row: int, priority: int) -> None:
    leaves[row // c.REPLAY_LEAF] += priority - priorities[row]
    priorities[row] = priority


@in_place
def _renew(tick: Array, steps: int, replay: int, priorities: Array, leaves: Array) -> None:
    for step in range(steps):
        _set_priority(priorities, leaves, (tick[0] * steps + step) % replay, np.int64(c.PRIORITY_UNIT))


@stage
def renew(state: TrainingState) -> Launches:
    """Give the rows that this tick's rollout writes the priority of a new row."""
    yield each_member(
        _renew, state.tick, state.shape.steps_per_tick, state.shape.replay, state.priorities, state.leaves
    )


@in_place
def _reprioritise(slots: Array, drawn: Array, errors: Array, priorities: Array, leaves: Array) -> None:
    isv = slots[0]
    for k in range(len(drawn)):
        error = 0.0
        for direction in range(4):
            error += abs(errors[direction, k]) / 4
        value = c.PRIORITY_UNIT * (error + isv.priority_floor) ** isv.per_alpha + 0.5
        priority = int(min(value, c.MAX_PRIORITY)) if value >= 1 else 1  # NaN too gives 1
        _set_priority(priorities, leaves, np.int64(drawn[k]), priority)


def reprioritise(state: TrainingState) -> Tasks:
    """Give each drawn row the priority of its mean absolute TD error."""
    errors = state.critic_stats.numpy()[:, CRITIC_STATS.td_error]
    return each_member(_reprioritise, by_name(state.isv), state.drawn, errors, state.priorities, state.leaves)


@in_place
def _sample(
    seed: Array,
    tick: Array,
    steps: int,
    replay: int,
    priorities: Array,
    leaves: Array,
    drawn: Array,
    importance: Array,
) -> None:
    total, filled = 0, min((tick[0] + 1) * steps, replay)
    for leaf in range(len(leaves)):
        total += leaves[leaf]
    leaf = before = 0  # the marks only rise, so one walk along the leaves finds them all
    for k in range(len(drawn)):
        offset = bits(seed[0], tick[0], np.int64(c.REPLAY_STREAM), k) >> (32 - UNIFORM_BITS)
        mark = (k * total + (offset * total >> UNIFORM_BITS)) // len(drawn)
        while leaf < len(leaves) - 1 and before + leaves[leaf] <= mark:
            before += leaves[leaf]
            leaf += 1
        row, rest = leaf * c.REPLAY_LEAF, mark - before
        while row < replay - 1 and priorities[row] <= rest:
            rest -= priorities[row]
            row += 1
        drawn[k], importance[k] = row, total / filled / priorities[row]


@stage
def sample(state: TrainingState) -> Launches:
    """Draw one row from each equal share of the total priority. Writes `drawn` and `importance`."""
    ring = state.shape.steps_per_tick, state.shape.replay, state.priorities, state.leaves
    yield each_member(_sample, state.seed, state.tick, *ring, state.drawn, state.importance)
