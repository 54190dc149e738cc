"""Which runs a run counts as its tries."""

import shutil

import numpy as np
import pytest

import agent
from agent.study import publish
from tests.helpers import bars_frame
from tests.study.store_run import STORED

SMALL = {"model.kind": "ridge", "train.folds": 1, "data.features": "noise"}


def frame(column=0, market=0, bars=700):
    noise = np.random.default_rng(column).standard_normal(800)
    return bars_frame(800, market).assign(noise=noise)[:bars]


def train(data, out, **settings):
    settings = SMALL | {key.replace("_", ".", 1): value for key, value in settings.items()}
    return agent.train(data, out, settings=settings, quiet=True)


@pytest.fixture(scope="module")
def _family(tmp_path_factory):
    folder = tmp_path_factory.mktemp("family")
    assert train(frame(), folder / "first").summary["tries"]["count"] == 1
    frame(column=1).to_csv(folder / "other_name.csv", index=False)
    train(folder / "other_name.csv", folder / "column")
    train(frame(), folder / "seed", train_seed=1)
    return folder


@pytest.fixture
def family(_family, tmp_path):
    return shutil.copytree(_family, tmp_path / "runs")


def test_other_settings_and_other_values_of_a_column_are_tries_and_a_rerun_is_none(family):
    shutil.copytree(family / "seed", family / "seed-copy")
    tries = train(frame(bars=720), family / "rerun").summary["tries"]
    assert (tries["count"], sorted(tries["runs"])) == (3, ["column", "seed-copy"])
    assert 0 < tries["p_value"] <= 1 and not (family / "rerun" / "tries.safetensors").exists()


def test_a_retraining_is_no_new_try_even_on_revised_columns_and_keeps_the_others(family):
    new = agent.retrain(family / "first", frame(column=5, bars=740), family / "next", quiet=True)
    assert sorted(new.summary["tries"]["runs"]) == ["column", "seed"]
    assert train(frame(), family / "last", train_seed=2).summary["tries"]["count"] == 4


def test_unfinished_damaged_and_unrelated_folders_are_passed_over(family):
    train(frame(market=1), family / "other-market", train_seed=3)
    train(frame(bars=560), family / "earlier", train_seed=4)
    (family / "column" / "summary.json").unlink()
    (family / "seed" / "equity.csv").write_text("timestamp\n")
    (family / "junk").mkdir()
    (family / "junk" / "run.json").write_text("[")
    assert train(frame(), family / "new", train_seed=2).summary["tries"]["runs"] == ["first"]


def test_the_setting_names_another_folder_or_none(family, tmp_path):
    assert (
        train(frame(), tmp_path / "a" / "b", train_seed=2, train_tries=family).summary["tries"]["count"] == 4
    )
    assert train(frame(), family / "alone", train_seed=2, train_tries="none").summary["tries"]["count"] == 1
    with pytest.raises(agent.SettingsError, match=r"train\.tries"):
        train(frame(), family / "lost", train_tries=tmp_path / "absent")


def test_a_resumed_run_counts_those_that_it_started_with(family, tmp_path, monkeypatch):
    whole = train(frame(), shutil.copytree(family, tmp_path / "whole") / "new", train_seed=2).summary["tries"]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(publish, "write_results", lambda *_: 1 / 0)
        train(frame(), family / "new", train_seed=2)
    shutil.rmtree(family / "seed")
    assert agent.train(frame(), family / "new", resume=True, quiet=True).summary["tries"] == whole


def test_runs_of_earlier_releases_count(tmp_path):
    for release in ("0.1.0", "0.2.0"):
        shutil.unpack_archive(STORED / f"{release}.zip", tmp_path / "stored")
        shutil.move(tmp_path / "stored" / "finished", tmp_path / release)
    run = train(agent.load(tmp_path / "stored" / "bars.csv")[:1500], tmp_path / "new", data_features=())
    assert sorted(run.summary["tries"]["runs"]) == ["0.1.0", "0.2.0"]


def test_an_edge_that_the_best_of_so_many_could_reach_by_luck_is_none(tmp_path):
    """Each try trades a column of noise."""
    bars = bars_frame(700)
    settings = {
        "model.kind": "weights",
        "model.column": "noise",
        "market.fee_bps": 0.01,
        "market.slippage_bps": 0,
    }
    following = (bars["close"].shift(-1) / bars["open"].shift(-1) - 1).fillna(0).to_numpy()[-280:-2]
    columns = np.random.default_rng(0).uniform(-1, 1, (400, 700))
    gains = columns[:, -280:-2] * following
    t = gains.mean(1) / gains.std(1) * np.sqrt(278)

    def tried(k, name):
        return agent.train(bars.assign(noise=columns[k]), tmp_path / name, settings=settings, quiet=True)

    lucky = int(np.abs(t - 2.35).argmin())
    assert tried(lucky, "alone/run").verdict == "edge"
    for k in np.flatnonzero(np.abs(t) < 1)[:12]:
        tried(k, str(k))
    run = tried(lucky, "lucky")
    assert (run.verdict, run.summary["findings"]["reason"]) == ("no_edge", "many_tries")
    assert "13 tries" in run.summary["sentence"] and run.summary["tries"]["p_value"] > 0.05
    assert (
        agent.explain(run, bars.assign(noise=columns[lucky]), tmp_path / "why", quiet=True).cause
        == "many_tries"
    )
