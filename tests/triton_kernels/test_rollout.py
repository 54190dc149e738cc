"""The fused rollout, under policies and markets whose outcome can be worked by hand."""

from dataclasses import replace

import pytest
import torch
from scipy import stats

from agent import constants as c
from agent.core.records import ACTOR_BATCH, LANE
from agent.dataset.steps import STEP
from tests.controllers.rows import read
from tests.seed_account import SeedAccount
from tests.triton_kernels.stages import run
from tests.triton_kernels.states import (
    FEW,
    RAGGED,
    SINGLE,
    VARIED,
    alike,
    assert_near,
    favouring,
    fix_policy,
    market_for,
    members_of,
    new_state,
    roughen,
    steady_market,
)

H, L = c.HOLD, c.LONG
UNLIKELY = 1e-4  # the p-value that fails a frequency test; the draws are seeded, so it cannot flake


def tick(backend, state):
    """A tick without the learners. Returns the first lane's directions."""
    run(backend, "rollout", state)
    backend.module("finish").finish_tick(state)
    return state.actor_batch[:, ACTOR_BATCH.direction, :, 0].tolist()


def always(backend, direction, *settings, shape=FEW, **step):
    plain = {"stop_loss_vols": 0, "cooldown_streak": 100, "temperature_start": 1, "hold_floor_gain": 0}
    state = new_state(backend, alike(*(plain | one for one in settings)), shape, steady_market(shape, **step))
    for member in range(len(settings)):
        fix_policy(state, member, favouring(direction))
    return state


def test_slot_435_pauses_every_lane_for_that_many_bars(backend):
    state = always(backend, L, *({"cooldown_bars_remaining": bars} for bars in (0, 3, 7)))
    assert tick(backend, state) == [[L] * 5, [H, H, H, L, L], [H] * 5]
    assert (
        state.actor_batch[:, ACTOR_BATCH.direction] == state.actor_batch[:, ACTOR_BATCH.direction, :, :1]
    ).all()
    assert state.isv[:, 435].tolist() == [0, 0, 2]
    assert tick(backend, state) == [[L] * 5, [L] * 5, [H, H, L, L, L]]
    assert state.isv[:, 435].tolist() == [0, 0, 0]


@pytest.mark.parametrize(("shape", "slot"), [(SINGLE, [1, 2]), (FEW, [0, 0])], ids=["one lane", "many"])
def test_stopped_losses_start_a_cooldown_which_one_lane_keeps_in_slot_435(backend, shape, slot):
    settings = {"stop_loss_vols": 1, "cooldown_streak": 2, "cooldown_bars": 4}
    state = always(backend, L, settings, shape=shape, move=-0.02)
    assert tick(backend, state) == [[L, L, H, H, H]] and state.isv[0, 435] == slot[0]
    assert tick(backend, state) == [[H, L, L, H, H]] and state.isv[0, 435] == slot[1]


def test_the_order_that_trips_a_cooldown_only_closes(backend):
    # Both are up 5 bp at the close. Only the first pays more than that to get out. The gap comes too late.
    limits = {"cooldown_streak": 1, "cooldown_bars": 9, "slippage_bps": 0}
    state = always(backend, L, limits | {"fee_bps": 6}, limits | {"fee_bps": 4}, gap=-0.01, move=-0.01)
    state.lanes[:, LANE.exposure], state.lanes[:, LANE.pnl] = -1, 0.0005
    assert tick(backend, state) == [[L, H, H, H, H], [L] * 5]
    assert_near(state.actor_batch[:, ACTOR_BATCH.seen_position, 1:], [[[0]], [[1]]])
    assert_near(state.lanes[:, LANE.cooldown], [[5], [0]])


def test_hold_drifts_and_is_cut_back_past_the_limit(backend):
    free = {"fee_bps": 0, "slippage_bps": 0}
    state = always(backend, H, free | {"drift_limit": 1.5}, free | {"drift_limit": 3}, move=0.1)
    state.lanes[:, LANE.exposure] = -1
    tick(backend, state)
    # A short of w becomes 1.1 w / (1 - 0.1 w).
    drift = [1, 11 / 9, 121 / 79, 1331 / 669, 14641 / 5359]
    assert_near(-state.replay_lane[:, LANE.exposure, : 5 * 3 : 3], [[*drift[:3], *drift[1:3]], drift])


def test_short_acts_as_flat_when_it_is_not_allowed(backend):
    state = always(backend, c.SHORT, {"allow_short": 1}, {"allow_short": 0})
    state.lanes[:, LANE.exposure] = 0.5
    tick(backend, state)
    assert_near(state.lanes[:, LANE.exposure], [[-1], [0]], atol=1e-3)  # the fee moves it a little
    assert_near(state.actor_batch[:, ACTOR_BATCH.size], [[[2]], [[-1]]])


def test_a_ruined_lane_is_marked_and_moves(backend):
    state = always(backend, c.SHORT, {}, move=1.5)
    tick(backend, state)
    assert state.actor_batch[:, ACTOR_BATCH.ruined].all() and (state.bar < 0).all()
    assert state.lanes.isfinite().all() and not state.lanes[:, LANE.exposure].any()


