import inspect
import re
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import agent
from tests.helpers import ROOT, TINY, bars_frame

PUBLIC = {
    "load": "data settings",
    "train": "data out settings config resume ray quiet model",
    "open_run": "run",
    "predict": "run data settings strict accept as_of model",
    "orders": "run data equity positions settings accept as_of model",
    "retrain": "run data out settings quiet model",
    "backtest": "run data out settings model",
    "compare": "runs out",
    "explain": "run data out settings ray quiet model",
    "export": "run out",
    "sweep": "file data out trials settings config ray group quiet",
}
CLASSES = ("Result", "Comparison", "Explanation", "SweepResult", "Predictor", "Decision")
ERRORS = ("IsvAgentError", "DataError", "SettingsError", "RunError")


def test_the_public_surface_is_exactly_this():
    """Names and arguments here are promised to users. Add to them with care, and never take one away."""
    assert set(agent.__all__) == {*PUBLIC, *CLASSES, *ERRORS}
    for name, parameters in PUBLIC.items():
        assert list(inspect.signature(getattr(agent, name)).parameters) == parameters.split()
    assert all(inspect.isclass(getattr(agent, name)) for name in CLASSES)
    assert all(issubclass(getattr(agent, name), agent.IsvAgentError) for name in ERRORS)
    assert not hasattr(agent, "run_study")


def test_the_manual_lists_the_public_surface():
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `agent\.(\w+)", page, re.MULTILINE)) == set(agent.__all__)


def test_load_gives_the_bars_and_the_named_columns():
    given = bars_frame(400).assign(mine=lambda frame: frame.index % 7 / 2, other=1.0)
    loaded = agent.load(given[::-1].set_index("timestamp"), settings={"data": {"features": ["mine"]}})
    pd.testing.assert_frame_equal(loaded, given.drop(columns="other"), check_exact=True)


def test_a_dataframe_trains_as_its_file_does(run, bars_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(1) as pool:  # where no signal handler can be set
        result = pool.submit(agent.train, agent.load(bars_file), settings=TINY, quiet=True).result()
    assert capsys.readouterr() == ("", "")
    assert result.folder.parent.name == "runs"
    assert (result.folder / "equity.csv").read_bytes() == (run / "equity.csv").read_bytes()
    with pytest.raises(agent.DataError, match="Give them again"):
        agent.train(out=result, resume=True)


def test_a_result_reopens_with_real_timestamps(first_run):
    run, printed = first_run
    result = agent.open_run(str(run))
    assert f"{result}\n" == printed.out
    assert result.verdict == result.summary["verdict"]
    assert list(result.equity.timestamp) == list(bars_frame(1500).timestamp[900:])
    assert result.trades.entry_time.isin(result.equity.timestamp).all()


def test_a_result_displays_as_html_in_which_text_stays_text(run):
    result = agent.open_run(run)
    result.summary["notes"].append("<script>")
    page = result._repr_html_()
    assert "<table" in page
    assert "Buy and hold" in page
    assert "&lt;script&gt;" in page


def test_a_backtest_is_the_same_in_memory_and_from_its_folder(run, tmp_path):
    bars = bars_frame(1800)
    with pytest.warns(UserWarning, match="trained or validated on 1,500"):
        kept, unkept = agent.backtest(agent.open_run(run), bars, tmp_path), agent.backtest(run, bars)
    reopened = agent.open_run(kept)
    assert (unkept.folder, unkept.summary) == (None, reopened.summary)
    pd.testing.assert_frame_equal(unkept.equity, reopened.equity, check_exact=True)
    assert list(agent.predict(run, bars).target_exposure) == list(reopened.equity.target_exposure)


def test_predict_keeps_the_runs_columns_but_not_its_dates(tmp_path):
    bars = bars_frame(1500).assign(mine=lambda frame: frame.index % 7)
    settings = TINY | {"data.features": "mine", "data.end": "2020-01-03", "train.steps": 128}
    result = agent.train(bars, tmp_path, settings=settings, quiet=True)
    assert list(agent.predict(result, bars).in_sample) == [True] * 864 + [False] * 636
    with pytest.raises(agent.IsvAgentError, match="mine"):
        agent.predict(result, bars.drop(columns="mine"))


def test_mistakes_raise_our_own_errors(run, tmp_path):
    with pytest.raises(agent.SettingsError, match="mapping"):
        agent.train(out=tmp_path, settings="train.steps=5")
    with pytest.raises(agent.SettingsError, match="needs `out`"):
        agent.train(resume=True)
    with pytest.raises(agent.SettingsError, match="path"):
        agent.train(out=tmp_path, config={"train.steps": 5})
    with pytest.raises(agent.DataError):
        agent.train([1.0, 2.0], tmp_path)
    with pytest.raises(agent.RunError, match="holds no run"):
        agent.open_run(tmp_path)
    with pytest.raises(agent.RunError, match="Expected a path"):
        agent.predict(bars_frame(400), run)
