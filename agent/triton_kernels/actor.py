"""The size actor's advantages (Schulman et al., 2016) and its PPO gradient (Schulman et al., 2017)."""

import triton
import triton.language as tl

from agent.core.state import TrainingState
from agent.triton_kernels import forward as net
from agent.triton_kernels import quick
from agent.triton_kernels.critic import store_layer, through_relu
from agent.triton_kernels.launch import (
    Pointer,
    Value,
    Values,
    clip,
    input_sizes,
    lane_tiles,
    launch,
    read,
    sign,
    this_member,
    this_tile,
)
from agent.triton_kernels.orders import interval_of
from agent.triton_kernels.tables import ACTOR_BATCH, COMPONENTS, c, s


@triton.jit(do_not_specialize=["lanes", "horizon"])
def _estimate_advantages(
    isv: Pointer,
    actor_batch: Pointer,
    rewards: Pointer,
    last_value: Pointer,
    advantages: Pointer,
    lanes: Value,
    horizon: Value,
) -> None:
    member, isv = this_member(isv)
    lane, count = tl.minimum(this_tile(c.LANE_TILE), lanes - 1), lanes * horizon
    actor_batch, rewards = (
        actor_batch + member * ACTOR_BATCH.PLANES * count,
        rewards + member * COMPONENTS.PLANES * count,
    )
    gamma, trace = read(isv, s.GAMMA), read(isv, s.GAE_LAMBDA)
    following = tl.load(last_value + member * lanes + lane)
    advantage = tl.zeros_like(following)
    for back in range(horizon):
        row = (horizon - 1 - back) * lanes + lane
        reward, value = tl.zeros_like(following), tl.load(actor_batch + ACTOR_BATCH.value * count + row)
        for k in tl.static_range(COMPONENTS.PLANES):
            reward += tl.load(rewards + k * count + row)
        error = clip(reward, -c.MAX_REWARD, c.MAX_REWARD) + gamma * following - value
        advantage = (
            error + gamma * trace * (1 - tl.load(actor_batch + ACTOR_BATCH.ruined * count + row)) * advantage
        )
        tl.store(advantages + member * count + row, advantage)
        following = value


@triton.jit
def _pick(tile: Value, column: Value) -> Value:
    return tl.sum(tl.where(tl.arange(0, tile.shape[1])[None, :] == column, tile, 0.0), 1)


@triton.jit
def _size_gradient(log_probs: Values, size: Value, ratio: Value, advantage: Value, isv: Pointer) -> Values:
    """The gradient, by each size's logit, of PPO's clipped loss and of the pull toward the prior."""
    variance = tl.where(read(isv, s.ADVANTAGE_WEIGHT) > 0, read(isv, s.ADVANTAGE_VAR), 1.0)
    scaled = (advantage - read(isv, s.ADVANTAGE_MEAN)) * tl.rsqrt(variance + c.TINY)
    scaled, clamp = clip(scaled, -c.MAX_ADVANTAGE, c.MAX_ADVANTAGE), read(isv, s.PPO_RATIO_CLAMP)
    moving = (sign(scaled) * (ratio - 1) <= read(isv, s.PPO_CLIP)) & (ratio <= clamp) & (ratio * clamp >= 1)
    push = tl.where(moving, scaled * ratio, 0.0)
    probs = (quick.exp(log_probs[0]), quick.exp(log_probs[1]), quick.exp(log_probs[2]))
    excess = (
        log_probs[0] - quick.log(read(isv, s.SIZE_PRIOR_QUARTER)),
        log_probs[1] - quick.log(read(isv, s.SIZE_PRIOR_HALF)),
        log_probs[2] - quick.log(read(isv, s.SIZE_PRIOR_FULL)),
    )
    divergence, d_logits = probs[0] * excess[0] + probs[1] * excess[1] + probs[2] * excess[2], ()
    for k in tl.static_range(3):
        d_prior = read(isv, s.SIZE_PRIOR_WEIGHT) * probs[k] * (excess[k] - divergence)
        d_logits = d_logits + (
            tl.where(size >= 0, push * (probs[k] - (size == k).to(tl.float32)) + d_prior, 0.0),
        )
    return d_logits


