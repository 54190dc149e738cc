"""The rollout's decisions as rewards, tallies and the actor's rows. The critic waits for none of these."""

from numpy import float64

from agent import constants as c
from agent.core.records import TRAJECTORY, ActorSample, Components, Tallies
from agent.core.state import TrainingState
from agent.jit import in_place
from agent.ledger.flows import settle
from agent.reference import simd
from agent.reference.direction import by_direction, describe
from agent.reference.forward import markets_of
from agent.reference.launch import Array, Launches, by_name, each_member, stage, store
from agent.reference.orders import lane_terms, step_at
from agent.reference.places import bar_of_step
from agent.reference.reward import shape_reward

_AHEAD = 4  # steps, which take as long as a bar takes to come from memory


@in_place
def _score_rollout(
    slots: Array,
    table: Array,
    start_bar: Array,
    trajectory: Array,
    actor_batch: Array,
    rewards: Array,
    sums: Array,
) -> None:
    isv = slots[0]
    terms, e_dir = lane_terms(isv), trajectory[TRAJECTORY.e_short :]
    for tile in range(len(sums)):
        for plane in range(sums.shape[1]):
            sums[tile, plane] = 0
    for k in range(trajectory.shape[1]):
        simd.prefetch(table, bar_of_step(min(k + _AHEAD, trajectory.shape[1] - 1), start_bar, isv))
        direction, step = (
            int(trajectory[TRAJECTORY.direction, k]),
            step_at(table, bar_of_step(k, start_bar, isv)),
        )
        exposure = float64(trajectory[TRAJECTORY.exposure, k])
        target = float64(trajectory[TRAJECTORY.target, k])
        fill = settle(exposure, target, float64(trajectory[TRAJECTORY.stop, k]), step, terms)
        reward = shape_reward(direction, exposure, float64(trajectory[TRAJECTORY.held, k]), fill, step, isv)
        store(rewards, k, Components(reward.base, reward.cost, reward.carry, reward.micro, reward.opp_cost))
        for_actor = ActorSample(
            seen_position=float64(trajectory[TRAJECTORY.seen_position, k]),
            seen_stop=float64(trajectory[TRAJECTORY.seen_stop, k]),
            direction=float64(direction),
            size=trajectory[TRAJECTORY.size, k] if direction != c.HOLD and target != 0 else -1.0,
            log_prob=float64(trajectory[TRAJECTORY.log_prob, k]),
            value=float64(trajectory[TRAJECTORY.value, k]),
            ruined=float64(fill.ruined),
        )
        store(actor_batch, k, for_actor)

        selection = describe(direction, by_direction(e_dir, k), isv)
        tallies = Tallies(
            share_short=float64(direction == c.SHORT),
            share_hold=float64(direction == c.HOLD),
            share_long=float64(direction == c.LONG),
            share_flat=float64(direction == c.FLAT),
            position_changes=float64(abs(fill.target - exposure) > c.QUARTER / 2),
            mean_net=fill.net / step.vol,
            q_spread=selection.q_spread,
            q_gap=selection.q_gap,
            mean_conviction=selection.conviction,
            mean_magnitude_conviction=selection.magnitude_conviction,
            clipped_high=float64(reward.clipped > 0),
            clipped_low=float64(reward.clipped < 0),
            hold_clipped_high=float64(reward.hold_clipped > 0),
            hold_clipped_low=float64(reward.hold_clipped < 0),
            abs_micro=abs(reward.micro),
            abs_opp_cost=abs(reward.opp_cost),
            abs_market=min(abs(step.log_return / step.vol), c.MAX_REWARD),
        )
        for plane in range(len(tallies)):
            sums[k // c.STEP_TILE, plane] += tallies[plane]


@stage
def score_rollout(state: TrainingState) -> Launches:
    """Write `actor_batch`, `rewards` and `tallies`, from `trajectory`."""
    by_step = (planes.flatten(2) for planes in (state.trajectory, state.actor_batch, state.rewards))
    steps = [market.steps for market in markets_of(state)]
    yield each_member(_score_rollout, by_name(state.isv), steps, state.start_bar, *by_step, state.tallies)
