"""The fused rollout: `horizon` steps for a tile of lanes, weights in shared memory and lanes in registers.

The loop over bars does only what the next bar waits for, and leaves a `TrajectoryStep` for each step.
"""

import triton
import triton.language as tl

from agent.core.records import Lane, Position, TrajectoryStep
from agent.core.state import TrainingState
from agent.triton_kernels import forward as net
from agent.triton_kernels import quick
from agent.triton_kernels.columns import load_planes, stack, store_planes
from agent.triton_kernels.direction import (
    choose,
    draw,
    expected_value,
    first_best,
    is_cooling,
    masses,
    triangle,
)
from agent.triton_kernels.lane import advance
from agent.triton_kernels.launch import (
    Pointer,
    Value,
    Values,
    lane_tiles,
    launch,
    network_sizes,
    read,
    this_member,
    this_tile,
)
from agent.triton_kernels.orders import as_step, interval_of, lane_terms, own_steps, step_rows, vol_at
from agent.triton_kernels.places import place_lanes
from agent.triton_kernels.random import uniform
from agent.triton_kernels.tables import (
    LANE,
    POSITION,
    START_RANGE,
    TRAJECTORY,
    c,
    s,
)

PADDED = tl.constexpr(16)  # planes of a `TrajectoryStep`
CHUNK = tl.constexpr(512)  # steps that go into the ring at once


@triton.jit
def _draw_size(logits: Values, uniform: Value) -> Values:
    """A size from 0 to 2, and its log-probability."""
    log_probs = net.size_log_probs(logits)
    quarter = quick.exp(log_probs[0])
    size = (quarter <= uniform).to(tl.int32) + (quarter + quick.exp(log_probs[1]) <= uniform).to(tl.int32)
    return size, net.of_size(log_probs, size)


@triton.jit
def _remember(
    trajectory: Pointer,
    start_bar: Pointer,
    replay_bar: Pointer,
    replay_lane: Pointer,
    replay_sizes: Pointer,
    cursor: Value,
    interval: Value,
    lanes: Value,
    horizon: Value,
    replay: Value,
) -> None:
    """Copy this program's steps into the member's replay ring."""
    for start in range(0, horizon * c.LANE_TILE, CHUNK):
        index = start + tl.arange(0, CHUNK)
        h, lane = index // c.LANE_TILE, tl.program_id(0) * c.LANE_TILE + index % c.LANE_TILE
        real, row = (h < horizon) & (lane < lanes), tl.minimum(h * lanes + lane, lanes * horizon - 1)
        made = TrajectoryStep(*load_planes(trajectory + row, lanes * horizon, TRAJECTORY.PLANES))
        place = tl.where(cursor + row < replay, cursor + row, cursor + row - replay)
        tl.store(replay_bar + place, tl.load(start_bar + lane, mask=real) + h * interval, mask=real)
        tl.store(replay_sizes + place, made.modes.to(tl.int8), mask=real)
        store_planes(replay_lane + place, replay, Position(made.exposure, made.stop, made.held), real)


