"""The evaluated account: Kelly's cap by hand, and the fused evaluation against the scalar `SeedAccount`."""

from dataclasses import fields, replace
from math import log

import numpy as np
import pytest
import torch
from agent.reference.trader import Trader
from pytest import approx

from agent import constants as c
from agent.backend import choose
from agent.core.layout import Layout, unpack
from agent.core.market import Market
from agent.dataset.steps import STEP
from agent.isv.bootstrap import starting_row
from agent.ledger.flags import COOLING, KELLY_BOUND, RUINED, STOPPED, WAITED, WARMING_UP, Track
from tests.seed_account import SeedAccount
from tests.triton_kernels.runs import devices, member_tracks
from tests.triton_kernels.states import (
    RAGGED,
    SINGLE,
    VARIED,
    assert_near,
    favouring,
    fix_policy,
    fixed_policies,
    interpreted,
    market_for,
    members_of,
    new_state,
    policies_of,
    roughen,
    steady_market,
    step_row,
    with_window,
)

FREE = {"fee_bps": 0, "slippage_bps": 0}


def after_trades(moves, **settings):
    """An account that has opened and closed a long over each of these moves, at a volatility of 0.01."""
    kelly = {"max_exposure": 10, "kelly_min_trades": 4, "kelly_alpha": 1e-4, "kelly_fraction": 0.25}
    account = SeedAccount(starting_row(FREE | kelly | settings))
    for move in moves:
        account.decide(c.LONG, 2, 0.0, 0.01)
        account.settle(step_row(move=move))
        account.decide(c.FLAT, 2, 0.0, 0.01)
        account.settle(step_row())
    return account


def test_until_there_are_enough_trades_the_cap_rests_on_conviction():
    account = after_trades([-0.01] * 3, kelly_warmup_floor=0.4)
    assert [account.kelly_cap(conviction, 0.01) for conviction in (0, 0.5, 1)] == approx([4, 7, 10])


def long_while_the_first_feature_is_on(twin, *settings):
    policies = fixed_policies(twin, (0, 0, {0: 1, 8: 1e-9}, 4), *settings)
    w1, w2, w3, *_ = unpack(torch.from_numpy(policies.critic), Layout(policies.mean.shape[1], 64).critic)
    w1[:], w2[:], policies.mean[:], policies.scale[:] = 0, 0, 0, 1
    w1[:, 0, 0], w2[:, 0, 0], w3[:, 0, c.LONG * c.PADDED_ATOMS + 45] = 1, 1, 100  # atom 45 is a return of 8
    return policies


def test_kelly_s_cap_matches_the_formula_between_its_limits(twin, backend):
    # Four trades lose 1, win 2, lose 1 and win 2 volatilities, too little to compound. The fifth opens at a
    # volatility of 0.02. Evenly weighted, Kelly risks 1/2 - 1/4 of equity on a loss of one volatility, which
    # is an exposure of 12.5. With each trade counting twice the one before, it risks 2/3 - 1/6.
    market = steady_market(vol=1e-5)
    market.features[:, 0] = np.arange(1000) % 2 == 0
    market.steps[:8:2, STEP.move], market.steps[8, STEP.vol] = (-1e-5, 2e-5, -1e-5, 2e-5), 0.02
    kelly = FREE | {"max_exposure": 10, "kelly_min_trades": 4, "kelly_alpha": 1e-4, "kelly_fraction": 0.25}
    changes = [{"kelly_alpha": 0.5}, *({"kelly_fraction": share} for share in (0.25, 0.6, 1, 0.1))]
    policies = long_while_the_first_feature_is_on(twin, *(kelly | change for change in changes))
    tracks = member_tracks(market, policies, [range(9)] * 5, backend, close=False)
    assert [track.target[-1] for track in tracks] == approx([6.25, 3.125, 7.5, 10, 2.5], rel=1e-3)
    assert [track.flags[-1] for track in tracks] == [KELLY_BOUND] * 3 + [0, KELLY_BOUND]


def test_a_record_with_no_wins_or_no_losses_is_safe():
    assert after_trades([-0.01] * 4).kelly_cap(1.0, 0.01) == 2.5
    assert after_trades([0.01] * 4).kelly_cap(0.0, 0.01) == 10
    assert after_trades([0.01] * 4).kelly_cap(0.0, 50.0) == approx(0.25 / (c.EPS_PNL * 50))


