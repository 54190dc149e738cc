"""Really trained studies: no later bar changes anything earlier, and the order of symbols changes nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import agent
from agent.dataset.reader.long_table import as_frame
from agent.study.fit import Engine
from agent.study.plan import Plan
from tests.evaluation.scripted import costing, data_of, gapped_bars, rescaled
from tests.helpers import TINY
from tests.ledger.units import drifting_universe, ragged_universe

BARS = 4000
LIVELY = {"isv.weight_decay": 0, "isv.input_sparsity": 0, "isv.hold_floor_gain": 0}
SETTINGS = {"model.lanes": 64, "model.batch": 64, "model.replay": 4096, "train.steps": 8000, **LIVELY}
CONFIG = costing(3, SETTINGS | {"isv.interval": 0, "train.folds": 2, "train.seeds": 2, "model.kind": "agent"})
CONFIG = CONFIG.updated({"isv.calibration_prior": 0, "isv.calibration_years": 0})


def trending(seed):
    drift = lfilter([0.002], [1, -0.9], np.random.default_rng([seed, 1]).standard_normal(BARS))
    return gapped_bars(BARS, seed, drift=drift)


def changed_from(bars, bar):
    """The same bars before `bar`, and another market's from there on, at another price and volume."""
    other = rescaled(trending(bar), 3.0)[: len(bars)]
    columns = ("open", "high", "low", "close", "volume")
    return replace(bars, **{n: np.r_[getattr(bars, n)[:bar], getattr(other, n)[bar:]] for n in columns})


def run(bars, backend, config=CONFIG):
    plan = Plan(data_of(bars, config)[0], config, with_model=False)
    return Engine(backend).fit([plan])[0].assess()


@pytest.fixture(scope="module", params=["twin", pytest.param("kernels", marks=pytest.mark.gpu)])
def path(request):
    """The interpreter is too slow to train in, so the kernels run on a GPU only."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def original(path):
    result = run(trending(0), path)
    assert all(fold["trades"] > 20 for fold in result.summary["folds"])
    assert [row["interval"] for row in result.summary["intervals"]] == [1, 2, 1, 2]
    return result


@pytest.mark.parametrize("bar", [1, 2, 33, 700, 3999])
def test_changing_later_bars_changes_no_earlier_feature(bar):
    before, after = (
        data_of(bars, CONFIG)[0].market for bars in (trending(0), changed_from(trending(0), bar))
    )
    assert (before.features[:bar] == after.features[:bar]).all()
    assert (before.steps[: bar - 1] == after.steps[: bar - 1]).all()
    assert (before.features[bar] != after.features[bar]).any()


@pytest.mark.parametrize(
    "bar", [2392, 2750]
)  # the first fold's validation ends at 2392, and its test begins at 2400
def test_changing_later_bars_changes_no_earlier_fitted_value_weight_or_decision(original, path, bar):
    changed = run(changed_from(trending(0), bar), path)
    before, after = original.training.trained, changed.training.trained
    for name, values in before.policies.arrays().items():
        assert (values[:2] == getattr(after.policies, name)[:2]).all(), name
    assert (before.validation[:, :2] == after.validation[:, :2]).all()
    assert original.training.weights[0] == changed.training.weights[0]
    assert (before.validation[:, 2] != after.validation[:, 2]).any()  # the second fold did see them

    rows = max(bar - 2400, 0)
    pd.testing.assert_frame_equal(original.equity[:rows], changed.equity[:rows], check_exact=True)
    assert not original.equity[rows:].equals(changed.equity[rows:])
    ridges = [result.baselines["ridge"].curve.target[:rows] for result in (original, changed)]
    np.testing.assert_allclose(*ridges, atol=1e-12)


def test_validation_bars_fit_nothing(original, path):
    before = original.training.trained
    after = run(changed_from(trending(0), original.training.folds[0].train.stop), path).training.trained
    assert (before.policies.mean[:2] == after.policies.mean[:2]).all()
    assert (before.policies.scale[:2] == after.policies.scale[:2]).all()
    assert (before.policies.critic[:2] == after.policies.critic[:2]).all()  # one check, so one snapshot
    assert (before.validation[:, :2] != after.validation[:, :2]).any()


@pytest.mark.parametrize(
    "more", [{}, {"account.neutral": True, "market.fill": "close"}], ids=["plain", "neutral"]
)
def test_no_later_bar_of_any_instrument_changes_an_earlier_position(path, more):
    instruments, config = drifting_universe(700), CONFIG.updated({"train.folds": 1, **more})
    before = run(instruments, path, config)
    for k in (0, 1):  # the second closes later in the day than the rest
        bar = len(instruments[k]) - 60
        after = run(
            [*instruments[:k], changed_from(instruments[k], bar), *instruments[k + 1 :]], path, config
        )
        old, new = (result.tables()["positions"] for result in (before, after))
        earlier = old["timestamp"].array.asi8 < instruments[k].time[bar]
        pd.testing.assert_frame_equal(old[earlier], new[earlier], check_exact=True)
        assert old[earlier]["target_exposure"].any() and not old.equals(new)
        for name, baseline in before.baselines.items():
            rows = baseline.time < instruments[k].time[bar]
            np.testing.assert_allclose(
                baseline.curve.target[rows], after.baselines[name].curve.target[rows], atol=1e-9
            )


def test_with_plain_dates_and_fills_at_the_close_no_instrument_sees_anothers_close_of_that_date():
    instruments = [
        replace(bars, time=bars.time // 86_400_000_000_000 * 86_400_000_000_000) for bars in ragged_universe()
    ]
    other = [changed_from(instruments[0], 300), *instruments[1:]]
    for fill, lag in (("close", 1), ("next_close", 0)):
        before, after = (data_of(bars, costing(1, {"market.fill": fill}))[0] for bars in (instruments, other))
        rows = before.dataset.instrument == 2
        differs = (before.market.features[rows] != after.market.features[rows]).any(1)
        assert instruments[2].time[differs.argmax()] == instruments[0].time[300 + lag]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_order_of_symbols_changes_nothing(tmp_path):
    table = as_frame(ragged_universe())
    shuffled = table.iloc[np.lexsort((table["timestamp"], table["symbol"].map("DBEAC".index).astype(int)))]
    runs = [
        agent.train(frame, tmp_path / name, settings=TINY | LIVELY, quiet=True).folder
        for name, frame in (("sorted", table), ("shuffled", shuffled))
    ]
    for name in ("equity.csv", "positions.csv", "trades.csv", "model.safetensors"):
        assert (runs[0] / name).read_bytes() == (runs[1] / name).read_bytes(), name
