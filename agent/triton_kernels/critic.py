"""The critic's forward and backward pass. Each tile of rows writes a partial gradient, and Adam adds them."""

import triton
import triton.language as tl

from agent.core.state import TrainingState
from agent.triton_kernels import forward as net
from agent.triton_kernels import memory, quick
from agent.triton_kernels.direction import atoms, expected_value, masses, top_logit, unpadded
from agent.triton_kernels.launch import (
    LEAST_SHARED,
    Pointer,
    Value,
    Values,
    launch,
    network_sizes,
    read,
    shared_memory,
    this_member,
    this_tile,
)
from agent.triton_kernels.orders import lane_terms, own_steps, vol_at
from agent.triton_kernels.replay import drawn_row, own_priorities, priority_of, set_priorities
from agent.triton_kernels.tables import CRITIC_STATS, c, s


@triton.jit
def through_relu(d_out: Value, out: Value) -> Value:
    return quick.to_half(tl.where(out > 0, d_out, 0.0))


@triton.jit
def store_layer(out: net.Layer, x: Values, d_out: Value, share: Value, mask: Value = None) -> None:
    """One layer's gradient, from its input and its output's gradient.

    The division by the batch comes last, so that float16 never holds tiny numbers.
    """
    for block in tl.static_range(len(x)):
        tl.store(out.blocks[block], tl.dot(tl.trans(x[block]), d_out) * share, mask=mask)
    sums = tl.dot(tl.full((net.NARROWEST, d_out.shape[0]), 1, tl.float16), d_out)  # quicker than `tl.sum`
    first_row = tl.arange(0, net.NARROWEST)[:, None] == 0
    tl.store(out.bias + net.grid(net.NARROWEST, d_out.shape[1], 0), sums * share, mask=first_row)


@triton.jit(do_not_specialize=["replay", "batch"])
def _critic_gradient(
    isv: Pointer,
    row_offsets: Pointer,
    features: Pointer,
    steps: Pointer,
    mean: Pointer,
    scale: Pointer,
    critic16: Pointer,
    gradient: Pointer,
    drawn: Pointer,
    importance: Pointer,
    replay_bar: Pointer,
    replay_lane: Pointer,
    targets: Pointer,
    critic_stats: Pointer,
    priorities: Pointer,
    leaves: Pointer,
    replay: Value,
    batch: Value,
    share: Value,
    INPUTS: tl.constexpr,
    BLOCKS: tl.constexpr,
    WIDTH: tl.constexpr,
    STREAM: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features = net.own_features(features, row_offsets, mean, scale, member, INPUTS)
    steps = own_steps(steps, row_offsets, member)
    real = this_tile(c.ROW_TILE) < batch
    row, plane = tl.minimum(this_tile(c.ROW_TILE), batch - 1), 4 * batch
    weights = net.critic_row(critic16, member, INPUTS, WIDTH)
    out = net.critic_row(gradient, member * tl.num_programs(0) + tl.program_id(0), INPUTS, WIDTH)
    first_layer, second_layer = net.trunk_at(weights, INPUTS, BLOCKS, WIDTH)
    first_layer, second_layer = net.load_layer(first_layer, STREAM), net.load_layer(second_layer, STREAM)
    targets += (member * plane + row) * c.PADDED_ATOMS
    for direction in tl.static_range(4):
        memory.prefetch(targets + direction * batch * c.PADDED_ATOMS)
    index, bar, exposure, stop, _held = drawn_row(drawn, replay_bar, replay_lane, member, replay, batch, row)
    priorities, leaves = own_priorities(priorities, leaves, member, tl.cdiv(replay, c.REPLAY_LEAF))
    memory.prefetch(priorities + index)
    weight = tl.load(importance + member * batch + row, mask=real, other=0.0)
    position, distance = net.account_inputs(exposure, stop, vol_at(steps, bar), lane_terms(isv))
    x = net.observe(net.features_at(features, bar, INPUTS, BLOCKS), position, distance)
    first = net.hidden_layer(x, first_layer)
    second = net.hidden_layer(first, second_layer)

    d_second, errors = tl.zeros((c.ROW_TILE, WIDTH), tl.float32), tl.zeros((c.ROW_TILE,), tl.float32)
    for direction in range(4):
        place = direction * batch * c.PADDED_ATOMS + tl.arange(0, c.PADDED_ATOMS)[None, :]
        target = tl.load(targets[:, None] + place).to(tl.float32)
        head = net.load_layer(net.head_at(weights, direction, WIDTH), False)
        logits = net.linear(second, head)
        mass, total = masses(logits)
        value = expected_value(mass, total)
        error = tl.sum(unpadded(target * atoms(), 0.0), 1) - value
        normaliser = top_logit(logits) + quick.log(total)
        loss = tl.sum(unpadded(target * (normaliser[:, None] - logits), 0.0), 1)
        own_stats = critic_stats + member * CRITIC_STATS.PLANES * plane + direction * batch + row
        memory.store(own_stats + CRITIC_STATS.loss * plane, loss)
        memory.store(own_stats + CRITIC_STATS.td_error * plane, error)
        errors += tl.abs(error)

        pull = read(isv, s.MEAN_LOSS_WEIGHT) * error
        tilted = mass * quick.over(1.0, total)[:, None] * (1 + pull[:, None] * (value[:, None] - atoms()))
        d_logits = unpadded((tilted - target) * weight[:, None], 0.0).to(tl.float16)
        store_layer(net.head_at(out, direction, WIDTH), second, d_logits, share)
        d_second = tl.dot(d_logits, tl.trans(head.blocks[0]), d_second)

    d_second = through_relu(d_second, second[0])
    first_out, second_out = net.trunk_at(out, INPUTS, BLOCKS, WIDTH)
    store_layer(second_out, first, d_second, share)
    d_first = through_relu(tl.dot(d_second, tl.trans(net.at_hand(second_layer.blocks[0]))), first[0])
    store_layer(first_out, x, d_first, share)
    set_priorities(priorities, leaves, index, priority_of(errors * 0.25, isv), real)


def critic_gradient(state: TrainingState) -> None:
    """Write `critic.gradient`, the loss and TD error in `critic_stats`, and the drawn rows' priorities.

    The twin states the loss.
    """
    network, roomy = state.critic, state.layout.width == 64 and shared_memory(state.isv.device) > LEAST_SHARED
    launch(
        _critic_gradient,
        (network.gradient.shape[1], len(state.isv)),
        state.isv,
        state.row_offsets,
        state.market.features,
        state.market.steps,
        state.mean,
        state.scale,
        network.online16,
        network.gradient,
        state.drawn,
        state.importance,
        state.replay_bar,
        state.replay_lane,
        state.targets,
        state.critic_stats,
        state.priorities,
        state.leaves,
        state.shape.replay,
        state.shape.batch,
        0.25 / state.shape.batch / network.unit,
        num_stages=3 if roomy else 1,  # two directions' targets and weights are then loaded ahead
        **network_sizes(state),
    )
