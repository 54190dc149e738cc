"""Double-DQN C51 targets for all four directions of each drawn row.

The online and the target network each have a kernel, since both together would not fit in an Ampere
card's shared memory. Each row's result is the same however the directions are shared among programs.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from agent.training.state import State
from agent.triton_kernels import forward as net
from agent.triton_kernels.columns import store_planes
from agent.triton_kernels.direction import expected_value, expected_values, first_best, masses
from agent.triton_kernels.launch import clip, lane_tiles, launch, read, this_member, this_tile
from agent.triton_kernels.ledger import settle, step_at, vol_at, wanted_exposure
from agent.triton_kernels.replay import drawn_row
from agent.triton_kernels.reward import shape_reward
from agent.triton_kernels.tables import c, s

FULL_CARD = 128  # programs; with fewer, each direction gets its own


@triton.jit
def _look_ahead(
    isv, features, steps, mean, scale, critic16, critic, drawn, replay_bar, replay_lane, replay_sizes, outcomes,
    replay, batch, INPUTS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    member, isv = this_member(isv)
    row = tl.minimum(this_tile(c.LANE_TILE), batch - 1)
    weights, critic = (
        net.critic_row(critic16, member, INPUTS, WIDTH),
        net.critic_row(critic, member, INPUTS, WIDTH),
    )
    trunk, heads = net.load_trunk(weights, INPUTS, WIDTH), net.load_heads(weights, WIDTH)
    index, bar, exposure, stop, held = drawn_row(drawn, replay_bar, replay_lane, member, replay, batch, row)
    modes = tl.load(replay_sizes + member * replay + index).to(tl.int32)
    step, next_vol = step_at(steps, bar), vol_at(steps, bar + 1)
    seen = net.features_at(features, bar + 1, mean, scale, member, INPUTS)

    for direction in range(tl.program_id(2), 4, tl.num_programs(2)):
        size = tl.where(direction == c.SHORT, modes // 3, modes % 3)
        target = wanted_exposure(direction, size, exposure, 1.0, isv)
        fill = settle(exposure, target, stop, step, isv)
        reward = shape_reward(direction, exposure, held, target, fill, step, isv)
        position, distance = net.account_inputs(fill.exposure, fill.stop, next_vol, isv)
        hidden = net.critic_hidden(net.observe(seen, position, distance, INPUTS), trunk, critic)
        best, value = first_best(expected_values(hidden, heads, critic))
        earned = reward.base + reward.cost + reward.carry + reward.micro + reward.opp_cost
        outcome = outcomes + (member * c.OUTCOME_PLANES * 4 + direction) * batch + row
        store_planes(outcome, 4 * batch, (position, distance, earned, best, value), row < batch)


@triton.jit
def projected(probs, reward, isv):
    """The distribution of `reward_scale * reward + gamma * return`, back on the atoms, and its edges' mass.

    Atom i lands at `shift + gamma * i`, so each atom collects from at most `2 / gamma` neighbours. That is
    a gather, where the usual scatter would need float atomics. The edges take all that lies beyond them.
    """
    gamma, atom = read(isv, s.GAMMA), tl.arange(0, c.PADDED_ATOMS)[None, :]
    shift = (read(isv, s.REWARD_SCALE) * reward + (gamma - 1) * c.V_MIN) / c.ATOM_STEP
    shift = clip(shift, -c.PADDED_ATOMS, c.PADDED_ATOMS)[:, None]
    place = shift + gamma * atom
    low = tl.sum(probs * clip(1 - place, 0.0, 1.0), 1)
    high = tl.sum(probs * clip(place - (c.ATOMS - 2), 0.0, 1.0), 1)

    first = tl.maximum(tl.floor((atom - 1 - shift) * (1 / gamma)) + 1, 0.0)
    distance, source, mass = shift + gamma * first - atom, first.to(tl.int32), tl.zeros_like(probs)
    for tap in range(tl.minimum(tl.ceil(2 / gamma), c.ATOMS).to(tl.int32)):
        near = tl.gather(probs, tl.minimum(source + tap, c.PADDED_ATOMS - 1), 1)
        mass += near * tl.maximum(1 - tl.abs(distance + gamma * tap), 0.0)
    mass = tl.where(atom == 0, low[:, None], tl.where(atom == c.ATOMS - 1, high[:, None], mass))
    return tl.where(atom < c.ATOMS, mass, 0.0), low + high


@triton.jit
def _make_targets(
    isv, features, mean, scale, critic16, critic, drawn, replay_bar, outcomes, targets, readings,
    replay, batch, INPUTS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    member, isv = this_member(isv)
    row, atom = tl.minimum(this_tile(c.LANE_TILE), batch - 1), tl.arange(0, c.PADDED_ATOMS)[None, :]
    weights, critic = (
        net.critic_row(critic16, member, INPUTS, WIDTH),
        net.critic_row(critic, member, INPUTS, WIDTH),
    )
    trunk, heads = net.load_trunk(weights, INPUTS, WIDTH), net.load_heads(weights, WIDTH)
    bar = tl.load(replay_bar + member * replay + tl.load(drawn + member * batch + row))
    seen, plane = net.features_at(features, bar + 1, mean, scale, member, INPUTS), 4 * batch

    for direction in range(tl.program_id(2), 4, tl.num_programs(2)):
        outcome = outcomes + member * c.OUTCOME_PLANES * plane + direction * batch + row
        position, distance = (
            tl.load(outcome + c.NEXT_POSITION * plane),
            tl.load(outcome + c.NEXT_STOP * plane),
        )
        hidden = net.critic_hidden(net.observe(seen, position, distance, INPUTS), trunk, critic)
        best = tl.load(outcome + c.NEXT_BEST * plane)[:, None]
        logits = net.head_logits(hidden, heads[0], critic, 0)
        for k in tl.static_range(1, 4):
            logits = tl.where(best == k, net.head_logits(hidden, heads[k], critic, k), logits)
        mass, total = masses(logits)
        target, edges = projected(mass * (1 / total)[:, None], tl.load(outcome + c.REWARD * plane), isv)
        place = ((member * 4 + direction) * batch + row[:, None]) * c.PADDED_ATOMS + atom
        tl.store(targets + place, target.to(tl.float16))
        reading = readings + member * c.READING_PLANES * plane + direction * batch + row
        gap = expected_value(mass, total) - tl.load(outcome + c.NEXT_VALUE * plane)
        tl.store(reading + c.TARGET_GAP * plane, tl.abs(gap))
        tl.store(reading + c.EDGE_MASS * plane, edges)


@triton.jit
def _project(probs, reward, isv, out, rows):
    member, isv = this_member(isv)
    row = member * rows + tl.minimum(this_tile(c.LANE_TILE), rows - 1)
    atom = tl.arange(0, c.PADDED_ATOMS)[None, :]
    place = row[:, None] * c.ATOMS + atom
    mass = projected(tl.load(probs + place, mask=atom < c.ATOMS, other=0.0), tl.load(reward + row), isv)[0]
    tl.store(out + place, mass, mask=atom < c.ATOMS)


def _grid(state: State) -> tuple[int, int, int]:
    tiles, members = lane_tiles(state.shape.batch), len(state.isv)
    return tiles, members, 1 if tiles * members >= FULL_CARD else 4


def look_ahead(state: State) -> None:
    """Take each direction from each drawn row, and ask the online critic what is best next. Writes `outcomes`."""
    launch(
        _look_ahead, _grid(state),
        state.isv, state.market.features, state.market.steps, state.mean, state.scale,
        state.critic.online16, state.critic.online, state.drawn, state.replay_bar, state.replay_lane,
        state.replay_sizes, state.outcomes, state.shape.replay, state.shape.batch,
        INPUTS=state.layout.inputs, WIDTH=state.layout.width,
    )  # fmt: skip


def make_targets(state: State) -> None:
    """Project the target network's distribution of each best next direction. Writes `targets`, `readings`."""
    launch(
        _make_targets, _grid(state),
        state.isv, state.market.features, state.mean, state.scale, state.critic.lagged16, state.critic.lagged,
        state.drawn, state.replay_bar, state.outcomes, state.targets, state.readings,
        state.shape.replay, state.shape.batch, INPUTS=state.layout.inputs, WIDTH=state.layout.width,
    )  # fmt: skip


def project(probs: Tensor, reward: Tensor, isv: Tensor) -> Tensor:
    """`projected` on its own, as the twin has it."""
    members, rows = reward.shape
    out = torch.empty(probs.shape, device=isv.device)
    inputs = (tensor.contiguous() for tensor in (probs, reward, isv))
    launch(_project, (lane_tiles(rows), members), *inputs, out, rows)
    return out
