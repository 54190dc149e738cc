import json
import math

import numpy as np
import pandas as pd
import pytest
import yaml

from agent.config import resolve
from agent.config.table import SETTINGS
from agent.io.folder import claim
from agent.study.model import StoredModel
from tests.helpers import TINY, bars_frame, command, contents, flags, real_market, refusal

SMALLEST = flags(TINY | {"train.folds": 1, "train.seeds": 1, "train.steps": 256})


def summary_of(run):
    return json.loads((run / "summary.json").read_text(), parse_constant=pytest.fail)


def train(*arguments):
    ended = command("train", *arguments)
    assert ended.code == 0, ended.err
    return ended


def test_the_folder_holds_what_is_promised(run):
    assert set(contents(run)) == {
        *("summary.crc32", "series.safetensors", "positions.csv", "baselines.csv"),
        *("summary.json", "equity.csv", "trades.csv", "diag.jsonl", "config.yaml", "report.html"),
        *("model.safetensors", "checkpoint-000001.safetensors", "run.json", ".lock"),
    }
    summary = summary_of(run)
    assert summary["verdict"] in ("edge", "no_edge", "collapsed")
    assert (summary["backend"], summary["resumed_from_step"], summary["steps"]) == ("torch", 0, 1536)
    assert summary["steps_per_s"] > 0
    assert not {"objective", "best_possible"} & set(summary)


def test_the_summary_follows_from_equity_csv(run, bars_file):
    equity, test = pd.read_csv(run / "equity.csv"), summary_of(run)["test"]
    assert list(equity) == ["timestamp", "fold", "target_exposure", "equity"]
    assert list(pd.to_datetime(equity.timestamp)) == list(
        pd.to_datetime(pd.read_csv(bars_file).timestamp[900:])
    )
    assert list(equity.fold) == [0] * 300 + [1] * 300
    returns = equity.equity.pct_change().dropna()
    assert equity.equity[0] == 1
    assert test["total_return"] == pytest.approx(equity.equity.iloc[-1] - 1)
    assert test["sharpe_per_bar"] == pytest.approx(returns.mean() / returns.std())


def test_each_member_is_in_the_diagnostics_with_the_runs_settings(run):
    lines = [json.loads(line) for line in (run / "diag.jsonl").read_text().splitlines()]
    assert {line["member"] for line in lines} == set(range(6))
    assert {line["isv_config"]["fee_bps"] for line in lines} == {0.2}


def test_results_go_to_stdout_and_end_with_the_verdict_and_its_costs(first_run):
    run, ended = first_run
    assert ended.out.splitlines()[-1] == summary_of(run)["sentence"]
    assert "a fee of 0.2 bp and slippage of 0.1 bp" in ended.out
    assert "Training 2 seeds" in ended.err
    assert "Warning" not in ended.err


def test_config_yaml_is_complete_and_repeats_the_run(run, bars_file, tmp_path):
    assert set(resolve(run / "config.yaml").given) == set(SETTINGS)
    train(bars_file, "--out", tmp_path / "same", "--config", run / "config.yaml")
    train(bars_file, "--out", tmp_path / "other", "--config", run / "config.yaml", "--train.seed", "1")
    first, same, other = (
        (path / "equity.csv").read_bytes() for path in (run, tmp_path / "same", tmp_path / "other")
    )
    assert first == same != other


def test_the_model_is_the_last_folds(run):
    model, time = StoredModel.load(run), bars_frame(1500).timestamp
    assert (len(model.model.seeds), model.bar_seconds) == (2, 300)
    assert (model.first_time, model.last_time) == (time.iloc[0].value, time.iloc[-1].value)
    assert model.config == resolve(None, TINY | {"model.kind": "agent"})


def test_a_run_is_never_overwritten(run, bars_file):
    before = contents(run)
    assert "already holds a finished run" in refusal("train", bars_file, "--out", run)
    assert contents(run) == before


def test_nor_is_a_file_of_the_users(bars_file, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    for more in ([], ["--resume"]):
        assert "config.yaml, which would be overwritten" in refusal(
            "train", bars_file, "--out", tmp_path, *more
        )
    assert contents(tmp_path) == {"config.yaml": b"mine"}
    assert "it is a file" in refusal("train", bars_file, "--out", tmp_path / "config.yaml")


def test_a_folder_takes_one_writer_at_a_time(bars_file, tmp_path):
    with claim(tmp_path):
        assert "Another process is writing" in refusal("train", bars_file, "--out", tmp_path, "--resume")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--train.stepz=1", "Did you mean train.steps?"),
        ("--train.folds=500", "Too few bars: 1,500"),
        ("--train.device=cuda:99", "--train.device=cpu"),
        ("--data.features=absent", "absent"),
    ],
)
def test_bad_input_leaves_no_folder(bars_file, tmp_path, flag, message):
    assert message in refusal("train", bars_file, "--out", tmp_path / "run", flag)
    assert not (tmp_path / "run").exists()


def test_settings_that_cannot_train_leave_the_folder_free(bars_file, tmp_path):
    line = [bars_file, "--out", tmp_path, *SMALLEST, "--train.test_share=0.82"]
    assert "model.horizon" in refusal("train", *line, "--model.horizon=256", "--model.lanes=1")
    train(*line)


def test_too_many_members_are_refused_before_the_data_is_read(tmp_path):
    assert "65,536" in refusal("train", tmp_path / "absent.csv", "--out", tmp_path, "--train.seeds=20000")


