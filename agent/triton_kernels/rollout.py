"""The fused rollout: `horizon` steps for a tile of lanes, weights in shared memory and lanes in registers.

The loop over bars does only what the next bar waits for, and leaves a `TrajectoryStep` for each step.
"""

import triton
import triton.language as tl

from agent.core.records import Lane, Position, TrajectoryStep
from agent.core.state import TrainingState
from agent.triton_kernels import forward as net
from agent.triton_kernels import memory, quick
from agent.triton_kernels.columns import load_planes, store_planes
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
from agent.triton_kernels.orders import interval_of, lane_terms, own_steps, prefetch_step, step_at, vol_at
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


@triton.jit
def _draw_size(logits: Values, uniform: Value) -> Values:
    """A size from 0 to 2, and its log-probability."""
    log_probs = net.size_log_probs(logits)
    quarter = quick.exp(log_probs[0])
    size = (quarter <= uniform).to(tl.int32) + (quarter + quick.exp(log_probs[1]) <= uniform).to(tl.int32)
    return size, net.of_size(log_probs, size)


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
    actor16: Pointer,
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
    BLOCKS: tl.constexpr,
    WIDTH: tl.constexpr,
    STREAM: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features = net.own_features(features, row_offsets, mean, scale, member, INPUTS)
    steps = own_steps(steps, row_offsets, member)
    lane, count = tl.minimum(this_tile(c.LANE_TILE), lanes - 1), lanes * horizon
    seed, tick, terms = tl.load(seeds + member), tl.load(ticks + member), lane_terms(isv)
    trajectory, cursor = trajectory + member * TRAJECTORY.PLANES * count, (tick * count % replay).to(tl.int32)
    replay_bar, replay_sizes = replay_bar + member * replay, replay_sizes + member * replay
    replay_lane += member * POSITION.PLANES * replay

    critic = net.load_critic(critic16, member, INPUTS, BLOCKS, WIDTH, STREAM)
    actor = net.load_actor(actor16, member, INPUTS, BLOCKS, STREAM)
    running_sum = triangle()

    own, accounts = member * lanes + lane, accounts + member * LANE.PLANES * lanes + lane
    bar, account = tl.load(bars + own), Lane(*load_planes(accounts, lanes, LANE.PLANES))
    start_ranges, places = start_ranges + member * START_RANGE.PLANES * span_width, tl.load(places + member)
    first, account = place_lanes(
        bar, account, start_ranges, span_width, places, seed, tick, lane, horizon, isv
    )
    memory.store(start_bar + own, first)
    tl.debug_barrier()
    first = tl.load(start_bar + own)  # in each layout that needs it, so that the loop changes none
    ruined, interval = first < 0, interval_of(isv)
    seen = net.features_at(features, first, INPUTS, BLOCKS)
    vol = vol_at(steps, first)

    for h in range(horizon):
        row, bar = h * lanes + lane, first + h * interval
        net.prefetch_features(features, bar + interval, INPUTS, BLOCKS)
        prefetch_step(steps, bar + interval)
        position, stop = net.account_inputs(account.exposure, account.stop, vol, terms)
        x = net.observe(seen, position, stop)

        hidden, e_dir, samples = net.critic_hidden(x, critic), (), ()
        for k in tl.static_range(4):
            mass, total = masses(net.linear(hidden, critic.heads[k]))
            e_dir = e_dir + (expected_value(mass, total),)
            samples = samples + (draw(mass, total, uniform(seed, tick, k, row), running_sum),)
        # Loaded now, when the registers are free, and long before they are needed.
        step, vol = step_at(steps, bar), vol_at(steps, bar + interval)
        tl.debug_barrier()  # or the compiler would put the loads off
        picked = choose(e_dir, samples, read(isv, s.TEMPERATURE), is_cooling(account.cooldown, h, isv), isv)

        short, long, value = net.actor_outputs(x, actor)
        size, log_prob = _draw_size(
            net.size_logits(short, long, picked.direction), uniform(seed, tick, c.SIZE_STREAM, row)
        )
        following, target, fill = advance(account, picked.direction, size, step, terms, isv)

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
        store_planes(trajectory + row, count, decision)
        place = tl.where(cursor + row < replay, cursor + row, cursor + row - replay)
        memory.store(replay_bar + place, bar)
        memory.store(replay_sizes + place, decision.modes)
        store_planes(replay_lane + place, replay, Position(account.exposure, account.stop, account.held))
        account, ruined = following, ruined | fill.ruined
        seen = net.features_at(features, bar + interval, INPUTS, BLOCKS)

    end = first + interval * horizon
    position, stop = net.account_inputs(account.exposure, account.stop, vol, terms)
    x = net.observe(seen, position, stop)
    memory.store(last_value + own, net.actor_outputs(x, actor)[2])
    memory.store(bars + own, tl.where(ruined, -end - 1, end))
    store_planes(accounts, lanes, account)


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
        state.actor.lagged16,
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
