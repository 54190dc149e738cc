"""The fused rollout: `horizon` steps for a tile of lanes, weights in shared memory and lanes in registers.

The loop over bars does only what the next bar waits for, and leaves a record of each step. The same
program then works out all of its rewards, tallies and replay rows at once.
"""

import triton
import triton.language as tl

from agent.core.records import Components, Decision, Fill, Fresh, Lane, Position, Reward, Tallies
from agent.core.state import State
from agent.data.steps import Step
from agent.triton_kernels import forward as net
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
from agent.triton_kernels.launch import Pointer, Value, Values, launch, read, this_member, this_tile
from agent.triton_kernels.ledger import settle
from agent.triton_kernels.orders import interval_of, lane_terms, own_steps, step_at, step_tile, vol_at
from agent.triton_kernels.places import place_lanes
from agent.triton_kernels.random import uniform
from agent.triton_kernels.replay import set_priorities
from agent.triton_kernels.reward import shape_reward
from agent.triton_kernels.tables import (
    COMPONENTS,
    DECISION,
    FRESH,
    LANE,
    POSITION,
    SPAN,
    TALLIES,
    c,
    s,
)

RECORD = tl.constexpr(16)  # planes that the loop leaves for each step: a `Decision`, padded
CHUNK = tl.constexpr(512)  # steps that are written up at once


@triton.jit
def _draw_size(logits: Values, uniform: Value) -> Values:
    """A size from 0 to 2, and its log-probability."""
    log_probs = net.size_log_probs(logits)
    quarter = tl.exp(log_probs[0])
    size = (quarter <= uniform).to(tl.int32) + (quarter + tl.exp(log_probs[1]) <= uniform).to(tl.int32)
    return size, net.of_size(log_probs, size)


@triton.jit
def _load_decision(first: Pointer) -> Decision:
    return Decision(*load_planes(first, c.LANE_TILE, DECISION.PLANES))


@triton.jit
def _tallies(made: Decision, fill: Fill, reward: Reward, step: Step) -> Tallies:
    return Tallies(
        share_short=made.direction == c.SHORT,
        share_hold=made.direction == c.HOLD,
        share_long=made.direction == c.LONG,
        share_flat=made.direction == c.FLAT,
        position_changes=tl.abs(fill.target - made.exposure) > c.QUARTER / 2,
        mean_net=fill.net / step.vol,
        q_spread=made.q_spread,
        q_gap=made.q_gap,
        mean_conviction=made.conviction,
        mean_magnitude_conviction=made.magnitude_conviction,
        clipped_high=reward.clipped > 0,
        clipped_low=reward.clipped < 0,
        hold_clipped_high=reward.hold_clipped > 0,
        hold_clipped_low=reward.hold_clipped < 0,
        abs_micro=tl.abs(reward.micro),
        abs_opp_cost=tl.abs(reward.opp_cost),
        abs_market=tl.minimum(tl.abs(step.log_return / step.vol), c.MAX_REWARD),
    )