def test_directions_and_sizes_are_drawn_with_their_probabilities(backend):
    state = new_state(backend, members_of(*[{"hold_floor_gain": 0, "cooldown_bars": 0}] * 2))
    for member in range(2):
        fix_policy(state, member, ({-2: 0.5, 2: 0.5}, 0, {-4: 0.7, 4: 0.3}, -0.4), sizes=(0.2, 0.3, 0.5))
    tick(backend, state)
    directions, sizes, log_probs = (
        state.actor_batch[:, plane].cpu()
        for plane in (ACTOR_BATCH.direction, ACTOR_BATCH.size, ACTOR_BATCH.log_prob)
    )
    assert ((sizes < 0) == (directions == H)).all() and not directions[0].equal(directions[1])
    for drawn, odds in ((directions.flatten(), (0.35, 0.35, 0.3)), (sizes[sizes >= 0], (0.2, 0.3, 0.5))):
        expected = [len(drawn) * p for p in odds]
        assert stats.chisquare(drawn.long().bincount().tolist(), expected).pvalue > UNLIKELY
    # The bias may be read as float16, which holds these logarithms to 5e-4.
    assert_near(
        log_probs[sizes >= 0].exp(), torch.tensor([0.2, 0.3, 0.5])[sizes[sizes >= 0].long()], atol=1e-3
    )


def test_lanes_stay_in_the_training_window_and_move_at_their_rate(backend):
    members = members_of({"lane_bars": 1e9}, {"lane_bars": 4}, {})
    state = new_state(backend, members, replace(RAGGED, horizon=2))
    tick(backend, state)
    first = state.start_bar.cpu().clone()
    tick(backend, state)
    moved = state.start_bar.cpu() != first + 2
    assert moved[0].equal(first[0] + 4 >= members[0].windows[0].train.stop)
    assert stats.binomtest(int(moved[1].sum()), 67, 0.5).pvalue > UNLIKELY
    assert stats.kstest(first[0], stats.uniform(32, 700 - 2 - 32).cdf).pvalue > UNLIKELY
    for bars, member in zip(state.replay_bar[:, : 4 * 67], members, strict=True):
        assert member.windows[0].train.start <= bars.min() and bars.max() + 1 < member.windows[0].train.stop


def test_each_lane_earns_what_the_float64_account_would_on_its_orders(backend):
    settings = VARIED[1] | {"max_exposure": 1, "kelly_warmup_floor": 1, "kelly_min_trades": 1e6}
    [member] = members_of(settings | {"shaping_scale": 0, "reward_pos_cap": 50, "hold_floor_gain": 0})
    state = roughen(new_state(backend, [member]))
    tick(backend, state)
    actor_batch, rewards, steps = (
        state.actor_batch[0].cpu(),
        state.rewards[0].sum(0).cpu(),
        market_for(RAGGED).steps,
    )
    for lane, first in enumerate(state.start_bar[0].tolist()):
        account = SeedAccount(member.isv)
        for bar, step in enumerate(steps[first : first + 5]):
            position, stop, direction, size = actor_batch[: ACTOR_BATCH.size + 1, bar, lane].tolist()
            assert (position, abs(position), stop) == account.inputs(step[STEP.vol])
            assert direction == H or not account.cooldown
            account.decide(int(direction), int(size), 0.0, step[STEP.vol])
            assert_near(rewards[bar, lane], account.settle(step).net / step[STEP.vol])
        assert_near(state.lanes[0, LANE.streak :, lane], (account.streak, account.cooldown))
    assert state.lanes[0, LANE.cooldown].any() and actor_batch[ACTOR_BATCH.seen_stop].any()


def test_action_shares_average_over_about_1000_steps(backend):
    state = always(backend, L, {"signal_alpha": 0.5}, shape=SINGLE)
    tick(backend, state)
    kept = 0.25 * 0.999**5
    assert_near(
        [read(state.isv, f"share_{x}")[0] for x in ("short", "hold", "long")], [kept, kept, 1 - 3 * kept]
    )
    assert read(state.isv, "position_changes") == pytest.approx([0.2])  # repeating Long changes nothing


def test_two_half_rollouts_equal_one_whole(twin):
    greedy = {"temperature_start": 0, "lane_bars": 1e9, "stop_loss_vols": 1.5, "cooldown_streak": 2}
    ends = []
    for horizon in (3, 6):
        state = new_state(twin, members_of(greedy), replace(RAGGED, horizon=horizon))
        roughen(state).actor.lagged[:, -c.ACTOR_WIDTH + 2 :: 3] += 50  # always full size
        state.bar[:] = 40 + 9 * torch.arange(67)
        for _ in range(6 // horizon):
            tick(twin, state)
        ends.append((state.lanes, state.replay_lane, state.replay_bar))
    torch.testing.assert_close(*ends, atol=0, rtol=0)