def test_data_settings_without_data_do_not_train_the_synthetic_market(tmp_path):
    assert "no DATA" in refusal("train", "--out", tmp_path, "--data.symbol=SPY")


def test_zero_cost_draws_a_warning(bars_file, tmp_path):
    ended = train(bars_file, "--out", tmp_path, *SMALLEST, "--market.fee_bps=0", "--market.slippage_bps=0")
    assert "Warning: Trading costs are zero" in ended.err
    assert "costs are zero" in summary_of(tmp_path)["warnings"][0]


def test_with_no_data_the_synthetic_market_brings_its_costs_and_best_score(tmp_path):
    line = [*(flag for flag in SMALLEST if "market." not in flag), "--train.test_share=0.1"]
    ended = train("--out", tmp_path / "own", *line)
    summary = summary_of(tmp_path / "own")
    best = summary["best_possible"]
    assert summary["costs"]["fee_bps"] == resolve(tmp_path / "own" / "config.yaml").market.fee_bps == 0.5
    assert 0.04 < best["sharpe_per_bar"] < 0.12
    assert best["share_reached"] == pytest.approx(summary["test"]["sharpe"] / best["sharpe"])
    assert f"Best possible Sharpe ratio: {best['sharpe']:.2f}" in ended.out
    train("--out", tmp_path / "dear", *line, "--market.fee_bps=9", "--train.test_share=0.01")
    assert "best_possible" not in summary_of(tmp_path / "dear")


@pytest.fixture(scope="module")
def trials(bars_file, tmp_path_factory):
    """Two trials under one --out. The second's last fifth is another market."""
    out = tmp_path_factory.mktemp("trials")
    bars = bars_frame(1500)
    bars.iloc[1200:, 1:] = bars_frame(1500, seed=1).iloc[1200:, 1:]
    bars.to_csv(out / "changed.csv", index=False)
    for data in (bars_file, out / "changed.csv"):
        train(data, "--out", out, "--train.trial=true", *flags(TINY))
    return sorted(out.glob("trial-*"))


def test_a_trial_gets_a_new_folder_and_never_sees_the_last_fifth(trials):
    first, second = map(summary_of, trials)
    assert first["objective"] == second["objective"] == first["test"]["sharpe"] != 0
    assert pd.Timestamp(first["test"]["last_timestamp"]) == bars_frame(1500).timestamp[1199]


def test_tuned_settings_are_judged_on_later_bars_only(trials, bars_file, tmp_path):
    ended = train(bars_file, "--out", tmp_path, "--config", trials[0] / "tuned.yaml", "--train.device=cpu")
    test, equity = summary_of(tmp_path)["test"], pd.read_csv(tmp_path / "equity.csv").equity
    last_bar = yaml.safe_load((trials[0] / "tuned.yaml").read_text())["tuned"]["last_bar"]
    assert (test["bars"], pd.Timestamp(test["first_timestamp"])) == (300, bars_frame(1500).timestamp[1200])
    assert test["total_return"] == pytest.approx(equity.iloc[-1] / equity.iloc[-300] - 1)
    assert "tuned on" in ended.out and last_bar[:10] in ended.err
    assert "Warning" not in ended.err


def test_tuned_settings_claim_nothing_on_other_bars_of_the_same_days(trials, tmp_path):
    bars_frame(1000, seed=2).to_csv(tmp_path / "other.csv", index=False)
    ended = train(tmp_path / "other.csv", "--out", tmp_path, "--config", trials[0] / "tuned.yaml", *SMALLEST)
    assert "not those that the settings were tuned on" in ended.err
    assert "No edge can be claimed" in ended.out


def test_a_run_whose_members_all_diverge_says_so_and_has_no_model(bars_file, tmp_path, monkeypatch):
    from agent.training.population import Population

    def diverged(population, result=Population.result):
        trained = result(population)
        trained.dropped[:] = True
        return trained

    monkeypatch.setattr(Population, "result", diverged)
    ended = train(bars_file, "--out", tmp_path, *SMALLEST)
    assert "Dropped because training diverged: 2 of 2" in ended.out
    assert "diverged" in refusal("predict", tmp_path, bars_file)


@pytest.mark.parametrize(
    "name", ["btcusdt_5m", "es_futures_5m", "ethusdt_1h", "eurusd_1m", "sp500_cfd_1h", "spy_1d"]
)
def test_each_real_market_trains_to_finite_results(name, tmp_path):
    few_steps = ["--train.steps=4096", "--train.folds=1", "--train.seeds=1", "--train.test_share=0.05"]
    train(real_market(name), "--out", tmp_path, "--train.device=cpu", *few_steps)
    summary = summary_of(tmp_path)
    for figure in ("sharpe", "sharpe_per_bar", "total_return", "max_drawdown"):
        assert math.isfinite(summary["test"][figure])
    assert np.isfinite(pd.read_csv(tmp_path / "equity.csv")[["target_exposure", "equity"]]).all(axis=None)
    assert (summary["members"]["dropped"], summary["members"]["recoveries"]) == ([], 0)


def test_a_study_that_memory_will_not_hold_is_refused_before_it_starts(bars_file, tmp_path, monkeypatch):
    monkeypatch.setattr("agent.io.memory._rooms", lambda: [(10**9, "this machine")])
    message = refusal("train", bars_file, "--out", tmp_path / "run", "--train.seeds=10000")
    assert "--train.seeds" in message and "memory" in message and not (tmp_path / "run").exists()
