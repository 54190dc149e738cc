"""However a run is cut short, `--resume` ends with the files of one that never was."""

import json
import shutil
import signal
import time
from pathlib import Path

import pytest

import agent
from tests.helpers import (
    DEVICES,
    STEPS_A_TICK,
    TICKS,
    TINY,
    bars_frame,
    checkpoints,
    command,
    contents,
    flags,
    refusal,
    start,
)
from tests.study import accidents

THIRD = "checkpoint-000003.safetensors"
REPEATABLE = ("equity.csv", "trades.csv", "diag.jsonl")


def step_after(ticks):
    """Steps a member, on average, while the four that lead are training and the last fold's two wait."""
    return round(ticks * STEPS_A_TICK * 4 / 6)


class Setup:
    """One device's command line, and the run that it gives when nothing goes wrong."""

    def __init__(self, device, bars_file, folder):
        self.line = ["train", bars_file, *flags(TINY | {"train.device": device})]
        self.whole = folder / "whole"
        assert command(*self.line, "--out", self.whole).code == 0

    def suffer(self, accident, name, run):
        return accidents.suffer(accident, name, [*self.line, "--out", run], run.with_suffix(".log"))

    def resume(self, run):
        """Returns the step that it went on from, and stderr."""
        ended = command(*self.line, "--out", run, "--resume")
        assert ended.code == 0, ended.err
        return self.check(run), ended.err

    def check(self, run):
        for name in REPEATABLE:
            assert (run / name).read_bytes() == (self.whole / name).read_bytes(), name
        assert len(contents(run)) == len(contents(self.whole))  # nothing is left lying about
        return json.loads((run / "summary.json").read_text())["resumed_from_step"]


