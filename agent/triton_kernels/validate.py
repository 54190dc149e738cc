"""The greedy policy on each member's validation windows, split over lanes that start flat."""

import triton
import triton.language as tl

from agent.core.records import Episode, ValidationSums
from agent.core.state import TrainingState
from agent.triton_kernels import forward as net
from agent.triton_kernels.columns import load_planes, store_planes
from agent.triton_kernels.direction import choose, expected_values, first_best
from agent.triton_kernels.lane import advance, flat_lane
from agent.triton_kernels.launch import (
    Pointer,
    lane_tiles,
    launch,
    network_sizes,
    read,
    this_member,
    this_tile,
)
from agent.triton_kernels.orders import interval_of, lane_terms, own_steps, prefetch_step, step_at, vol_at
from agent.triton_kernels.tables import EPISODE, VALIDATION_SUMS, c, s


@triton.jit
def _validate(
    isv: Pointer,
    episodes: Pointer,
    row_offsets: Pointer,
    features: Pointer,
    steps: Pointer,
    mean: Pointer,
    scale: Pointer,
    critic16: Pointer,
    actor16: Pointer,
    sums: Pointer,
    INPUTS: tl.constexpr,
    BLOCKS: tl.constexpr,
    WIDTH: tl.constexpr,
    STREAM: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features = net.own_features(features, row_offsets, mean, scale, member, INPUTS)
    steps = own_steps(steps, row_offsets, member)
    critic = net.load_critic(critic16, member, INPUTS, BLOCKS, WIDTH, STREAM)
    actor = net.load_actor(actor16, member, INPUTS, BLOCKS, STREAM)
    lane, zero, interval = this_tile(c.LANE_TILE), tl.zeros((c.LANE_TILE,), tl.float32), interval_of(isv)
    episodes += member * EPISODE.PLANES * c.VALIDATION_LANES + lane
    episode = Episode(*load_planes(episodes, c.VALIDATION_LANES, EPISODE.PLANES))
    last = tl.maximum(episode.steps - 1, 0)
    account = flat_lane(zero, read(isv, s.COOLDOWN_BARS_REMAINING))
    bars, total, squares, terms = zero, zero, zero, lane_terms(isv)
    seen = net.features_at(features, episode.first, INPUTS, BLOCKS)
    vol = vol_at(steps, episode.first)

    for offset in range(tl.max(episode.steps)):
        tl.debug_barrier()  # or the loads of streamed weights are moved out of the loop
        inside, bar = episode.steps > offset, episode.first + tl.minimum(last, offset) * interval
        following = episode.first + tl.minimum(last, offset + 1) * interval
        net.prefetch_features(features, following, INPUTS, BLOCKS)
        prefetch_step(steps, following)
        position, stop = net.account_inputs(account.exposure, account.stop, vol, terms)
        x = net.observe(seen, position, stop)
        e_dir = expected_values(x, critic)
        step, vol = step_at(steps, bar), vol_at(steps, following)
        tl.debug_barrier()  # or the compiler would put the loads off
        direction = choose(e_dir, e_dir, 0.0, account.cooldown > 0, isv).direction
        short, long, _value = net.actor_outputs(x, actor)
        size = first_best(net.size_logits(short, long, direction))[0]
        account, _target, fill = advance(account, direction, size, step, terms, isv)
        earned = tl.where(inside, fill.net, 0.0)
        bars, total, squares = bars + inside.to(tl.float32), total + earned, squares + earned * earned
        seen = net.features_at(features, following, INPUTS, BLOCKS)

    sums += member * VALIDATION_SUMS.PLANES * c.VALIDATION_LANES + lane
    store_planes(sums, c.VALIDATION_LANES, ValidationSums(bars, total, squares))


def validate(state: TrainingState) -> None:
    """Run the target critic and the online actor, with positions of up to 1. Writes `validation_sums`."""
    launch(
        _validate,
        (lane_tiles(c.VALIDATION_LANES.value), len(state.isv)),
        state.isv,
        state.episodes,
        state.row_offsets,
        state.market.features,
        state.market.steps,
        state.mean,
        state.scale,
        state.critic.lagged16,
        state.actor.online16,
        state.validation_sums,
        **network_sizes(state),
    )
