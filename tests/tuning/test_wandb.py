"""The real wandb, against a stand-in on loopback. The hosted service is never contacted."""

import json
import os
import subprocess
import sys

import pytest

import agent
from agent.config import Config, resolve
from agent.study import wandb as tracking
from agent.tuning.wandb_agent import agent_inputs
from tests.tuning import tiny
from tests.tuning.wandb_server import environment, stand_in


@pytest.fixture(autouse=True)
def no_wandb_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("WANDB_", "ISV_AGENT_"))]:
        monkeypatch.delenv(name)


def train(bars_file, folder, server, mode, key=True):
    settings = {"wandb.mode": mode, "train.steps": 65_536}  # enough for several points on each curve
    arguments = tiny.command("train", bars_file, "--out=run", *tiny.flags(settings))
    return tiny.run(arguments, cwd=folder, env=environment(server, folder, key), stdin=subprocess.DEVNULL)


@pytest.mark.parametrize(
    ("asked", "variables", "expected"),
    [
        (None, {}, "disabled"),
        (None, {"WANDB_API_KEY": "0" * 40}, "disabled"),
        (None, {"WANDB_SWEEP_ID": "s"}, "online"),
        (None, {"WANDB_SWEEP_ID": "s", "WANDB_MODE": "offline"}, "offline"),
        (None, {"WANDB_MODE": "dryrun"}, "offline"),
        (None, {"WANDB_SWEEP_ID": "s", "WANDB_MODE": "dryrun"}, "offline"),
        ("disabled", {"WANDB_SWEEP_ID": "s", "WANDB_MODE": "online"}, "disabled"),
    ],
)
def test_only_asking_or_a_sweep_turns_logging_on(asked, variables, expected, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert tracking.chosen_mode(asked) == expected


def test_by_default_wandb_is_neither_imported_nor_started(bars_file, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)  # an import would fail
    monkeypatch.setattr(subprocess, "Popen", None)
    agent.train(bars_file, tmp_path, settings=tiny.SETTINGS, quiet=True)
    assert not (tmp_path / "wandb").exists()


@pytest.mark.parametrize(
    ("stub", "message"),
    [("import time; time.sleep(600)", "did not finish in time"), ("raise ImportError('broken')", "broken")],
    ids=["hangs", "raises"],
)
def test_a_wandb_that_fails_blocks_no_call(stub, message, tmp_path, monkeypatch):
    (tmp_path / "wandb.py").write_text(stub)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delattr(os, "killpg", raising=False)  # as on Windows
    monkeypatch.setattr(tracking, "CLOSE_SECONDS", 0.2 if "sleep" in stub else 60)
    said = []
    with tracking.track(Config.of({"wandb.mode": "offline"}), tmp_path, said.append) as tracker:
        tracker.log_result({"text": "x" * 2**21})  # more than a pipe holds
    assert message in said[-1]


_SLOW_WANDB = """
import json, pathlib, sys, time
sys.modules["__main__"].FINISH_SECONDS = 0.2
Settings, dir, url, offline, summary, rows = dict, "run/files", "", False, {{}}, []
def init(**_): return sys.modules[__name__]
def log(row, step): rows.append(row)
def finish(code):
    {finishing}
    pathlib.Path(__file__).with_name("taken.json").write_text(json.dumps(rows))
"""


@pytest.mark.parametrize(
    ("finishing", "taken"),
    [("time.sleep(0.4)", True), ("time.sleep(600)", False), ("import os; os._exit(9)", False)],
    ids=["slow", "hangs", "dies"],
)
def test_a_trial_waits_for_its_objective_or_says_it_is_lost(finishing, taken, tmp_path, monkeypatch, recwarn):
    (tmp_path / "wandb.py").write_text(_SLOW_WANDB.format(finishing=finishing))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("WANDB_SWEEP_ID", "s")
    with tracking.track(Config.of({}), tmp_path, [].append) as tracker:
        tracker.log_result({"objective": 1.25})
    assert any("may not have this trial's objective, 1.25" in str(w.message) for w in recwarn) != taken
    if taken:
        assert json.loads((tmp_path / "taken.json").read_text()) == [{"objective": 1.25}]


def test_under_wandb_agent_the_environment_names_the_data(monkeypatch):
    monkeypatch.setenv("ISV_AGENT_DATA", "bars.csv")
    monkeypatch.setenv("ISV_AGENT_CONFIG", "costs.yaml")
    assert agent_inputs(None, None) == (None, None)
    monkeypatch.setenv("WANDB_SWEEP_ID", "s")
    assert agent_inputs(None, None) == ("bars.csv", "costs.yaml")
    assert agent_inputs("own.csv", "own.yaml") == ("own.csv", "own.yaml")
    monkeypatch.setenv("ISV_AGENT_DATA", "synthetic")
    assert agent_inputs(None, None) == (None, "costs.yaml")


def test_under_wandb_agent_no_data_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "s")
    with pytest.raises(agent.SettingsError, match="ISV_AGENT_DATA"):
        agent.train(None, tmp_path, settings={"train.trial": True, "wandb.mode": "disabled"})


