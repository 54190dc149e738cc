"""Formulas from the settings to a stored model, its predictions and a live feed."""

import json

import numpy as np
import pandas as pd
import pytest

import agent
from agent.study.model import StoredModel
from tests.features.panels import ragged
from tests.helpers import TINY, bars_frame, command, flags, refusal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FORMULAS = {
    "_flow": "corr(close, volume, 20)",
    "flow": "rank(_flow)",
    "value": "zscore(mean(x, 5))",
    "macro": "delta(rate, 3) * log_return",
    "idle": "log(-close)",
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A run on the first 500 days, and all the bars. `x` has gaps, starts late in B, and is never in D."""
    folder, frame = tmp_path_factory.mktemp("formulas"), ragged(540).query("symbol != 'E'").drop(columns="y")
    frame.loc[(frame.symbol == "D") | ((frame.symbol == "B") & (frame.timestamp < "2021-06-01")), "x"] = (
        np.nan
    )
    frame = frame.sort_values(["timestamp", "symbol"], ignore_index=True)
    days = pd.date_range("2020-03-01", "2021-07-01")
    rates = pd.DataFrame({"date": days, "rate": np.random.default_rng(0).normal(size=len(days))})
    rates.to_csv(folder / "rates.csv", index=False)
    settings = TINY | {"data.formulas": FORMULAS, "data.join": folder / "rates.csv", "data.adjusted": "none"}
    return agent.train(frame[frame.timestamp < "2021-05-15"], out=folder / "run", settings=settings), frame


def test_the_model_stores_its_formulas_and_reads_their_columns_as_no_features(study):
    result, _ = study
    feature_set = StoredModel.load(result).feature_set
    assert dict(feature_set.formulas) == FORMULAS and feature_set.extra_columns == ("x", "rate")
    assert feature_set.names[len(feature_set.built_in) :] == ("flow", "value", "macro", "idle")
    assert ["'idle'" in text for text in result.summary["warnings"] if "never changes" in text] == [True]


def test_a_column_is_missing_until_it_begins_and_costs_no_bars(study):
    one = study[1].query("symbol == 'B'").reset_index(drop=True)
    loaded = agent.load(one, settings={"data.formulas": "mean(x, 5)"})
    np.testing.assert_array_equal(loaded.x, one.x.ffill())


def test_a_predictor_that_is_saved_on_the_way_decides_as_predict_does(study, tmp_path):
    result, frame = study
    expected = agent.predict(result, frame).set_index(["timestamp", "symbol"])
    predictor = agent.Predictor(result)
    predictor.warm_up(frame[frame.timestamp < "2021-05-15"])
    for number, (time, bars) in enumerate(frame[frame.timestamp >= "2021-05-15"].groupby("timestamp")):
        if number == 10:
            predictor.save(tmp_path / "state.json")
            predictor = agent.Predictor.restore(result, tmp_path / "state.json")
        decisions = predictor.update_many(bars, irregular=True)
        for symbol in bars.symbol:
            row = expected.loc[time, symbol]
            found = decisions[symbol].forecast, decisions[symbol].target_exposure
            assert found == pytest.approx((row.forecast, row.target_exposure), abs=1e-9)
    assert expected.forecast.iloc[-100:].nunique() > 20


def test_later_bars_must_have_the_columns_and_cannot_change_the_formulas(study):
    result, frame = study
    with pytest.raises(agent.DataError, match=r"'x' \(--data.formulas\)"):
        agent.predict(result, frame.drop(columns="x"))
    with pytest.raises(agent.SettingsError, match="cannot change"):
        agent.predict(result, frame, settings={"data.formulas": "flow = close"})


def test_a_column_that_only_a_formula_reads_is_checked_for_leaks(tmp_path):
    frame = bars_frame(1500)
    frame["hint"] = frame.close.pct_change().shift(-1).where(frame.index > 300)
    frame.to_csv(tmp_path / "bars.csv", index=False)
    line = ("train", tmp_path / "bars.csv", "--out", tmp_path / "run", *flags(TINY))
    assert "at character 12" in refusal(*line, "--data.formulas=a = lag(close, -1)")
    ended = command(*line, "--data.formulas=a = sign(hint); b = rank(volume)")
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert "leak" in [doubt["kind"] for doubt in summary["doubts"]] and summary["verdict"] != "edge"
    assert "ts_rank" in ended.err
