"""`horizon` bars for every lane: networks, direction, size, ledger and reward."""

from collections.abc import Sequence

import torch
from torch import Tensor

from agent import constants as c
from agent.core.state import State
from agent.isv import slots as s
from agent.reference import random
from agent.reference.direction import Selection, choose, draw, expected_values, first_best, is_cooling
from agent.reference.forward import Actor, Critic, account_inputs, features_at, observe, size_logits
from agent.reference.isv import read
from agent.reference.lane import Lane, advance
from agent.reference.ledger import Fill, Step, steps_at
from agent.reference.replay import fresh_rows, set_priorities
from agent.reference.reward import Reward, shape_reward

Record = tuple[tuple[Tensor, ...], ...]  # of one bar: the lane before it, the selection, the fill, the rest


def _place_lanes(state: State) -> Tensor:
    """Each lane's first bar of this tick: a new one at random, at the window's end, and after ruin."""
    horizon = state.shape.horizon
    start, last = state.windows[:, c.TRAIN_START, None], state.windows[:, c.TRAIN_STOP, None] - horizon - 1
    bits = random.bits(state.seed, state.tick, range(c.MOVE_STREAM, c.PLACE_STREAM + 1), state.shape.lanes)
    restless = random.uniform(bits[:, 0]) * read(state.isv, s.LANE_BARS) < horizon
    moves = restless | (state.bar < start) | (state.bar > last)
    return torch.where(moves, start + bits[:, 1] % (last - start + 1), state.bar)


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
    isv: Tensor,
) -> tuple[Lane, Record]:
    seen = account_inputs(lane.exposure, lane.stop, step.vol, isv)
    x = observe(features, *seen)
    probs, temperature = critic.logits(x).softmax(2), read(isv, s.TEMPERATURE)[:, None]
    picked = choose(expected_values(probs), draw(probs, uniforms[:, :4]), temperature, cooling, isv)
    outputs = actor.outputs(x)
    log_probs = size_logits(outputs, picked.direction).log_softmax(1)
    size = (log_probs[:, :2].exp().cumsum(1) <= uniforms[:, c.SIZE_STREAM, None]).sum(1)
    following, target, fill = advance(lane, picked.direction, size, step, isv)
    return following, (lane[: c.REPLAY_PLANES], picked, fill, (*seen, outputs, log_probs, size, target))


def rollout(state: State) -> None:
    """Move the lanes on, and write `fresh`, `rewards`, `tallies` and the replay ring."""
    isv, lanes, horizon = state.isv, state.shape.lanes, state.shape.horizon
    critic, actor = Critic.of(state.critic.online, state.layout), Actor.of(state.actor.lagged, state.layout)
    first = _place_lanes(state)
    bars = (first[:, None] + torch.arange(horizon + 1, device=first.device)[:, None]).flatten(1)
    features, steps = features_at(state, bars).split(lanes, 2), steps_at(state.market.steps, bars)
    per_bar = [Step(*step) for step in zip(*(column.split(lanes, 1) for column in steps), strict=True)]
    bits = random.bits(state.seed, state.tick, range(c.SIZE_STREAM + 1), horizon * lanes)
    uniforms = random.uniform(bits).split(lanes, 2)

    lane, record = Lane(*state.lanes.unbind(1)), []
    for bar, step in enumerate(per_bar[:-1]):
        cooling = is_cooling(lane.cooldown, bar, isv)
        lane, entry = one_bar(critic, actor, lane, features[bar], step, uniforms[bar], cooling, isv)
        record.append(entry)
    seen = account_inputs(lane.exposure, lane.stop, per_bar[-1].vol, isv)
    state.last_value.copy_(actor.outputs(observe(features[-1], *seen))[:, c.ACTOR_VALUE])
    state.fresh_bar.copy_(first)
    write_up(state, record, bars[:, :-lanes], Step(*(column[:, :-lanes] for column in steps)))
    state.lanes.copy_(torch.stack(lane, 1))


def write_up(state: State, record: list[Record], bars: Tensor, step: Step) -> None:
    """Nothing in the loop reads a reward, so all of them are worked out at once."""
    isv, horizon = state.isv, state.shape.horizon
    before, picks, fills, rest = map(_joined, zip(*record, strict=True))
    picked, fill = Selection(*picks), Fill(*fills)
    position, stop, outputs, log_probs, size, target = rest
    reward = shape_reward(picked.direction, before[c.EXPOSURE], before[c.HELD], target, fill, step, isv)
    drew_size = (picked.direction != c.HOLD) & (target != 0)
    log_prob, value = log_probs.gather(1, size[:, None])[:, 0], outputs[:, c.ACTOR_VALUE]
    fresh = position, stop, picked.direction, torch.where(drew_size, size, -1), log_prob, value, fill.ruined
    state.fresh.flatten(2).copy_(torch.stack(fresh, 1))
    state.rewards.flatten(2).copy_(torch.stack(reward[: c.COMPONENTS], 1))
    state.tallies.zero_()[:, 0] = _tallies(picked, before[c.EXPOSURE], target, fill, reward, step)
    _remember(state, bars, torch.stack(before, 1), outputs)
    ruined = fill.ruined.unflatten(1, (horizon, -1)).any(1)
    state.bar.copy_(torch.where(ruined, -1, state.fresh_bar + horizon))


def _remember(state: State, bars: Tensor, lanes: Tensor, outputs: Tensor) -> None:
    rows = fresh_rows(state)
    sizes = 3 * first_best(outputs[:, :3]) + first_best(outputs[:, 3:6])
    state.replay_bar.scatter_(1, rows, bars.int())
    state.replay_lane.scatter_(2, rows[:, None].expand_as(lanes), lanes)
    state.replay_sizes.scatter_(1, rows, sizes.to(torch.int8))
    set_priorities(state, rows, torch.full_like(rows, c.PRIORITY_UNIT, dtype=torch.int32))


def _tallies(
    picked: Selection, exposure: Tensor, target: Tensor, fill: Fill, reward: Reward, step: Step
) -> Tensor:
    """Sums over the tick, [members, 17], in the order of slots 320 to 336."""
    columns = (
        *(picked.direction == direction for direction in range(4)),
        (target - exposure).abs() > c.SIZES[0] / 2,
        fill.net / step.vol,
        *(picked.q_spread, picked.q_gap, picked.conviction, picked.magnitude_conviction),
        *(reward.clipped > 0, reward.clipped < 0, reward.hold_clipped > 0, reward.hold_clipped < 0),
        *(reward.micro.abs(), reward.opp_cost.abs()),
        (step.log_return / step.vol).abs().clamp_max(c.MAX_REWARD),
    )
    return torch.stack(columns, 1).sum(2)
