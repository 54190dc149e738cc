"""What earlier versions stored must still work. If a test here fails, mend the code, not the files."""

import shutil

import numpy as np
import pandas as pd
import pytest

import agent
from agent.config import resolve
from tests.study.store_run import STORED, TRAINED_BARS

CPU = {"train.device": "cpu"}
ROUNDING = 1e-6  # the networks are float32, and another processor sums in another order


@pytest.fixture(scope="module", params=sorted(STORED.glob("*.zip")), ids=lambda path: path.stem)
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(request.param, folder)
    return folder


@pytest.fixture(scope="module")
def bars(stored):
    return agent.load(stored / "bars.csv")


@pytest.fixture(scope="module")
def expected(stored):
    return pd.read_csv(stored / "predictions.csv")


def test_the_first_versions_runs_are_kept():
    assert (STORED / "0.1.0.zip").is_file()


@pytest.mark.filterwarnings("error::UserWarning")
def test_its_results_and_settings_open(stored):
    result = agent.open_run(stored / "finished")
    assert result.summary["sentence"] in repr(result)
    assert result.equity.equity.iloc[-1] - 1 == pytest.approx(result.summary["test"]["total_return"])
    assert resolve(stored / "finished" / "config.yaml").model.hidden == 8


def fields(value, path=""):
    if isinstance(value, dict):
        return {found for name, inner in value.items() for found in fields(inner, f"{path}.{name}")} | {path}
    return {found for inner in value for found in fields(inner, path)} if isinstance(value, list) else {path}


def test_a_new_run_has_all_of_its_fields_and_columns(stored, run):
    old, new = agent.open_run(stored / "finished"), agent.open_run(run)
    by_data = (".instruments.", ".account.months.")
    assert {
        name for name in fields(old.summary) - fields(new.summary) if not name.startswith(by_data)
    } == set()
    for table in ("equity", "trades"):
        columns = list(getattr(old, table))
        assert list(getattr(new, table))[: len(columns)] == columns


def test_its_model_decides_as_it_did(stored, bars, expected):
    now = agent.predict(stored / "finished", bars, settings=CPU)
    assert list(now.direction) == list(expected.direction)
    assert list(now.in_sample) == list(expected.in_sample)
    np.testing.assert_allclose(now.target_exposure, expected.target_exposure, atol=ROUNDING)


def test_its_predictor_goes_on(stored, bars, expected):
    decision = agent.Predictor.restore(stored / "finished", stored / "predictor.json").update(**bars.iloc[-1])
    assert decision.target_exposure == pytest.approx(expected.target_exposure.iloc[-1], abs=ROUNDING)


@pytest.mark.filterwarnings("error::UserWarning")  # a checkpoint taken for damaged is only a warning
def test_its_unfinished_run_resumes(stored, bars, tmp_path):
    run = shutil.copytree(stored / "unfinished", tmp_path / "run")
    summary = agent.train(bars[:TRAINED_BARS], run, resume=True, quiet=True).summary
    assert 0 < summary["resumed_from_step"] < summary["steps"]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("archive", sorted(STORED.glob("sweeps/*.zip")), ids=lambda path: path.stem)
def test_a_stopped_sweep_ends_as_it_would_have(archive, bars, tmp_path, capsys):
    """One trial had finished and the next was half trained. trials.csv is that of the unbroken sweep."""
    shutil.unpack_archive(archive, tmp_path)
    trials = agent.sweep(tmp_path / "sweep.yaml", bars, out=tmp_path / "sweep", trials=3, settings=CPU).trials
    assert "Resuming" in capsys.readouterr().err.split("are sealed.")[1]
    np.testing.assert_allclose(trials.objective, pd.read_csv(tmp_path / "trials.csv").objective, rtol=1e-3)
