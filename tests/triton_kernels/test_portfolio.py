"""The account's kernel against its twin, which tests/account checks against other ledgers."""

import numpy as np
import pytest
from agent.core.holdings import Holdings, Limits, Mandate, Wish

from agent.dataset.steps import Step
from agent.ledger.flags import RUINED, STOPPED, WAITED
from tests.triton_kernels.states import interpreted

PLAIN = Limits(3e-4, 0.02, 0.05, 0.0, 0.0, 0.01, 1.25, np.inf)


def steps_of(moments, instruments, seed, crash=None):
    """Gaps, wicks, cash flows and waits. With several instruments, some have no bar at some moments."""
    random, shape = np.random.default_rng(seed), (moments, instruments)
    gap = 0.01 * random.standard_normal(shape)
    move = gap + 0.02 * random.standard_normal(shape)
    if crash is not None:
        gap[crash], move[crash] = -0.9, -0.9
    low, high = np.minimum(gap, move) - 0.01 * random.random(shape), np.maximum(gap, move) + 0.005
    cost, income, long, short = 1e-3 * random.random((4, *shape))
    blocked = (random.random(shape) < 0.15) * 1.0
    years, vol = np.full(shape, 1 / 252), np.full(shape, 0.02)
    step = Step(gap, move, low, high, years, vol, np.log1p(move), gap, blocked, cost, income, long, short)
    still = Step(*[0.0] * len(step))._replace(low=np.inf, high=-np.inf, vol=0.02, blocked=1.0)
    absent = (random.random(shape) < 0.2) & (instruments > 1)
    return Step(*(np.where(absent, *pair) for pair in zip(still, step, strict=True)))


def mandate(steps, seed, lot=0.0, long=False, gross=2.0, equity=1.0, **limits):
    random, shape = np.random.default_rng([seed, 1]), steps.gap.shape
    full = gross / shape[1] * (0.5 + random.random(shape)) * (random.random(shape) > 0.05)
    wanted = full * (1.0 if long else random.choice([-1, -0.3, 0, 0.5, 0.52, 1], shape))
    band = random.choice([0.0, 0.01, 0.3, np.inf, np.inf], shape)
    live = np.vstack((np.ones((1, shape[1]), bool), steps.years[:-1] > 0))
    wish = Wish(wanted, full, band, lot / shape[1] * (1 + random.random(shape)), live)
    funded, years = np.arange(shape[1]) % 3 < 2, random.random(shape[0]) / 100
    return Mandate(steps, years, funded, wish, PLAIN._replace(**limits), equity)


def mandates_of(moments, instruments):
    """The first three share their steps. The others are shorter, and the last of them is ruined."""
    steps, crashing = steps_of(moments, instruments, 0), steps_of(moments - 3, instruments, 2, moments // 2)
    return [
        mandate(steps, 0, stop_vols=0.7, cash_rate=0.05),
        mandate(steps, 1, lot=0.07, equity=0.4, max_leverage=0.9),
        mandate(steps, 2, max_leverage=0.6, drift_limit=1.0),
        mandate(steps_of(1, instruments, 1), 3),
        mandate(crashing, 4, long=True, gross=4.0, cash_rate=0.1, lot=0.01),
    ]


def assert_same(kernels, twin, mandates):
    ours, theirs = (one.module("portfolio").run(mandates, one.device) for one in (kernels, twin))
    for actual, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(actual.flags, expected.flags)
        np.testing.assert_array_equal(actual.target != actual.exposure, expected.target != expected.exposure)
        for name in Holdings.__match_args__:  # only the order of the sums differs
            np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-10, atol=1e-13)
    return ours


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # an endless band times 0, interpreted
@pytest.mark.parametrize(
    "instruments", [1, 5, *(pytest.param(n, marks=pytest.mark.gpu) for n in (32, 75, 500, 2000))]
)
def test_the_kernel_trades_as_the_twin_across_launches(kernels, twin, instruments, monkeypatch):
    moments = 20 if interpreted(kernels) else 300
    monkeypatch.setattr(kernels.module("portfolio"), "SLICE_BARS", 7)
    mandates = mandates_of(moments, instruments)
    stopped, in_lots, limited, _, ruined = assert_same(kernels, twin, mandates)
    assert (stopped.flags & STOPPED).any() and (stopped.flags & WAITED).any() and stopped.interest.any()
    assert in_lots.turnover.any()
    assert np.abs(limited.target).sum(1).max() >= 0.6 - 1e-9
    assert (ruined.flags[-1] & RUINED).all() and not ruined.target[-1].any()


@pytest.mark.gpu
def test_long_windows_and_unlike_universes_go_in_short_launches(kernels, twin, monkeypatch):
    module, spans = kernels.module("portfolio"), []
    launch = module.launch

    def watched(kernel, grid, tables, moments, *args, **options):
        spans.append(int(moments.max()))
        launch(kernel, grid, tables, moments, *args, **options)

    monkeypatch.setattr(module, "launch", watched)
    monkeypatch.setattr(module, "SLICE_CELLS", 2**16)
    crowd = [mandate(steps_of(300, 75, seed), seed) for seed in range(7)]  # more than one launch takes
    long = mandate(steps_of(25_000, 1, 0), 0, gross=0.5, stop_vols=2.0)
    assert_same(kernels, twin, [*crowd[:3], long, *crowd[3:]])
    assert 1000 < max(spans) <= 10_000
