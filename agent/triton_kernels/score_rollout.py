"""The rollout's decisions as rewards, tallies and the actor's rows. The critic waits for none of these."""

import triton
import triton.language as tl

from agent.core.records import ActorSample, Components, Fill, Reward, Selection, Tallies, TrajectoryStep
from agent.core.state import TrainingState
from agent.dataset.steps import Step
from agent.triton_kernels.columns import load_planes, stack, store_planes
from agent.triton_kernels.direction import choose
from agent.triton_kernels.launch import Pointer, Value, launch, this_member, this_tile
from agent.triton_kernels.ledger import settle
from agent.triton_kernels.orders import interval_of, lane_terms, own_steps, step_at
from agent.triton_kernels.reward import shape_reward
from agent.triton_kernels.tables import ACTOR_BATCH, COMPONENTS, TALLIES, TRAJECTORY, c


@triton.jit
def _tallies(made: TrajectoryStep, picked: Selection, fill: Fill, reward: Reward, step: Step) -> Tallies:
    return Tallies(
        share_short=made.direction == c.SHORT,
        share_hold=made.direction == c.HOLD,
        share_long=made.direction == c.LONG,
        share_flat=made.direction == c.FLAT,
        position_changes=tl.abs(fill.target - made.exposure) > c.QUARTER / 2,
        mean_net=fill.net / step.vol,
        q_spread=picked.q_spread,
        q_gap=picked.q_gap,
        mean_conviction=picked.conviction,
        mean_magnitude_conviction=picked.magnitude_conviction,
        clipped_high=reward.clipped > 0,
        clipped_low=reward.clipped < 0,
        hold_clipped_high=reward.hold_clipped > 0,
        hold_clipped_low=reward.hold_clipped < 0,
        abs_micro=tl.abs(reward.micro),
        abs_opp_cost=tl.abs(reward.opp_cost),
        abs_market=tl.minimum(tl.abs(step.log_return / step.vol), c.MAX_REWARD),
    )


@triton.jit(do_not_specialize=["lanes", "count"])
def _score_rollout(
    isv: Pointer,
    row_offsets: Pointer,
    steps: Pointer,
    trajectory: Pointer,
    start_bar: Pointer,
    actor_batch: Pointer,
    rewards: Pointer,
    tallies: Pointer,
    lanes: Value,
    count: Value,
) -> None:
    member, isv = this_member(isv)
    real, row = this_tile(c.STEP_TILE) < count, tl.minimum(this_tile(c.STEP_TILE), count - 1)
    made = TrajectoryStep(
        *load_planes(trajectory + member * TRAJECTORY.PLANES * count + row, count, TRAJECTORY.PLANES)
    )
    bar = tl.load(start_bar + member * lanes + row % lanes) + row // lanes * interval_of(isv)
    step = step_at(own_steps(steps, row_offsets, member), bar)
    fill = settle(made.exposure, made.target, made.stop, step, lane_terms(isv))
    reward = shape_reward(made.direction, made.exposure, made.held, fill, step, isv)

    size = tl.where((made.direction != c.HOLD) & (made.target != 0), made.size, -1.0)
    planes = ActorSample(
        made.seen_position, made.seen_stop, made.direction, size, made.log_prob, made.value, fill.ruined
    )
    store_planes(actor_batch + member * ACTOR_BATCH.PLANES * count + row, count, planes)
    components = Components(reward.base, reward.cost, reward.carry, reward.micro, reward.opp_cost)
    store_planes(rewards + member * COMPONENTS.PLANES * count + row, count, components)

    e_dir, slot = (made.e_short, made.e_hold, made.e_long, made.e_flat), tl.arange(0, 32)
    values = stack(_tallies(made, choose(e_dir, e_dir, 0.0, real, isv), fill, reward, step), 32)
    tallies += (member * tl.num_programs(0) + tl.program_id(0)) * TALLIES.PLANES
    tl.store(tallies + slot, tl.sum(tl.where(real[:, None], values, 0.0), 0), mask=slot < TALLIES.PLANES)


def score_rollout(state: TrainingState) -> None:
    """Write `actor_batch`, `rewards` and `tallies`, from `trajectory`."""
    launch(
        _score_rollout,
        (state.tallies.shape[1], len(state.isv)),
        state.isv,
        state.row_offsets,
        state.market.steps,
        state.trajectory,
        state.start_bar,
        state.actor_batch,
        state.rewards,
        state.tallies,
        state.shape.lanes,
        state.shape.steps_per_tick,
    )