def test_under_wandb_agent_a_cost_that_varies_is_refused(tmp_path, monkeypatch):
    def start(number, fee):
        path = tmp_path / f"config-run{number}.yaml"
        path.write_text(
            f"wandb_version: 1\nisv.gamma: {{value: 0.{number}}}\nmarket.fee_bps: {{value: {fee}}}"
        )
        os.utime(path, (number, number))
        monkeypatch.setenv("WANDB_SWEEP_PARAM_PATH", str(path))
        return agent_inputs("bars.csv", None)

    monkeypatch.setenv("WANDB_SWEEP_ID", "s")
    assert start(1, 5) == start(2, 5) == ("bars.csv", None)
    with pytest.raises(agent.SettingsError, match="costs are facts"):
        start(3, 1)


@pytest.mark.slow
def test_wandb_sweep_and_agent_run_a_ready_file_on_the_users_data(bars_file, tmp_path):
    (tmp_path / "small.yaml").write_text(json.dumps(tiny.SETTINGS))
    values = [{"isv.schulman_tolerance": 2.25, "isv.stream_alpha": 1e-02}, {"isv.schulman_tolerance": 3.5}]
    with stand_in(trials=values) as server:
        inputs = {"ISV_AGENT_DATA": str(bars_file), "ISV_AGENT_CONFIG": "small.yaml"}
        where = {"cwd": tmp_path, "env": environment(server, tmp_path) | inputs}
        tiny.run(["wandb", "sweep", str(tiny.ROOT / "sweeps" / "schulman.yaml")], **where)
        tiny.run(["wandb", "agent", "--count", "2", "team/isv-agent/sweep1"], **where)

    folders = sorted((tmp_path / "runs" / "schulman-trials").iterdir())
    assert len(folders) == 2
    for run, folder, swept in zip(("run1", "run2"), folders, values, strict=True):
        summary, tolerance = tiny.read_summary(folder), swept["isv.schulman_tolerance"]
        diagnostics = json.loads((folder / "diag.jsonl").read_text().splitlines()[-1])
        assert diagnostics["isv_config"]["schulman_tolerance"] == tolerance
        assert server.configs[run]["isv_config"]["schulman_tolerance"] == tolerance
        assert [row["objective"] for row in server.rows[run] if "objective" in row] == [summary["objective"]]
        assert (summary["data"]["name"], summary["data"]["bars"]) == ("bars.csv", 1600)
        assert resolve(folder / "tuned.yaml").tuned.last_bar == summary["data"]["last_timestamp"]
        assert server.exit_codes[run] == 0
    assert (folders[0] / "report.html").read_bytes() in server.uploads.values()


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "key"), [("offline", True), ("online", False)], ids=["offline", "no-key"])
def test_an_offline_run_sends_nothing_and_reads_back(mode, key, bars_file, tmp_path):
    with stand_in() as server:
        assert "wandb sync" in train(bars_file, tmp_path, server, mode, key).stderr
        assert server.paths == []
        (stored,) = (tmp_path / "run" / "wandb").glob("offline-run-*")

        def read(*arguments):
            done = tiny.run(
                ["wandb", "leet", *arguments, str(stored)], env=environment(server, tmp_path, key)
            )
            return json.loads(done.stdout)

        logged = read("summary", "--keys", "*")
        curves = read("history", "--keys", "validation/sharpe_per_bar")["rows"]
        paths = read("history", "--keys", "controllers/ppo_clip")["rows"]

    summary = tiny.read_summary(tmp_path / "run")
    assert logged["config"]["isv_config"]["fee_bps"] == logged["config"]["market.fee_bps"] == 0.1
    assert logged["summary"]["test/sharpe"] == summary["test"]["sharpe"]
    assert logged["summary"]["verdict"] == summary["verdict"] and "report" in logged["summary"]
    assert len(curves) > 1 and paths[0]["controllers/ppo_clip"] == pytest.approx(0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outage", "message"),
    [(lambda path: True, "logged offline"), (lambda path: path != "/graphql", "did not take the whole log")],
    ids=["from-the-start", "in-mid-run"],
)
def test_a_service_that_never_answers_stops_neither_training_nor_the_exit(
    outage, message, bars_file, tmp_path
):
    with stand_in(outage=outage) as server:
        done = train(bars_file, tmp_path, server, "online")
    assert server.paths and message in done.stderr and "wandb sync" in done.stderr
    assert tiny.read_summary(tmp_path / "run")["verdict"]
