"""The Hold reward on its own, and every component through the fused rollout. All to 1e-5."""

from dataclasses import replace
from math import inf, nan

import pytest
import torch

from agent import constants as c
from agent.core.records import COMPONENTS, LANE
from agent.isv import slots as s
from tests.controllers.rows import rows, same_bits
from tests.triton_kernels.stages import run
from tests.triton_kernels.states import (
    FEW,
    alike,
    assert_near,
    favouring,
    fix_policy,
    new_state,
    steady_market,
    tensor,
)

UNUSABLE = (0, nan, inf, -inf, 1e3, 1e-3, -3)  # as an upper cap; negated, as a lower one
FREE = {"fee_bps": 0, "slippage_bps": 0, "shaping_scale": 0.5}
MISSED = 2.020271  # -ln(0.98) / 0.01: what sitting out a fall of 2% is worth


def hold_reward(backend, log_returns, *members, direction=c.HOLD):
    log_return = tensor(backend, [log_returns] * len(members))
    directions = torch.full_like(log_return, direction, dtype=torch.int64)
    isv = rows(*members, device=backend.device)
    return backend.module("reward").hold_opportunity_cost(directions, log_return, log_return * 0 + 0.005, isv)


def test_sitting_out_a_rise_costs_and_a_fall_pays(backend):
    reward = hold_reward(backend, [0.01, -0.0075, 0] * 89, {"shaping_scale": 1}, {"shaping_scale": 0.3})
    assert_near(reward, [[-2, 1.5, 0] * 89, [-0.6, 0.45, 0] * 89])


@pytest.mark.parametrize("direction", [c.SHORT, c.LONG, c.FLAT])
def test_any_other_direction_gets_nothing(backend, direction):
    assert not hold_reward(backend, [0.01, -0.01, 5], {"shaping_scale": 1}, direction=direction).any()


def test_it_saturates_at_each_cap_before_it_is_scaled(backend):
    narrow = {"hold_reward_pos_cap": 2, "hold_reward_neg_cap": -3}
    trade = {"reward_pos_cap": 1, "reward_neg_cap": -1}  # the other pair, which must not matter
    reward = hold_reward(
        backend, [-0.5, 0.5, 0.04], *({"shaping_scale": 0.5} | x for x in ({}, narrow, trade))
    )
    assert_near(reward, [[2.5, -5, -4], [1, -1.5, -1.5], [2.5, -5, -4]])


def test_a_shaping_scale_of_zero_turns_it_off(backend):
    assert not hold_reward(backend, [0.01, -0.01, 5], {"shaping_scale": 0}).any()


def test_unusable_hold_caps_are_bit_identical_to_the_defaults(backend):
    members = [{"hold_reward_pos_cap": x, "hold_reward_neg_cap": -x} for x in UNUSABLE]
    fixed = {"hold_reward_pos_cap": 5, "hold_reward_neg_cap": -10}
    reward = hold_reward(backend, torch.linspace(-0.1, 0.1, 267).tolist(), fixed, *members)
    assert all(same_bits(row, reward[0]) for row in reward)


def rolled(backend, market, *cases, prepare=lambda state: None):
    """A case is (settings, direction, exposure, stop). Returns rewards as [members, horizon, components]."""
    state = new_state(backend, alike(*(FREE | case[0] for case in cases)), replace(FEW, horizon=2), market)
    for member, (_, direction, exposure, stop) in enumerate(cases):
        fix_policy(state, member, favouring(direction))
        state.lanes[member, LANE.exposure], state.lanes[member, LANE.stop] = exposure, stop
    prepare(state)
    run(backend, "rollout", state)
    rewards = state.rewards.cpu()
    assert (rewards == rewards[..., :1]).all()
    return rewards[..., 0].mT


@pytest.fixture(scope="module")
def sites(backend):
    stops = {"stop_loss_vols": 1}
    cases = {
        "flat": ({}, c.HOLD, 0, 0),
        "long": ({}, c.HOLD, 1, 0),
        "short": ({}, c.HOLD, -0.5, 0),
        "stopped": (stops, c.HOLD, 1, -0.01),
        "capped": (stops | {"shaping_scale": 0.1, "reward_neg_cap": -0.5}, c.HOLD, 1, -0.01),
        "trading": ({}, c.LONG, 1, 0),
        "closing": ({}, c.FLAT, 1, 0),
    }
    return dict(zip(cases, rolled(backend, steady_market(move=-0.02), *cases.values()), strict=True))


def test_while_flat_it_lands_in_opp_cost(sites):
    assert (COMPONENTS.micro, COMPONENTS.opp_cost) == (3, 4)
    assert_near(sites["flat"], [0, 0, 0, 0, MISSED / 2])


def test_while_positioned_it_lands_in_micro_whatever_the_side(sites):
    assert_near(sites["long"], [-2, 0, 0, MISSED / 2, 0])
    assert_near(sites["short"][0], [1, 0, 0, MISSED / 2, 0])


def test_when_a_stop_completes_the_trade_it_lands_in_base_alone(sites):
    assert_near(sites["stopped"][0], [-1 + MISSED / 2, 0, 0, 0, 0])
    assert_near(sites["stopped"][1:], [0, 0, 0, 0, MISSED / 2])


def test_it_joins_base_before_the_trade_cap(sites):
    assert_near(sites["capped"][0], [-0.5, 0, 0, 0, 0])  # after the cap, it would give -0.298


def test_other_directions_get_none_of_it(sites):
    assert_near(sites["trading"], [-2, 0, 0, 0, 0])
    assert_near(sites["closing"], 0)


def test_base_cost_and_carry_add_up_to_net_over_volatility(backend):
    # From -0.5 to 1: gross is -0.5 * 0.01 + 1 * 0.02, the cost 0.002 * 1.5 * 1.01, and the carry 0.1 * 0.01.
    costs = {"fee_bps": 15, "slippage_bps": 5, "carry_long": 0.1, "carry_short": 9}
    [rewards] = rolled(backend, steady_market(gap=0.01, move=0.03, years=0.01), (costs, c.LONG, -0.5, 0))
    assert_near(rewards[0], [1.5, -0.303, -0.1, 0, 0])


def test_the_lump_sum_is_charged_once_as_a_trade_ends(backend):
    def hold_for_six_bars(state):
        state.lanes[:, LANE.held] = 6

    cases = [({"lump_sum_rate": rate}, c.FLAT, -0.5, 0) for rate in (0, 0.2, 10)]
    rewards = rolled(backend, steady_market(), *cases, prepare=hold_for_six_bars)
    assert_near(rewards[:, 0].sum(1), [0, -0.3, -10])  # 0.5 * rate * 0.5 * 6, capped
    assert_near(rewards[:, 1:], 0)


def test_unusable_trade_caps_are_bit_identical_to_the_defaults(backend):
    def plant_caps(state):
        state.isv[:, s.REWARD_POS_CAP.index] = tensor(backend, [5, nan, 1e3, 5, 0, -3])
        state.isv[:, s.REWARD_NEG_CAP.index] = tensor(backend, [-10, -10, -10, 0, -inf, 3])

    cases = [({}, direction, 0, 0) for direction in (c.LONG, c.SHORT) for _ in range(3)]
    rewards = rolled(backend, steady_market(move=0.02, vol=0.001), *cases, prepare=plant_caps)
    assert (
        rewards[..., COMPONENTS.base].tolist() == [[5, 5]] * 3 + [[-10, -10]] * 3
    )  # on every bar, not only exits
