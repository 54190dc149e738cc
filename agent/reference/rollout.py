"""`horizon` steps for every lane: networks, direction, size and ledger."""

import torch
from torch import Tensor

from agent import constants as c
from agent.core.records import (
    Decision,
    Lane,
    LedgerTerms,
    Position,
)
from agent.core.state import State
from agent.data.steps import Step
from agent.isv import slots as s
from agent.reference import random
from agent.reference.direction import direction_of, draw, expected_values, first_best, is_cooling
from agent.reference.forward import Actor, Critic, account_inputs, features_at, observe, size_logits
from agent.reference.isv import read
from agent.reference.lane import advance
from agent.reference.orders import interval_of, lane_terms, steps_at
from agent.reference.places import place_lanes
from agent.reference.replay import fresh_rows


def one_bar(
    critic: Critic,
    actor: Actor,
    lane: Lane,
    features: Tensor,
    step: Step,
    uniforms: Tensor,
    cooling: Tensor,
    terms: LedgerTerms,
    isv: Tensor,
) -> tuple[Lane, Decision, Tensor]:
    """The next state, the decision, and where it brought ruin."""
    seen = account_inputs(lane.exposure, lane.stop, step.vol, terms)
    x = observe(features, *seen)
    probs, temperature = critic.logits(x).softmax(2), read(isv, s.TEMPERATURE)[:, None]
    e_dir = expected_values(probs)
    direction = direction_of(e_dir, draw(probs, uniforms[:, :4]), temperature, cooling, isv)
    outputs = actor.outputs(x)
    log_probs = size_logits(outputs, direction).log_softmax(1)
    size = (log_probs[:, :2].exp().cumsum(1) <= uniforms[:, c.SIZE_STREAM, None]).sum(1)
    following, target, fill = advance(lane, direction, size, step, terms, isv)
    decision = Decision(
        direction,
        *e_dir.unbind(1),
        exposure=lane.exposure,
        stop=lane.stop,
        held=lane.held,
        target=target,
        size=size,
        log_prob=log_probs.gather(1, size[:, None])[:, 0],
        value=outputs[:, c.ACTOR_VALUE],
        modes=3 * first_best(outputs[:, :3]) + first_best(outputs[:, 3:6]),
        seen_position=seen[0],
        seen_stop=seen[1],
    )
    return following, decision, fill.ruined


def rollout(state: State) -> None:
    """Move the lanes on, and write `fresh_bar`, `decisions`, `last_value` and the replay ring."""
    isv, lanes, horizon = state.isv, state.shape.lanes, state.shape.horizon
    critic, actor = Critic.of(state.critic.online, state.layout), Actor.of(state.actor.lagged, state.layout)
    (first, lane), terms = place_lanes(state), lane_terms(isv)
    ahead = interval_of(isv) * torch.arange(horizon + 1, device=isv.device)
    bars = (first[:, None] + ahead[..., None]).flatten(1)
    features, steps = features_at(state, bars).split(lanes, 2), steps_at(state, bars)
    per_bar = [Step(*step) for step in zip(*(column.split(lanes, 1) for column in steps), strict=True)]
    bits = random.bits(state.seed, state.tick, range(c.SIZE_STREAM + 1), horizon * lanes)
    uniforms = random.uniform(bits).split(lanes, 2)

    ruined = torch.zeros_like(first, dtype=torch.bool)
    for bar, step in enumerate(per_bar[:-1]):
        cooling = is_cooling(lane.cooldown, bar, isv)
        lane, decision, ruin = one_bar(
            critic, actor, lane, features[bar], step, uniforms[bar], cooling, terms, isv
        )
        state.decisions[:, :, bar] = torch.stack(decision, 1)
        ruined |= ruin
    seen = account_inputs(lane.exposure, lane.stop, per_bar[-1].vol, terms)
    state.last_value.copy_(actor.outputs(observe(features[-1], *seen))[:, c.ACTOR_VALUE])
    state.fresh_bar.copy_(first)
    end = bars[:, -lanes:]
    state.bar.copy_(torch.where(ruined, -1 - end, end))
    _remember(state, bars[:, :-lanes], Decision(*state.decisions.flatten(2).unbind(1)))
    state.lanes.copy_(torch.stack(lane, 1))


def _remember(state: State, bars: Tensor, made: Decision) -> None:
    rows, positions = fresh_rows(state), torch.stack(Position(made.exposure, made.stop, made.held), 1)
    state.replay_bar.scatter_(1, rows, bars.int())
    state.replay_lane.scatter_(2, rows[:, None].expand_as(positions), positions)
    state.replay_sizes.scatter_(1, rows, made.modes.to(torch.int8))
