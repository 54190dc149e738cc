import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import agent
from agent.cli import main
from agent.config import Config, resolve
from agent.isv.slots import GAMMA
from agent.study import fit
from agent.training.population import Population
from agent.tuning.selection import deflated_sharpe
from tests.tuning import tiny

GAMMAS = {"isv.gamma": {"values": [0.5, 0.625, 0.75]}}


def test_the_folder_holds_the_trials_the_winner_and_the_report(swept):
    trials, summary = tiny.read_trials(swept.folder), tiny.read_summary(swept.folder)
    defaults = Config.of({}).flat()
    assert summary == swept.summary and list(trials["trial"]) == list(range(6))
    assert list(trials["objective"]) == list(swept.trials["objective"])
    assert all(trials.loc[0, key] == defaults[key] for key in tiny.PARAMETERS)

    top = trials.loc[trials["objective"].idxmax()]
    assert (summary["winner"]["trial"], summary["winner"]["objective"]) == (top["trial"], top["objective"])
    assert summary["deflated_sharpe"] == deflated_sharpe(top, trials["sharpe_per_bar"])
    assert summary["defaults"]["sealed"]["test"]["bars"] == summary["data"]["sealed_bars"] == 400

    page = (swept.folder / "report.html").read_text()
    assert page.index(summary["verdict"]) < page.index("The trials") < page.index("Which settings mattered")
    assert all(key in page and key in swept._repr_html_() for key in tiny.PARAMETERS)
    assert repr(swept).endswith(summary["sentence"])


def test_each_trial_keeps_its_diagnostics(swept):
    for trial in swept.trials.to_dict("records"):
        text = (swept.folder / "trials" / f"{trial['trial']:06d}" / "diag.jsonl").read_text()
        lines = [json.loads(line) for line in text.splitlines()]
        assert {line["member"] for line in lines} == {0, 1}
        assert lines[-1]["step"] >= tiny.SETTINGS["train.steps"]
        assert all(line["isv_config"]["gamma"] == pytest.approx(trial["isv.gamma"]) for line in lines)
        assert "action_entropy" in lines[0]


def test_a_winner_that_never_traded_is_said_to_be_one(swept, random_file, bars_file, tmp_path):
    """No position fits in so small a capital, so every trial scores 0."""
    (tmp_path / "terms.csv").write_text("symbol,lot\nbars,1000\n")
    settings = {"account.capital": 1, "market.terms": str(tmp_path / "terms.csv")}
    idle = tiny.sweep(random_file, bars_file, tmp_path / "out", 2, settings)
    assert (idle.trials["time_in_market"] == 0).all() and "never traded" in repr(idle).splitlines()[-1]
    assert "0.00 to 0.00" not in (idle.folder / "report.html").read_text()
    assert "never traded" not in swept.summary["sentence"]


def test_trials_train_as_members_with_the_same_seeds_grouped_by_shape(bars_file, tmp_path, populations):
    file = tiny.sweep_file(tmp_path, GAMMAS | {"model.hidden": {"values": [8, 16]}}, "grid")
    with pytest.warns(UserWarning, match="only 7 trials"):
        result = tiny.sweep(file, bars_file, tmp_path / "out", 20)
    assert list(result.trials["state"]) == ["complete"] * 7
    (_, wide, wide_shape), (_, narrow, narrow_shape) = populations[:2]
    assert (len(wide), wide_shape.hidden, len(narrow), narrow_shape.hidden) == (8, 16, 6, 8)
    assert [member.isv[GAMMA.index] for member in narrow] == [0.5, 0.5, 0.625, 0.625, 0.75, 0.75]
    assert [member.seed for member in wide] == [member.seed for member in narrow[:2]] * 4


