"""The fused rollout: `horizon` bars for a tile of lanes, with weights in shared memory and lanes in registers."""

import triton
import triton.language as tl

from agent.reference.lane import Lane
from agent.training.state import State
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
from agent.triton_kernels.launch import launch, read, this_member, this_tile
from agent.triton_kernels.ledger import step_at, vol_at
from agent.triton_kernels.random import bits, uniform
from agent.triton_kernels.replay import set_priorities
from agent.triton_kernels.reward import shape_reward
from agent.triton_kernels.tables import c, s

ADMITTED = tl.constexpr(512)  # rows that get their first priority at once


@triton.jit
def _place_lanes(bar, window, seed, tick, lane, horizon, isv):
    """Each lane's first bar of this tick: a new one at random, at the window's end, and after ruin."""
    start, last = tl.load(window + c.TRAIN_START), tl.load(window + c.TRAIN_STOP) - horizon - 1
    restless = uniform(seed, tick, c.MOVE_STREAM, lane) * read(isv, s.LANE_BARS) < horizon
    place = start + (bits(seed, tick, c.PLACE_STREAM, lane) % (last - start + 1).to(tl.uint32)).to(tl.int32)
    return tl.where(restless | (bar < start) | (bar > last), place, bar)


@triton.jit
def _tally(sums, picked, exposure, target, fill, reward, step):
    """Add one bar to each lane's sums, which are in the order of slots 320 to 336."""
    direction, conviction, q_gap, magnitude, q_spread = picked
    values = (
        direction == c.SHORT, direction == c.HOLD, direction == c.LONG, direction == c.FLAT,
        tl.abs(target - exposure) > c.QUARTER / 2, fill.net / step.vol, q_spread, q_gap, conviction, magnitude,
        reward.clipped > 0, reward.clipped < 0, reward.hold_clipped > 0, reward.hold_clipped < 0,
        tl.abs(reward.micro), tl.abs(reward.opp_cost), tl.minimum(tl.abs(step.log_return / step.vol), c.MAX_REWARD),
    )  # fmt: skip
    added = ()
    for k in tl.static_range(c.TALLIES):
        added = added + (sums[k] + values[k].to(tl.float32),)
    return added


