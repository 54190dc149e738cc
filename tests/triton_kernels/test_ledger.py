"""The ledger against values worked by hand, and against an account kept in cash and shares."""

import subprocess
import sys
from math import inf

import numpy as np
import pytest
import torch

from benchmarks.markets.prepared import ledger_steps
from tests.controllers.rows import rows
from tests.helpers import ROOT
from tests.seed_account import SeedAccount
from tests.triton_kernels.states import assert_near, gapped_bars, step_row, tensor, with_frictions

COSTS = {"fee_bps": 15, "slippage_bps": 5, "carry_long": 0.1, "carry_short": 0.3}
STOPS = {"fee_bps": 10, "slippage_bps": 0, "stop_loss_vols": 2}
RISE = {"gap": 0.01, "move": 0.03, "years": 0.01}
SHUT = {"blocked": 1, "low": inf, "high": -inf}
CHARGES = {"long_charge": 0.002, "short_charge": -0.004}
NO_RANGE = {"move": -0.03, "low": -0.03, "high": -0.03, "stop_from": -0.03}
# Settings, exposure, target, stop and step; then net, the next exposure, the old trade's share, and a stop.
CASES = {
    "flat": (COSTS, 0, 0, 0, RISE, 0, 0, 0, False),
    "an entry misses the gap": (COSTS, 0, 1, 0, RISE, 0.01698, 1.03 / 1.01698, 0, False),
    "hold pays only carry": (COSTS, 0.5, 0.5, 0, RISE, 0.0145, 0.515 / 1.0145, 0, False),
    "a short pays its own carry": (COSTS, -1, -1, 0, RISE, -0.033, -1.03 / 0.967, 0, False),
    "a resize ends no trade": (COSTS, 1, 0.5, 0, RISE, 0.01849, 0.515 / 1.01849, 0, False),
    "an exit takes the gap": (COSTS, 1, 0, 0, RISE, 0.00798, 0, 0.00798, False),
    "a flip": (COSTS, -0.5, 1, 0, RISE, 0.01097, 1.03 / 1.01097, -0.00601, False),
    "a stop fills at its price": (STOPS, 1, 1, -0.02, {"move": 0.01, "low": -0.03}, -0.02098, 0, 0, True),
    "or at a worse open": (STOPS, 1, 1, -0.02, {"gap": -0.05, "move": 0.01}, -0.05095, 0, 0, True),
    "a short's stop": (STOPS, -1, -1, 0.02, {"move": 0.01, "high": 0.03}, -0.02102, 0, 0, True),
    "a stop not reached": (STOPS, 1, 1, -0.02, {"move": 0.01, "low": -0.019}, 0.01, 1, 0, False),
    "stopped on the entry bar": (STOPS, 0, 1, 0, {"gap": 0.1, "move": 0.05}, -0.024178, 0, 0, True),
    "or at the close, with no range": (STOPS, 1, 1, -0.02, NO_RANGE, -0.03097, 0, 0, True),
    "a blocked entry stays flat": (COSTS, 0, 1, 0, RISE | SHUT, 0, 0, 0, False),
    "a blocked flip holds on": (COSTS, 0.5, -1, 0, RISE | SHUT, 0.0145, 0.515 / 1.0145, 0, False),
    "and no stop fills": (STOPS, 1, 0, -0.02, {"move": -0.05} | SHUT, -0.05, 1, 0, False),
    "a step's own cost": (COSTS, 1, 0, 0, RISE | {"cost": 0.001}, 0.00697, 0, 0.00697, False),
    "an exit is paid the income": (COSTS, 1, 0, 0, RISE | {"income": 0.02}, 0.02798, 0, 0.02798, False),
    "an entry is not": (COSTS, 0, 1, 0, RISE | {"income": 0.02}, 0.01698, 1.03 / 1.01698, 0, False),
    "a short pays it": (COSTS, -1, -1, 0, RISE | {"income": 0.02}, -0.053, -1.03 / 0.947, 0, False),
    "a long's charge": (COSTS, 0.5, 0.5, 0, RISE | CHARGES, 0.0135, 0.515 / 1.0135, 0, False),
    "a short's charge": (COSTS, -1, -1, 0, RISE | CHARGES, -0.029, -1.03 / 0.971, 0, False),
    "ruin to the last cent": (STOPS | {"stop_loss_vols": 0}, -1, -1, 0, {"move": 1.0}, -1, 0, 0, False),
    "ruin": (COSTS, -1, -1, 0, {"move": 1.5}, -1, 0, 0, False),
}
each = pytest.mark.parametrize("name", CASES)