def test_the_kelly_warm_up_is_bit_identical_with_the_floor_on_and_off(twin, backend):
    # Long leads by 0.4 at a conviction of a third. A gain of 2 lifts Hold by 0.357, and one of 3 tips it.
    floor = {"q_scale": 0.4 / log(3), "hold_floor_steepness": 10, "hold_floor_threshold": 0.9}
    settings = [floor | {"hold_floor_gain": gain, "kelly_warmup_floor": 0.4} for gain in (0, 2, 3)]
    policies = fixed_policies(twin, (0, 0, 0.4, 0), *settings)
    off, on, tipped = member_tracks(steady_market(), policies, [range(40, 46)] * 3, backend)
    assert off.target == approx([0.6] * 4 + [0, 0]) and (off.flags[:4] == KELLY_BOUND | WARMING_UP).all()
    assert on.target.tobytes() == off.target.tobytes() and (tipped.direction[:4] == c.HOLD).all()
    assert on.conviction.tobytes() == off.conviction.tobytes() == tipped.conviction.tobytes()


def test_a_window_starts_flat_and_pays_to_close(twin, backend):
    policies = fixed_policies(
        twin, favouring(c.LONG), {"fee_bps": 10, "slippage_bps": 0, "kelly_warmup_floor": 1}
    )
    [track] = member_tracks(steady_market(), policies, [range(40, 43)], backend)
    assert track.target.tolist() == [1, 0, 0] and track.equity == approx([1, 0.999, 0.998], abs=1e-12)
    [track] = member_tracks(steady_market(), policies, [range(40, 43)], backend, close=False)
    assert track.target.tolist() == [1, 1, 1] and track.net[-1] == 0


def test_an_account_that_reaches_zero_stays_there(twin, backend):
    policies = fixed_policies(twin, favouring(c.SHORT), {"max_exposure": 5})
    [track] = member_tracks(steady_market(move=0.3), policies, [range(40, 46)], backend)
    assert track.equity.tolist() == [1, 0, 0, 0, 0, 0] and not track.target[1:].any()
    assert (track.flags & RUINED).all()


def bar_by_bar(market, policies, member, window):
    trader, rows = Trader(policies, member), []
    for bar in window:
        exposure, vol = trader.account.exposure, market.steps[bar, STEP.vol]
        [(direction, size, conviction)] = trader.choices(market.features[[bar]], trader.account.inputs(vol))
        order = trader.account.decide(direction, size, conviction, vol)
        *money, flags = trader.account.settle(market.steps[bar]) if bar < window[-1] else (0, 0, 0, 0)
        rows.append((exposure, order.target, *money, conviction, order.direction, order.flags | flags))
    return Track(*np.array(rows).T)


def eventful(track):
    flags = np.bitwise_or.reduce(track.flags.astype(int)) & ~WAITED
    return flags == STOPPED | COOLING | KELLY_BOUND | WARMING_UP and (track.flags == KELLY_BOUND).any()


@pytest.mark.parametrize("shape", [RAGGED, SINGLE], ids=["ragged", "single"])
def test_the_fused_evaluation_matches_the_scalar_account(twin, backend, shape):
    busy = {"stop_loss_vols": 0.5, "hold_floor_gain": 0, "kelly_min_trades": 2, "cooldown_bars": 2}
    market, members = market_for(shape), members_of(VARIED[0], VARIED[1] | busy, VARIED[2])
    policies = policies_of(roughen(new_state(twin, members, shape)))
    windows = [range(100, 700), range(400, 1000), range(900, 1000)]
    if interpreted(backend):
        spans = (range(start, start + 20) for start in range(40, 980, 10))
        short = next(span for span in spans if eventful(bar_by_bar(market, policies, 1, span)))
        windows = [range(700, 703), short, range(990, 1000)]
    tracks = member_tracks(market, policies, windows, backend, close=False)
    for member, track in enumerate(tracks):
        expected = bar_by_bar(market, policies, member, windows[member])
        for name in (field.name for field in fields(Track)):
            assert getattr(track, name) == approx(getattr(expected, name), abs=1e-10), name  # all in float64
    assert eventful(tracks[1])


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
    tracks = [bar_by_bar(market_for(RAGGED), policies, 0, bars) for bars in lanes]
    expected = [[len(track) - 1, track.net.sum(), (track.net**2).sum()] for track in tracks]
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
