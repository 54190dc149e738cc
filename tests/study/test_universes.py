"""A universe from its file to its model's decisions."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import agent
from agent.dataset.reader.long_table import as_frame
from agent.study.model import StoredModel
from tests.evaluation.scripted import gapped_bars
from tests.helpers import TINY, command, flags, refusal
from tests.ledger.units import DAY, drifting_universe, ragged_universe
from tests.study.test_causality import LIVELY

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SETTINGS = TINY | LIVELY | {"train.test_start": "2021-11-01"}
TERMS = "symbol,group,fee_bps\nA,x,1\nB,x,\nC,y,2\nD,y,2\nE,z,3\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, instruments = tmp_path_factory.mktemp("universe"), drifting_universe(500)
    short = replace(instruments[0][:40], symbol="SHORT")
    weekly = replace(
        gapped_bars(70, 9), symbol="WEEKLY", time=instruments[0].time[0] + 7 * DAY * np.arange(70)
    )
    as_frame([*instruments, short, weekly]).to_csv(folder / "all.csv", index=False)
    as_frame(instruments).to_csv(folder / "five.csv", index=False)
    (folder / "terms.csv").write_text(TERMS)
    line = ["train", folder / "all.csv", "--out", folder / "run", f"--market.terms={folder / 'terms.csv'}"]
    ended = command(*line, *flags(SETTINGS))
    assert ended.code == 0, ended.err
    (folder / "terms.csv").unlink()  # the model has them
    return folder


def test_the_summary_describes_the_portfolio(folder):
    summary = json.loads((folder / "run" / "summary.json").read_text())
    instruments = summary["instruments"]
    assert {symbol: own["group"] for symbol, own in instruments.items()} == dict(
        zip("ABCDE", "xxyyz", strict=True)
    )
    assert sum(own["gain"] for own in instruments.values()) == pytest.approx(summary["account"]["net"])
    assert summary["test"]["first_timestamp"] == "2021-11-01T00:00:00Z"
    assert summary["account"]["target_volatility"] == 0.1
    assert {"buy_and_hold", "equal_risk_long", "ridge"} <= set(summary["baselines"])
    assert "each instrument's own fee" in summary["sentence"]
    assert "survivorship" not in " ".join(summary["notes"])


def test_short_instruments_and_other_bar_sizes_are_named_and_left_out(folder):
    summary = agent.open_run(folder / "run").summary
    assert "40 bars" in summary["left_out"]["SHORT"] and "7 days apart" in summary["left_out"]["WEEKLY"]
    assert any("SHORT" in text and "WEEKLY" in text for text in summary["warnings"])


def test_positions_have_a_row_for_each_tested_bar_of_each_instrument(folder):
    positions, bars = (pd.read_csv(folder / name) for name in ("run/positions.csv", "five.csv"))
    tested = bars[bars["timestamp"] >= "2021-11-01"]
    assert list(positions) == ["timestamp", "symbol", "target_exposure", "forecast"]
    assert positions["symbol"].value_counts().to_dict() == tested["symbol"].value_counts().to_dict()


def test_raw_volatility_is_masked(folder):
    model = StoredModel.load(folder / "run")
    names, scale = model.feature_set.names, model.model.regressors["agent"].scale
    assert names.index("vol_proxy") == 9 and not scale[9] and scale[names.index("relative_trend_13")]


def test_predict_and_backtest_agree(folder):
    rows = agent.predict(folder / "run", folder / "five.csv")
    assert list(rows)[-2:] == ["symbol", "forecast"] and rows["target_exposure"].any()
    agent.backtest(folder / "run", folder / "five.csv", folder / "backtest")
    positions = pd.read_csv(folder / "backtest" / "positions.csv", engine="pyarrow")
    assert positions["target_exposure"].tolist() == rows["target_exposure"].tolist()


def test_a_symbol_that_the_model_never_saw_is_traded_at_no_more_risk_than_it_would_have_alone(folder):
    bars = replace(ragged_universe(500, seed=5)[0], symbol="NEW")
    with pytest.warns(UserWarning, match="terms lack NEW.* as much risk as any whole group"):
        rows = agent.predict(folder / "run", as_frame([bars]).assign(symbol="NEW"))
    at_target = 0.1 / (np.diff(np.log(bars.close)).std() * 365.25**0.5)
    assert set(rows["symbol"]) == {"NEW"} and 0 < rows["target_exposure"].abs().max() < 4 * at_target


def test_a_model_of_one_instrument_asks_which(run, folder):
    assert "--data.symbol: A, B, C, D, E" in refusal("predict", run, folder / "five.csv")


@pytest.mark.parametrize(
    ("terms", "more", "message"),
    [
        (TERMS.replace("C,y,2\n", ""), [], "has no row for C"),
        (TERMS.replace("C,y,2", "C,y,cheap"), [], "line 4"),
        (
            "symbol,currency\nA,USD\nB,EUR\nC,\nD,\nE,\n",
            ["--account.capital=1M"],
            "several currencies (EUR, USD)",
        ),
        ("symbol,group\nA,a\nB,b\nC,c\nD,d\nE,e\n", ["--account.neutral"], "two or more in one group"),
        (TERMS, ["--train.test_start=2021-02-01"], "train.test_start leaves"),
        (TERMS, ["--train.test_start=soon"], "train.test_start must be a date"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(folder, tmp_path, terms, more, message):
    (tmp_path / "terms.csv").write_text(terms)
    line = [
        "train",
        folder / "five.csv",
        "--out",
        tmp_path / "run",
        f"--market.terms={tmp_path / 'terms.csv'}",
    ]
    assert message in refusal(*line, *flags(TINY), *more)
    assert not (tmp_path / "run").exists()


def test_a_universe_without_a_delisting_draws_a_warning_and_can_be_swept(folder, tmp_path):
    (tmp_path / "sweep.yaml").write_text("method: grid\nparameters:\n  isv.gamma: {values: [0.5, 0.6]}\n")
    settings = TINY | LIVELY | {"data.symbols": "A,B,E"}
    swept = agent.sweep(
        tmp_path / "sweep.yaml", folder / "five.csv", out=tmp_path / "out", trials=3, settings=settings
    )
    assert list(swept.trials["state"]) == ["complete"] * 3
    assert "survivorship" in " ".join(swept.summary["notes"])
    assert list(swept.summary["winner"]["sealed"]["instruments"]) == ["A", "B", "E"]