@triton.jit
def _rollout(
    isv, seeds, ticks, windows, features, steps, mean, scale, critic16, critic, actor16, actor, bars, accounts,
    fresh_bar, fresh, rewards, last_value, tallies, replay_bar, replay_lane, replay_sizes, priorities, leaves,
    lanes, horizon, replay, INPUTS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    member, isv = this_member(isv)
    real = this_tile(c.LANE_TILE) < lanes
    lane, count = tl.minimum(this_tile(c.LANE_TILE), lanes - 1), lanes * horizon
    seed, tick = tl.load(seeds + member), tl.load(ticks + member)
    cursor = (tick * count % replay).to(tl.int32)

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

    own, accounts = member * lanes + lane, accounts + member * c.LANE_PLANES * lanes + lane
    first = _place_lanes(tl.load(bars + own), windows + member * 4, seed, tick, lane, horizon, isv)
    v = load_planes(accounts, lanes, c.LANE_PLANES)
    account = Lane(v[c.EXPOSURE], v[c.STOP], v[c.HELD], v[c.PNL], v[c.STREAK], v[c.COOLDOWN])
    ruined, sums = first < 0, ()
    for _ in tl.static_range(c.TALLIES):
        sums = sums + (tl.zeros((c.LANE_TILE,), tl.float32),)

    for h in range(horizon):
        bar, row = first + h, h * lanes + lane
        step = step_at(steps, bar)
        position, stop = net.account_inputs(account.exposure, account.stop, step.vol, isv)
        x = net.observe(net.features_at(features, bar, mean, scale, member, INPUTS), position, stop, INPUTS)

        hidden, e_dir, samples = net.critic_hidden(x, trunk, critic), (), ()
        for k in tl.static_range(4):
            mass, total = masses(net.head_logits(hidden, heads[k], critic, k))
            e_dir = e_dir + (expected_value(mass, total),)
            samples = samples + (draw(mass, total, uniform(seed, tick, k, row), running_sum),)
        picked = choose(e_dir, samples, read(isv, s.TEMPERATURE), is_cooling(account.cooldown, h, isv), isv)
        direction = picked[0]

        short, long, value = net.actor_outputs(net.layer(x, sizer[0], actor[2]), sizer, actor)
        log_probs, u = (
            net.size_log_probs(net.size_logits(short, long, direction)),
            uniform(seed, tick, c.SIZE_STREAM, row),
        )
        size = (tl.exp(log_probs[0]) <= u).to(tl.int32) + (
            tl.exp(log_probs[0]) + tl.exp(log_probs[1]) <= u
        ).to(tl.int32)

        following, target, fill, _pnl = advance(account, direction, size, 1.0, step, isv)
        reward = shape_reward(direction, account.exposure, account.held, target, fill, step, isv)

        drawn_size = tl.where((direction != c.HOLD) & (target != 0), size, -1)
        planes = (position, stop, direction, drawn_size, net.of_size(log_probs, size), value, fill.ruined)
        store_planes(fresh + member * c.FRESH_PLANES * count + row, count, planes, real)
        components = (reward.base, reward.cost, reward.carry, reward.micro, reward.opp_cost)
        store_planes(rewards + member * c.COMPONENTS * count + row, count, components, real)
        place = tl.where(cursor + row < replay, cursor + row, cursor + row - replay)
        modes = 3 * first_best(short)[0] + first_best(long)[0]
        tl.store(replay_bar + member * replay + place, bar, mask=real)
        tl.store(replay_sizes + member * replay + place, modes.to(tl.int8), mask=real)
        kept = (account.exposure, account.stop, account.held)
        store_planes(replay_lane + member * c.REPLAY_PLANES * replay + place, replay, kept, real)
        sums = _tally(sums, picked, account.exposure, target, fill, reward, step)
        account, ruined = following, ruined | fill.ruined

    end = first + horizon
    position, stop = net.account_inputs(account.exposure, account.stop, vol_at(steps, end), isv)
    x = net.observe(net.features_at(features, end, mean, scale, member, INPUTS), position, stop, INPUTS)
    tl.store(
        last_value + own, net.actor_outputs(net.layer(x, sizer[0], actor[2]), sizer, actor)[2], mask=real
    )
    tl.store(fresh_bar + own, first, mask=real)
    tl.store(bars + own, tl.where(ruined, -1, end), mask=real)
    store_planes(accounts, lanes, account, real)

    slot, table = tl.arange(0, 32), tl.where(real[:, None], stack(sums, 32), 0.0)
    tile = member * tl.num_programs(0) + tl.program_id(0)
    tl.store(tallies + tile * c.TALLIES + slot, tl.sum(table, 0), mask=slot < c.TALLIES)

    # Every new row starts at the same priority, so each program may take any equal share of them.
    share = tl.program_id(0) * c.LANE_TILE * horizon
    limit = tl.minimum(share + c.LANE_TILE * horizon, count)
    for start in range(share, limit, ADMITTED):
        new = start + tl.arange(0, ADMITTED)
        unit = tl.full((ADMITTED,), c.PRIORITY_UNIT, tl.int32)
        set_priorities(priorities, leaves, member, replay, (cursor + new) % replay, unit, new < limit)


def rollout(state: State) -> None:
    """Move the lanes on, and write `fresh`, `rewards`, `tallies` and the replay ring."""
    shape, market = state.shape, state.market
    launch(
        _rollout, (state.tallies.shape[1], len(state.isv)),
        state.isv, state.seed, state.tick, state.windows, market.features, market.steps, state.mean, state.scale,
        state.critic.online16, state.critic.online, state.actor.lagged16, state.actor.lagged, state.bar, state.lanes,
        state.fresh_bar, state.fresh, state.rewards, state.last_value, state.tallies,
        state.replay_bar, state.replay_lane, state.replay_sizes, state.priorities, state.leaves,
        shape.lanes, shape.horizon, shape.replay, INPUTS=state.layout.inputs, WIDTH=state.layout.width,
    )  # fmt: skip
