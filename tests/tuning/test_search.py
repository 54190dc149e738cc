from types import SimpleNamespace

import numpy as np
import pytest

from agent.config import Config
from agent.tuning.driver import sizes, split
from agent.tuning.search import Search
from agent.tuning.sweep_file import read_sweep_file
from agent.tuning.trials import Trial, TrialScore, best
from tests.tuning import tiny


def search(tmp_path, method, parameters=tiny.PARAMETERS, **settings):
    return Search(read_sweep_file(tiny.sweep_file(tmp_path, parameters, method)), Config.of(settings))


def column(trials, key):
    return np.array([trial.values[key] for trial in trials])


def test_a_grid_runs_the_defaults_and_then_each_point(tmp_path):
    axes = {
        "isv.gamma": {"distribution": "q_uniform", "min": 0.7, "max": 0.9, "q": 0.1},
        "isv.cooldown_bars": {"min": 4, "max": 5},
    }
    grid = search(tmp_path, "grid", axes, **{"isv.gamma": 0.8, "isv.cooldown_bars": 4})
    points = [tuple(t.values.values()) for t in grid.ask(range(3), []) + grid.ask(range(3, 7), [])]
    assert grid.limit == 7
    assert points == [(0.8, 4), (0.7, 4), (0.7, 5), (0.8, 5), (0.9, 4), (0.9, 5), (0.8, 4)]


def test_random_draws_follow_their_distributions(tmp_path):
    parameters = {
        "isv.critic_lr": {"distribution": "log_uniform_values", "min": 1e-4, "max": 1.0},
        "isv.cooldown_bars": {"min": 1, "max": 3},
        "model.batch": {"distribution": "q_log_uniform_values", "min": 32, "max": 128, "q": 32},
        "isv.gamma": {"values": [0.5, 0.6]},
    }
    trials = search(tmp_path, "random", parameters).ask(range(1, 401), [])
    # 400 draws put a share within 0.08 of its mean, at over three deviations.
    assert np.mean(column(trials, "isv.critic_lr") < 1e-2) == pytest.approx(0.5, abs=0.08)
    assert np.bincount(column(trials, "isv.cooldown_bars"))[1:] / 400 == pytest.approx([1 / 3] * 3, abs=0.08)
    assert set(column(trials, "model.batch")) == {32, 64, 96, 128}
    assert set(column(trials, "isv.gamma")) == {0.5, 0.6}


def test_a_random_trial_depends_only_on_its_number_and_the_seed(tmp_path):
    whole = search(tmp_path, "random").ask(range(8), [])
    assert search(tmp_path, "random").ask(range(5, 8), [(t, TrialScore(1.0)) for t in whole[:5]]) == whole[5:]
    assert len(set(column(whole, "isv.gamma"))) == 8
    assert search(tmp_path, "random", **{"train.seed": 1}).ask(range(1, 2), []) != whole[1:2]


def test_bayes_closes_in_on_a_peak_and_leaves_failures_alone(tmp_path):
    def score(trial):
        gamma = trial.values["isv.gamma"]
        return TrialScore(error="failed") if gamma > 0.8 else TrialScore(-abs(gamma - 0.6))

    bayes, finished = search(tmp_path, "bayes", **{"isv.gamma": 0.99}), []  # defaults outside the range
    for first in range(0, 80, 4):
        finished += [(trial, score(trial)) for trial in bayes.ask(range(first, first + 4), finished)]
    late = column([trial for trial, _ in finished[24:]], "isv.gamma")
    assert np.median(abs(late - 0.6)) < 0.06  # uniform draws give 0.125
    assert np.mean(late > 0.8) < 0.2  # and a third
    assert search(tmp_path, "bayes").ask(range(76, 80), finished[:76]) == [t for t, _ in finished[76:]]


def test_trials_are_grouped_by_shape():
    trials = [Trial(n, {"isv.gamma": n, "train.seed": n, "model.hidden": 16 << n % 2}) for n in range(7)]
    assert [[t.number for t in group] for group in split(trials, 3)] == [[0, 2, 4], [6], [1, 3, 5]]


@pytest.mark.parametrize(
    ("method", "on_gpu", "workers", "asked", "expected"),
    [
        ("random", True, 1, None, (4096, 64)),
        ("random", True, 8, None, (4096, 32)),
        ("random", False, 8, None, (4096, 2)),
        ("bayes", True, 1, None, (32, 32)),
        ("bayes", True, 4, None, (32, 8)),
        ("bayes", True, 2, 50, (100, 50)),
    ],
)
def test_rounds_and_groups_suit_the_executor(method, on_gpu, workers, asked, expected):
    config = Config.of({"train.folds": 4, "train.seeds": 4})
    assert sizes(256, method, config, SimpleNamespace(on_gpu=on_gpu, workers=workers), asked) == expected


def test_a_tie_goes_to_the_defaults_and_a_failure_never_wins():
    scores = [TrialScore(-1.0), TrialScore(error="failed"), TrialScore(-1.0), TrialScore(-2.0)]
    assert best([(Trial(n, {}), score) for n, score in enumerate(scores)])[0].number == 0
