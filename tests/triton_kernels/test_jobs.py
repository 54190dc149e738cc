"""Jobs: each cue and a blocked bar by hand, kernel against twin, and slices."""

import json
from dataclasses import fields
from math import inf

import numpy as np
import pytest
from agent.core.jobs import DECIDES, FLATTEN, LEARNS, ORDINARY, REVIVES, Job
from agent.reference.trader import Trader
from pytest import approx

from agent import constants as c
from agent.core import trading
from agent.core.records import Kelly
from agent.isv.bootstrap import starting_row
from agent.ledger.flags import COOLING, RUINED, STOPPED, WAITED, Track
from tests.seed_account import SeedAccount
from tests.triton_kernels.states import (
    RAGGED,
    VARIED,
    favouring,
    fixed_policies,
    market_for,
    members_of,
    new_state,
    policies_of,
    roughen,
    steady_market,
    step_row,
)

PLAIN = {"fee_bps": 0, "slippage_bps": 0, "kelly_warmup_floor": 1, "kelly_alpha": 0.5}
SHUT = {"blocked": 1, "low": inf, "high": -inf}
D, F = ORDINARY, ORDINARY | FLATTEN


@pytest.fixture
def traded(twin, backend):
    """A policy that always picks `direction`, over these steps and one more row."""

    def run(direction, steps, cues, kelly=(), **settings):
        market = steady_market()
        for bar, step in enumerate(steps):
            market.steps[bar] = step_row(**step)
        policies = fixed_policies(twin, favouring(direction), PLAIN | settings)
        job = Job(0, range(len(cues)), np.array(cues, np.int8), Kelly(*kelly))
        return backend.module("trade").trade(market, policies, [job], backend.device)[0]

    return run


def test_between_decisions_it_holds_and_is_still_cut_back(traded):
    track, _ = traded(c.SHORT, [{"move": 0.1}] * 5, [0, D, 0, 0, 0, D])
    assert track.target == approx([0, -1, -11 / 9, -1, -11 / 9, -1])  # 121 / 79 is past the drift limit
    assert track.direction.tolist() == [c.HOLD, c.SHORT, c.HOLD, c.HOLD, c.HOLD, c.SHORT]
    assert track.conviction == approx([0, 1, 1, 1, 1, 1])


def test_stops_carry_and_the_cooldown_run_between_decisions(traded):
    steps = [{}, {"years": 0.1}, {"move": -0.03}, {}, {}]
    rules = {"stop_loss_vols": 2, "carry_long": 0.5, "cooldown_streak": 1, "cooldown_bars": 2}
    track, _ = traded(c.LONG, steps, [D, 0, 0, 0, 0, D], **rules)
    assert track.net == approx([0, -0.05, -0.02 / 0.95, 0, 0, 0])
    assert track.flags.tolist() == [0, 0, STOPPED, COOLING, COOLING, 0] and track.target[-1] == 1


def test_flatten_overrides_the_policy_and_needs_no_decision(traded):
    track, _ = traded(c.LONG, [], [D, F, D, FLATTEN, 0])
    assert track.target.tolist() == [1, 0, 1, 0, 0] and track.turnover.tolist() == [1, 1, 1, 1, 0]


def test_kelly_starts_from_its_sums_and_learns_only_on_cue(traded):
    # Three trades win 2, lose 1 and lose 3 volatilities. The last order is never filled.
    steps = [{"move": 0.02}, {}, {"move": -0.01}, {}, {"move": -0.03}, {}, {"move": 0.5}]
    cues = [DECIDES, FLATTEN | LEARNS, D, FLATTEN, DECIDES, F, D, F]
    _, kelly = traded(c.LONG, steps, cues, kelly=(7, 4, 2, 8, 4))
    assert kelly == approx((9, 2.5, 1, 2 + 1 / 1.02, 1 + 3 / 0.97))  # each over the equity at its end


def test_given_sums_set_the_cap_from_the_first_trade(traded):
    # Half the trades win 2 and half lose 1: Kelly risks a quarter, an exposure of 25 at this volatility.
    track, _ = traded(c.LONG, [], [D], kelly=(50, 10, 5, 10, 5), max_exposure=20, kelly_fraction=0.5)
    assert track.target == approx([12.5])


def test_a_revived_account_trades_on_and_remembers_the_loss(traded):
    steps = [{"move": 2.0}, {"move": -0.1}, {"move": 2.0}]
    track, kelly = traded(c.SHORT, steps, [D | REVIVES, D, DECIDES, D])
    assert track.net == approx([-1, 0.1, -1, 0]) and track.target.tolist() == [-1, -1, -1, 0]
    assert track.flags.tolist() == [0, 0, RUINED, RUINED] and kelly == approx((1, 1, 0, 0, 100))