@pytest.mark.parametrize(
    "settings",
    [
        {"train.seeds": 2},
        pytest.param(
            {key: value for key, value in Config.of({}).flat().items() if key.startswith("model.")}
            | {"train.device": "cuda", "train.steps": 200_000, "train.folds": 4, "train.seeds": 4},
            marks=pytest.mark.gpu,
        ),
    ],
    ids=["cpu", "gpu"],
)
def test_an_objective_is_the_same_alone_and_in_a_group(
    settings, random_file, bars_file, tmp_path, monkeypatch
):
    alone = tiny.sweep(random_file, bars_file, tmp_path / "alone", 3, settings, group=1).trials["objective"]
    monkeypatch.setattr(fit, "BYTES_AT_ONCE", 6000)  # so that the group is also traded in several parts
    on_gpu = settings.get("train.device") == "cuda"
    together = tiny.sweep(random_file, bars_file, tmp_path / "all", 40 if on_gpu else 6, settings)
    assert alone.nunique() > 1
    # The CPU's matrix products round differently in batches of other sizes.
    assert list(together.trials["objective"][:3]) == pytest.approx(
        list(alone), rel=0 if on_gpu else 1e-4, abs=0
    )


def test_a_trial_that_cannot_be_built_is_recorded_and_the_sweep_goes_on(bars_file, tmp_path):
    file = tiny.sweep_file(tmp_path, {"model.replay": {"values": [64, 1024]}}, "grid")
    result = tiny.sweep(file, bars_file, tmp_path / "out", 3)
    trials = tiny.read_trials(result.folder)
    assert list(trials["state"]) == ["complete", "failed", "complete"]
    assert np.isnan(trials["objective"][1]) and "must hold one tick" in trials["error"][1]
    assert result.summary["failed_trials"] == 1
    assert "must hold one tick" in (result.folder / "report.html").read_text()


def test_a_crash_or_a_divergence_costs_only_its_own_trial(bars_file, tmp_path, monkeypatch):
    result_of = Population.result

    def faulty(population):
        trained = result_of(population)
        gammas = trained.policies.isv[:, GAMMA.index]
        if 0.5 in gammas:
            raise ValueError("<b>broken</b>")
        return replace(trained, dropped=gammas == 0.75)

    monkeypatch.setattr(Population, "result", faulty)
    result = tiny.sweep(tiny.sweep_file(tmp_path, GAMMAS, "grid"), bars_file, tmp_path / "out", 4)
    errors = list(result.trials["error"].fillna(""))
    assert errors == ["", "ValueError: <b>broken</b>", "", "Every member diverged."]
    assert "<b>broken" not in (result.folder / "report.html").read_text()


def test_a_fault_that_is_no_trials_own_marks_none_as_failed(
    swept, random_file, bars_file, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(agent.RunError, match="defaults cannot be trained"):
        patch.setattr(Population, "advance", lambda population: 1 / 0)
        tiny.sweep(random_file, bars_file, tmp_path, 6, group=2)
    pd.testing.assert_frame_equal(
        tiny.sweep(random_file, bars_file, tmp_path, 6, group=2).trials, swept.trials
    )


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"isv.gama": {"values": [0.8, 0.9]}}, [], "Did you mean isv.gamma"),
        ({"isv.gamma": {"min": 0.5, "max": 2.0}}, [], "between 0.1 and 0.999"),
        ({"market.fee_bps": {"values": [0, 5]}}, [], "costs are facts"),
        (GAMMAS, ["--trials=0"], "--trials must lie between 1"),
        (GAMMAS, ["--group=0"], "--group must lie between 1"),
        (GAMMAS, ["--train.folds=45"], "needs at least 2,253"),
        (GAMMAS, ["--ray=cluster"], "--ray "),
    ],
)
def test_bad_input_exits_2_before_anything_trains(
    parameters, arguments, message, bars_file, tmp_path, populations, capsys
):
    file, out = tiny.sweep_file(tmp_path, parameters), tmp_path / "out"
    with pytest.raises(SystemExit) as stopped:
        main(["sweep", str(file), str(bars_file), f"--out={out}", "--trials=4", *tiny.flags(), *arguments])
    assert stopped.value.code == 2 and message in capsys.readouterr().err
    assert not populations and not out.exists()


