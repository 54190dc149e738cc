"""No trial sees the sealed bars, and no verdict rests on bars that were tuned on."""

import numpy as np
import pytest
from scipy.signal import lfilter

import agent
from agent.config import resolve
from agent.dataset.reader import read_bars
from benchmarks.markets import null_market
from tests.tuning import tiny

SEEN = 1600  # of the 2,000 bars


def test_changing_the_sealed_bars_changes_no_objective(swept, random_file, trend_bars, tmp_path, populations):
    other = tiny.frame(trend_bars)
    noise = tiny.frame(null_market("clustered", len(other), 1))
    other.iloc[SEEN:, 1:] = noise.iloc[SEEN:, 1:]
    other.to_csv(tmp_path / "other.csv", index=False)
    again = tiny.sweep(random_file, tmp_path / "other.csv", tmp_path / "out", 6, group=2)

    assert swept.trials["objective"].nunique() > 2
    assert (again.folder / "trials.csv").read_bytes() == (swept.folder / "trials.csv").read_bytes()
    assert (again.folder / "best.yaml").read_bytes() == (swept.folder / "best.yaml").read_bytes()
    assert again.summary["winner"]["sealed"]["test"] != swept.summary["winner"]["sealed"]["test"]
    # Three groups, and only then the defaults and the winner.
    tested = len({0, swept.summary["winner"]["trial"]})
    assert [len(market.features) for [market], _, _ in populations] == [SEEN] * 3 + [len(other)] * tested


def test_train_with_best_yaml_judges_only_later_bars_and_agrees(swept, bars_file, trend_bars, tmp_path):
    best, stamps = swept.folder / "best.yaml", trend_bars.timestamps()
    config, winner = resolve(best), swept.summary["winner"]
    assert config.tuned.last_bar == stamps[SEEN - 1]
    assert config.tuned.fingerprint == read_bars(bars_file).bars[:SEEN].fingerprint()
    assert {key: config.flat()[key] for key in winner["settings"]} == winner["settings"]

    summary = agent.train(
        bars_file, tmp_path, config=best, settings={"train.device": "cpu"}, quiet=True
    ).summary
    assert (summary["test"]["first_timestamp"], summary["test"]["bars"]) == (stamps[SEEN], 400)
    assert "the last bar tuned on" in summary["sentence"]
    assert (summary["verdict"], summary["test"]) == (swept.summary["verdict"], winner["sealed"]["test"])


def test_a_trial_run_by_train_has_the_sweeps_objective(swept, bars_file, tmp_path):
    winner = swept.summary["winner"]
    settings = tiny.SETTINGS | winner["settings"] | {"train.trial": True}
    trial = agent.train(bars_file, tmp_path, settings=settings, quiet=True)
    assert trial.folder.parent == tmp_path and trial.summary["data"]["bars"] == SEEN
    assert trial.summary["objective"] == pytest.approx(winner["objective"], rel=1e-6)
    assert (trial.folder / "tuned.yaml").read_text() == (swept.folder / "best.yaml").read_text()


def test_a_sweep_from_an_earlier_winner_scores_all_its_test_bars_and_warns(
    swept, random_file, bars_file, tmp_path
):
    best, expected = swept.folder / "best.yaml", swept.summary["winner"]["objective"]
    with pytest.warns(UserWarning, match="second look"):
        again = tiny.sweep(random_file, bars_file, tmp_path / "sweep", 1, config=best)
    settings = {"train.trial": True, "train.device": "cpu"}
    trial = agent.train(bars_file, tmp_path / "trial", config=best, settings=settings, quiet=True)
    assert [again.trials["objective"][0], trial.summary["objective"]] == pytest.approx([expected] * 2)


def test_settings_tuned_on_the_would_be_sealed_bars_are_refused(swept, random_file, trend_bars, tmp_path):
    with pytest.raises(agent.SettingsError, match="would not be unseen"):
        tiny.sweep(random_file, tiny.frame(trend_bars[:1900]), tmp_path, 2, config=swept.folder / "best.yaml")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Trading costs are zero")
def test_a_hundred_trials_on_a_random_walk_find_no_edge(random_file, tmp_path):
    walk = tiny.frame(null_market("random_walk", 1500, 0))
    settings = {"train.folds": 1, "market.fee_bps": 0}
    result = tiny.sweep(random_file, walk, tmp_path, 100, settings, group=50)
    assert len(result.trials) == 100 and result.summary["winner"]["objective"] > 0  # luck finds a profit
    assert result.summary["verdict"] != "edge"
    assert result.summary["deflated_sharpe"] < 0.95


def test_a_real_signal_is_still_an_edge_on_the_sealed_bars(random_file, tmp_path):
    returns = lfilter([1e-3], [1, -0.7], np.random.default_rng(0).standard_normal(3000))
    close = 100 * np.cumprod(1 + returns)
    bars = tiny.frame(null_market("random_walk", 3000, 0))
    bars = bars.assign(open=np.r_[100, close[:-1]], close=close, high=close * 1.01, low=close * 0.99)
    settings = {"train.folds": 1, "train.steps": 12_000, "data.trust": "all"}  # no real market is so smooth
    result = tiny.sweep(random_file, bars, tmp_path, 2, settings)
    assert result.summary["verdict"] == "edge" and result.summary["deflated_sharpe"] > 0.95