@pytest.fixture(scope="module")
def fills(backend):
    """Each case is a member with 67 lanes."""
    settings, exposure, target, stop, steps, *_ = zip(*CASES.values(), strict=True)
    lanes = [tensor(backend, x)[:, None].repeat(1, 67) for x in (exposure, target, stop)]
    steps = tensor(backend, [step_row(**step) for step in steps])[:, None].repeat(1, 67, 1)
    return backend.module("orders").fill_orders(*lanes, steps, rows(*settings, device=backend.device))


@each
def test_a_lane_matches_the_hand_worked_bar(fills, name):
    member, (net, following, closing, stopped) = list(CASES).index(name), CASES[name][5:]
    for actual, expected in ((fills.net, net), (fills.exposure, following), (fills.closing, closing)):
        assert_near(actual[member], expected, atol=1e-7, rtol=1e-6)
    assert_near(fills.stopped[member], stopped)
    assert_near(fills.ended[member], closing != 0)
    assert_near(fills.ruined[member], net == -1)


@each
def test_the_evaluated_account_matches_the_hand_worked_bar(name):
    settings, exposure, target, stop, step, net, following, closing, _ = CASES[name]
    account = SeedAccount(rows(settings)[0])
    account.exposure, account.stop = exposure, stop
    account.order(target, 0.01)
    outcome = account.settle(step_row(**step))
    actual = (outcome.net, account.exposure, outcome.closing, account.equity)
    assert_near(torch.tensor(actual, dtype=torch.float64), (net, following, closing, 1 + net), 1e-9, 1e-9)


def test_the_formula_imports_no_torch():
    code = "import sys, agent.ledger.flows; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_it_compounds_like_an_account_kept_in_cash_and_shares(backend):
    bars, rng = gapped_bars(25), np.random.default_rng(0)
    steps, isv = ledger_steps(bars, np.full(25, 0.01)), rows({"fee_bps": 20, "slippage_bps": 5})
    cash, shares = np.ones(67), np.zeros(67)
    exposure, equity = torch.zeros(1, 67, device=backend.device), 1.0
    for t in range(24):
        orders, holds = rng.choice([-1, -0.5, 0, 0.25, 1], 67), rng.random(67) < 0.5
        bought = np.where(holds, 0, orders * (cash + shares * bars.close[t]) / bars.close[t] - shares)
        cash, shares = cash - (bought + 0.0025 * abs(bought)) * bars.open[t + 1], shares + bought

        target = torch.where(tensor(backend, holds, torch.bool), exposure, tensor(backend, orders))
        step = tensor(backend, steps[t]).repeat(1, 67, 1)
        fill = backend.module("orders").fill_orders(
            exposure, target, target * 0, step, isv.to(backend.device)
        )
        exposure, equity = fill.exposure, equity * (1 + fill.net.double())
    assert_near(equity[0], cash + shares * bars.close[-1], atol=1e-6, rtol=0)


def test_the_kernel_matches_its_twin(twin, kernels):
    generator = torch.Generator().manual_seed(0)
    exposure, target = torch.randint(-2, 3, (2, 3, 67), generator=generator) / 2
    stop = -0.01 * exposure.sign() * torch.rand(3, 67, generator=generator)
    steps = (
        torch.tensor(with_frictions(ledger_steps(gapped_bars(201), np.full(201, 0.005)))).float().contiguous()
    )
    arguments = (exposure, target, stop, steps.view(3, 67, -1), rows({}, COSTS, STOPS))
    ours, theirs = (
        one.module("orders").fill_orders(*(x.to(one.device) for x in arguments)) for one in (kernels, twin)
    )
    assert theirs.stopped[2].sum() > 5
    for actual, expected in zip(ours, theirs, strict=True):
        assert_near(actual, expected, atol=1e-7, rtol=1e-6)
