"""The discrete policy as a model, against PyTorch's networks; and training's validation against the same."""

from dataclasses import replace
from math import log

import numpy as np
import pytest
import torch
from pytest import approx

from agent import constants as c
from agent.backend import choose
from agent.core.layout import Layout, unpack
from agent.core.market import Market
from agent.dataset.costs import Costs
from agent.dataset.steps import STEP
from agent.dataset.window import Window
from agent.forecast.ensemble import Schedule
from agent.forecast.policy import EnsembleMember, Policy
from agent.isv import slots as s
from agent.ledger.flags import COOLING, KELLY_BOUND, STOPPED, WARMING_UP
from tests.evaluation.scripted import HOUR, costing, data_of
from tests.seed_account import SeedAccount
from tests.triton_kernels.runs import devices
from tests.triton_kernels.states import (
    RAGGED,
    SINGLE,
    VARIED,
    assert_near,
    favouring,
    fix_policy,
    fixed_policies,
    gapped_bars,
    interpreted,
    market_for,
    members_of,
    new_state,
    policies_of,
    roughen,
    steady_market,
    with_window,
)

FREE = {"fee_bps": 0, "slippage_bps": 0}


def torch_choice(policies, member, features, account):
    """Direction, size and conviction, from the definitions."""
    own = {name: torch.tensor(array[member]).double() for name, array in policies.arrays().items()}
    layout, isv = Layout.of(len(features), len(own["critic"])), own["isv"]
    x = torch.zeros(layout.inputs, dtype=torch.float64)
    x[: len(features)] = ((torch.tensor(features) - own["mean"]) * own["scale"]).clamp(-5, 5)
    x[-3:] = torch.tensor(account)
    w1, w2, w3, b1, b2, b3 = unpack(own["critic"], layout.critic)
    atoms = -10 + 0.4 * torch.arange(51, dtype=torch.float64)
    values = (((x @ w1 + b1).relu() @ w2 + b2).relu() @ w3 + b3).view(4, 64)[:, :51].softmax(1) @ atoms
    soft = torch.distributions.Categorical(logits=values / isv[s.Q_SCALE.index])
    unsure = soft.entropy() / log(4) - isv[s.HOLD_FLOOR_THRESHOLD.index]
    lift = isv[s.HOLD_FLOOR_GAIN.index] * (isv[s.HOLD_FLOOR_STEEPNESS.index] * unsure).sigmoid()
    direction = int((values + lift * isv[s.Q_SCALE.index] * torch.eye(4).double()[c.HOLD]).argmax())
    w1, w2, b1, b2 = unpack(own["actor"], layout.actor)
    sizes = ((x @ w1 + b1).relu() @ w2 + b2[:8])[:6].view(2, 3)[int(direction != c.SHORT)]
    return direction, int(sizes.argmax()), float(4 * soft.probs.max() - 1) / 3


def bar_by_bar(market, policies, member, rows):
    """For each row: the target, the conviction, the direction, the flags and the net return."""
    seed, found = SeedAccount(policies.isv[member]), []
    for row in rows:
        vol = market.steps[row, STEP.vol]
        direction, size, conviction = torch_choice(policies, member, market.features[row], seed.inputs(vol))
        order = seed.decide(direction, size, conviction, vol)
        net, _, _, flags = seed.settle(market.steps[row]) if row < rows[-1] else (0, 0, 0, 0)
        found.append((order.target, conviction, order.direction, order.flags | flags, net))
    return np.array(found).T


def forecast_of(policies, member, data, span, schedule=()):
    isv = policies.isv[member]
    costs = Costs(*(float(isv[slot.index]) for slot in s.COST_SLOTS))
    members = [EnsembleMember(0, 1.0, Schedule(*schedule))]
    policy = Policy(policies.take([member]), members, costs, float(isv[s.MAX_EXPOSURE.index]))
    return policy.forecast(Window.of(data.dataset, span), data.features)[0]


