"""Every kind of model through `train`: the user's own columns and estimator, and causality."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.linear_model import Ridge

import agent
from agent.config import Config
from agent.dataset.reader.long_table import as_frame
from agent.errors import SettingsError
from agent.ledger.backtest import backtest
from agent.study.outcome import Outcome
from agent.study.plan import Plan
from tests.evaluation.scripted import costing, data_of, gapped_bars, rescaled
from tests.helpers import ROOT, TINY, contents
from tests.ledger.units import DAY, START

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DAYS, FEE = 900, 3e-4
SMALL = TINY | {"market.fee_bps": 1e4 * FEE, "market.slippage_bps": 0}
KINDS = (
    "agent",
    "policy",
    "ridge",
    "mlp",
    "trees",
    "momentum",
    "forecast",
    "weights",
    "agent,trees,forecast",
)


def instruments(seed=0):
    """Daily bars, each with a slow drift of its own, and a column `view` that knows it a day ahead."""
    found = []
    for k, symbol in enumerate("ABCD"):
        drift = lfilter([0.0004], [1, -0.95], np.random.default_rng([seed, k, 1]).standard_normal(DAYS))
        bars = gapped_bars(DAYS, [seed, k], drift=np.append(0, drift[:-1]))
        found.append(
            replace(bars, symbol=symbol, time=START + DAY * np.arange(DAYS), extra={"view": 120 * drift})
        )
    return found


def trained(out, kind, frame=None, more=None, **options):
    own = {"model.kind": kind} | ({"model.column": "view"} if "forecast" in kind or kind == "weights" else {})
    frame = as_frame(instruments()) if frame is None else frame
    return agent.train(frame, out, settings=SMALL | own | (more or {}), quiet=True, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_that_stopped_before_its_summary_resumes_to_the_same_bytes(kind, tmp_path):
    result = trained(tmp_path, kind)
    assert result.summary["model"] == kind and (
        kind == "momentum" or result.positions["target_exposure"].any()
    )
    timed = ("summary.json", "summary.crc32", "report.html")
    whole = {name: data for name, data in contents(tmp_path).items() if name not in timed}
    for name in (*timed, "equity.csv", "model.safetensors"):
        (tmp_path / name).unlink()
    assert trained(tmp_path, kind, resume=True).summary["test"] == result.summary["test"]
    assert {name: data for name, data in contents(tmp_path).items() if name not in timed} == whole


def test_weights_give_the_equity_of_a_backtester_in_units(tmp_path):
    bars, result = instruments(), trained(tmp_path, "weights")
    weights, opens, closes = (
        np.transpose(one) for one in zip(*((b.extra["view"], b.open, b.close) for b in bars), strict=True)
    )
    first = DAYS - len(result.equity)
    cash, units, equity = 1.0, np.zeros(4), [1.0]
    for day in range(first, DAYS - 1):
        wanted = weights[day] * equity[-1] / closes[day] * (day < DAYS - 2)  # the test ends flat
        cash -= (wanted - units) @ opens[day + 1] + FEE * np.abs(wanted - units) @ opens[day + 1]
        units = wanted
        equity.append(cash + units @ closes[day + 1])
    np.testing.assert_allclose(result.equity["equity"], equity, rtol=1e-8)


def test_a_forecast_gives_the_same_result_in_any_unit(tmp_path):
    frame = as_frame(instruments())
    plain = trained(tmp_path / "plain", "forecast", frame)
    other = trained(tmp_path / "other", "forecast", frame.assign(view=2e6 - 3e4 * frame["view"]))
    assert plain.verdict == "edge" and plain.summary["forecast"]["rank_ic"] > 0.05
    np.testing.assert_allclose(other.equity["equity"], plain.equity["equity"], rtol=1e-8)


@pytest.mark.parametrize("kind", ["forecast", "weights"])
def test_a_column_that_holds_the_next_return_gets_no_verdict(kind, tmp_path):
    frame = as_frame(instruments())
    frame["view"] = (frame.groupby("symbol")["close"].shift(-1) / frame["close"] - 1).fillna(0)
    summary = trained(tmp_path, kind, frame).summary
    assert summary["verdict"] != "edge" and "leak" in {doubt["kind"] for doubt in summary["doubts"]}


def test_an_estimator_is_copied_fitted_and_handed_back_but_never_stored(tmp_path):
    given_one = Ridge(alpha=1000)
    result = agent.train(as_frame(instruments()), tmp_path, settings=SMALL, model=given_one, quiet=True)
    assert result.summary["model"] == "estimator" and result.summary["forecast"]["ic"] > 0
    assert hasattr(result.model, "coef_") and not hasattr(given_one, "coef_")
    assert not any(b"sklearn" in data for data in contents(tmp_path).values())


@pytest.mark.parametrize(
    ("more", "model", "words"),
    [
        ({"model.kind": "forest"}, None, "model.kind has 'forest'"),
        ({"model.kind": "policy,ridge"}, None, "cannot be blended"),
        ({"model.kind": "weights"}, None, "needs model.column"),
        ({"model.kind": "estimator"}, None, "pass it as model="),
        ({"model.kind": "ridge"}, Ridge(), "Add estimator"),
        ({}, "ridge", "fit and predict"),
    ],
)
def test_a_model_that_cannot_be_fitted_is_refused_before_anything_is_written(more, model, words, tmp_path):
    with pytest.raises(SettingsError, match=words):
        agent.train(as_frame(instruments()), tmp_path / "run", settings=more, model=model)
    assert not (tmp_path / "run").exists()


def test_a_setting_that_the_model_has_no_use_for_draws_a_warning(tmp_path):
    summary = trained(tmp_path, "ridge", more={"isv.kelly_fraction": 0.3}).summary
    assert "isv.kelly_fraction has no effect on model.kind=ridge." in summary["warnings"]


def test_unset_the_kind_follows_the_policy_s_settings_and_the_steps_follow_the_bars():
    assert Config.of({"account.netting": True}).kinds == ("agent",)
    assert (
        Config.of({"account.netting": False}).kinds
        == Config.of({"isv.kelly_alpha": 0.1}).kinds
        == ("policy",)
    )
    assert [Config.of({}).settled(bars).steps for bars in (5000, 50_000, 10**6)] == [
        400_000,
        10**6,
        3 * 10**6,
    ]
    assert Config.of({"train.steps": 7}).settled(5000).steps == 7


def test_a_model_that_needs_no_torch_does_not_load_it(bars_file, tmp_path):
    script = "import agent, sys; agent.train(*sys.argv[1:], settings={'model.kind': 'ridge'})"
    script += "; print('torch' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, bars_file, tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    assert done.stdout == "False\n", done.stderr


def walked(bars):
    config = costing(
        3, {"model.kind": "ridge,mlp,momentum,forecast", "model.column": "view", "isv.interval": 0}
    )
    outcome = Outcome.of(Plan(data_of(bars, config)[0], config, with_model=False))
    return outcome, backtest(outcome.specs)


original = cache(lambda: walked(instruments()))


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(640, DAYS - 5), st.sets(st.integers(0, 3), min_size=1))
def test_no_later_bar_changes_an_earlier_calibration_or_weight(day, changed):
    def spliced(own, other):
        columns = {
            name: np.r_[getattr(own, name)[:day], getattr(other, name)[day:]]
            for name in ("open", "high", "low", "close", "volume")
        }
        return replace(
            own, **columns, extra={"view": np.r_[own.extra["view"][:day], 9 * other.extra["view"][day:]]}
        )

    pairs = enumerate(zip(instruments(), instruments(1), strict=True))
    (before, old), (after, new) = (
        original(),
        walked([spliced(a, rescaled(b, 2)) if k in changed else a for k, (a, b) in pairs]),
    )
    for fold, one, other in zip(before.plan.folds, before.folds, after.folds, strict=True):
        assert (one.model.blend.to_json() == other.model.blend.to_json()) or fold.test.start > day
    earlier = day - old.span.start
    assert (old.holdings.target[:earlier] == new.holdings.target[:earlier]).all()
    assert old.holdings.target[:earlier].any() and (old.holdings.target != new.holdings.target).any()