@triton.jit
def _write_up(
    isv: Pointer,
    steps: Pointer,
    records: Pointer,
    fresh_bar: Pointer,
    fresh: Pointer,
    rewards: Pointer,
    replay_bar: Pointer,
    replay_lane: Pointer,
    replay_sizes: Pointer,
    priorities: Pointer,
    leaves: Pointer,
    member: Value,
    cursor: Value,
    lanes: Value,
    horizon: Value,
    replay: Value,
) -> Values:
    """Turn this program's records into `fresh`, `rewards` and replay rows. Returns its tallies."""
    count, slot, tallies = lanes * horizon, tl.arange(0, 32), tl.zeros((32,), tl.float32)
    for start in range(0, horizon * c.LANE_TILE, CHUNK):
        index = tl.minimum(start + tl.arange(0, CHUNK), horizon * c.LANE_TILE - 1)
        h, lane = index // c.LANE_TILE, tl.program_id(0) * c.LANE_TILE + index % c.LANE_TILE
        real, row = (start + tl.arange(0, CHUNK) == index) & (lane < lanes), h * lanes + lane
        made = _load_decision(records + h * RECORD * c.LANE_TILE + index % c.LANE_TILE)
        bar = tl.load(fresh_bar + member * lanes + lane, mask=real, other=0) + h * interval_of(isv)
        step = step_at(steps, bar)
        fill = settle(made.exposure, made.target, made.stop, step, lane_terms(isv))
        reward = shape_reward(made.direction, made.exposure, made.held, fill, step, isv)

        size = tl.where((made.direction != c.HOLD) & (made.target != 0), made.size, -1.0)
        planes = Fresh(
            made.seen_position, made.seen_stop, made.direction, size, made.log_prob, made.value, fill.ruined
        )
        store_planes(fresh + member * FRESH.PLANES * count + row, count, planes, real)
        components = Components(reward.base, reward.cost, reward.carry, reward.micro, reward.opp_cost)
        store_planes(rewards + member * COMPONENTS.PLANES * count + row, count, components, real)
        place = tl.where(cursor + row < replay, cursor + row, cursor + row - replay)
        tl.store(replay_bar + member * replay + place, bar, mask=real)
        tl.store(replay_sizes + member * replay + place, made.modes.to(tl.int8), mask=real)
        position = Position(made.exposure, made.stop, made.held)
        store_planes(replay_lane + member * POSITION.PLANES * replay + place, replay, position, real)
        set_priorities(
            priorities, leaves, member, replay, place, tl.full((CHUNK,), c.PRIORITY_UNIT, tl.int32), real
        )

        values = _tallies(made, fill, reward, step)
        for k in tl.static_range(TALLIES.PLANES):
            tallies += tl.where(slot == k, tl.sum(tl.where(real, values[k].to(tl.float32), 0.0)), 0.0)
    return slot, tallies


