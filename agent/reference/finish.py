"""The end of a tick, once for each member: moments, the controllers' signals, and the counters."""

import torch
from torch import Tensor

from agent import constants as c
from agent.core.records import LANE, READING, TALLIES, LearnerSignals
from agent.core.state import State
from agent.isv import slots as s
from agent.reference.isv import read
from agent.reference.moments import update_kurtosis, update_variance
from agent.reference.optimizer import refresh_due


def _blend(stored: Tensor, observed: Tensor, alpha: Tensor | float) -> None:
    blended = stored + alpha * (observed - stored)
    stored.copy_(torch.where(blended.isfinite(), blended, stored))


def finish_tick(state: State) -> None:
    """Write slots 300 to 345 and 435, and move `tick` and `collected` on."""
    isv, shape, first = state.isv, state.shape, state.tick[:, None] == 0
    update_variance(state.advantages.flatten(1), isv)
    update_kurtosis(state.readings[:, READING.td_error].flatten(1), isv)

    alpha = torch.where(first, 1, read(isv, s.SIGNAL_ALPHA))
    stored, means = (
        isv.narrow(1, s.SHARE_SHORT.index, len(TALLIES)),
        state.tallies.sum(1) / shape.steps_per_tick,
    )
    _blend(stored[:, :4].masked_fill_(first, 0.25), means[:, :4], shape.action_alpha)
    _blend(stored[:, 4:], means[:, 4:], alpha)

    gap, edge_mass, loss = state.readings[:, : READING.td_error].mean((2, 3)).T
    drew_size = state.ratios != 0
    ratios = torch.where(drew_size, state.ratios, 1)
    learners = LearnerSignals(
        # Adam's jitter fades with its rate.
        target_gap=gap / isv[:, s.LR_FACTOR.index].clamp_min(c.MIN_LR_FACTOR).sqrt(),
        edge_mass=edge_mass,
        critic_loss=loss,
        actor_kl=(ratios - 1 - ratios.log()).sum(1) / drew_size.sum(1),  # missing if no size was drawn
        largest_ratio=torch.where(drew_size.any(1), torch.maximum(ratios, 1 / ratios).amax(1), torch.nan),
        advantage_abs=state.advantages.abs().mean((1, 2)),
    )
    _blend(isv.narrow(1, s.TARGET_GAP.index, len(learners)), torch.stack(learners, 1), alpha)

    pause = read(isv, s.COOLDOWN_BARS_REMAINING).sub_(shape.horizon)
    pause.clamp_min_(state.lanes[:, LANE.cooldown] if shape.lanes == 1 else 0)
    state.collected.copy_(torch.where(refresh_due(state)[:, 0], 0, state.collected + shape.steps_per_tick))
    state.tick += 1
