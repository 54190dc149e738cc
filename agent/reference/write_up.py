"""The rollout's decisions as rewards, tallies and the actor's rows. The critic waits for none of these."""

import torch

from agent import constants as c
from agent.core.records import DECISION, Components, Decision, Fill, Fresh, Reward, Selection, Tallies
from agent.core.state import State
from agent.data.steps import Step
from agent.reference.direction import describe
from agent.reference.ledger import settle
from agent.reference.orders import fresh_bars, lane_terms, steps_at
from agent.reference.reward import shape_reward


def write_up(state: State) -> None:
    """Write `fresh`, `rewards` and `tallies`, from `decisions`."""
    isv, decisions, step = state.isv, state.decisions.flatten(2), steps_at(state, fresh_bars(state))
    made = Decision(*decisions.unbind(1))
    picked = describe(made.direction, decisions[:, DECISION.e_short : DECISION.e_flat + 1], isv)
    fill = settle(made.exposure, made.target, made.stop, step, lane_terms(isv), torch)
    reward = shape_reward(made.direction, made.exposure, made.held, fill, step, isv)
    size = torch.where((made.direction != c.HOLD) & (made.target != 0), made.size, -1)
    fresh = Fresh(
        made.seen_position, made.seen_stop, made.direction, size, made.log_prob, made.value, fill.ruined
    )
    components = Components(reward.base, reward.cost, reward.carry, reward.micro, reward.opp_cost)
    state.fresh.flatten(2).copy_(torch.stack(fresh, 1))
    state.rewards.flatten(2).copy_(torch.stack(components, 1))
    state.tallies.zero_()[:, 0] = torch.stack(_tallies(made, picked, fill, reward, step), 1).sum(2)


def _tallies(made: Decision, picked: Selection, fill: Fill, reward: Reward, step: Step) -> Tallies:
    return Tallies(
        share_short=made.direction == c.SHORT,
        share_hold=made.direction == c.HOLD,
        share_long=made.direction == c.LONG,
        share_flat=made.direction == c.FLAT,
        position_changes=(fill.target - made.exposure).abs() > c.QUARTER / 2,
        mean_net=fill.net / step.vol,
        q_spread=picked.q_spread,
        q_gap=picked.q_gap,
        mean_conviction=picked.conviction,
        mean_magnitude_conviction=picked.magnitude_conviction,
        clipped_high=reward.clipped > 0,
        clipped_low=reward.clipped < 0,
        hold_clipped_high=reward.hold_clipped > 0,
        hold_clipped_low=reward.hold_clipped < 0,
        abs_micro=reward.micro.abs(),
        abs_opp_cost=reward.opp_cost.abs(),
        abs_market=(step.log_return / step.vol).abs().clamp_max(c.MAX_REWARD),
    )
