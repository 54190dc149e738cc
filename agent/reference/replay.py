"""Prioritised replay (Schaul et al., 2016) over integer priorities, whose sums are exact in any order."""

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.records import CRITIC_STATS, POSITION, Position
from agent.core.state import TrainingState
from agent.jit import inner, jit
from agent.reference.launch import Array, Slots, by_name, launch
from agent.reference.random import UNIFORM_BITS, bits


@inner
def position_at(positions: Array, row: int) -> Position:
    """What a lane held at a row of the ring."""
    return Position(
        exposure=float64(positions[POSITION.exposure, row]),
        stop=float64(positions[POSITION.stop, row]),
        held=float64(positions[POSITION.held, row]),
    )


@inner
def _set_priority(priorities: Array, leaves: Array, row: int, priority: int) -> None:
    leaves[row // c.REPLAY_LEAF] += priority - priorities[row]
    priorities[row] = priority


@jit
def _renew(tick: int, steps: int, replay: int, priorities: Array, leaves: Array) -> None:
    for step in range(steps):
        _set_priority(priorities, leaves, (tick * steps + step) % replay, np.int64(c.PRIORITY_UNIT))


def renew(state: TrainingState) -> None:
    """Give the rows that this tick's rollout writes the priority of a new row."""
    launch(_renew, state.tick, state.shape.steps_per_tick, state.shape.replay, state.priorities, state.leaves)


@jit
def _reprioritise(isv: Slots, drawn: Array, errors: Array, priorities: Array, leaves: Array) -> None:
    for k in range(len(drawn)):
        error = 0.0
        for direction in range(4):
            error += abs(errors[direction, k]) / 4
        value = c.PRIORITY_UNIT * (error + isv.priority_floor) ** isv.per_alpha + 0.5
        priority = int(min(value, c.MAX_PRIORITY)) if value >= 1 else 1  # NaN too gives 1
        _set_priority(priorities, leaves, np.int64(drawn[k]), priority)


def reprioritise(state: TrainingState) -> None:
    """Give each drawn row the priority of its mean absolute TD error."""
    errors = state.critic_stats.numpy()[:, CRITIC_STATS.td_error]
    launch(_reprioritise, by_name(state.isv), state.drawn, errors, state.priorities, state.leaves)


@jit
def _sample(
    seed: int,
    tick: int,
    steps: int,
    replay: int,
    priorities: Array,
    leaves: Array,
    drawn: Array,
    importance: Array,
) -> None:
    total, filled = 0, min((tick + 1) * steps, replay)
    for leaf in range(len(leaves)):
        total += leaves[leaf]
    leaf = before = 0  # the marks only rise, so one walk along the leaves finds them all
    for k in range(len(drawn)):
        offset = bits(seed, tick, np.int64(c.REPLAY_STREAM), k) >> (32 - UNIFORM_BITS)
        mark = (k * total + (offset * total >> UNIFORM_BITS)) // len(drawn)
        while leaf < len(leaves) - 1 and before + leaves[leaf] <= mark:
            before += leaves[leaf]
            leaf += 1
        row, rest = leaf * c.REPLAY_LEAF, mark - before
        while row < replay - 1 and priorities[row] <= rest:
            rest -= priorities[row]
            row += 1
        drawn[k], importance[k] = row, total / filled / priorities[row]


def sample(state: TrainingState) -> None:
    """Draw one row from each equal share of the total priority. Writes `drawn` and `importance`."""
    ring = state.shape.steps_per_tick, state.shape.replay, state.priorities, state.leaves
    launch(_sample, state.seed, state.tick, *ring, state.drawn, state.importance)