@pytest.fixture(scope="module", params=DEVICES)
def setup(request, bars_file, tmp_path_factory):
    return Setup(request.param, bars_file, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def _killed(setup, tmp_path_factory):
    run = tmp_path_factory.mktemp("killed") / "run"
    assert (
        setup.suffer(accidents.killed_mid_write, "checkpoint-000004.safetensors", run)[0] == -signal.SIGKILL
    )
    return run


@pytest.fixture
def killed(_killed, tmp_path):
    """A run that died while saving its fourth checkpoint. The second holds 2 ticks and the third 4."""
    return shutil.copytree(_killed, tmp_path / "run")


@pytest.mark.parametrize(
    ("writing", "ticks_kept"),
    [("run.json", 0), ("checkpoint-000001.safetensors", 0), ("equity.csv", TICKS), ("summary.json", TICKS)],
)
def test_sigkill_while_a_file_is_written(setup, tmp_path, writing, ticks_kept):
    run = tmp_path / "run"
    assert setup.suffer(accidents.killed_mid_write, writing, run)[0] == -signal.SIGKILL
    assert not (run / writing).exists()
    assert not (run / "summary.json").exists()
    assert setup.resume(run)[0] == ticks_kept * STEPS_A_TICK


def test_sigkill_during_a_save_leaves_the_checkpoint_before(setup, killed):
    assert setup.resume(killed)[0] == step_after(4)


@pytest.mark.parametrize(
    ("accident", "exit_code"), [(accidents.interrupted, 130), (accidents.terminated, 143)]
)
def test_a_stop_signal_saves_and_stops(setup, tmp_path, accident, exit_code):
    code, err = setup.suffer(accident, THIRD, tmp_path / "run")
    assert code == exit_code
    assert "--resume" in err
    assert f"Saved a checkpoint at step {step_after(6)}." in err  # the slice in hand is finished first
    assert setup.resume(tmp_path / "run")[0] == step_after(6)


def test_a_full_disk_keeps_the_last_checkpoint(setup, tmp_path):
    code, err = setup.suffer(accidents.disk_fills, THIRD, tmp_path / "run")
    assert code == 2
    assert "Cannot write" in err
    assert "checkpoint is intact" in err
    assert setup.resume(tmp_path / "run")[0] == step_after(4)


@pytest.mark.parametrize(("damaged", "ticks_kept"), [(1, 2), (2, 0)])
def test_a_damaged_checkpoint_is_reported_and_the_one_before_used(setup, killed, damaged, ticks_kept):
    for path in checkpoints(killed)[-damaged:]:
        whole = path.read_bytes()
        path.write_bytes(whole[:-100] + bytes([whole[-100] ^ 1]) + whole[-99:])
    step, err = setup.resume(killed)
    assert step == step_after(ticks_kept)
    assert f"{THIRD} is damaged" in err


def test_resume_alone_uses_the_stored_settings_and_data(setup, killed):
    assert command("train", "--out", killed, "--resume").code == 0
    assert setup.check(killed) > 0


def test_a_run_from_any_device_goes_on_and_predicts_on_the_cpu(killed, bars_file):
    result = agent.train(out=killed, resume=True, settings={"train.device": "cpu"}, quiet=True)
    assert (result.summary["backend"], result.summary["resumed_from_step"]) == ("torch", step_after(4))
    assert len(agent.predict(result, bars_file, settings={"train.device": "cpu"})) == 1500


def test_resume_names_what_changed_and_touches_nothing(killed, bars_file, tmp_path):
    shutil.rmtree(next(killed.glob(".*.partial")))
    before, resume = contents(killed), ["--out", killed, "--resume"]
    message = refusal("train", bars_file, *resume, "--train.seeds=3", "--isv.fee_bps=1", "--train.folds=2")
    assert "train.seeds was 2 and is now 3; market.fee_bps was 0.2 and is now 1.0." in message
    bars = bars_frame(1500)
    bars[:-1].to_csv(tmp_path / "short.csv", index=False)
    assert "short.csv, 1,499 bars" in refusal("train", tmp_path / "short.csv", *resume)
    bars.loc[700, "volume"] += 1
    bars.to_csv(tmp_path / "edited.csv", index=False)
    assert "some values differ" in refusal("train", tmp_path / "edited.csv", *resume)
    assert "Add --resume" in refusal("train", bars_file, "--out", killed)
    assert "unfinished" in refusal("predict", killed, bars_file)
    assert contents(killed) == before


def test_resuming_a_finished_run_only_shows_it(first_run, bars_file):
    run, first = first_run
    before, again = contents(run), command("train", bars_file, "--out", run, "--resume")
    assert (again.code, again.out) == (0, first.out)
    assert contents(run) == before


@pytest.mark.slow
def test_the_real_command_saves_within_thirty_seconds_of_work(bars_file, tmp_path):
    """Nothing is patched here. The run would take days, so it is stopped, not finished."""
    run = tmp_path / "run"
    line = ["train", bars_file, "--out", run, "--train.steps=1e10", "--train.folds=1", "--train.seeds=1"]

    def until_checkpoint(number, stop, *more):
        with start(*line, *more) as process:
            deadline = time.monotonic() + 300
            while not (run / f"checkpoint-{number:06d}.safetensors").exists() and time.monotonic() < deadline:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.1)
            process.send_signal(stop)
            return process.communicate()[1], process.returncode

    assert until_checkpoint(2, signal.SIGKILL)[1] == -signal.SIGKILL
    first, second = (path.stat().st_mtime for path in checkpoints(run))
    assert second - first < 30
    err, code = until_checkpoint(3, signal.SIGTERM, "--resume")
    assert code == 143
    assert "Resuming from step" in err
    assert "Traceback" not in err


def test_data_that_has_moved_is_given_anew(bars_file, tmp_path):
    first, run = Path(shutil.copy(bars_file, tmp_path)), tmp_path / "run"
    line = ["train", first, "--out", run, *flags(TINY)]
    accidents.suffer(accidents.interrupted, "checkpoint-000002.safetensors", line, tmp_path / "log")
    moved = first.rename(tmp_path / "moved.csv")
    assert "new path" in refusal("train", "--out", run, "--resume")
    assert command("train", moved, "--out", run, "--resume").code == 0