def test_a_blocked_order_is_recorded_and_neither_fills_nor_counts(traded):
    steps = [SHUT, {"move": -0.01}, SHUT | {"move": 0.005}, SHUT, {}]
    track, kelly = traded(c.LONG, steps, [D, D, F, 0, F, D], cooldown_streak=1, cooldown_bars=3)
    assert track.target == approx([1, 1, 0, 1, 0, 0]) and track.exposure == approx([0, 0, 1, 1, 1, 0])
    assert track.flags.tolist() == [WAITED, 0, WAITED, 0, 0, COOLING]
    assert track.net == approx([0, -0.01, 0.005, 0, 0, 0]) and kelly.trades == 1


def test_a_saved_account_still_takes_back_the_count_of_an_order_that_waits():
    isv = starting_row(PLAIN | {"cooldown_streak": 1})
    account = SeedAccount(isv)
    account.decide(c.LONG, 2, 0.25, 0.01)
    account.settle(step_row(move=-0.01))
    assert account.decide(c.SHORT, 2, 0.5, 0.01).target == 0 and account.cooldown
    account = SeedAccount(isv, json.loads(json.dumps(account.state())))
    assert account.settle(step_row(**SHUT)).flags == WAITED
    assert (account.cooldown, account.exposure, account.conviction) == (0, approx(1), 0.5)


@pytest.fixture(scope="module")
def mixed(twin):
    """Ragged jobs that share two policies, with every cue, on bars with frictions."""
    busy = {"stop_loss_vols": 0.5, "hold_floor_gain": 0, "kelly_min_trades": 2, "cooldown_bars": 2}
    policies = policies_of(roughen(new_state(twin, members_of(VARIED[2], VARIED[1] | busy))))
    rng, jobs = np.random.default_rng(3), []
    for member, rows in ((1, range(300, 327)), (0, range(0)), (0, range(990, 1000)), (1, range(45, 46))):
        bits = rng.random((len(rows), 4)) < (0.6, 0.1, 0.7, 0.5)
        cues = (bits @ (DECIDES, FLATTEN, LEARNS, REVIVES)).astype(np.int8)
        jobs.append(Job(member, rows, cues, Kelly(1, 1, 0.5, 0.7, 0.4)))
    return market_for(RAGGED), policies, jobs


def assert_alike(ours, theirs):
    for (track, kelly), (other, sums) in zip(ours, theirs, strict=True):
        assert kelly == approx(sums, abs=1e-10)  # all in float64
        for name in (field.name for field in fields(Track)):
            assert getattr(track, name) == approx(getattr(other, name), abs=1e-10), name


def test_slices_pass_between_kernel_and_twin_and_give_the_whole(twin, kernels, mixed, monkeypatch):
    whole = twin.module("trade").trade(*mixed, twin.device)
    assert np.bitwise_or.reduce(whole[0].track.flags) & (STOPPED | WAITED) == STOPPED | WAITED
    assert_alike(kernels.module("trade").trade(*mixed, kernels.device), whole)

    monkeypatch.setattr(trading, "SLICE_BARS", 4)
    relay, progress = twin.module("trade").Trading(*mixed, twin.device), []
    while not relay.done:
        saved, backend = relay.state_dict(), (kernels, twin)[len(progress) % 2]
        relay = backend.module("trade").Trading(*mixed, backend.device)
        relay.load_state_dict(saved)
        relay.advance()
        progress.append(38 * relay.progress)
    assert progress == approx([9, 17, 23, 27, 31, 35, 38])
    assert_alike(relay.results(), whole)


def test_a_job_s_bits_do_not_depend_on_its_neighbours(backend, mixed):
    market, policies, jobs = mixed
    trade = backend.module("trade").trade
    [alone] = trade(market, policies, jobs[2:3], backend.device)
    _, among, _ = trade(market, policies, jobs[1:], backend.device)
    assert alone.kelly == among.kelly
    assert all(x.tobytes() == vars(among.track)[name].tobytes() for name, x in vars(alone.track).items())


def test_the_twin_shows_the_networks_only_the_rows_that_decide(twin, mixed, monkeypatch):
    market, policies, [job, *_] = mixed
    seen, choices = [], Trader.choices
    monkeypatch.setattr(Trader, "choices", lambda *given: seen.append(len(given[1])) or choices(*given))
    twin.module("trade").trade(market, policies, [job], twin.device)
    assert set(seen) == {np.count_nonzero(job.cues & DECIDES)}


@pytest.mark.parametrize(("member", "rows"), [(2, range(5)), (0, range(996, 1001)), (0, range(-1, 4))])
def test_a_job_outside_the_policies_or_the_market_is_refused(backend, mixed, member, rows):
    with pytest.raises(ValueError, match="A job"):
        backend.module("trade").trade(*mixed[:2], [Job(member, rows, np.ones(5, np.int8))], backend.device)
