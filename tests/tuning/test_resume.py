import itertools
import json
import shutil
import signal
import subprocess

import pytest

import agent
from agent.study import fit
from agent.training import population
from agent.training.population import Population
from agent.tuning import scoring
from tests.tuning import tiny

OUTPUTS = ("trials.csv", "best.yaml", "summary.json", "report.html")


def outputs(folder):
    return {name: (folder / name).read_bytes() for name in OUTPUTS}


@pytest.fixture
def finished(swept, tmp_path):
    return shutil.copytree(swept.folder, tmp_path / "copy")


@pytest.mark.slow
def test_a_killed_sweep_resumes_with_nothing_lost_or_repeated(bars_file, tmp_path, populations):
    """With bayes, past the ten trials after which each draw depends on the scores before it."""
    file, out, trials = tiny.sweep_file(tmp_path, method="bayes"), tmp_path / "killed", 16
    arguments = tiny.command("sweep", file, bars_file, "--out", out, "--trials", trials, "--group=4")
    with subprocess.Popen([*arguments, *tiny.flags()], stderr=subprocess.PIPE, text=True) as process:
        progress = next(line for line in process.stderr if line.startswith("8 of 16 trials done"))
        process.kill()
    assert "the best is trial" in progress and not (out / "summary.json").exists()
    kept = 4 * len(list(out.glob("journal/scores-*.json")))
    assert 8 <= len(tiny.read_trials(out)) <= kept < trials

    tiny.sweep(file, bars_file, out, trials, group=4)
    assert sum(len(members) for [market], members, _ in populations if len(market.steps) < 2000) == 2 * (
        trials - kept
    )
    assert outputs(out) == outputs(tiny.sweep(file, bars_file, tmp_path / "whole", trials, group=4).folder)


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_a_group_goes_on_from_its_checkpoint(how, swept, random_file, bars_file, tmp_path, monkeypatch):
    advance, steps, armed = Population.advance, [], [True]

    def advance_and_stop(self):
        steps.append(self.step)
        if armed and (tmp_path / "trials.csv").exists() and self.progress >= 0.5:  # in the second group
            armed.clear()
            if how == "kill":
                raise KeyboardInterrupt  # raised here, it leaves no chance to save
            signal.raise_signal(signal.SIGINT)
        advance(self)

    monkeypatch.setattr(population, "SLICE_TICKS", 1)
    monkeypatch.setattr(fit, "SECONDS_BETWEEN_CHECKPOINTS", 0 if how == "kill" else 1e9)
    monkeypatch.setattr(Population, "advance", advance_and_stop)
    with pytest.raises(KeyboardInterrupt):
        tiny.sweep(random_file, bars_file, tmp_path, 6, group=2)
    stopped = len(steps)
    tiny.sweep(random_file, bars_file, tmp_path, 6, group=2)
    assert steps[stopped] >= steps[stopped - 1] > 0
    assert outputs(tmp_path) == outputs(swept.folder)
    assert not (tmp_path / "journal" / "checkpoints").exists()


def test_a_finished_sweep_does_not_open_the_sealed_bars_again(
    finished, swept, random_file, bars_file, populations
):
    (finished / "report.html").unlink()
    tiny.sweep(random_file, bars_file, finished, 6)
    assert not populations and outputs(finished) == outputs(swept.folder)


def test_an_extended_sweep_owns_up_to_a_second_winner(bars_file, tmp_path, monkeypatch):
    rising = itertools.count()
    monkeypatch.setattr(scoring, "walk_forward_sharpe", lambda *_: next(rising))
    file = tiny.sweep_file(tmp_path, {"isv.gamma": {"values": [0.5, 0.6, 0.7]}}, "grid")
    with pytest.warns(UserWarning, match="part of the grid"):
        first = tiny.sweep(file, bars_file, tmp_path / "out", 2).summary
    second = tiny.sweep(file, bars_file, tmp_path / "out", 4).summary
    assert (first["winners_tested"], second["winners_tested"]) == (1, 2)
    assert "2 winners" in second["notes"][0]


def test_a_change_is_refused_by_name(finished, swept, random_file, bars_file, trend_bars, tmp_path):
    wider = tiny.sweep_file(tmp_path, tiny.PARAMETERS | {"isv.gamma": {"min": 0.4, "max": 0.95}})
    with pytest.raises(agent.SettingsError, match=r"changed sweep file: isv\.gamma was"):
        tiny.sweep(wider, bars_file, finished, 6)
    with pytest.raises(agent.SettingsError, match=r"market\.fee_bps was 0\.1 and is now 2"):
        tiny.sweep(random_file, bars_file, finished, 6, {"market.fee_bps": 2})
    with pytest.raises(agent.DataError, match=r"changed data.*1,999 bars"):
        tiny.sweep(random_file, tiny.frame(trend_bars[:-1]), finished, 6)
    with pytest.raises(agent.SettingsError, match="--trials must be at least 6"):
        tiny.sweep(random_file, bars_file, finished, 5)
    assert outputs(finished) == outputs(swept.folder)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("sweep.json", lambda text: json.dumps(json.loads(text) | {"format": 99}), "format 99"),
        ("scores-000002.json", lambda text: text[:40], "damaged"),
        ("asked-000000.json", lambda text: '{"format": 1}', "damaged"),
    ],
)
def test_a_newer_or_damaged_journal_is_refused(name, change, message, finished, random_file, bars_file):
    path = finished / "journal" / name
    path.write_text(change(path.read_text()))
    with pytest.raises(agent.RunError, match=message):
        tiny.sweep(random_file, bars_file, finished, 6)


@pytest.mark.parametrize(
    "name", ["sweep.json", "asked-000000.json", "scores-000000.json", "sealed-000000.json"]
)
def test_a_changed_digit_in_the_journal_is_noticed(name, swept, random_file, bars_file, tmp_path):
    path = shutil.copytree(swept.folder, tmp_path / "sweep") / "journal" / name
    path.write_text(path.read_text().replace(": 0.", ": 1.", 1))
    with pytest.raises(agent.RunError, match=f"{name} is damaged"):
        tiny.sweep(random_file, bars_file, tmp_path / "sweep", 6, group=2)
