"""The greedy policy on each member's validation windows, split over lanes that start flat."""

import torch

from agent.core.records import LANE, STRETCH, Lane, ValidationSums
from agent.core.state import State
from agent.isv import slots as s
from agent.reference.direction import direction_of, expected_values, first_best
from agent.reference.forward import Actor, Critic, account_inputs, features_at, observe, size_logits
from agent.reference.isv import read
from agent.reference.lane import advance
from agent.reference.orders import interval_of, lane_terms, steps_at


def validate(state: State) -> None:
    """Run the target critic and the online actor at a cap of 1. Writes `validation_sums`."""
    isv, terms, interval = state.isv, lane_terms(state.isv), interval_of(state.isv)
    critic, actor = Critic.of(state.critic.lagged, state.layout), Actor.of(state.actor.online, state.layout)
    lanes = int(state.stretches[:, STRETCH.steps].count_nonzero(1).max())  # those in use come first
    first, steps = state.stretches[..., :lanes].unbind(1)
    nothing = torch.zeros(first.shape, device=isv.device)
    lane = Lane(*[nothing] * len(LANE))._replace(cooldown=nothing + read(isv, s.COOLDOWN_BARS_REMAINING))
    sums = state.validation_sums.zero_()[..., :lanes]
    for offset in range(int(state.stretches[:, STRETCH.steps].max())):
        inside, bars = steps > offset, first + (steps - 1).clamp(0, offset) * interval
        step = steps_at(state, bars)
        x = observe(features_at(state, bars), *account_inputs(lane.exposure, lane.stop, step.vol, terms))
        e_dir = expected_values(critic.logits(x).softmax(2))
        direction = direction_of(e_dir, e_dir, 0.0, lane.cooldown > 0, isv)
        lane, _, fill = advance(
            lane, direction, first_best(size_logits(actor.outputs(x), direction)), step, terms, isv
        )
        net = torch.where(inside, fill.net, 0)
        sums += torch.stack(ValidationSums(inside, net, net * net), 1)
