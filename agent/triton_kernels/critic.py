"""The critic's forward and backward pass. Each tile of rows writes a partial gradient, and Adam adds them."""

import triton
import triton.language as tl

from agent.core.state import TrainingState
from agent.triton_kernels import forward as net
from agent.triton_kernels import quick
from agent.triton_kernels.direction import atoms, expected_value, masses
from agent.triton_kernels.launch import Pointer, Value, launch, network_sizes, read, this_member, this_tile
from agent.triton_kernels.orders import lane_terms, own_steps, vol_at
from agent.triton_kernels.replay import drawn_row, priority_of, set_priorities
from agent.triton_kernels.tables import CRITIC_STATS, c, s


@triton.jit
def through_relu(d_out: Value, out: Value) -> Value:
    return tl.where(out > 0, d_out, 0.0)


@triton.jit
def store_layer(weights: Pointer, bias: Pointer, x: Value, d_out: Value, share: Value) -> Value:
    """One layer's gradient, from its input and its output's gradient. Returns the latter in float16.

    The division by the batch comes last, so that float16 never holds tiny numbers.
    """
    d_out16 = d_out.to(tl.float16)
    tl.store(weights, tl.dot(tl.trans(x), d_out16) * share)
    tl.store(bias + tl.arange(0, d_out.shape[1]), tl.sum(d_out, 0) * share)
    return d_out16


@triton.jit(do_not_specialize=["replay", "batch"])
def _critic_gradient(
    isv: Pointer,
    row_offsets: Pointer,
    features: Pointer,
    steps: Pointer,
    mean: Pointer,
    scale: Pointer,
    critic16: Pointer,
    critic: Pointer,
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
    WIDTH: tl.constexpr,
    STREAM: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features, steps = (
        net.own_features(features, row_offsets, member, INPUTS),
        own_steps(steps, row_offsets, member),
    )
    real = this_tile(c.ROW_TILE) < batch
    row, plane = tl.minimum(this_tile(c.ROW_TILE), batch - 1), 4 * batch
    weights, critic = (
        net.critic_row(critic16, member, INPUTS, WIDTH),
        net.critic_row(critic, member, INPUTS, WIDTH),
    )
    out = net.critic_row(gradient, member * tl.num_programs(0) + tl.program_id(0), INPUTS, WIDTH)
    w1, w2 = net.load_trunk(weights, INPUTS, WIDTH, STREAM)
    index, bar, exposure, stop, _held = drawn_row(drawn, replay_bar, replay_lane, member, replay, batch, row)
    weight = tl.load(importance + member * batch + row, mask=real, other=0.0)
    position, distance = net.account_inputs(exposure, stop, vol_at(steps, bar), lane_terms(isv))
    x = net.observe(net.features_at(features, bar, mean, scale, member, INPUTS), position, distance, INPUTS)
    first = net.layer(x, w1, critic.b1)
    second = net.layer(first, w2, critic.b2)

    d_second, errors = tl.zeros((c.ROW_TILE, WIDTH), tl.float32), tl.zeros((c.ROW_TILE,), tl.float32)
    for direction in range(4):
        place = ((member * 4 + direction) * batch + row[:, None]) * c.PADDED_ATOMS
        target = tl.load(targets + place + tl.arange(0, c.PADDED_ATOMS)[None, :]).to(tl.float32)
        head = net.load_head(weights, direction, WIDTH, False)
        logits = net.head_logits(second, head, critic, direction)
        mass, total = masses(logits)
        value = expected_value(mass, total)
        error = tl.sum(target * atoms(), 1) - value
        loss = tl.sum(target * ((tl.max(logits, 1) + quick.log(total))[:, None] - logits), 1)
        own_stats = critic_stats + member * CRITIC_STATS.PLANES * plane + direction * batch + row[:, None]
        planes = (CRITIC_STATS.loss + tl.arange(0, 2)[None, :]) * plane  # the TD error's comes next
        tl.store(own_stats + planes, tl.join(loss, error), mask=real[:, None])
        errors += tl.abs(error)

        pull = read(isv, s.MEAN_LOSS_WEIGHT) * error
        tilted = mass * quick.over(1.0, total)[:, None] * (1 + pull[:, None] * (value[:, None] - atoms()))
        columns = direction * c.PADDED_ATOMS
        d_head = out.w3 + columns + net.grid(WIDTH, c.PADDED_ATOMS, c.HEADS)
        d_logits = store_layer(d_head, out.b3 + columns, second, (tilted - target) * weight[:, None], share)
        d_second = tl.dot(d_logits, tl.trans(head), d_second)

    d_w2, d_w1 = out.w2 + net.grid(WIDTH, WIDTH, WIDTH), out.w1 + net.grid(INPUTS, WIDTH, WIDTH)
    d_second16 = store_layer(d_w2, out.b2, first, through_relu(d_second, second), share)
    d_first = tl.dot(d_second16, tl.trans(net.at_hand(w2)))
    store_layer(d_w1, out.b1, x, through_relu(d_first, first), share)
    set_priorities(priorities, leaves, member, replay, index, priority_of(errors * 0.25, isv), real)


def critic_gradient(state: TrainingState) -> None:
    """Write `critic.gradient`, the loss and TD error in `critic_stats`, and the drawn rows' priorities.

    The twin states the loss.
    """
    network = state.critic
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
        network.online,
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
        **network_sizes(state),
    )
