"""Steps of several bars: by hand, and against an account that holds through the bars one at a time."""

from math import inf, log

import numpy as np
import pytest
import torch
from pytest import approx

from agent.dataset import steps as steps_module
from agent.dataset.steps import STEP, Step, coarsen, coarsen_into
from agent.isv.bootstrap import starting_row
from benchmarks.markets.prepared import ledger_steps
from tests.helpers import DEVICES
from tests.seed_account import SeedAccount
from tests.triton_kernels.states import gapped_bars, step_row, with_frictions

SHUT = {"blocked": 1, "low": inf, "high": -inf}
# Closes of 100, 110, 88 and 132.
FIRST = {"gap": 0.02, "move": 0.1, "low": -0.3, "high": 0.6, "years": 1, "cost": 0.001, "income": 0.01}
SECOND = {"gap": -0.1, "move": -0.2, "low": -0.25, "high": 0.1, "years": 2, "cost": 0.002, "income": 0.02}
THIRD = {"gap": 0.1, "move": 0.5, "low": 0, "high": 0.625, "years": 4, "income": 0.05, "long_charge": 0.1}


def joined(*bars):
    steps = np.array([step_row(**bar) for bar in (*bars, {})])
    return Step(*coarsen(steps, len(bars), (0, len(steps)))[0])


@pytest.fixture(scope="module")
def steps():
    return with_frictions(ledger_steps(gapped_bars(300), np.linspace(0.01, 0.02, 300)))


def test_three_bars_by_hand():
    later = 1.1 * 0.02 + 0.88 * 0.05
    expected = Step(
        0.02, 0.32, -0.3, 0.6, 7, 0.01 * 3**0.5, log(1.32), 0.02, 0, 0.001, 0.01, 0.088 - later, later
    )
    assert joined(FIRST, SECOND, THIRD) == approx(expected)


def test_the_order_waits_for_the_first_bar_that_is_not_blocked():
    step = joined(FIRST | SHUT, SECOND, THIRD)
    assert (step.gap, step.stop_from, step.cost, step.blocked) == approx((-0.01, -0.01, 0.002, 0))
    assert (step.low, step.high, step.income, step.short_charge) == approx((-0.175, 0.43, 0.032, 0.044))


def test_it_is_blocked_only_if_every_bar_is():
    step = joined(FIRST | SHUT, SECOND | SHUT)
    assert (step.blocked, step.low, step.high, step.income) == approx((1, inf, -inf, 0.032))
    assert joined(FIRST, SECOND | SHUT).blocked == 0


def test_with_a_range_unknown_a_stop_acts_only_at_the_end():
    step = joined(FIRST, SECOND | {"low": -0.2, "high": -0.2, "stop_from": -0.2}, THIRD)
    assert (step.gap, step.low, step.high, step.stop_from) == approx((0.02, 0.32, 0.32, 0.32))
    assert joined(FIRST, SECOND | {"gap": -0.2}, THIRD).low == -0.3  # a bar that closes at its open is known


def test_one_bar_is_the_input_itself(steps):
    assert coarsen(steps, 1, (0, 300)) is steps


@pytest.mark.parametrize("k", [2, 5, 16])
def test_a_step_earns_what_holding_through_its_bars_does(steps, k):
    steps = steps.copy()
    steps[:, [STEP.long_charge, STEP.short_charge]] *= 1 - steps[:, [STEP.blocked]]
    coarse, isv = coarsen(steps, k, (0, 300)), starting_row()
    for first in range(0, 300 - k, 7):
        bars, account = SeedAccount(isv), SeedAccount(isv)
        for one in (bars, account):
            one.exposure = 0.5
        target, price, waiting = (-1.0, 0.75)[first % 2], 1.0, True
        for row in steps[first : first + k]:
            # The order is for a number of shares, however long it waits.
            bars.order(target * price / bars.equity if waiting else bars.exposure, 0.01)
            bars.settle(row)
            price, waiting = price * (1 + row[STEP.move]), waiting and row[STEP.blocked]
        account.order(target, 0.01)
        account.settle(coarse[first])
        assert (account.equity, account.exposure) == approx((bars.equity, bars.exposure), abs=1e-12)


@pytest.mark.parametrize("k", [3, 8, 400])
def test_no_step_reads_another_instrument_or_depends_on_the_blocks(steps, k, monkeypatch):
    starts = (0, 120, 125, 300)
    apart = [coarsen(steps[a:b], k, (0, b - a)) for a, b in ((0, 120), (120, 125), (125, 300))]
    monkeypatch.setattr(steps_module, "_BLOCK", 50)
    together = coarsen(steps, k, starts)
    np.testing.assert_array_equal(together, np.concatenate(apart))
    assert not np.delete(together[max(120 - k, 0) : 120], STEP.vol, 1).any()
    assert together[:, STEP.vol] == approx(steps[:, STEP.vol] * k**0.5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("k", [2, 7])
def test_torch_gives_numpys_bits(steps, k, device):
    starts, table = (0, 40, len(steps)), torch.zeros(len(steps) + 5, 16, device=device)
    coarsen_into(table, steps, k, starts, torch, lambda array: torch.tensor(array, device=device), 32)
    expected = np.pad(coarsen(steps, k, starts).astype(np.float32), ((0, 5), (0, 16 - len(STEP))))
    np.testing.assert_array_equal(table.cpu().numpy(), expected)