@triton.jit(do_not_specialize=["lanes", "count", "start", "half_batch"])
def _actor_gradient(
    isv: Pointer,
    row_offsets: Pointer,
    features: Pointer,
    mean: Pointer,
    scale: Pointer,
    actor16: Pointer,
    gradient: Pointer,
    start_bar: Pointer,
    actor_batch: Pointer,
    advantages: Pointer,
    ratios: Pointer,
    lanes: Value,
    count: Value,
    start: Value,
    half_batch: Value,
    share: Value,
    INPUTS: tl.constexpr,
    BLOCKS: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features = net.own_features(features, row_offsets, mean, scale, member, INPUTS)
    real = (this_tile(c.ROW_TILE) < half_batch) & (start + this_tile(c.ROW_TILE) < count)
    row = tl.minimum(start + this_tile(c.ROW_TILE), count - 1)
    column = tl.arange(0, net.NARROWEST)[None, :]
    first, second = net.actor_at(net.actor_row(actor16, member, INPUTS), INPUTS, BLOCKS)
    first, outputs = net.load_layer(first, False, BIAS=False), column < c.ACTOR_OUTPUTS
    w2 = tl.load(second.blocks[0], mask=outputs, other=0.0)
    actor_batch, advantage = (
        actor_batch + member * ACTOR_BATCH.PLANES * count + row,
        tl.load(advantages + member * count + row),
    )
    bar = tl.load(start_bar + member * lanes + row % lanes) + row // lanes * interval_of(isv)
    position, distance = (
        tl.load(actor_batch + ACTOR_BATCH.seen_position * count),
        tl.load(actor_batch + ACTOR_BATCH.seen_stop * count),
    )
    x = net.observe(net.features_at(features, bar, INPUTS, BLOCKS), position, distance)
    hidden = net.hidden_layer(x, first)
    out = net.linear(hidden, net.Layer((w2,), second.bias))

    direction, size = (
        tl.load(actor_batch + ACTOR_BATCH.direction * count),
        tl.load(actor_batch + ACTOR_BATCH.size * count),
    )
    side = tl.where(direction == c.SHORT, 0, 3)[:, None]  # its first logit's column
    log_probs = net.size_log_probs((_pick(out, side), _pick(out, side + 1), _pick(out, side + 2)))
    ratio = quick.exp(net.of_size(log_probs, size) - tl.load(actor_batch + ACTOR_BATCH.log_prob * count))
    tl.store(ratios + member * count + row, tl.where(size >= 0, ratio, 0.0), mask=real)
    d_logits = _size_gradient(log_probs, size, ratio, advantage, isv)
    d_value = read(isv, s.VALUE_LOSS_WEIGHT) * (
        _pick(out, c.ACTOR_VALUE) - advantage - tl.load(actor_batch + ACTOR_BATCH.value * count)
    )

    d_out = tl.where(column == c.ACTOR_VALUE, d_value[:, None], 0.0)
    for k in tl.static_range(3):
        d_out = tl.where(column == side + k, d_logits[k][:, None], d_out)
    d_out = tl.where(real[:, None], d_out, 0.0).to(tl.float16)

    gradient = net.actor_row(gradient, member * tl.num_programs(0) + tl.program_id(0), INPUTS)
    first_out, second_out = net.actor_at(gradient, INPUTS, BLOCKS)
    store_layer(second_out, hidden, d_out, share, outputs)
    d_hidden = through_relu(tl.dot(d_out, tl.trans(w2)), hidden[0])
    store_layer(first_out, x, d_hidden, share)


def estimate_advantages(state: TrainingState) -> None:
    """GAE over this tick's steps. Ruin cuts the trace but still bootstraps. Writes `advantages`."""
    launch(
        _estimate_advantages,
        (lane_tiles(state.shape.lanes), len(state.isv)),
        state.isv,
        state.actor_batch,
        state.rewards,
        state.last_value,
        state.advantages,
        state.shape.lanes,
        state.shape.horizon,
        num_warps=2,
    )


def actor_gradient(state: TrainingState, half: int) -> None:
    """Write `actor.gradient` and `ratios` for one half (0 or 1) of the steps. The twin states the loss."""
    network = state.actor
    launch(
        _actor_gradient,
        (network.gradient.shape[1], len(state.isv)),
        state.isv,
        state.row_offsets,
        state.market.features,
        state.mean,
        state.scale,
        network.online16,
        network.gradient,
        state.start_bar,
        state.actor_batch,
        state.advantages,
        state.ratios,
        state.shape.lanes,
        state.shape.steps_per_tick,
        half * state.half_batch,
        state.half_batch,
        1 / state.half_batch / network.unit,
        **input_sizes(state),
    )
