"""The command from end to end. Training is cut to a tick or two, so little is ever found."""

import json
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import agent
from agent.config import resolve
from agent.dataset.reader.long_table import as_frame
from agent.explanation import budget, variants
from agent.explanation.explain import _bars, _given
from agent.explanation.variants import COSTS, FAMILY, PLANTED, REAL, SHUFFLED
from agent.study import fit
from agent.study.record import Record
from agent.training.population import Population
from benchmarks.markets import column_market, planted
from benchmarks.markets.flaws import flawed
from tests.clusters import losing_a_node, needs_ray
from tests.helpers import TINY, bars_frame, command, contents, flags, refusal
from tests.ledger.units import ragged_universe
from tests.study.store_run import STORED

SMALL = TINY | {"model.kind": "policy", "train.steps": 256, "train.folds": 1, "train.seeds": 1}
CPU = {"train.device": "cpu"}
COLUMN = "<b>hint"


@pytest.fixture
def quick(monkeypatch):
    """Only the studies that no explanation can do without."""

    def few(subject, has_edge, every=variants.variants_of):
        wanted = {(REAL, None, 0), (COSTS, 0, 0), (PLANTED, 1, 0), (SHUFFLED, None, 1)}
        return [one for one in every(subject, has_edge) if one in wanted or one[:2] == (FAMILY, "universe")]

    monkeypatch.setattr(variants, "variants_of", few)
    monkeypatch.setattr(budget, "AMPLE_TICKS", {True: 1, False: 1})
    monkeypatch.setattr(budget, "MORE", 1)


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("explained"), bars_frame(700)
    frame[COLUMN] = np.random.default_rng(0).standard_normal(700)
    frame.to_csv(folder / "bars.csv", index=False)
    settings = SMALL | {"train.seeds": 2, "data.features": COLUMN, "isv.hold_floor_gain": 0}
    return agent.train(folder / "bars.csv", folder / "run", settings=settings, quiet=True)


@pytest.fixture(scope="module")
def explained(own_run):
    out = own_run.folder.with_name("why")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget, "AMPLE_TICKS", {True: 1, False: 1})
        ended = command("explain", own_run.folder, "--out", out, "--train.device=cpu")
    assert ended.code == 0, ended.err
    return out, json.loads((out / "summary.json").read_text()), ended


def test_the_summary_has_the_cause_the_p_value_and_each_column(explained, own_run):
    _, summary, ended = explained
    real, copies = summary["retrained"]["sharpe"], [row["sharpe"] for row in summary["shuffles"]]
    assert len(copies) == 19 and len(set(copies)) > 10
    assert summary["p_value"] == (1 + sum(copy >= real for copy in copies)) / 20
    assert real == pytest.approx(own_run.summary["test"]["sharpe"], rel=1e-3) and real != 0
    assert summary["cause"] == "too_few_bars" and summary["sentence"] in ended.out
    assert list(summary["features"]) == [COLUMN] and {"gain", "t"} <= set(summary["features"][COLUMN])
    assert [row["steps"] for row in summary["steps"]] == [256, 1024]
    assert "reused the run's test bars" in ended.out
    assert "That may take about" in ended.err and "studies done; about" in ended.err


def test_the_policys_habits_are_the_runs_own(explained, own_run):
    policy, target = explained[1]["policy"], own_run.equity["target_exposure"]
    assert policy["holding"]["trades"] == len(own_run.trades) > 0
    assert sum(row["trades"] for row in policy["holding"]["lengths"]) == len(own_run.trades)
    assert [own["feature"] for own in policy["responses"]] == [
        own["feature"] for own in policy["leans_on"][:2]
    ]
    means = policy["responses"][0]["position"]
    assert min(means) <= target.mean() / target.abs().max() <= max(means)


def test_the_page_has_every_part_and_keeps_a_columns_name_as_text(explained):
    page = (explained[0] / "report.html").read_text()
    assert page.count("<figure") == 9 and page.count('class="ranking"') == 3
    assert COLUMN not in page and "&lt;b&gt;hint" in page


def test_nothing_is_overwritten(explained, own_run, run):
    out, summary, _ = explained
    before = contents(out), contents(own_run.folder)
    assert agent.explain(own_run, out=out, quiet=True).summary == summary
    assert "another run" in refusal("explain", run, "--out", out)
    assert "other settings" in refusal("explain", own_run.folder, "--out", out, "--train.seeds=1")
    assert "would be overwritten" in refusal("explain", own_run.folder, "--out", own_run.folder)
    assert (contents(out), contents(own_run.folder)) == before


