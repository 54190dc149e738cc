"""Properties of really trained members: no look-ahead, no price scale, and an independent ledger agrees."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from agent import constants as c
from agent.account.replay import run_accounts
from agent.core.members import Member
from agent.core.shape import Shape
from agent.core.track import STOPPED
from agent.data.features import prepare
from agent.data.folds import plan_folds
from agent.data.steps import STEP
from agent.evaluation.assessment import assess
from agent.isv.slots import STOP_LOSS_VOLS
from agent.training.population import Population
from tests.evaluation.scripted import costing, gapped_bars, rescaled

BARS, FEE_BPS = 4000, 3
FOLDS = plan_folds(BARS, 2, 0.4)[:-1]  # their tests start at bars 2400 and 3200
SHAPE = Shape(lanes=64, batch=128, replay=8192)


def trending(seed):
    drift = lfilter([0.002], [1, -0.9], np.random.default_rng([seed, 1]).standard_normal(BARS))
    return gapped_bars(BARS, seed, drift=drift)


def changed_from(bars, bar):
    """The same bars before `bar`, and another market's from there on, at another price and volume."""
    other = rescaled(trending(bar), 3.0)
    columns = ("open", "high", "low", "close", "volume")
    return replace(bars, **{n: np.r_[getattr(bars, n)[:bar], getattr(other, n)[bar:]] for n in columns})


def run(bars, backend):
    market, members = prepare(bars), [Member((fold,), 7, costing(FEE_BPS)) for fold in FOLDS]
    population = Population([market], members, SHAPE, 25_000, backend)
    while not population.done:
        population.advance()
    trained = population.result()
    tracks = run_accounts(market, trained.policies, [fold.test for fold in FOLDS], backend)
    return assess(bars, market, members, trained, tracks, 1)


@pytest.fixture(scope="module", params=["twin", pytest.param("kernels", marks=pytest.mark.gpu)])
def path(request):
    """The interpreter is too slow to train in, so the kernels run on a GPU only."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def original(path):
    result = run(trending(0), path)
    assert all(fold["trades"] > 20 for fold in result.summary["folds"])
    return result


@pytest.mark.parametrize("bar", [1, 2, 33, 700, 3999])
def test_changing_later_bars_changes_no_earlier_feature(bar):
    bars = trending(0)
    before, after = prepare(bars), prepare(changed_from(bars, bar))
    assert (before.features[:bar] == after.features[:bar]).all()
    assert (before.steps[: bar - 1] == after.steps[: bar - 1]).all()
    assert (before.features[bar] != after.features[bar]).any()


@pytest.mark.parametrize("bar", [FOLDS[0].validation.stop, 2750])
def test_changing_later_bars_changes_no_earlier_fitted_value_or_decision(original, path, bar):
    changed = run(changed_from(original.bars, bar), path)
    before, after = original.training.trained, changed.training.trained
    for name, values in before.policies.arrays().items():
        assert (values[0] == getattr(after.policies, name)[0]).all(), name
    assert (before.validation[:, 0] == after.validation[:, 0]).all()
    assert (before.history.isv[:, 0] == after.history.isv[:, 0]).all()
    assert (before.validation[:, 1] != after.validation[:, 1]).any()  # the second fold did see them

    rows = max(bar - FOLDS[0].test.start, 0)
    pd.testing.assert_frame_equal(original.equity[:rows], changed.equity[:rows], check_exact=True)
    assert not original.equity[rows:].equals(changed.equity[rows:])
    ridges = [result.rivals["ridge"].target[:rows] for result in (original, changed)]
    np.testing.assert_allclose(*ridges, atol=1e-12)


def test_validation_bars_fit_nothing(original, path):
    before = original.training.trained
    after = run(changed_from(original.bars, FOLDS[0].train.stop), path).training.trained
    assert (before.policies.mean[0] == after.policies.mean[0]).all()
    assert (before.policies.scale[0] == after.policies.scale[0]).all()
    assert (before.history.isv[:, 0] == after.history.isv[:, 0]).all()  # every signal of training
    assert (before.validation[:, 0] != after.validation[:, 0]).any()


@pytest.mark.parametrize("factor", [1e-8, 1e4])  # the bars start at 100
def test_the_agent_earns_the_same_at_any_price_scale(original, path, factor):
    policies = original.training.trained.policies.take([0])
    policies.isv[:, STOP_LOSS_VOLS.index] = 2
    usual, scaled = (
        run_accounts(prepare(bars), policies, [FOLDS[0].test], path)[0]
        for bars in (original.bars, rescaled(original.bars, factor))
    )
    assert (usual.direction == scaled.direction).all() and (usual.flags & STOPPED).any()
    np.testing.assert_allclose(scaled.net, usual.net, atol=1e-8)  # a float32 feature's last bit may differ


def equity_in_backtesting(bars, track):
    """The same orders, in whole units, through another library's ledger."""
    backtesting = pytest.importorskip("backtesting")
    # It makes no decision on its first bar, so it gets one bar more at the start.
    rows = np.r_[0, np.arange(len(bars))]
    prices = {name.title(): getattr(bars, name)[rows] for name in ("open", "high", "low", "close")}
    frame = pd.DataFrame(prices, pd.date_range("2021", periods=len(rows), freq="h"))

    class Replay(backtesting.Strategy):
        def init(self):
            pass

        def next(self):
            row = len(self.data) - 2
            if track.direction[row] == c.HOLD and track.target[row] == track.exposure[row]:
                return
            units = int(track.target[row] * self.equity / self.data.Close[-1]) - self.position.size
            if units:
                (self.buy if units > 0 else self.sell)(size=abs(units))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("error", message="(?i).*cancel")
        test = backtesting.Backtest(frame, Replay, cash=1e12, margin=0.1, commission=FEE_BPS * 1e-4, spread=0)
        return test.run()._equity_curve["Equity"].to_numpy()[1:] / 1e12


@pytest.mark.parametrize("fold", range(len(FOLDS)))
def test_the_agents_decisions_give_the_same_equity_in_backtesting(original, fold):
    window, track = FOLDS[fold].test, original.ensemble.accounts[fold][0]
    assert {c.SHORT, c.HOLD, c.LONG} <= set(track.direction)
    assert np.abs(original.steps[window.start : window.stop, STEP.gap]).mean() > 0.003
    theirs = equity_in_backtesting(original.bars[window.start : window.stop], track)
    reported = original.equity["equity"][original.equity["fold"] == fold].to_numpy()
    np.testing.assert_allclose(reported / reported[0], theirs, rtol=1e-6, atol=0)
