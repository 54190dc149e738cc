"""The end of a tick, once for each member: moments, the controllers' signals, and the counters."""

from math import isfinite, log, nan, sqrt

import numpy as np
from numpy import float64

from agent import constants as c
from agent.core.records import CRITIC_STATS, LANE, LearnerSignals
from agent.core.state import TrainingState
from agent.isv import slots as s
from agent.jit import in_place
from agent.reference.launch import Array, Launches, Slots, by_name, each_member, stage
from agent.reference.moments import mix_kurtosis, mix_variance
from agent.reference.optimizer import refresh_due

_FIRST_TALLY, _FIRST_LEARNER_SIGNAL = s.SHARE_SHORT.index, s.TARGET_GAP.index


@in_place
def _blend(row: Array, slot: int, observed: float, alpha: float) -> None:
    """A reading that is missing or not finite leaves the signal as it was."""
    blended = np.float32(row[slot] + alpha * (observed - row[slot]))
    if isfinite(blended):
        row[slot] = blended


@in_place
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


@in_place
def _finish_tick(
    slots: Array,
    row: Array,
    tick: Array,
    collected: Array,
    action_alpha: float,
    lanes: Array,
    tallies: Array,
    critic_stats: Array,
    ratios: Array,
    advantages: Array,
) -> None:
    """`row` is the ISV by index, for the signals that lie side by side."""
    isv = slots[0]
    mix_variance(advantages, isv)
    mix_kurtosis(critic_stats[CRITIC_STATS.td_error], isv)
    alpha = isv.signal_alpha if tick[0] else 1.0
    if not tick[0]:
        isv.share_short = isv.share_hold = isv.share_long = isv.share_flat = 0.25
    for k in range(tallies.shape[1]):
        total = 0.0
        for tile in range(len(tallies)):
            total += tallies[tile, k]
        _blend(row, _FIRST_TALLY + k, total / len(ratios), action_alpha if k < 4 else alpha)
    signals = _learner_signals(isv, critic_stats, ratios, advantages)
    for k in range(len(signals)):
        _blend(row, _FIRST_LEARNER_SIGNAL + k, signals[k], alpha)

    horizon = len(ratios) // lanes.shape[1]
    least = lanes[LANE.cooldown, 0] if lanes.shape[1] == 1 else 0.0  # a single lane keeps its cooldown here
    isv.cooldown_bars_remaining = max(isv.cooldown_bars_remaining - horizon, least)
    collected[0] = 0 if refresh_due(collected[0], len(ratios), isv) else collected[0] + len(ratios)
    tick[0] += 1


@stage
def finish_tick(state: TrainingState) -> Launches:
    """Write slots 300 to 345 and 435, and move `tick` and `collected` on."""
    yield each_member(
        _finish_tick,
        by_name(state.isv),
        state.isv,
        state.tick,
        state.collected,
        state.shape.action_alpha,
        state.lanes,
        state.tallies,
        state.critic_stats.flatten(2),
        state.ratios,
        state.advantages.flatten(1),
    )
