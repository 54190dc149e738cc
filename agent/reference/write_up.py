"""The rollout's decisions as rewards, tallies and the actor's rows. The critic waits for none of these."""

import numpy as np

from agent import constants as c
from agent.core.records import DECISION, Components, Decision, Fill, Fresh, Reward, Selection, Tallies
from agent.core.state import State
from agent.dataset.steps import Step
from agent.reference.arrays import silent
from agent.reference.direction import describe
from agent.reference.ledger import settle
from agent.reference.orders import fresh_bars, lane_terms, steps_at
from agent.reference.reward import shape_reward


@silent
def write_up(state: State) -> None:
    """Write `fresh`, `rewards` and `tallies`, from `decisions`."""
    isv, decisions, step = (
        state.isv.numpy(),
        state.decisions.flatten(2).numpy(),
        steps_at(state, fresh_bars(state)),
    )
    made = Decision(*decisions.swapaxes(0, 1))
    picked = describe(made.direction, decisions[:, DECISION.e_short : DECISION.e_flat + 1], isv)
    fill = settle(made.exposure, made.target, made.stop, step, lane_terms(isv), np)
    reward = shape_reward(made.direction, made.exposure, made.held, fill, step, isv)
    size = np.where((made.direction != c.HOLD) & (made.target != 0), made.size, -1)
    fresh = Fresh(
        made.seen_position, made.seen_stop, made.direction, size, made.log_prob, made.value, fill.ruined
    )
    components = Components(reward.base, reward.cost, reward.carry, reward.micro, reward.opp_cost)
    state.fresh.flatten(2).numpy()[:] = np.stack(fresh, 1)
    state.rewards.flatten(2).numpy()[:] = np.stack(components, 1)
    state.tallies.zero_().numpy()[:, 0] = np.stack(_tallies(made, picked, fill, reward, step), 1).sum(2)


def _tallies(made: Decision, picked: Selection, fill: Fill, reward: Reward, step: Step) -> Tallies:
    return Tallies(
        share_short=made.direction == c.SHORT,
        share_hold=made.direction == c.HOLD,
        share_long=made.direction == c.LONG,
        share_flat=made.direction == c.FLAT,
        position_changes=abs(fill.target - made.exposure) > c.QUARTER / 2,
        mean_net=fill.net / step.vol,
        q_spread=picked.q_spread,
        q_gap=picked.q_gap,
        mean_conviction=picked.conviction,
        mean_magnitude_conviction=picked.magnitude_conviction,
        clipped_high=reward.clipped > 0,
        clipped_low=reward.clipped < 0,
        hold_clipped_high=reward.hold_clipped > 0,
        hold_clipped_low=reward.hold_clipped < 0,
        abs_micro=abs(reward.micro),
        abs_opp_cost=abs(reward.opp_cost),
        abs_market=np.minimum(abs(step.log_return / step.vol), c.MAX_REWARD),
    )
