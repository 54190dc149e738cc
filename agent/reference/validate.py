"""The greedy policy on each member's validation windows, split over lanes that start flat."""

import numpy as np

from agent.core.records import LANE, STRETCH, Lane, ValidationSums
from agent.core.state import State
from agent.isv import slots as s
from agent.reference.arrays import silent
from agent.reference.direction import direction_of, expected_values, first_best, masses
from agent.reference.forward import Actor, Critic, account_inputs, features_at, observe, size_logits
from agent.reference.isv import read
from agent.reference.lane import advance
from agent.reference.orders import interval_of, lane_terms, steps_at


@silent
def validate(state: State) -> None:
    """Run the target critic and the online actor at a cap of 1. Writes `validation_sums`."""
    isv, stretches = state.isv.numpy(), state.stretches.numpy()
    terms, interval = lane_terms(isv), interval_of(isv)
    critic, actor = Critic.of(state.critic.lagged, state.layout), Actor.of(state.actor.online, state.layout)
    lanes = np.count_nonzero(stretches[:, STRETCH.steps], 1).max()  # those in use come first
    first, steps = stretches[..., :lanes].swapaxes(0, 1)
    nothing = np.zeros(first.shape, np.float32)
    lane = Lane(*[nothing] * len(LANE))._replace(cooldown=nothing + read(isv, s.COOLDOWN_BARS_REMAINING))
    sums = state.validation_sums.zero_().numpy()[..., :lanes]
    for offset in range(steps.max(initial=0)):
        inside, bars = steps > offset, first + (steps - 1).clip(0, offset) * interval
        step = steps_at(state, bars)
        x = observe(features_at(state, bars), *account_inputs(lane.exposure, lane.stop, step.vol, terms))
        e_dir = expected_values(masses(critic.logits(x)))
        direction = direction_of(e_dir, e_dir, 0.0, lane.cooldown > 0, isv)
        lane, _, fill = advance(
            lane, direction, first_best(size_logits(actor.outputs(x).numpy(), direction)), step, terms, isv
        )
        net = np.where(inside, fill.net, 0)
        sums += np.stack(ValidationSums(inside, net, net * net), 1)
