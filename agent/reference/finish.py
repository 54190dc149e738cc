"""The end of a tick, once for each member: moments, the controllers' signals, and the counters."""

from math import isfinite, log, nan, sqrt

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.records import CRITIC_STATS, LANE, LearnerSignals
from agent.core.state import TrainingState
from agent.isv import slots as s
from agent.jit import inner, jit
from agent.reference.launch import Array, Slots, by_name, launch
from agent.reference.moments import update_kurtosis, update_variance
from agent.reference.optimizer import refresh_due

_FIRST_TALLY, _FIRST_LEARNER_SIGNAL = s.SHARE_SHORT.index, s.TARGET_GAP.index


@inner
def _blend(slots: Array, slot: int, observed: float, alpha: float) -> None:
    """A reading that is missing or not finite leaves the signal as it was."""
    blended = np.float32(slots[slot] + alpha * (observed - slots[slot]))
    if isfinite(blended):
        slots[slot] = blended


@inner
def _learner_signals(isv: Slots, critic_stats: Array, ratios: Array, advantages: Array) -> LearnerSignals:
    gap = edge_mass = loss = divergence = largest = advantage = sizes_drawn = 0.0
    for k in range(critic_stats.shape[1]):
        gap += critic_stats[CRITIC_STATS.target_gap, k]
        edge_mass += critic_stats[CRITIC_STATS.edge_mass, k]
        loss += critic_stats[CRITIC_STATS.loss, k]
    for step in range(len(ratios)):
        advantage += abs(advantages[step])
        ratio = float64(ratios[step])
        if ratio != 0:
            sizes_drawn += 1
            divergence += ratio - 1 - log(ratio)
            largest = max(largest, max(ratio, 1 / ratio))
    return LearnerSignals(
        # Adam's jitter fades with its rate.
        target_gap=gap / critic_stats.shape[1] / sqrt(max(float64(isv.lr_factor), c.MIN_LR_FACTOR)),
        edge_mass=edge_mass / critic_stats.shape[1],
        critic_loss=loss / critic_stats.shape[1],
        actor_kl=divergence / sizes_drawn,
        largest_ratio=largest if sizes_drawn else nan,
        advantage_abs=advantage / len(ratios),
    )


@jit
def _finish_tick(
    isv: Slots,
    slots: Array,
    tick: int,
    action_alpha: float,
    lanes: Array,
    tallies: Array,
    critic_stats: Array,
    ratios: Array,
    advantages: Array,
) -> None:
    """`slots` is `isv` by index, for the signals that lie side by side."""
    alpha = isv.signal_alpha if tick else 1.0
    if not tick:
        isv.share_short = isv.share_hold = isv.share_long = isv.share_flat = 0.25
    for k in range(tallies.shape[1]):
        total = 0.0
        for tile in range(len(tallies)):
            total += tallies[tile, k]
        _blend(slots, _FIRST_TALLY + k, total / len(ratios), action_alpha if k < 4 else alpha)
    signals = _learner_signals(isv, critic_stats, ratios, advantages)
    for k in range(len(signals)):
        _blend(slots, _FIRST_LEARNER_SIGNAL + k, signals[k], alpha)

    horizon = len(ratios) // lanes.shape[1]
    least = lanes[LANE.cooldown, 0] if lanes.shape[1] == 1 else 0.0  # a single lane keeps its cooldown here
    isv.cooldown_bars_remaining = max(isv.cooldown_bars_remaining - horizon, least)


def finish_tick(state: TrainingState) -> None:
    """Write slots 300 to 345 and 435, and move `tick` and `collected` on."""
    critic_stats, advantages = state.critic_stats.flatten(2), state.advantages.flatten(1)
    update_variance(advantages, state.isv)
    update_kurtosis(critic_stats[:, CRITIC_STATS.td_error], state.isv)
    counters = state.tick, state.shape.action_alpha, state.lanes
    launch(
        _finish_tick,
        by_name(state.isv),
        state.isv,
        *counters,
        state.tallies,
        critic_stats,
        state.ratios,
        advantages,
    )
    collected = state.collected.numpy()
    collected[:] = np.where(refresh_due(state), 0, collected + state.shape.steps_per_tick)
    state.tick += 1
