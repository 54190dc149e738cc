import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import SPA

import agent
from agent.dataset.terms import InstrumentSpec
from agent.study.source import read_source
from tests.evaluation.scripted import HOUR, START, costing, random_directions
from tests.helpers import bars_frame, command, refusal
from tests.ledger.units import DAY
from tests.report import studies
from tests.report.studies import BARS, published, seeing
from tests.report.test_report import Parsed
from tests.study.store_run import STORED


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    guessing = published(folder / "<b>guessing", BARS, costing(1))
    return guessing, published(folder / "seeing", BARS, costing(2), seeing(BARS))


def test_it_names_the_settings_and_tests_the_difference(runs, tmp_path):
    ended = command("compare", *(run.folder for run in runs), "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    sharpes, (test,) = [run.summary["test"]["sharpe"] for run in runs], summary["differences"]
    assert summary["settings"] == {"market.fee_bps": {"<b>guessing": 1, "seeing": 2}}
    assert [run["sharpe"] for run in summary["runs"]] == pytest.approx(sharpes)
    assert test["sharpe"] == pytest.approx(sharpes[1] - sharpes[0]) and test["p_value"] < 0.001
    assert ended.out.splitlines()[-1] == summary["sentence"] and "A clear difference" in summary["sentence"]
    assert list(pd.read_csv(tmp_path / "curves.csv").seeing) == pytest.approx(list(runs[1].equity.equity))
    page = Parsed((tmp_path / "report.html").read_text())
    assert "<b>guessing" in page.text and "b" not in {tag for tag, _ in page.tags}
    assert "would be overwritten" in refusal(
        "compare", *(run.folder for run in runs), "--out", runs[0].folder
    )


def test_a_run_does_not_differ_from_itself(runs):
    same = agent.compare([runs[1], runs[1].folder])
    assert same.summary["sentence"].startswith("No clear difference") and same.summary["settings"] == {}
    assert list(same.curves) == ["timestamp", "seeing (1)", "seeing (2)"] and "<svg" in same._repr_html_()


def test_only_shared_bars_count_and_returns_compound_over_the_others(runs, tmp_path):
    kept = (np.arange(1500) % 10 > 0) & (np.arange(1500) < 1300)
    sparse = published(tmp_path / "sparse", BARS[kept], costing(1))
    comparison = agent.compare(runs[1], sparse)
    both = runs[1].equity.merge(sparse.equity, on="timestamp")
    returns = both.equity_x.pct_change().dropna()
    years = (both.timestamp.iloc[-1] - both.timestamp.iloc[0]) / pd.Timedelta(days=365.25)
    assert comparison.summary["bars"] == len(both) == 360
    assert comparison.summary["runs"][0]["sharpe"] == pytest.approx(
        returns.mean() / returns.std() * (359 / years) ** 0.5
    )


def test_ratios_are_of_the_return_over_cash(runs, tmp_path):
    paid = published(tmp_path / "paid", BARS, costing(1, {"account.cash_rate": 0.2}))
    assert agent.compare(paid, runs[0]).summary["runs"][0]["sharpe"] == pytest.approx(
        paid.summary["test"]["sharpe"]
    )


def test_ruin_has_no_ratio_to_test(runs, tmp_path):
    comparison = agent.compare(runs[0], studies.ruined(tmp_path / "lost"), out=tmp_path / "out")
    assert comparison.summary["sentence"].startswith("No test") and comparison.summary["differences"] == []
    assert (
        comparison.summary["runs"][1] | {"total_return": -1, "sharpe": None} == comparison.summary["runs"][1]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": BARS.time + 900 * DAY}, "share no judged bars"),
        ({"time": START + 4 * HOUR * np.arange(1500)}, "4 hours"),
        ({"utc": not BARS.utc}, "--data.timezone"),
    ],
)
def test_bars_that_cannot_be_paired_are_refused(runs, tmp_path, change, message):
    other = published(tmp_path / "other", replace(BARS, **change), costing(1))
    assert message in refusal("compare", runs[1].folder, other.folder, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_universe_whose_closes_differ_in_hour_has_daily_bars(tmp_path):
    universe = studies.universe(tmp_path / "all")
    alone = published(tmp_path / "one", studies.many(1)[0], costing(1))
    assert agent.compare(universe, alone).summary["bars"] > 100


def test_mistakes_are_named(runs, tmp_path):
    assert "2 or more" in refusal("compare", runs[0].folder)
    assert "holds no run" in refusal("compare", runs[0].folder, tmp_path)


def test_a_run_of_format_1(tmp_path):
    shutil.unpack_archive(STORED / "0.1.0.zip", tmp_path)
    old = agent.open_run(tmp_path / "finished")
    bars = read_source(tmp_path / "bars.csv", costing(1)).universe.instruments[0]
    new = published(tmp_path / "new", bars[: old.summary["data"]["bars"]], costing(1))
    summary = agent.compare(old, new).summary
    assert summary["runs"][0]["sharpe"] == pytest.approx(old.summary["test"]["sharpe"])
    assert summary["settings"]["account.netting"] == {"finished": False, "new": True}
    assert [note.split()[-1] for note in summary["notes"] if "no flaws" in note] == ["finished."]


def test_terms_that_were_edited_between_two_runs_differ_and_a_report_gives_only_their_name(tmp_path):
    (tmp_path / "terms.csv").write_text("symbol,fee_bps\nXYZ,1\n")
    config = costing(1, {"market.terms": tmp_path / "terms.csv"})
    cheap, dear = (
        published(
            tmp_path / str(fee), BARS, config, terms={"XYZ": InstrumentSpec(fee_bps=fee)}, folds=1, seeds=1
        )
        for fee in (1, 9)
    )
    assert list(agent.compare(cheap, dear).summary["settings"]) == ["market.terms"]
    page = (cheap.folder / "report.html").read_text()
    assert "terms.csv" in page and str(tmp_path) not in page


@pytest.mark.filterwarnings("ignore:The model trained")
def test_backtests_are_compared_on_the_bars_that_their_models_never_saw(run, tmp_path):
    bars = bars_frame(1800)
    agent.backtest(run, bars, tmp_path / "dear", settings={"market.fee_bps": 30})
    summary = agent.compare(agent.backtest(run, bars), tmp_path / "dear").summary
    assert summary["bars"] == 300
    assert summary["settings"] == {"market.fee_bps": {"backtest": 0.2, "dear": 30}}
    assert "share no judged bars" in refusal("compare", run, tmp_path / "dear")


def test_many_runs_are_ranked_and_the_best_is_tested_against_them_all(runs, tmp_path):
    guessing, knowing = runs
    lucky = [
        published(tmp_path / str(k), BARS, costing(0.1), guesses(k), folds=1, seeds=1) for k in range(13)
    ]
    summary = agent.compare(lucky, out=tmp_path / "luck").summary
    best = max(lucky, key=lambda run: run.summary["test"]["sharpe"])
    test = SPA(np.zeros(599), -np.transpose([run.returns for run in lucky]), 9, bootstrap="circular", seed=0)
    test.compute()
    assert summary["best"] == best.folder.name and not any(run["edge"] for run in summary["runs"])
    assert summary["p_value_of_best"] == pytest.approx(test.pvalues["consistent"], abs=0.1)
    assert sorted(run["rank"] for run in summary["runs"]) == list(range(1, 14))
    assert sum(run["could_be_best"] for run in summary["runs"]) > 6

    found = agent.compare(guessing, *lucky, knowing)
    assert found.summary["best"] == "seeing" and found.summary["p_value_of_best"] < 0.001
    assert [run["name"] for run in found.summary["runs"] if run["could_be_best"] or run["edge"]] == ["seeing"]
    assert found.summary["overfitting_probability"] == 0 and "15 tries" in repr(found)


def guesses(seed):
    return lambda rows, member: random_directions(len(rows), seed)