def test_another_results_folder_is_not_overwritten(swept, random_file, bars_file, tmp_path):
    shutil.copy(swept.folder / "summary.json", tmp_path)
    with pytest.raises(agent.RunError, match=r"already holds summary\.json"):
        tiny.sweep(random_file, bars_file, tmp_path, 2)


@pytest.fixture(scope="module")
def with_columns(trend_bars):
    """`late` has no value on the first 100 bars."""
    noise = np.random.default_rng(0).standard_normal((2, len(trend_bars)))
    return tiny.frame(trend_bars).assign(
        early=noise[0], late=np.where(np.arange(2000) < 100, np.nan, noise[1])
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_features_formulas_and_limits_vary_on_the_same_bars(with_columns, tmp_path, populations):
    parameters = {
        "data.features": {"values": [["early"], ["early", "late"]]},
        "data.formulas": {"values": [[], ["move = close / lag(close, 3) - 1"]]},
        "account.max_leverage": {"value": 1},
        "account.allow_short": {"values": [True, False]},
    }
    file, settings = tiny.sweep_file(tmp_path, parameters, "grid"), {"train.folds": 1, "train.steps": 512}
    result = tiny.sweep(file, with_columns, tmp_path / "out", 9, settings)
    trials, built_in = result.trials, populations[0][0][0].features.shape[1]
    assert set(trials["state"]) == {"complete"} and set(trials["test_bars"]) == {608}  # 0.4 x 0.8 x 1,900
    assert list(trials["data.features"]) == ["none"] + ["early"] * 4 + ["early,late"] * 4
    sizes = [(market.features.shape[1] - built_in, len(members)) for [market], members, _ in populations[:5]]
    assert sizes == [(0, 1), (1, 2), (2, 2), (2, 2), (3, 2)]

    trained = agent.train(with_columns, tmp_path / "run", config=result.folder / "best.yaml", quiet=True)
    assert trained.summary["test"] == result.summary["winner"]["sealed"]["test"]
    assert not any("tuned on" in warning for warning in trained.summary["warnings"])
    assert tiny.sweep(file, with_columns, tmp_path / "out", 9, settings).summary == result.summary
    with pytest.raises(agent.SettingsError, match="fingerprint"):
        tiny.sweep(file, with_columns.assign(late=-with_columns["late"]), tmp_path / "out", 9, settings)


def test_a_swept_column_that_is_missing_is_refused_before_anything_trains(with_columns, tmp_path):
    file = tiny.sweep_file(tmp_path, {"data.features": {"values": ["early", "absent"]}}, "grid")
    with pytest.raises(agent.IsvAgentError, match=r"data\.features=absent"):
        tiny.sweep(file, with_columns, tmp_path / "out", 3)
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_kind_of_model_varies_and_the_objective_follows_it(with_columns, tmp_path):
    kinds = ["ridge", "weights", "ridge,forecast"]
    file = tiny.sweep_file(tmp_path, {"model.kind": {"values": kinds}}, "grid")
    settings = {"model.kind": "agent", "model.column": "early", "train.folds": 1}
    result = tiny.sweep(file, with_columns, tmp_path / "out", 4, settings)
    assert list(result.trials["model.kind"]) == ["agent", *kinds] and not result.summary["failed_trials"]
    assert [path.name for path in (result.folder / "trials").iterdir()] == ["000000"]
    for kind, objective in zip(kinds, result.trials["objective"][1:], strict=True):
        own = tiny.SETTINGS | settings | {"model.kind": kind, "train.trial": True}
        trial = agent.train(with_columns, tmp_path / "alone", settings=own, quiet=True)
        assert trial.summary["objective"] == pytest.approx(objective)


def test_a_swept_setting_of_the_policy_makes_every_trial_one(bars_file, tmp_path):
    file = tiny.sweep_file(tmp_path, {"isv.kelly_fraction": {"values": [0.25, 1]}})
    result = tiny.sweep(file, bars_file, tmp_path / "out", 1, {"model.kind": None})
    assert resolve(result.folder / "best.yaml").model.kind == "policy"