@triton.jit(do_not_specialize=["span_width"])
def _rollout(
    isv: Pointer,
    seeds: Pointer,
    ticks: Pointer,
    spans: Pointer,
    places: Pointer,
    origins: Pointer,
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
    records: Pointer,
    fresh_bar: Pointer,
    fresh: Pointer,
    rewards: Pointer,
    last_value: Pointer,
    tallies: Pointer,
    replay_bar: Pointer,
    replay_lane: Pointer,
    replay_sizes: Pointer,
    priorities: Pointer,
    leaves: Pointer,
    lanes: Value,
    horizon: Value,
    replay: Value,
    span_width: Value,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    member, isv = this_member(isv)
    features, steps = net.own_features(features, origins, member, INPUTS), own_steps(steps, origins, member)
    real = this_tile(c.LANE_TILE) < lanes
    lane, count = tl.minimum(this_tile(c.LANE_TILE), lanes - 1), lanes * horizon
    seed, tick, terms = tl.load(seeds + member), tl.load(ticks + member), lane_terms(isv)
    tile = member * tl.num_programs(0) + tl.program_id(0)
    records += tile * horizon * RECORD * c.LANE_TILE

    weights, critic = (
        net.critic_row(critic16, member, INPUTS, WIDTH),
        net.critic_row(critic, member, INPUTS, WIDTH),
    )
    trunk, heads, running_sum = (
        net.load_trunk(weights, INPUTS, WIDTH),
        net.load_heads(weights, WIDTH),
        triangle(),
    )
    sizer, actor = (
        net.load_actor(net.actor_row(actor16, member, INPUTS), INPUTS),
        net.actor_row(actor, member, INPUTS),
    )

    own, accounts = member * lanes + lane, accounts + member * LANE.PLANES * lanes + lane
    bar, account = tl.load(bars + own), Lane(*load_planes(accounts, lanes, LANE.PLANES))
    spans, places = spans + member * SPAN.PLANES * span_width, tl.load(places + member)
    first, account = place_lanes(bar, account, spans, span_width, places, seed, tick, lane, horizon, isv)
    tl.store(fresh_bar + own, first, mask=real)
    ruined, interval = first < 0, interval_of(isv)

    for h in tl.range(horizon, num_stages=2):  # the next bar is fetched while this one is decided
        row, step = h * lanes + lane, step_tile(steps, first + h * interval)
        position, stop = net.account_inputs(account.exposure, account.stop, step.vol, terms)
        x = net.observe(
            net.features_at(features, first + h * interval, mean, scale, member, INPUTS),
            position,
            stop,
            INPUTS,
        )

        hidden, e_dir, samples = net.critic_hidden(x, trunk, critic), (), ()
        for k in tl.static_range(4):
            mass, total = masses(net.head_logits(hidden, heads[k], critic, k))
            e_dir = e_dir + (expected_value(mass, total),)
            samples = samples + (draw(mass, total, uniform(seed, tick, k, row), running_sum),)
        picked = choose(e_dir, samples, read(isv, s.TEMPERATURE), is_cooling(account.cooldown, h, isv), isv)

        short, long, value = net.actor_outputs(net.layer(x, sizer.w1, actor.b1), sizer, actor)
        size, log_prob = _draw_size(
            net.size_logits(short, long, picked.direction), uniform(seed, tick, c.SIZE_STREAM, row)
        )
        following, target, fill, _pnl = advance(account, picked.direction, size, 1.0, step, terms, isv)

        decision = Decision(
            direction=picked.direction,
            conviction=picked.conviction,
            q_gap=picked.q_gap,
            magnitude_conviction=picked.magnitude_conviction,
            q_spread=picked.q_spread,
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
        plane = h * RECORD + tl.arange(0, RECORD)[None, :]
        tl.store(
            records + (plane * c.LANE_TILE + tl.arange(0, c.LANE_TILE)[:, None]), stack(decision, RECORD)
        )
        account, ruined = following, ruined | fill.ruined

    end = first + interval * horizon
    position, stop = net.account_inputs(account.exposure, account.stop, vol_at(steps, end), terms)
    x = net.observe(net.features_at(features, end, mean, scale, member, INPUTS), position, stop, INPUTS)
    tl.store(
        last_value + own, net.actor_outputs(net.layer(x, sizer.w1, actor.b1), sizer, actor)[2], mask=real
    )
    tl.store(bars + own, tl.where(ruined, -end - 1, end), mask=real)
    store_planes(accounts, lanes, account, real)

    tl.debug_barrier()  # the records are read by other threads than wrote them
    slot, sums = _write_up(
        isv,
        steps,
        records,
        fresh_bar,
        fresh,
        rewards,
        replay_bar,
        replay_lane,
        replay_sizes,
        priorities,
        leaves,
        member,
        (tick * count % replay).to(tl.int32),
        lanes,
        horizon,
        replay,
    )
    tl.store(tallies + tile * TALLIES.PLANES + slot, sums, mask=slot < TALLIES.PLANES)


def rollout(state: State) -> None:
    """Move the lanes on, and write `fresh`, `rewards`, `tallies` and the replay ring."""
    shape, market = state.shape, state.market
    records = state.isv.new_empty(*state.tallies.shape[:2], shape.horizon, RECORD.value, c.LANE_TILE.value)
    launch(
        _rollout,
        (state.tallies.shape[1], len(state.isv)),
        state.isv,
        state.seed,
        state.tick,
        state.spans,
        state.places,
        state.origins,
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
        records,
        state.fresh_bar,
        state.fresh,
        state.rewards,
        state.last_value,
        state.tallies,
        state.replay_bar,
        state.replay_lane,
        state.replay_sizes,
        state.priorities,
        state.leaves,
        shape.lanes,
        shape.horizon,
        shape.replay,
        state.spans.shape[2],
        INPUTS=state.layout.inputs,
        WIDTH=state.layout.width,
    )
