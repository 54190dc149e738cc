"""`horizon` steps for every lane: networks, direction, size, ledger and reward."""

from collections.abc import Sequence

import torch
from torch import Tensor

from agent import constants as c
from agent.core.records import (
    Components,
    Decision,
    Fill,
    Fresh,
    Lane,
    LedgerTerms,
    Position,
    Reward,
    Tallies,
)
from agent.core.state import State
from agent.data.steps import Step
from agent.isv import slots as s
from agent.reference import random
from agent.reference.direction import choose, draw, expected_values, first_best, is_cooling
from agent.reference.forward import Actor, Critic, account_inputs, features_at, observe, size_logits
from agent.reference.isv import read
from agent.reference.lane import advance
from agent.reference.orders import interval_of, lane_terms, steps_at
from agent.reference.places import place_lanes
from agent.reference.replay import fresh_rows, set_priorities
from agent.reference.reward import shape_reward


def _joined(parts: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """A sequence of tuples of [members, ..., lanes], as one tuple of [members, ..., horizon * lanes]."""
    return [torch.cat(column, -1) for column in zip(*parts, strict=True)]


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
) -> tuple[Lane, Decision, Fill]:
    seen = account_inputs(lane.exposure, lane.stop, step.vol, terms)
    x = observe(features, *seen)
    probs, temperature = critic.logits(x).softmax(2), read(isv, s.TEMPERATURE)[:, None]
    picked = choose(expected_values(probs), draw(probs, uniforms[:, :4]), temperature, cooling, isv)
    outputs = actor.outputs(x)
    log_probs = size_logits(outputs, picked.direction).log_softmax(1)
    size = (log_probs[:, :2].exp().cumsum(1) <= uniforms[:, c.SIZE_STREAM, None]).sum(1)
    following, target, fill = advance(lane, picked.direction, size, step, terms, isv)
    decision = Decision(
        **picked._asdict(),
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
    return following, decision, fill


def rollout(state: State) -> None:
    """Move the lanes on, and write `fresh`, `rewards`, `tallies` and the replay ring."""
    isv, lanes, horizon = state.isv, state.shape.lanes, state.shape.horizon
    critic, actor = Critic.of(state.critic.online, state.layout), Actor.of(state.actor.lagged, state.layout)
    (first, lane), terms = place_lanes(state), lane_terms(isv)
    ahead = interval_of(isv) * torch.arange(horizon + 1, device=isv.device)
    bars = (first[:, None] + ahead[..., None]).flatten(1)
    features, steps = features_at(state, bars).split(lanes, 2), steps_at(state, bars)
    per_bar = [Step(*step) for step in zip(*(column.split(lanes, 1) for column in steps), strict=True)]
    bits = random.bits(state.seed, state.tick, range(c.SIZE_STREAM + 1), horizon * lanes)
    uniforms = random.uniform(bits).split(lanes, 2)

    decisions, fills = [], []
    for bar, step in enumerate(per_bar[:-1]):
        cooling = is_cooling(lane.cooldown, bar, isv)
        lane, decision, fill = one_bar(
            critic, actor, lane, features[bar], step, uniforms[bar], cooling, terms, isv
        )
        decisions.append(decision)
        fills.append(fill)
    seen = account_inputs(lane.exposure, lane.stop, per_bar[-1].vol, terms)
    state.last_value.copy_(actor.outputs(observe(features[-1], *seen))[:, c.ACTOR_VALUE])
    state.fresh_bar.copy_(first)
    taken = Step(*(column[:, :-lanes] for column in steps))
    write_up(state, Decision(*_joined(decisions)), Fill(*_joined(fills)), bars[:, :-lanes], taken)
    state.lanes.copy_(torch.stack(lane, 1))


def write_up(state: State, made: Decision, fill: Fill, bars: Tensor, step: Step) -> None:
    """Nothing in the loop reads a reward, so all of them are worked out at once."""
    isv, horizon = state.isv, state.shape.horizon
    reward = shape_reward(made.direction, made.exposure, made.held, fill, step, isv)
    size = torch.where((made.direction != c.HOLD) & (made.target != 0), made.size, -1)
    fresh = Fresh(
        made.seen_position, made.seen_stop, made.direction, size, made.log_prob, made.value, fill.ruined
    )
    components = Components(reward.base, reward.cost, reward.carry, reward.micro, reward.opp_cost)
    state.fresh.flatten(2).copy_(torch.stack(fresh, 1))
    state.rewards.flatten(2).copy_(torch.stack(components, 1))
    state.tallies.zero_()[:, 0] = torch.stack(_tallies(made, fill, reward, step), 1).sum(2)
    _remember(state, bars, made)
    ruined = fill.ruined.unflatten(1, (horizon, -1)).any(1)
    end = state.fresh_bar + horizon * interval_of(isv)
    state.bar.copy_(torch.where(ruined, -1 - end, end))


def _remember(state: State, bars: Tensor, made: Decision) -> None:
    rows, positions = fresh_rows(state), torch.stack(Position(made.exposure, made.stop, made.held), 1)
    state.replay_bar.scatter_(1, rows, bars.int())
    state.replay_lane.scatter_(2, rows[:, None].expand_as(positions), positions)
    state.replay_sizes.scatter_(1, rows, made.modes.to(torch.int8))
    set_priorities(state, rows, torch.full_like(rows, c.PRIORITY_UNIT, dtype=torch.int32))


def _tallies(made: Decision, fill: Fill, reward: Reward, step: Step) -> Tallies:
    return Tallies(
        share_short=made.direction == c.SHORT,
        share_hold=made.direction == c.HOLD,
        share_long=made.direction == c.LONG,
        share_flat=made.direction == c.FLAT,
        position_changes=(fill.target - made.exposure).abs() > c.QUARTER / 2,
        mean_net=fill.net / step.vol,
        q_spread=made.q_spread,
        q_gap=made.q_gap,
        mean_conviction=made.conviction,
        mean_magnitude_conviction=made.magnitude_conviction,
        clipped_high=reward.clipped > 0,
        clipped_low=reward.clipped < 0,
        hold_clipped_high=reward.hold_clipped > 0,
        hold_clipped_low=reward.hold_clipped < 0,
        abs_micro=reward.micro.abs(),
        abs_opp_cost=reward.opp_cost.abs(),
        abs_market=(step.log_return / step.vol).abs().clamp_max(c.MAX_REWARD),
    )
