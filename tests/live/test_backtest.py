"""`backtest`: the same decisions as `predict`, and no evidence from bars that the model has seen."""

import json
import os
import shutil
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pytest

import agent
from agent.errors import DataError, RunError, SettingsError
from tests.dataset.frames import frame_of
from tests.live.models import BARS, CPU, SEEN

pytestmark = pytest.mark.filterwarnings("ignore:The (model trained|verdict and)")


def backtested(run, bars, out=None, **settings):
    return agent.backtest(run, frame_of(bars), out, settings=CPU | settings)


@pytest.fixture(scope="module")
def folder(run, frame, tmp_path_factory):
    out = tmp_path_factory.mktemp("backtest") / "new"
    frame.to_csv(out.with_name("<b>bars.csv"), index=False)
    agent.backtest(run, out.with_name("<b>bars.csv"), out, settings=CPU)
    return out


def test_equity_follows_the_predictions(folder, predictions):
    equity = pd.read_csv(folder / "equity.csv", engine="pyarrow")
    assert list(equity) == ["timestamp", "fold", "target_exposure", "equity", "in_sample"]
    assert equity["target_exposure"].tolist() == predictions["target_exposure"].tolist()
    assert equity["in_sample"].tolist() == predictions["in_sample"].tolist()
    assert equity["equity"][0] == 1


def test_trades_add_up_to_equity_and_are_marked(folder, bars):
    equity, trades = pd.read_csv(folder / "equity.csv"), pd.read_csv(folder / "trades.csv")
    assert trades["pnl"].sum() == pytest.approx(equity["equity"].iloc[-1] - 1, abs=1e-12)
    # A trade is decided at the close before the bar in which it is entered.
    decided = np.searchsorted(bars.timestamps(), trades["entry_time"].to_numpy(str)) - 1
    assert trades["in_sample"].tolist() == [bar in SEEN for bar in decided]


def test_the_statistics_use_later_bars_only(folder, bars):
    summary = json.loads((folder / "summary.json").read_text())
    equity = pd.read_csv(folder / "equity.csv")["equity"]
    returns = equity[SEEN.stop :].pct_change().dropna()
    assert summary["in_sample_bars"] == len(SEEN)
    assert summary["test"]["bars"] == BARS - SEEN.stop
    assert summary["test"]["first_timestamp"] == bars.timestamps()[SEEN.stop]
    assert summary["test"]["sharpe_per_bar"] == pytest.approx(returns.mean() / returns.std())
    assert summary["all_bars"]["total_return"] == pytest.approx(equity.iloc[-1] - 1)
    assert "600 of these 1,200 bars" in summary["warnings"][0]
    assert "100 bars from before" in summary["warnings"][1]


def test_the_report_marks_seen_bars_and_keeps_text_as_text(folder):
    page = (folder / "report.html").read_text()
    assert "trained on: not judged" in page
    assert "&lt;b&gt;bars" in page and "<b>bars" not in page


def test_bars_that_a_sweep_tuned_on_are_left_out_too(model, bars, tmp_path):
    tuned = replace(model, config=model.config.updated({"tuned.last_bar": bars.timestamps()[899]}))
    tuned.save(tmp_path)
    result = backtested(tmp_path, bars)
    assert result.summary["test"]["bars"] == BARS - 900
    assert "the last bar tuned on" in result.summary["sentence"]


def test_other_costs(run, bars, folder):
    usual = json.loads((folder / "summary.json").read_text())
    dearer = backtested(run, bars, market={"fee_bps": 20}).summary
    assert dearer["costs"] == usual["costs"] | {"fee_bps": 20}
    assert dearer["all_bars"]["total_return"] < usual["all_bars"]["total_return"] - 0.05
    with pytest.raises(SettingsError, match=r"market\.fee_bps must lie between"):
        backtested(run, bars, market={"fee_bps": -1})
    with pytest.warns(UserWarning, match="costs are zero"):
        backtested(run, bars[800:], market={"fee_bps": 0, "slippage_bps": 0})


@pytest.mark.parametrize("name", ["summary.json", "equity.csv", "trades.csv", "report.html", "run.json"])
def test_nothing_is_overwritten(run, bars, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(RunError, match=name):
        backtested(run, bars, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_shortest_files(run, bars, tmp_path):
    with pytest.raises(DataError, match="at least 2 bars"):
        backtested(run, bars[-1:], tmp_path / "one")
    assert not (tmp_path / "one").exists()
    assert backtested(run, bars[-2:], tmp_path / "two").summary["verdict"] != "edge"


def test_one_that_was_killed_while_writing_can_be_run_again(run, bars, tmp_path, monkeypatch):
    """A file takes its name in one step, so copies made just before those are what a kill could leave."""
    out, numbers, rename = tmp_path / "out", count(), os.replace

    def copy_first(*paths):
        shutil.copytree(out, tmp_path / f"killed-{next(numbers)}")
        rename(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_first)
        expected = backtested(run, bars[-100:], out).summary
    killed = sorted(tmp_path.glob("killed-*"))
    assert any((left / "equity.csv").exists() for left in killed)
    for left in killed:
        backtested(run, bars[-100:], left)
        assert agent.open_run(left).summary == expected
    with pytest.raises(RunError, match="overwritten"):
        backtested(run, bars[-100:], out)


def test_closes_alone_fill_at_the_next_close_though_training_had_opens(run, frame):
    closes = frame[-200:].drop(columns=["open", "high", "low"])
    assert agent.backtest(run, frame[-200:]).summary["fill"] == "next_open"
    assert agent.backtest(run, closes).summary["fill"] == "next_close"
