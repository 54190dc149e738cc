import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import agent
from agent.report.summary import summarise
from agent.study.upgrade.summary import todays_summary
from tests.evaluation.scripted import costing, study
from tests.helpers import bars_frame
from tests.report import studies
from tests.report.studies import BARS, published, seeing

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return published(tmp_path_factory.mktemp("result") / "it's a run", BARS, costing(1))


def test_returns_are_a_series_by_time_that_gives_the_summarys_figures(result):
    returns, test = result.returns, result.summary["test"]
    assert isinstance(returns.index, pd.DatetimeIndex) and list(returns.index) == list(
        result.equity.timestamp[1:]
    )
    assert (1 + returns).prod() - 1 == pytest.approx(test["total_return"])
    assert returns.mean() / returns.std() == pytest.approx(test["sharpe_per_bar"])


@pytest.mark.filterwarnings("ignore:The model trained")
def test_a_backtests_returns_leave_out_the_bars_that_the_model_saw(run):
    tested = agent.backtest(run, bars_frame(1800))
    assert len(tested.returns) == 299
    assert (1 + tested.returns).prod() - 1 == pytest.approx(tested.summary["test"]["total_return"])
    assert f" {shlex.quote(str(run))} DATA" in repr(tested) and "not judged" in tested.plot().svg


@pytest.mark.filterwarnings("ignore:The model trained")
def test_the_command_after_a_backtest_keeps_the_settings_that_it_changed(run):
    changed = {"data.close_column": "last price", "account.max_leverage": 0.5, "data.start": "2000-01-01"}
    tested = agent.backtest(run, bars_frame(1800).rename(columns={"close": "last price"}), settings=changed)
    (line,) = [line for line in repr(tested).splitlines() if line.startswith("  isv-agent")]
    assert shlex.split(line)[-2:] == ["--account.max_leverage=0.5", "--data.close_column=last price"]


def test_after_ruin_the_returns_are_zero(tmp_path):
    returns = studies.ruined(tmp_path / "run").returns
    assert returns.min() == -1 and (returns.iloc[returns.argmin() + 1 :] == 0).all()


def test_the_baselines_curves_end_at_their_returns(result):
    ends = result.baselines.set_index("timestamp").iloc[-1] - 1
    assert ends.to_dict() == pytest.approx(
        {name: one["total_return"] for name, one in result.summary["baselines"].items()}
    )


def test_the_plot_is_an_svg_document_and_a_notebook_shows_it_under_the_verdict(result, tmp_path):
    result.plot().save(tmp_path / "chart.svg")
    texts = {node.text for node in ElementTree.parse(tmp_path / "chart.svg").iter()}
    assert {"Policy", "Buy and hold", "Ridge"} <= texts
    page = result._repr_html_()
    assert page.index("No edge") < page.index("isv-agent ") < page.index("<svg") < page.index("<table")


def test_the_command_shown_has_the_real_paths_and_the_summary_has_none(result):
    (line,) = [line for line in repr(result).splitlines() if line.startswith("  isv-agent")]
    assert shlex.split(line) == [
        "isv-agent",
        "explain",
        str(result.folder),
        "--out",
        f"{result.folder}-explain",
    ]
    assert "a run" not in result.summary["advice"]


@pytest.mark.parametrize("symbols", [("0700", "1e3", "5"), ("NA", "null", "=X", "'Y", "a,b")])
def test_symbols_stay_text(tmp_path, symbols):
    bars = [
        replace(one, symbol=symbol) for one, symbol in zip(studies.many(5), sorted(symbols), strict=False)
    ]
    reopened = published(tmp_path / "run", bars, costing(1), folds=1, seeds=1)
    assert set(reopened.positions.symbol) == set(reopened.trades.symbol) == set(symbols)


def test_a_run_without_trades_has_an_empty_table(tmp_path):
    trades = studies.idle(tmp_path / "run").trades
    assert trades.empty and "symbol" in trades


def test_a_run_of_format_1_prints_and_plots(tmp_path):
    shutil.unpack_archive(STORED / "0.1.0.zip", tmp_path)
    old = agent.open_run(tmp_path / "finished")
    assert repr(old).splitlines()[-1] == old.summary["sentence"] and "<svg" in old._repr_html_()
    assert (1 + old.returns).prod() - 1 == pytest.approx(old.summary["test"]["total_return"])
    for name in ("baselines", "positions"):
        with pytest.raises(agent.RunError, match=f"wrote no {name}.csv"):
            getattr(old, name)


def test_only_the_built_in_market_may_be_too_good_to_be_real():
    result = study(BARS, costing(1), 1, 1, script=seeing(BARS))
    real, planted = (summarise(result, planted=planted)["findings"]["notes"] for planted in (False, True))
    assert [note["kind"] for note in real if note not in planted] == ["implausible_sharpe"]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_old_summary_keeps_its_values_and_gains_findings(release, tmp_path):
    shutil.unpack_archive(STORED / f"{release}.zip", tmp_path)
    old, stored = agent.open_run(tmp_path / "finished"), (tmp_path / "finished" / "summary.json").read_text()
    assert old.summary | json.loads(stored) == old.summary
    assert old.summary["findings"]["reason"] == "no_profit_or_timing"
    assert old.summary["findings"]["bars_checked"] == (release == "0.2.0")
    assert (f"isv-agent explain {old.folder} " in repr(old)) == (release == "0.2.0")


FORMAT_2 = {
    "format": 2,
    "sentence": "Ruined: the account lost everything by 2021, which is no edge.",
    "notes": ["A baseline did better."],
    "doubts": [],
    "evidence": {"t_net": 2.2, "t_timing": 2.3, "median_seed_trades": 50},
    "test": {"bars": 100, "total_return": 0.4},
    "account": {"ruined": False},
    "advice": "Why. A baseline did better. Do: `isv-agent train DATA --out NEW --train.steps=3000`",
}
FLAW = "The result may come of a flaw in the data (leak). Shift it. Again: `isv-agent train DATA --out NEW`"


@pytest.mark.parametrize(
    ("changes", "reason", "doubt"),
    [
        ({}, "significant", None),
        ({"test": {"bars": 0, "total_return": None}}, "too_few_bars", None),
        ({"sentence": "No edge at this size: its positions are so large"}, "oversized", None),
        ({"advice": FLAW}, "doubtful_data", "leak"),
        ({"advice": FLAW, "account": {"ruined": True}}, "ruined", "leak"),
    ],
)
def test_the_findings_of_format_2_are_recovered(changes, reason, doubt):
    findings = todays_summary(FORMAT_2 | changes)["findings"]
    assert (findings["reason"], findings["blocking_doubt"]) == (reason, doubt)


def test_the_command_of_format_2_is_recovered():
    advice = todays_summary(FORMAT_2)["findings"]["advice"]
    assert advice["text"] == "Why. Do:"
    assert advice["command"] == {
        "name": "train",
        "arguments": ["DATA", "--out", "NEW"],
        "settings": {"train.steps": 3000},
    }
