"""A validation check: keep each member's best snapshot, and bring back one that has diverged. No sync."""

import torch
from torch import Tensor

from agent.backend import Backend
from agent.core.records import LANE, ValidationSums
from agent.core.state import TrainingState
from agent.isv import slots as s
from agent.training.resets import put, soft_reset


def check(state: TrainingState, backend: Backend) -> Tensor:
    """Returns each member's per-bar Sharpe on its validation windows, or NaN if it has diverged.

    The snapshot that is kept is the latest within `snapshot_margin` of the best score. The very best of
    many noisy scores is more often an early, lucky network than a better one. A member with a
    `snapshot_step` keeps the latest by then instead.
    """
    backend.module("validate").validate(state)
    score, error = _sharpe(state)
    healthy = score.isfinite() & _finite(state)
    near_best = score >= state.best_score - state.isv[:, s.SNAPSHOT_MARGIN.index] * error
    in_time = (state.tick <= state.snapshot_tick) | state.best_score.isinf()
    better = healthy & torch.where(state.snapshot_tick < 0, near_best, in_time)
    # The target network is an average of recent critics, and so less noisy than the last of them.
    put(state.critic.best, better, state.critic.lagged)
    put(state.actor.best, better, state.actor.online)
    put(state.best_isv, better, _without_lane_cooldown(state))
    put(state.best_score, better, score.maximum(state.best_score))
    put(state.best_tick, better, state.tick)
    _recover(state, ~healthy)
    per_bar = score / state.isv[:, s.INTERVAL.index].clamp_min(1).sqrt()
    return per_bar.masked_fill(~healthy, torch.nan)


def _without_lane_cooldown(state: TrainingState) -> Tensor:
    """The ISV. With a single lane, slot 435 may hold that lane's cooldown, which is no part of a policy."""
    isv = state.isv.clone()
    if state.shape.lanes == 1:
        pause = isv[:, s.COOLDOWN_BARS_REMAINING.index]
        pause.masked_fill_(pause == state.lanes[:, LANE.cooldown, 0], 0)
    return isv


def _sharpe(state: TrainingState) -> tuple[Tensor, Tensor]:
    """The Sharpe ratio a step, and its standard error. With nothing to validate on, it is 0."""
    # In float64, so that the order of the sum, which depends on the number of members, does not show.
    sums, weights = ValidationSums(*state.validation_sums.double().unbind(1)), state.episode_weights.double()
    steps = sums.steps.sum(1).clamp_min(1)
    mean = (weights * sums.total).sum(1) / steps
    std = ((weights * weights * sums.squares).sum(1) / steps - mean * mean).clamp_min(0).sqrt()
    error = state.validation_steps.double().clamp_min(1).rsqrt()
    return torch.where(std == 0, 0, mean / std).float(), error.float()


def _finite(state: TrainingState) -> Tensor:
    tensors = [state.critic_stats.flatten(1)]
    for network in (state.critic, state.actor):
        tensors += [network.online, network.lagged, network.second]
    return torch.stack([tensor.abs().amax(1) for tensor in tensors]).isfinite().all(0)


def _recover(state: TrainingState, diverged: Tensor) -> None:
    for network in (state.critic, state.actor):
        for weights in (network.online, network.lagged):
            put(weights, diverged, network.best)
        for moment in (network.first, network.second):
            put(moment, diverged, 0)
        network.online16.copy_(network.online)
        network.lagged16.copy_(network.lagged)
    put(state.isv, diverged, state.best_isv)
    soft_reset(state, diverged)
    state.recoveries += diverged
