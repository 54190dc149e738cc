"""Double-DQN C51 targets for all four directions of each drawn row.

The online and the target network each have a kernel, since both together would not fit in an Ampere
card's shared memory. Each row's result is the same however the directions are shared among programs.
"""

import triton
import triton.language as tl

from agent.core.records import Outcome
from agent.core.state import State
from agent.triton_kernels import forward as net
from agent.triton_kernels.columns import store_planes
from agent.triton_kernels.direction import expected_value, expected_values, first_best, masses
from agent.triton_kernels.launch import Pointer, Value, lane_tiles, launch, this_member, this_tile
from agent.triton_kernels.ledger import settle
from agent.triton_kernels.orders import interval_of, lane_terms, own_steps, step_at, vol_at, wanted_exposure
from agent.triton_kernels.projection import project_in_place
from agent.triton_kernels.replay import drawn_row
from agent.triton_kernels.reward import shape_reward
from agent.triton_kernels.tables import OUTCOME, READING, c

FULL_CARD = 128  # programs; with fewer, each direction gets its own


@triton.jit
def _look_ahead(
    isv: Pointer,
    origins: Pointer,
    features: Pointer,
    steps: Pointer,
    mean: Pointer,
    scale: Pointer,
    critic16: Pointer,
    critic: Pointer,
    drawn: Pointer,
    replay_bar: Pointer,
    replay_lane: Pointer,
    replay_sizes: Pointer,
    outcomes: Pointer,
    replay: Value,
    batch: Value,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features, steps = net.own_features(features, origins, member, INPUTS), own_steps(steps, origins, member)
    row = tl.minimum(this_tile(c.LANE_TILE), batch - 1)
    weights, critic = (
        net.critic_row(critic16, member, INPUTS, WIDTH),
        net.critic_row(critic, member, INPUTS, WIDTH),
    )
    trunk, heads = net.load_trunk(weights, INPUTS, WIDTH), net.load_heads(weights, WIDTH)
    index, bar, exposure, stop, held = drawn_row(drawn, replay_bar, replay_lane, member, replay, batch, row)
    modes = tl.load(replay_sizes + member * replay + index).to(tl.int32)
    next_bar = bar + interval_of(isv)
    step, next_vol, terms = step_at(steps, bar), vol_at(steps, next_bar), lane_terms(isv)
    seen = net.features_at(features, next_bar, mean, scale, member, INPUTS)

    for direction in range(tl.program_id(2), 4, tl.num_programs(2)):
        size = tl.where(direction == c.SHORT, modes // 3, modes % 3)
        target = wanted_exposure(direction, size, exposure, 1.0, isv)
        fill = settle(exposure, target, stop, step, terms)
        reward = shape_reward(direction, exposure, held, fill, step, isv)
        position, distance = net.account_inputs(fill.exposure, fill.stop, next_vol, terms)
        hidden = net.critic_hidden(net.observe(seen, position, distance, INPUTS), trunk, critic)
        best, value = first_best(expected_values(hidden, heads, critic))
        earned = reward.base + reward.cost + reward.carry + reward.micro + reward.opp_cost
        outcome = outcomes + (member * OUTCOME.PLANES * 4 + direction) * batch + row
        store_planes(outcome, 4 * batch, Outcome(position, distance, earned, best, value), row < batch)


@triton.jit
def _next_distributions(
    isv: Pointer,
    origins: Pointer,
    features: Pointer,
    mean: Pointer,
    scale: Pointer,
    critic16: Pointer,
    critic: Pointer,
    drawn: Pointer,
    replay_bar: Pointer,
    outcomes: Pointer,
    targets: Pointer,
    readings: Pointer,
    replay: Value,
    batch: Value,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features = net.own_features(features, origins, member, INPUTS)
    row, atom = tl.minimum(this_tile(c.LANE_TILE), batch - 1), tl.arange(0, c.PADDED_ATOMS)[None, :]
    weights, critic = (
        net.critic_row(critic16, member, INPUTS, WIDTH),
        net.critic_row(critic, member, INPUTS, WIDTH),
    )
    trunk, heads = net.load_trunk(weights, INPUTS, WIDTH), net.load_heads(weights, WIDTH)
    bar = tl.load(replay_bar + member * replay + tl.load(drawn + member * batch + row))
    seen, plane = net.features_at(features, bar + interval_of(isv), mean, scale, member, INPUTS), 4 * batch

    for direction in range(tl.program_id(2), 4, tl.num_programs(2)):
        outcome = outcomes + member * OUTCOME.PLANES * plane + direction * batch + row
        position, distance = (
            tl.load(outcome + OUTCOME.next_position * plane),
            tl.load(outcome + OUTCOME.next_stop * plane),
        )
        hidden = net.critic_hidden(net.observe(seen, position, distance, INPUTS), trunk, critic)
        best = tl.load(outcome + OUTCOME.next_best * plane)[:, None]
        logits = net.head_logits(hidden, heads[0], critic, 0)
        for k in tl.static_range(1, 4):
            logits = tl.where(best == k, net.head_logits(hidden, heads[k], critic, k), logits)
        mass, total = masses(logits)
        place = ((member * 4 + direction) * batch + row[:, None]) * c.PADDED_ATOMS + atom
        tl.store(targets + place, (mass * (1 / total)[:, None]).to(tl.float16))
        reading = readings + member * READING.PLANES * plane + direction * batch + row
        gap = expected_value(mass, total) - tl.load(outcome + OUTCOME.next_value * plane)
        tl.store(reading + READING.target_gap * plane, tl.abs(gap))


def _grid(state: State) -> tuple[int, int, int]:
    tiles, members = lane_tiles(state.shape.batch), len(state.isv)
    return tiles, members, 1 if tiles * members >= FULL_CARD else 4


def look_ahead(state: State) -> None:
    """Take each direction from each drawn row, and ask the online critic what is best next."""
    launch(
        _look_ahead,
        _grid(state),
        state.isv,
        state.origins,
        state.market.features,
        state.market.steps,
        state.mean,
        state.scale,
        state.critic.online16,
        state.critic.online,
        state.drawn,
        state.replay_bar,
        state.replay_lane,
        state.replay_sizes,
        state.outcomes,
        state.shape.replay,
        state.shape.batch,
        INPUTS=state.layout.inputs,
        WIDTH=state.layout.width,
    )


def make_targets(state: State) -> None:
    """Project the target network's distribution of each best next direction. Writes `targets`, `readings`."""
    launch(
        _next_distributions,
        _grid(state),
        state.isv,
        state.origins,
        state.market.features,
        state.mean,
        state.scale,
        state.critic.lagged16,
        state.critic.lagged,
        state.drawn,
        state.replay_bar,
        state.outcomes,
        state.targets,
        state.readings,
        state.shape.replay,
        state.shape.batch,
        INPUTS=state.layout.inputs,
        WIDTH=state.layout.width,
    )
    reward, edges = state.outcomes[:, OUTCOME.reward.value], state.readings[:, READING.edge_mass.value]
    project_in_place(state.targets.flatten(1, 2), reward.flatten(1), edges.flatten(1), state.isv)
