"""Double-DQN C51 targets for all four directions of each drawn row.

The online and the target network each have a kernel, since both together would not fit in an Ampere
card's shared memory. Each row's result is the same however the directions are shared among programs.
"""

import triton
import triton.language as tl

from agent.core.state import TrainingState
from agent.triton_kernels import forward as net
from agent.triton_kernels import memory, quick
from agent.triton_kernels.direction import expected_value, expected_values, first_best, masses, unpadded
from agent.triton_kernels.launch import (
    Pointer,
    Value,
    Values,
    lane_tiles,
    launch,
    network_sizes,
    this_member,
    this_tile,
)
from agent.triton_kernels.ledger import settle
from agent.triton_kernels.orders import (
    interval_of,
    lane_terms,
    own_steps,
    prefetch_step,
    step_at,
    vol_at,
    wanted_exposure,
)
from agent.triton_kernels.projection import projected, scatter_matrices
from agent.triton_kernels.replay import drawn_row
from agent.triton_kernels.reward import shape_reward
from agent.triton_kernels.tables import CRITIC_STATS, TRANSITION, c

FULL_CARD = 128  # programs; with fewer, each direction gets its own


@triton.jit
def _take_directions(
    isv: Pointer,
    steps: Pointer,
    drawn: Pointer,
    replay_bar: Pointer,
    replay_lane: Pointer,
    replay_sizes: Pointer,
    transitions: Pointer,
    member: Value,
    replay: Value,
    batch: Value,
) -> None:
    """The ledger's part of this program's outcomes. Beside the networks, four threads would repeat each."""
    pair = tl.arange(0, 4 * c.LANE_TILE)
    direction, row = pair // c.LANE_TILE, tl.program_id(0) * c.LANE_TILE + pair % c.LANE_TILE
    real, row = (
        (row < batch) & ((direction & (tl.num_programs(2) - 1)) == tl.program_id(2)),
        tl.minimum(row, batch - 1),
    )
    index, bar, exposure, stop, held = drawn_row(drawn, replay_bar, replay_lane, member, replay, batch, row)
    modes = tl.load(replay_sizes + member * replay + index).to(tl.int32)
    step, next_vol, terms = step_at(steps, bar), vol_at(steps, bar + interval_of(isv)), lane_terms(isv)
    size = tl.where(direction == c.SHORT, modes // 3, modes % 3)
    fill = settle(exposure, wanted_exposure(direction, size, exposure, isv), stop, step, terms)
    reward = shape_reward(direction, exposure, held, fill, step, isv)
    position, distance = net.account_inputs(fill.exposure, fill.stop, next_vol, terms)
    transition, plane = transitions + direction * batch + row, 4 * batch
    tl.store(transition + TRANSITION.next_position * plane, position, mask=real)
    tl.store(transition + TRANSITION.next_stop * plane, distance, mask=real)
    earned = reward.base + reward.cost + reward.carry + reward.micro + reward.opp_cost
    tl.store(transition + TRANSITION.reward * plane, earned, mask=real)


@triton.jit
def _next_account(transitions: Pointer, direction: Value, batch: Value) -> Values:
    """The account's inputs. A loop loads them a turn ahead, so `direction` may be past the last."""
    transition, plane = transitions + direction % 4 * batch, 4 * batch
    position = tl.load(transition + TRANSITION.next_position * plane)
    return position, tl.load(transition + TRANSITION.next_stop * plane)


@triton.jit(do_not_specialize=["replay", "batch"])
def _look_ahead(
    isv: Pointer,
    row_offsets: Pointer,
    features: Pointer,
    steps: Pointer,
    mean: Pointer,
    scale: Pointer,
    critic16: Pointer,
    drawn: Pointer,
    replay_bar: Pointer,
    replay_lane: Pointer,
    replay_sizes: Pointer,
    transitions: Pointer,
    replay: Value,
    batch: Value,
    INPUTS: tl.constexpr,
    BLOCKS: tl.constexpr,
    WIDTH: tl.constexpr,
    STREAM: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features = net.own_features(features, row_offsets, mean, scale, member, INPUTS)
    steps = own_steps(steps, row_offsets, member)
    row = tl.minimum(this_tile(c.LANE_TILE), batch - 1)
    critic = net.load_critic(critic16, member, INPUTS, BLOCKS, WIDTH, STREAM, BIAS=False)
    transitions, plane = transitions + member * TRANSITION.PLANES * 4 * batch, 4 * batch
    bar = tl.load(replay_bar + member * replay + tl.load(drawn + member * batch + row))
    net.prefetch_features(features, bar + interval_of(isv), INPUTS, BLOCKS)
    prefetch_step(steps, bar)
    prefetch_step(steps, bar + interval_of(isv))
    _take_directions(
        isv, steps, drawn, replay_bar, replay_lane, replay_sizes, transitions, member, replay, batch
    )
    seen = net.features_at(features, bar + interval_of(isv), INPUTS, BLOCKS)
    tl.debug_barrier()  # the outcomes are read by other threads than wrote them

    position, stop = _next_account(transitions + row, tl.program_id(2), batch)
    for direction in range(tl.program_id(2), 4, tl.num_programs(2)):
        transition, x = transitions + direction * batch + row, net.observe(seen, position, stop)
        position, stop = _next_account(transitions + row, direction + tl.num_programs(2), batch)
        best, value = first_best(expected_values(x, critic))
        memory.store(transition + TRANSITION.next_best * plane, best)
        memory.store(transition + TRANSITION.next_value * plane, value)


@triton.jit(do_not_specialize=["replay", "batch"])
def _next_distributions(
    isv: Pointer,
    row_offsets: Pointer,
    features: Pointer,
    mean: Pointer,
    scale: Pointer,
    critic16: Pointer,
    drawn: Pointer,
    replay_bar: Pointer,
    transitions: Pointer,
    targets: Pointer,
    critic_stats: Pointer,
    replay: Value,
    batch: Value,
    INPUTS: tl.constexpr,
    BLOCKS: tl.constexpr,
    WIDTH: tl.constexpr,
    STREAM: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features = net.own_features(features, row_offsets, mean, scale, member, INPUTS)
    row, atom = tl.minimum(this_tile(c.LANE_TILE), batch - 1), tl.arange(0, c.PADDED_ATOMS)[None, :]
    critic = net.load_critic(critic16, member, INPUTS, BLOCKS, WIDTH, STREAM, BIAS=False)
    bar = tl.load(replay_bar + member * replay + tl.load(drawn + member * batch + row))
    seen, plane = net.features_at(features, bar + interval_of(isv), INPUTS, BLOCKS), 4 * batch
    transitions += member * TRANSITION.PLANES * plane + row
    position, stop = _next_account(transitions, tl.program_id(2), batch)
    scatter = scatter_matrices(isv, tl.float16)

    for direction in range(tl.program_id(2), 4, tl.num_programs(2)):
        transition, x = transitions + direction * batch, net.observe(seen, position, stop)
        position, stop = _next_account(transitions, direction + tl.num_programs(2), batch)
        best = tl.load(transition + TRANSITION.next_best * plane).to(tl.int32)[:, None]
        reward = tl.load(transition + TRANSITION.reward * plane)
        online_value = tl.load(transition + TRANSITION.next_value * plane)
        tl.debug_barrier()  # or the compiler would put the loads off
        hidden = net.critic_hidden(x, critic)
        logits = net.linear(hidden, critic.heads[0])
        for k in tl.static_range(1, 4):
            logits = tl.where(best == k, net.linear(hidden, critic.heads[k]), logits)
        mass, total = masses(logits)
        own_stats = critic_stats + member * CRITIC_STATS.PLANES * plane + direction * batch + row
        gap = tl.abs(expected_value(mass, total) - online_value)
        memory.store(own_stats + CRITIC_STATS.target_gap * plane, gap)
        target, edges = projected(unpadded(mass * quick.over(1.0, total)[:, None], 0.0), reward, scatter, isv)
        memory.store(own_stats + CRITIC_STATS.edge_mass * plane, edges)
        tl.store(targets + ((member * 4 + direction) * batch + row[:, None]) * c.PADDED_ATOMS + atom, target)


def _grid(state: TrainingState) -> tuple[int, int, int]:
    tiles, members = lane_tiles(state.shape.batch), len(state.isv)
    return tiles, members, 1 if tiles * members >= FULL_CARD else 4


def look_ahead(state: TrainingState) -> None:
    """Take each direction from each drawn row, and ask the online critic what is best next."""
    launch(
        _look_ahead,
        _grid(state),
        state.isv,
        state.row_offsets,
        state.market.features,
        state.market.steps,
        state.mean,
        state.scale,
        state.critic.online16,
        state.drawn,
        state.replay_bar,
        state.replay_lane,
        state.replay_sizes,
        state.transitions,
        state.shape.replay,
        state.shape.batch,
        # Four programs then share a multiprocessor, which takes a tenth off. Wider networks would spill.
        maxnreg=128 if state.layout.width == 64 and state.layout.inputs == 32 else None,
        **network_sizes(state),
    )


def make_targets(state: TrainingState) -> None:
    """Project the target network's distribution of the best next action. Writes `targets`, `critic_stats`."""
    launch(
        _next_distributions,
        _grid(state),
        state.isv,
        state.row_offsets,
        state.market.features,
        state.mean,
        state.scale,
        state.critic.lagged16,
        state.drawn,
        state.replay_bar,
        state.transitions,
        state.targets,
        state.critic_stats,
        state.shape.replay,
        state.shape.batch,
        **network_sizes(state),
    )