@pytest.mark.parametrize("shape", [RAGGED, SINGLE], ids=["narrow", "wide"])
def test_the_compiled_loop_decides_as_the_networks_do_a_bar_at_a_time(twin, shape):
    busy = {"stop_loss_vols": 0.5, "hold_floor_gain": 0, "kelly_min_trades": 2, "cooldown_bars": 2}
    policies = policies_of(
        roughen(new_state(twin, members_of(VARIED[0], VARIED[1] | busy, VARIED[2]), shape))
    )
    data, _ = data_of(gapped_bars(extra=41 * (shape == SINGLE)), costing(0))
    for member, span in enumerate([range(100, 200), range(400, 900), range(950, 1000)]):
        forecast = forecast_of(policies, member, data, span)
        target, conviction, direction, flags, _ = bar_by_bar(data.market, policies, member, span)
        assert forecast.position[:, 0] * policies.isv[member, s.MAX_EXPOSURE.index] == approx(
            target, abs=1e-10
        )
        assert forecast.conviction[:, 0] == approx(conviction, abs=1e-10)  # all in float64
        assert (forecast.holding[:, 0] == (direction == c.HOLD)).all()
        assert (forecast.flags[:, 0] == flags.astype(int) & ~STOPPED).all()
        if member == 1:
            assert np.bitwise_or.reduce(flags.astype(int)) == STOPPED | COOLING | KELLY_BOUND | WARMING_UP


def test_the_kelly_warm_up_is_bit_identical_with_the_floor_on_and_off(twin):
    # Long leads by 0.4 at a conviction of a third. A gain of 2 lifts Hold by 0.357, and one of 3 tips it.
    floor = {"q_scale": 0.4 / log(3), "hold_floor_steepness": 10, "hold_floor_threshold": 0.9}
    settings = [floor | {"hold_floor_gain": gain, "kelly_warmup_floor": 0.4} for gain in (0, 2, 3)]
    policies, (data, _) = fixed_policies(twin, (0, 0, 0.4, 0), *settings), data_of(gapped_bars(), costing(0))
    off, on, tipped = (forecast_of(policies, member, data, range(40, 44)) for member in range(3))
    assert off.position[:, 0] == approx([0.6] * 4) and (off.flags == KELLY_BOUND | WARMING_UP).all()
    assert on.position.tobytes() == off.position.tobytes() and tipped.holding.all()
    assert on.conviction.tobytes() == off.conviction.tobytes() == tipped.conviction.tobytes()


def test_it_decides_on_its_schedule_and_again_while_its_order_cannot_fill(twin):
    bars = replace(gapped_bars(), time=HOUR * np.arange(1000))
    bars.volume[[105, 106]] = 0
    data, _ = data_of(bars, costing(0, {"data.trust": "wild_price"}))
    forecast = forecast_of(fixed_policies(twin, favouring(c.LONG), {}), 0, data, range(98, 114), [4 * HOUR])
    assert (98 + np.flatnonzero(~forecast.holding)).tolist() == [100, 104, 105, 106, 108, 112]


def test_validation_scores_what_the_scalar_account_earns_at_a_cap_of_one(twin, backend):
    at_cap_one = {"max_exposure": 1, "kelly_warmup_floor": 1, "kelly_min_trades": 1e6, "hold_floor_gain": 0}
    [member] = members_of(VARIED[1] | at_cap_one)
    # Each lane starts flat on the bar where the last one's final step ends.
    lanes = [range(708, 716)] if interpreted(backend) else [range(708, 837), range(836, 856)]
    member = with_window(member, validation=range(708, lanes[-1].stop))
    state = roughen(new_state(backend, [member]))
    backend.module("validate").validate(state)

    source = roughen(new_state(twin, [member]))
    policies = replace(policies_of(source), critic=source.critic.lagged.numpy())
    nets = [bar_by_bar(market_for(RAGGED), policies, 0, bars)[-1] for bars in lanes]
    expected = [[len(net) - 1, net.sum(), (net**2).sum()] for net in nets]
    assert state.validation_sums[0, :, : len(lanes)].T.cpu().numpy() == approx(np.array(expected), abs=1e-6)
    assert not state.validation_sums[0, :, len(lanes) :].any()


@devices
def test_a_long_validation_window_is_sampled_evenly(device):
    # 512 lanes of 128 bars, 200 apart. A long earns 1% on each bar that they should cover, and 50% elsewhere.
    backend, count = choose(device), 512 * 200 + 1
    source, moves = steady_market(), np.where(np.arange(count) % 200 < 128, 0.01, 0.5)
    market = Market(
        np.resize(source.features, (count, source.features.shape[1])),
        np.resize(source.steps, (count, len(STEP))),
        (0, count),
        np.arange(count),
    )
    market.steps[:, STEP.move] = moves
    [member] = members_of(FREE)
    state = new_state(backend, [with_window(member, validation=range(count))], market=market)
    fix_policy(state, 0, favouring(c.LONG))
    backend.module("validate").validate(state)
    assert_near(state.validation_sums[0], [[128], [1.28], [0.0128]])
