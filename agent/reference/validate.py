"""The greedy policy on each member's validation window, split over lanes that start flat."""

import torch

from agent import constants as c
from agent.core.records import LANE, WINDOWS, Lane, ValidationSums
from agent.core.state import State, tiles
from agent.isv import slots as s
from agent.reference.direction import choose, expected_values, first_best
from agent.reference.forward import Actor, Critic, account_inputs, features_at, observe, size_logits
from agent.reference.isv import read
from agent.reference.lane import advance
from agent.reference.orders import lane_terms, steps_at


def validate(state: State) -> None:
    """Run the target critic and the online actor at a cap of 1. Writes `validation_sums`.

    Lanes follow one another through the window, or are spread evenly over one too long for them.
    """
    isv, terms = state.isv, lane_terms(state.isv)
    critic, actor = Critic.of(state.critic.lagged, state.layout), Actor.of(state.actor.online, state.layout)
    longest = max(len(member.fold.validation) for member in state.members) - 1
    lanes = min(tiles(longest, c.VALIDATION_SPAN), c.VALIDATION_LANES)
    start, last = (
        state.windows[:, WINDOWS.validation_start, None],
        state.windows[:, WINDOWS.validation_stop, None] - 1,
    )
    stride = ((last - start) // c.VALIDATION_LANES).clamp_min(c.VALIDATION_SPAN)
    first = start + stride * torch.arange(lanes, device=isv.device)
    nothing = torch.zeros(first.shape, device=isv.device)
    lane = Lane(*[nothing] * len(LANE))._replace(cooldown=nothing + read(isv, s.COOLDOWN_BARS_REMAINING))
    sums = state.validation_sums.zero_()[..., :lanes]
    for offset in range(min(longest, c.VALIDATION_SPAN)):
        inside, bars = first + offset < last, torch.minimum(first + offset, last - 1)
        step = steps_at(state.market.steps, bars)
        x = observe(features_at(state, bars), *account_inputs(lane.exposure, lane.stop, step.vol, terms))
        e_dir = expected_values(critic.logits(x).softmax(2))
        direction = choose(e_dir, e_dir, 0.0, lane.cooldown > 0, isv).direction
        lane, _, fill = advance(
            lane, direction, first_best(size_logits(actor.outputs(x), direction)), step, terms, isv
        )
        net = fill.net * inside
        sums += torch.stack(ValidationSums(inside, net, net * net), 1)
