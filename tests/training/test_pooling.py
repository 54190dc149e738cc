"""Members on several markets, instruments and intervals."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest import approx
from scipy import stats

from agent import constants as c
from agent.backend import choose
from agent.core.device_market import device_bytes
from agent.core.records import ACTOR_BATCH, COMPONENTS, LANE, TRANSITION
from agent.dataset.folds import Fold
from agent.dataset.steps import STEP
from agent.errors import SettingsError
from agent.training import population as population_module
from agent.training import snapshots
from agent.training import trainer as trainer_module
from tests.triton_kernels.runs import assert_same_members, devices, finish, population
from tests.triton_kernels.stages import run
from tests.triton_kernels.states import (
    FEW,
    POOLED,
    RAGGED,
    alike,
    assert_near,
    favouring,
    fix_policy,
    market_for,
    members_of,
    new_state,
    steady_market,
    universe,
    with_window,
)

FREE = {"fee_bps": 0, "slippage_bps": 0, "shaping_scale": 0}
MARKETS, MEMBERS = universe(market_for(RAGGED))
NONE = range(0)


def test_lanes_land_evenly_on_all_windows_and_go_flat_in_another_instrument(backend):
    market = replace(steady_market(), starts=(0, 100, 200, 1000))
    windows = tuple(Fold(rows, NONE, NONE) for rows in (range(10, 34), range(100, 104), range(200, 264)))
    members = [
        replace(x, windows=windows)
        for x in alike(*(FREE | {"interval": 2, "lane_bars": n} for n in (1, 1e9)))
    ]
    state = new_state(backend, members, replace(RAGGED, horizon=2), market)
    for member in range(2):
        fix_policy(state, member, favouring(c.HOLD))
    # The last place of the first window, one past it, and a ruined lane in the third.
    state.bar[0], state.bar[1] = 20, torch.tensor([29, 30, -1 - 210]).repeat(23)[:67]
    state.lanes[:, LANE.exposure], state.lanes[:, LANE.streak], before = 1, 3, state.bar.cpu().clone()
    run(backend, "rollout", state)

    first = state.start_bar.cpu()
    assert set(first.flatten().tolist()) <= {*range(10, 30), *range(200, 260)}
    assert (
        stats.kstest(
            torch.where(first[0] < 100, first[0] - 10, first[0] - 180), stats.uniform(0, 80).cdf
        ).pvalue
        > 1e-4
    )
    assert (first == before)[1].equal(before[1] == 29) and state.bar.cpu().equal(first + 4)
    assert_near(state.lanes[:, LANE.exposure], (first >= 200) == (before < 0))
    assert_near(state.lanes[:, LANE.streak], 3)


def test_a_step_is_k_bars_in_root_k_volatilities_with_the_stop_of_one_bar(backend):
    # The price falls 1% a bar, so 3.94% a step. Stops lie 3% and 5% away, whatever the interval.
    settings = [FREE | {"interval": 4, "stop_loss_vols": vols} for vols in (3, 5)]
    state = new_state(
        backend, alike(*settings), replace(FEW, horizon=2), steady_market(move=-0.01, high=0.001)
    )
    for member in range(2):
        fix_policy(state, member, favouring(c.LONG))
    run(backend, "rollout", state)
    assert_near(state.rewards[:, COMPONENTS.base, 0], [[-0.03 / 0.02], [(0.99**4 - 1) / 0.02]])
    assert_near(state.actor_batch[:, ACTOR_BATCH.seen_stop, 1], [[0], [0.25]])  # 1.1% of 5% is left


def test_the_critic_looks_one_whole_step_ahead(backend):
    # A new long's stop is one volatility away. Only the close four bars on sees that as two.
    market = steady_market(high=0.001)
    market.steps[104, STEP.vol] = 0.005
    state = new_state(backend, alike({"interval": 4, "stop_loss_vols": 1}), replace(FEW, batch=3), market)
    state.replay_bar[:] = 100
    assert_near(run(backend, "look_ahead", state).transitions[0, TRANSITION.next_stop, c.LONG], 2)


def test_the_scaler_covers_every_training_window_and_silences_masked_columns(twin):
    state = new_state(twin, MEMBERS, POOLED, MARKETS)
    for member, market in enumerate(MARKETS):
        rows = market.features[np.r_[32:300, 400:412, 700:900]].astype(np.float64)
        assert_near(state.mean[member, :29], rows.mean(0))
        assert_near(state.scale[member, :29], np.where(np.arange(29) == 9, 0, 1 / rows.std(0)))
    assert_near(
        state.training_steps, [468 / 4, 480, 468 / 3]
    )  # 12 bars are too few for a tick of 5 steps of 3


def test_validation_gives_instruments_equal_risk_and_a_sharpe_ratio_a_bar(backend):
    # A long makes 1 volatility a bar in one instrument, and 3 in one that is five times as wild.
    market = replace(steady_market(move=1e-4, vol=1e-4), starts=(0, 500, 1000))
    market.steps[500:] = steady_market(move=15e-4, vol=5e-4).steps[500:]
    windows = tuple(Fold(range(k, k + 99), range(k + 100, k + 109), NONE) for k in (0, 500))
    members = [replace(one, windows=windows) for one in alike(FREE, FREE | {"interval": 4})]
    state = new_state(backend, members, FEW, market)
    for member in range(2):
        fix_policy(state, member, favouring(c.LONG))
    assert_near(snapshots.check(state, backend), [2, 1], rtol=3e-3)  # compounding adds a little
    assert_near(state.validation_steps, [16, 4])


@devices
def test_a_member_s_bits_do_not_depend_on_its_neighbours_or_their_markets(device):
    lone = replace(members_of({"interval": 2})[0], market=3)
    markets, members = [*MARKETS, market_for(RAGGED)], [*MEMBERS, lone]
    together, apart = (finish(population(choose(device), members, 9, POOLED, markets, n)) for n in (4, 1))
    assert_same_members(together, apart)
    assert not together.dropped.any() and together.validation_t.any()


def test_no_bar_outside_the_windows_is_read_at_any_interval(twin):
    spoiled = []
    for market in MARKETS:
        features, steps = np.full_like(market.features, 1e3), np.full_like(market.steps, 0.3)
        for rows in (rows for fold in MEMBERS[0].windows for rows in (fold.train, fold.validation) if rows):
            features[rows], steps[rows[:-1]] = market.features[rows], market.steps[rows[:-1]]
            steps[rows[-1], STEP.vol] = market.steps[rows[-1], STEP.vol]
        spoiled.append(replace(market, features=features, steps=steps))
    assert_same_members(*(finish(population(twin, MEMBERS, 9, POOLED, x)) for x in (MARKETS, spoiled)))


def test_the_device_holds_shared_features_once_and_only_the_tables_in_use(twin):
    market = new_state(twin, [MEMBERS[0], MEMBERS[2], MEMBERS[0]], POOLED, MARKETS).market
    assert (len(market.features), len(market.steps)) == (1000, 2000) and not market.holds(MEMBERS)
    assert market.features.nbytes + market.steps.nbytes == device_bytes(MARKETS, MEMBERS[::2], 32)


def test_a_group_shrinks_until_its_tables_fit(twin, monkeypatch):
    member_bytes = sum(x.nbytes for x in new_state(twin, MEMBERS[:1], POOLED, MARKETS).tensors().values())
    free = 3 * member_bytes / population_module.FREE_SHARE + device_bytes(MARKETS, MEMBERS[:1], 32)
    monkeypatch.setattr(population_module, "CPU_FREE_BYTES", free + 1000)
    groups = [population(twin, members, 9, POOLED, MARKETS).group for members in (MEMBERS[:1] * 3, MEMBERS)]
    assert groups == [3, 2]


def test_a_snapshot_step_overrides_the_score(twin, monkeypatch):
    monkeypatch.setattr(trainer_module, "TICKS_A_CHECK", 3)  # validated after ticks 3, 6 and 9
    [member], tick = alike({"snapshot_margin": 1000}), FEW.steps_per_tick
    members = [replace(member, snapshot_step=step) for step in (0, 6 * tick - 1, 6 * tick, None)]
    members.append(with_window(replace(member, snapshot_step=8 * tick), validation=NONE))
    trained = finish(population(twin, members, 9, FEW))
    assert (trained.best_step // tick).tolist() == [3, 3, 6, 9, 6] and not trained.dropped.any()
    assert trained.validation_t[2] == approx(trained.validation[1, 2] * 141**0.5)


def test_windows_that_cannot_be_trained_on_are_refused(twin):
    with pytest.raises(SettingsError, match=r"times isv.interval \(200\) must be under .* 668 bars"):
        population(twin, alike({"interval": 200}), 9)
    with pytest.raises(ValueError, match="within one instrument"):
        population(twin, [with_window(alike({})[0], validation=range(990, 1001))], 9)
