"""`horizon` steps for every lane: networks, direction, size and ledger."""

import numpy as np
import torch
from torch import Tensor

from agent import constants as c
from agent.core.records import Decision, Lane, LedgerTerms, Position
from agent.core.state import State
from agent.dataset.steps import Step
from agent.isv import slots as s
from agent.reference import random
from agent.reference.arrays import Array, Arrays, silent
from agent.reference.direction import (
    direction_of,
    draw,
    expected_values,
    first_best,
    is_cooling,
    masses,
)
from agent.reference.forward import Actor, Critic, account_inputs, features_at, observe, size_logits
from agent.reference.isv import read
from agent.reference.lane import advance
from agent.reference.orders import fresh_bars, interval_of, lane_terms, steps_at, vol_at
from agent.reference.places import place_lanes
from agent.reference.replay import fresh_rows


def one_bar(
    critic: Critic,
    actor: Actor,
    lane: Lane,
    features: Tensor,
    step: Step,
    uniforms: Array,
    cooling: Array,
    terms: LedgerTerms,
    isv: Array,
) -> tuple[Lane, Decision, Array]:
    """The next state, the decision, and where it brought ruin."""
    seen = account_inputs(lane.exposure, lane.stop, step.vol, terms)
    x = observe(features, *seen)
    mass, temperature = masses(critic.logits(x)), read(isv, s.TEMPERATURE)[:, None]
    e_dir = expected_values(mass)
    direction = direction_of(e_dir, draw(mass, uniforms[:, :4]), temperature, cooling, isv)
    outputs = actor.outputs(x).numpy()
    quarter, half, full = Arrays.log_softmax(size_logits(outputs, direction), 1).swapaxes(0, 1)
    mark = uniforms[:, c.SIZE_STREAM]
    size = np.add(np.exp(quarter) <= mark, np.exp(quarter) + np.exp(half) <= mark, dtype=np.int8)
    following, target, fill = advance(lane, direction, size, step, terms, isv)
    decision = Decision(
        direction=direction,
        e_short=e_dir[:, c.SHORT],
        e_hold=e_dir[:, c.HOLD],
        e_long=e_dir[:, c.LONG],
        e_flat=e_dir[:, c.FLAT],
        exposure=lane.exposure,
        stop=lane.stop,
        held=lane.held,
        target=target,
        size=size,
        log_prob=np.where(size == 0, quarter, np.where(size == 1, half, full)),
        value=outputs[:, c.ACTOR_VALUE],
        modes=3 * first_best(outputs[:, :3]) + first_best(outputs[:, 3:6]),
        seen_position=seen[0],
        seen_stop=seen[1],
    )
    return following, decision, fill.ruined


@silent
def rollout(state: State) -> None:
    """Move the lanes on, and write `fresh_bar`, `decisions`, `last_value` and the replay ring."""
    isv, lanes, horizon = state.isv.numpy(), state.shape.lanes, state.shape.horizon
    critic, actor = Critic.of(state.critic.online, state.layout), Actor.of(state.actor.lagged, state.layout)
    (first, lane), terms = place_lanes(state), lane_terms(isv)
    bars = first[:, None] + (interval_of(isv) * np.arange(horizon + 1))[..., None]  # [members, bars, lanes]
    uniforms = random.uniform(random.bits(state, range(c.SIZE_STREAM + 1), horizon * lanes))
    uniforms, decisions = uniforms.reshape(len(isv), -1, horizon, lanes), state.decisions.numpy()

    ruined = np.zeros(first.shape, bool)
    for bar in range(horizon):
        features, step = features_at(state, bars[:, bar]), steps_at(state, bars[:, bar])
        cooling = is_cooling(lane.cooldown, bar, isv)
        lane, decision, ruin = one_bar(
            critic, actor, lane, features, step, uniforms[:, :, bar], cooling, terms, isv
        )
        for plane, values in enumerate(decision):
            decisions[:, plane, bar] = values
        ruined |= ruin

    end = bars[:, -1]
    x = observe(features_at(state, end), *account_inputs(lane.exposure, lane.stop, vol_at(state, end), terms))
    state.last_value.copy_(actor.outputs(x)[:, c.ACTOR_VALUE])
    state.fresh_bar.numpy()[:], state.bar.numpy()[:] = first, np.where(ruined, -1 - end, end)
    state.lanes.numpy()[:] = np.stack(lane, 1)
    _remember(state)


def _remember(state: State) -> None:
    rows, made = fresh_rows(state), Decision(*state.decisions.flatten(2).unbind(1))
    positions = torch.stack(Position(made.exposure, made.stop, made.held), 1)
    state.replay_bar.scatter_(1, rows, torch.from_numpy(fresh_bars(state)).int())
    state.replay_lane.scatter_(2, rows[:, None].expand_as(positions), positions)
    state.replay_sizes.scatter_(1, rows, made.modes.to(torch.int8))