@pytest.mark.slow
def test_one_that_is_stopped_in_a_batch_goes_on_to_the_same_summary(
    explained, own_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(budget, "AMPLE_TICKS", {True: 1, False: 1})
    monkeypatch.setattr(fit, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    line, trained, result = (
        ["explain", own_run.folder, "--out", tmp_path, "--train.device=cpu"],
        [],
        Population.result,
    )

    def stop_in_the_third_batch(population):
        trained.append(population)
        if len(trained) == 3:
            raise KeyboardInterrupt
        return result(population)

    monkeypatch.setattr(Population, "result", stop_in_the_third_batch)
    assert command(*line).code == 130
    ended = command(*line)
    assert "Resuming with 14 of 43 studies done" in ended.err and "Resuming from step" in ended.err
    assert contents(tmp_path) == contents(explained[0])


def test_bad_input_is_refused_before_anything_is_written(own_run, bars_file, tmp_path):
    out = ["--out", tmp_path / "why"]
    assert "holds no run" in refusal("explain", tmp_path, *out)
    assert "the run's own market.fee_bps" in refusal("explain", own_run.folder, *out, "--market.fee_bps=1")
    assert "Too few bars" in refusal("explain", own_run.folder, *out, "--train.folds=100")
    pd.read_csv(own_run.folder.with_name("bars.csv"))[:-1].to_csv(tmp_path / "other.csv", index=False)
    assert "not the bars that the run" in refusal("explain", own_run.folder, tmp_path / "other.csv", *out)
    assert not (tmp_path / "why").exists()


def test_a_run_is_found_again_from_another_folder_with_bars_that_grew_and_a_side_file_that_moved(
    tmp_path, monkeypatch
):
    frame = bars_frame(720)
    frame[:700].to_csv(tmp_path / "bars.csv", index=False)
    frame[["timestamp"]].assign(rate=np.sin(np.arange(720))).to_csv(tmp_path / "side.csv", index=False)
    (tmp_path / "terms.csv").write_text("symbol,fee_bps\nbars,1\n")
    files = {"data.join": "side.csv", "data.features": "rate", "market.terms": "terms.csv"}
    monkeypatch.chdir(tmp_path)
    line = ["train", "bars.csv", "--out", tmp_path / "run", *flags(SMALL | files)]
    assert command(*line).code == command(*line, "--resume").code == 0
    monkeypatch.chdir(tmp_path / "run")
    assert resolve("config.yaml").market.terms == str(tmp_path / "terms.csv")
    moved = (tmp_path / "side.csv").rename(tmp_path / "moved.csv")
    assert command("train", "--out", ".", "--resume", f"--data.join={moved}").code == 0
    frame.to_csv(tmp_path / "bars.csv", index=False)
    record = Record.read(tmp_path / "run" / "run.json")
    assert len(_bars(record, None, _given({"data.join": moved}))) == 699  # no row is known at the first bar


def test_a_universe_that_was_given_in_memory(tmp_path, quick):
    frame = as_frame(ragged_universe())
    run = agent.train(frame, tmp_path / "run", settings=SMALL | {"account.neutral": True}, quiet=True)
    with pytest.raises(agent.DataError, match="in memory"):
        agent.explain(run, out=tmp_path / "why")
    why = agent.explain(run, frame, tmp_path / "why", settings=CPU, quiet=True)
    assert why.summary["retrained"]["sharpe"] == pytest.approx(run.summary["test"]["sharpe"], rel=1e-3)
    assert "universe" in why.summary["families"] and why.cause in repr(why) and "<table" in why._repr_html_()


def test_only_the_bars_after_those_tuned_on_count(tmp_path, quick):
    frame = bars_frame(700)
    tuned = {
        "tuned.last_bar": frame["timestamp"][599].strftime("%Y-%m-%dT%H:%M:%SZ"),
        "isv.hold_floor_gain": 0,
    }
    run = agent.train(frame, tmp_path / "run", settings=SMALL | tuned, quiet=True)
    summary = agent.explain(run, frame, tmp_path / "why", settings=CPU, quiet=True).summary
    assert summary["judged"]["bars"] == 100
    assert summary["retrained"]["sharpe"] == pytest.approx(run.summary["test"]["sharpe"], rel=1e-3)


def test_a_flaw_that_leaves_no_verdict_is_the_cause_and_a_cpu_says_what_it_gave_up(
    tmp_path, quick, monkeypatch
):
    monkeypatch.setattr(budget, "CPU_STEPS", 1000)
    frame = as_frame([flawed("heikin_ashi", 700, 0)])
    run = agent.train(frame, tmp_path / "run", settings=SMALL | {"train.seeds": 3}, quiet=True)
    why = agent.explain(run, frame, tmp_path / "why", settings=CPU, quiet=True)
    assert why.cause == "doubtful_data" and "Heikin-Ashi" in why.summary["sentence"]
    assert "on a CPU" in repr(why) and "fewer seeds: 1 fold of 1 seed" in repr(why)


@pytest.mark.parametrize("trial", [False, True])
def test_the_built_in_market_and_a_trial_that_never_saw_its_last_fifth(tmp_path, quick, monkeypatch, trial):
    monkeypatch.setattr("agent.dataset.synthetic.demo_market", lambda: planted("trend", 700, 0))
    run = agent.train(None, tmp_path / "run", settings=SMALL | {"train.trial": trial}, quiet=True)
    summary = agent.explain(run, out=tmp_path / "why", settings=CPU, quiet=True).summary
    assert summary["judged"]["bars"] == (224 if trial else 280)
    assert summary["run"]["cost_bps"] == pytest.approx(0.2 + 0.1)


def test_a_run_of_format_1(tmp_path, quick):
    shutil.unpack_archive(STORED / "0.1.0.zip", tmp_path)
    run, effort = (
        agent.open_run(tmp_path / "finished"),
        {"train.steps": 256, "train.seeds": 1, "train.folds": 1},
    )
    bars = agent.load(tmp_path / "bars.csv")[: run.summary["data"]["bars"]]
    summary = agent.explain(run, bars, tmp_path / "why", settings=effort, quiet=True).summary
    assert summary["judged"]["bars"] == run.summary["test"]["bars"]
    assert summary["policy"]["holding"]["trades"] == len(run.trades)
    assert {tuple(row["intervals"]) for row in summary["costs"]} == {(1,)}


@pytest.mark.parametrize("model", [None, Ridge(100)], ids=["ridge", "estimator"])
def test_a_regressors_result_is_traced_to_the_column_that_carries_it(model, tmp_path, monkeypatch):
    monkeypatch.setattr(variants, "SHUFFLES", 2)
    monkeypatch.setattr(variants, "PLANTINGS", 1)
    frame = as_frame([column_market(6000, 0).bars])
    settings = {"data.features": "signal", "train.folds": 1, "market.fee_bps": 0.1, "market.slippage_bps": 0}
    settings |= {"model.kind": "estimator" if model else "ridge"}
    run = agent.train(frame, tmp_path / "run", settings=settings, quiet=True, model=model)
    summary = agent.explain(run, frame, tmp_path / "why", quiet=True, model=run.model).summary
    assert summary["retrained"]["sharpe"] == pytest.approx(run.summary["test"]["sharpe"])
    assert summary["cause"] == "edge" and summary["carried_by"][0] == "signal"
    assert summary["policy"]["leans_on"][0]["feature"] == "signal" and len(summary["steps"]) == 1


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_what_0_2_0_had_begun_on_a_run_of_either_release_ends_as_it_did(release, tmp_path, monkeypatch):
    """It was stopped with 14 of its 20 studies done. `whole` is the unbroken one."""
    monkeypatch.setattr(variants, "SHUFFLES", 2)
    monkeypatch.setattr(variants, "PLANTINGS", 1)
    shutil.unpack_archive(STORED / f"{release}.zip", tmp_path)
    shutil.unpack_archive(STORED / "explanations" / "0.2.0.zip", tmp_path)
    bars, effort = agent.load(tmp_path / "bars.csv")[:1500], {"train.seeds": 1, "train.folds": 1} | CPU
    explain = partial(agent.explain, tmp_path / "finished", bars, settings=effort | {"train.steps": 256})
    expected = json.loads((tmp_path / f"whole-{release}" / "summary.json").read_text())
    summary = explain(tmp_path / f"stopped-{release}", quiet=True).summary
    assert summary["costs"] == expected["costs"] and summary["cause"] == expected["cause"]
    for studies in ("shuffles", "planted"):
        ours, theirs = ([row["sharpe"] for row in one[studies]] for one in (summary, expected))
        assert ours == pytest.approx(theirs, rel=1e-3)
    if release == "0.2.0":
        assert explain(tmp_path / "whole-0.2.0", quiet=True).summary == expected
    else:
        with pytest.raises(agent.RunError, match="another run"):
            explain(tmp_path / "whole-0.2.0")


@pytest.mark.slow
@needs_ray
def test_one_that_loses_a_node_of_ray_ends_with_the_local_summary(own_run, tmp_path, loopback):
    line = ["explain", own_run.folder, "--train.device=cpu", "--train.steps=4096", "--out"]
    assert command(*line, tmp_path / "local").code == 0
    losing_a_node("That may take", *line, tmp_path / "ray", env=loopback)
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")
