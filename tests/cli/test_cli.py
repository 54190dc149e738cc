import io
import json
import os
import re
import subprocess
import sys

import pandas as pd
import pytest

import agent
from agent.config.table import SETTINGS
from agent.isv.slots import SETTING_SLOTS, SLOTS
from tests.helpers import ROOT, TINY, bars_frame, command, flags, refusal, start

_LOADING_LITTLE = """
import sys
from agent.cli import main

def without(libraries, *lines, code=0):
    for line in lines:
        try:
            main(line)
        except SystemExit as ended:
            assert (ended.code or 0) == code, line
        assert not {"torch", "triton", "wandb", *libraries} & set(sys.modules), line

data, run, out = sys.argv[1:]
ridge = ["--model.kind=ridge", "--train.folds=1"]
without(["pandas", "numba"], ["--help"], ["--version"], ["train", "--help"], ["sweep", "--help"], ["isv"])
without(["numba"], ["inspect", data], ["compare", run, run])
without([], ["train", data, "--out", run], ["train", "absent", "--out", "absent"], code=2)
without(
    ["optuna"],
    ["predict", run, data],
    ["orders", run, data, "--equity=1e6", "--accept=old_bars"],
    ["backtest", run, data, "--out", f"{out}/backtest"],
    ["train", data, "--out", f"{out}/ridge", *ridge],
    ["explain", f"{out}/ridge", "--out", f"{out}/explain"],
)
without([], ["sweep", "sweeps/hold.yaml", data, "--out", f"{out}/sweep", "--trials=2", *ridge])
"""


@pytest.fixture(scope="module")
def longer_file(tmp_path_factory):
    """It goes on for 300 bars after the run's."""
    bars, path = bars_frame(1800, seed=1), tmp_path_factory.mktemp("longer") / "longer.csv"
    bars.to_csv(path, index=False)
    return path


def test_a_command_loads_only_the_libraries_that_it_needs(bars_file, run, tmp_path):
    line = [sys.executable, "-c", _LOADING_LITTLE, bars_file, run, tmp_path]
    ended = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def test_version():
    assert command("--version").out == f"isv-agent {agent.__version__}\n"


@pytest.mark.parametrize("name", ["train", "sweep"])
def test_help_lists_a_dozen_settings_and_the_way_to_all(name):
    brief, whole = (
        re.findall(r"^--(\S+)", command(name, flag).out, re.M) for flag in ("--help", "--help-all")
    )
    assert len(brief) == 12 and "market.fee_bps" in brief and set(brief) < set(whole)
    assert sorted(whole) == sorted(key for key in SETTINGS if not key.startswith("tuned."))
    assert set(SETTING_SLOTS) <= {key.partition(".")[2] for key in whole}
    assert f"`isv-agent train --help-all` lists all {len(whole)}." in command(name, "--help").out
    assert "`isv-agent train --help-all` lists" in refusal("train", "--qqq.zzz=1", "--out", "absent")


def test_isv_lists_every_slot():
    slots = json.loads(command("isv", "--json").out, parse_constant=pytest.fail)
    by_index = {slot["index"]: (slot["name"], slot["default"]) for slot in slots}
    assert len(by_index) == len(SLOTS)
    assert (by_index[468], by_index[475]) == (("schulman_tolerance", 1.5), ("rollout_bootstrap", 2048))
    assert set(SLOTS) <= set(command("isv").out.split())


def test_inspect(bars_file):
    described = json.loads(command("inspect", "--data.start", "2020-01-02", bars_file, "--json").out)
    assert (described["bars"], described["first_timestamp"]) == (1500 - 288, "2020-01-02T00:00:00Z")
    assert "1,500" in command("inspect", bars_file).out


def test_bars_of_closes_alone_are_told_once_and_by_their_dates(tmp_path):
    closes = bars_frame(700)[["close"]].assign(date=pd.date_range("2020-01-01", periods=700))
    closes.to_csv(data := tmp_path / "closes.csv", index=False)
    for line in (
        ["inspect", data],
        ["train", data, "--out", tmp_path / "run", "--model.kind=momentum", "--train.folds=1"],
        ["backtest", tmp_path / "run", data, "--out", tmp_path / "backtest"],
    ):
        ended = command(*line)
        said = " ".join((ended.out + ended.err).split())
        assert ended.code == 0 and said.count("at the next close") == 1 and "T00:00" not in said, said


def test_predict_prints_a_row_a_bar(run, longer_file):
    ended = command("predict", run, longer_file)
    rows = pd.read_csv(io.StringIO(ended.out))
    assert ended.out.startswith(
        "timestamp,direction,target_exposure,conviction,in_sample,forecast\n2020-01-01T00:00:00Z,"
    )
    assert list(rows.in_sample) == [True] * 1500 + [False] * 300


def test_backtest_prints_its_costs_and_can_change_them(run, longer_file, tmp_path):
    usual = command("backtest", run, longer_file, "--out", tmp_path / "usual")
    dear = command("backtest", run, longer_file, "--out", tmp_path / "dear", "--market.fee_bps=30")
    assert "a fee of 0.2 bp" in usual.out
    assert "a fee of 30 bp" in dear.out
    assert agent.open_run(tmp_path / "usual").summary["test"]["bars"] == 300


def test_sweep_writes_settings_that_train_takes(bars_file, tmp_path):
    file = tmp_path / "sweep.yaml"
    file.write_text("method: grid\nparameters:\n  isv.gamma:\n    values: [0.5]\n")
    ended = command("sweep", file, bars_file, "--out", tmp_path / "sweep", "--trials", 2, *flags(TINY))
    assert ended.code == 0, ended.err
    sealed = json.loads((tmp_path / "sweep" / "summary.json").read_text())
    assert ended.out.splitlines()[-1] == sealed["sentence"]
    best = agent.train(bars_file, tmp_path / "best", config=tmp_path / "sweep" / "best.yaml", quiet=True)
    assert best.summary["test"]["bars"] == 300


def test_mistakes_exit_2_and_name_the_cause(run, bars_file, tmp_path):
    assert "--out" in refusal("train", bars_file)
    assert "Did you mean market.fee_bps?" in refusal("train", bars_file, "--out", tmp_path, "--fee-bps", "2")
    assert "frobnicate" in refusal("frobnicate")
    assert "absent.csv" in refusal("inspect", tmp_path / "absent.csv")
    assert "Expected a path" in refusal("train", bars_file, "--out", "")
    assert "holds no model" in refusal("predict", tmp_path, bars_file)
    assert "holds no model" in refusal("export", bars_file, "--out", tmp_path)
    assert "takes no settings" in refusal("isv", "--isv.gamma=0.5")
    assert "isv.gamma cannot change" in refusal("predict", run, bars_file, "--isv.gamma=0.5")


def test_a_message_cannot_drive_the_terminal(tmp_path):
    assert "\x1b" not in refusal("inspect", tmp_path / "\x1b[2J.csv")


@pytest.mark.parametrize(
    ("line", "unbuffered"), [("isv", ""), ("export --help", ""), ("export --help", "1"), ("--version", "1")]
)
def test_a_closed_pipe_is_quiet(line, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    with start(*line.split(), stdout=writer, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}) as process:
        os.close(writer)
        assert (process.communicate()[1], process.returncode) == ("", 0)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full, start("isv", "--json", stdout=full) as process:
        assert process.communicate()[1] == "Error: [Errno 28] No space left on device\n"
    assert process.returncode == 2