@triton.jit(do_not_specialize=["lanes", "horizon", "replay", "span_width"])
def _rollout(
    isv: Pointer,
    seeds: Pointer,
    ticks: Pointer,
    start_ranges: Pointer,
    places: Pointer,
    row_offsets: Pointer,
    features: Pointer,
    steps: Pointer,
    mean: Pointer,
    scale: Pointer,
    critic16: Pointer,
    critic: Pointer,
    actor16: Pointer,
    actor: Pointer,
    bars: Pointer,
    accounts: Pointer,
    trajectory: Pointer,
    start_bar: Pointer,
    last_value: Pointer,
    replay_bar: Pointer,
    replay_lane: Pointer,
    replay_sizes: Pointer,
    lanes: Value,
    horizon: Value,
    replay: Value,
    span_width: Value,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
    STREAM: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features, steps = (
        net.own_features(features, row_offsets, member, INPUTS),
        own_steps(steps, row_offsets, member),
    )
    real = this_tile(c.LANE_TILE) < lanes
    lane, count = tl.minimum(this_tile(c.LANE_TILE), lanes - 1), lanes * horizon
    seed, tick, terms = tl.load(seeds + member), tl.load(ticks + member), lane_terms(isv)
    trajectory += member * TRAJECTORY.PLANES * count

    weights, critic = (
        net.critic_row(critic16, member, INPUTS, WIDTH),
        net.critic_row(critic, member, INPUTS, WIDTH),
    )
    trunk, heads, running_sum = (
        net.load_trunk(weights, INPUTS, WIDTH, STREAM),
        net.load_heads(weights, WIDTH, STREAM),
        triangle(),
    )
    sizer, actor = (
        net.load_actor(net.actor_row(actor16, member, INPUTS), INPUTS, STREAM),
        net.actor_row(actor, member, INPUTS),
    )

    own, accounts = member * lanes + lane, accounts + member * LANE.PLANES * lanes + lane
    bar, account = tl.load(bars + own), Lane(*load_planes(accounts, lanes, LANE.PLANES))
    start_ranges, places = start_ranges + member * START_RANGE.PLANES * span_width, tl.load(places + member)
    first, account = place_lanes(
        bar, account, start_ranges, span_width, places, seed, tick, lane, horizon, isv
    )
    tl.store(start_bar + own, first, mask=real)
    ruined, interval = first < 0, interval_of(isv)
    seen = net.features_at(features, first, mean, scale, member, INPUTS).to(tl.float16)
    vol = vol_at(steps, first)

    for h in range(horizon):
        row, bar = h * lanes + lane, first + h * interval
        position, stop = net.account_inputs(account.exposure, account.stop, vol, terms)
        x = net.observe(seen, position, stop, INPUTS)

        hidden, e_dir, samples = net.critic_hidden(x, trunk, critic), (), ()
        for k in tl.static_range(4):
            mass, total = masses(net.head_logits(hidden, heads[k], critic, k))
            e_dir = e_dir + (expected_value(mass, total),)
            samples = samples + (draw(mass, total, uniform(seed, tick, k, row), running_sum),)
        # Fetched now, when the registers are free, and long before they are needed.
        fetched, vol = step_rows(steps, bar), vol_at(steps, bar + interval)
        upcoming = net.raw_features(features, bar + interval, INPUTS)
        picked = choose(e_dir, samples, read(isv, s.TEMPERATURE), is_cooling(account.cooldown, h, isv), isv)

        short, long, value = net.actor_outputs(net.layer(x, sizer.w1, actor.b1), sizer, actor)
        size, log_prob = _draw_size(
            net.size_logits(short, long, picked.direction), uniform(seed, tick, c.SIZE_STREAM, row)
        )
        following, target, fill = advance(account, picked.direction, size, as_step(fetched), terms, isv)

        e_short, e_hold, e_long, e_flat = e_dir  # type: ignore[misc]
        decision = TrajectoryStep(
            direction=picked.direction,
            e_short=e_short,
            e_hold=e_hold,
            e_long=e_long,
            e_flat=e_flat,
            exposure=account.exposure,
            stop=account.stop,
            held=account.held,
            target=target,
            size=size,
            log_prob=log_prob,
            value=value,
            modes=3 * first_best(short)[0] + first_best(long)[0],
            seen_position=position,
            seen_stop=stop,
        )
        plane = tl.arange(0, PADDED)[None, :]
        place = plane * count + (h * lanes + this_tile(c.LANE_TILE))[:, None]
        tl.store(
            trajectory + place, stack(decision, PADDED), mask=real[:, None] & (plane < TRAJECTORY.PLANES)
        )
        account, ruined = following, ruined | fill.ruined
        seen = net.as_seen(upcoming, mean, scale, member).to(tl.float16)

    end = first + interval * horizon
    position, stop = net.account_inputs(account.exposure, account.stop, vol, terms)
    x = net.observe(seen, position, stop, INPUTS)
    tl.store(
        last_value + own, net.actor_outputs(net.layer(x, sizer.w1, actor.b1), sizer, actor)[2], mask=real
    )
    tl.store(bars + own, tl.where(ruined, -end - 1, end), mask=real)
    store_planes(accounts, lanes, account, real)

    tl.debug_barrier()  # the decisions are read by other threads than wrote them
    _remember(
        trajectory,
        start_bar + member * lanes,
        replay_bar + member * replay,
        replay_lane + member * POSITION.PLANES * replay,
        replay_sizes + member * replay,
        (tick * count % replay).to(tl.int32),
        interval,
        lanes,
        horizon,
        replay,
    )


def rollout(state: TrainingState) -> None:
    """Move the lanes on, and write `start_bar`, `trajectory`, `last_value` and the replay ring."""
    shape, market = state.shape, state.market
    launch(
        _rollout,
        (lane_tiles(shape.lanes), len(state.isv)),
        state.isv,
        state.seed,
        state.tick,
        state.start_ranges,
        state.places,
        state.row_offsets,
        market.features,
        market.steps,
        state.mean,
        state.scale,
        state.critic.online16,
        state.critic.online,
        state.actor.lagged16,
        state.actor.lagged,
        state.bar,
        state.lanes,
        state.trajectory,
        state.start_bar,
        state.last_value,
        state.replay_bar,
        state.replay_lane,
        state.replay_sizes,
        shape.lanes,
        shape.horizon,
        shape.replay,
        state.start_ranges.shape[2],
        **network_sizes(state),
    )
