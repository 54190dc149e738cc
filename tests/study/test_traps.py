"""Whole runs on bars that would flatter an agent: flawed ones, payouts, and accounts that burst."""

import json

import numpy as np
import pandas as pd
import pytest

import agent
from benchmarks.markets import null_market
from tests.helpers import TINY, shared_file

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FREE = {"market.fee_bps": 0, "market.slippage_bps": 0}
EAGER = TINY | FREE | {"train.steps": 12_000, "train.folds": 1, "train.seeds": 1, "isv.interval": 1}


def train(data, folder, settings):
    return agent.train(data, folder, settings=settings, quiet=True)


def walk(count=3000):
    bars = null_market("random_walk", count, 0)
    prices = {name: getattr(bars, name) for name in ("open", "high", "low", "close", "volume")}
    return pd.DataFrame({"timestamp": pd.to_datetime(bars.time, utc=True), **prices})


def test_a_leak_that_is_learned_is_no_edge_unless_it_is_trusted(tmp_path):
    bars = walk()
    bars["tomorrow"] = bars.close.pct_change().shift(-1).fillna(0)
    settings = EAGER | {"data.features": "tomorrow"}
    doubted = train(bars, tmp_path / "doubted", settings).summary
    assert doubted["evidence"]["t_net"] > 5 and doubted["verdict"] == "no_edge"
    assert doubted["sentence"].startswith("Doubtful data") and "tomorrow" in doubted["doubts"][0]["sentence"]
    assert [doubt["kind"] for doubt in doubted["doubts"]] == ["leak"]
    assert "tomorrow" in (tmp_path / "doubted" / "report.html").read_text()

    trusted = train(bars, tmp_path / "trusted", settings | {"data.trust": "leak"}).summary
    assert (trusted["verdict"], trusted["doubts"]) == ("edge", [])


def test_bouncing_closes_fill_at_the_next_close_and_earn_nothing(tmp_path):
    bars = walk()[["timestamp", "close"]]
    bars["close"] *= 1 + bars.close.pct_change().std() * np.random.default_rng(0).choice([-1, 1], len(bars))
    mended = train(bars, tmp_path / "mended", EAGER).summary
    assert mended["fill"] == "next_close" and mended["verdict"] != "edge"
    assert mended["evidence"]["t_net"] < 3

    forced = train(bars, tmp_path / "forced", EAGER | {"market.fill": "close"}).summary
    assert forced["evidence"]["t_net"] > 5 and forced["verdict"] == "no_edge"


@pytest.mark.parametrize("name", ["weekly_payer", "split_in_a_column"])
def test_buy_and_hold_has_the_total_return_and_payouts_are_no_edge(name, tmp_path):
    frame = pd.read_csv(path := shared_file(f"traps/{name}.csv"))
    result = train(path, tmp_path, EAGER)
    tested = frame[-len(result.equity) :]
    units = tested["Stock Splits"].replace(0, 1) if "Stock Splits" in frame else 1
    growth = (tested.close * units + tested.get("Dividends", 0)) / tested.close.shift()
    # It orders one unit's worth at the first close, pays the next open, and sells at the last open.
    sold = tested.close.iloc[1] * growth[2:].prod() * tested.open.iloc[-1] / tested.close.iloc[-1]
    held = result.summary["baselines"]["buy_and_hold"]["total_return"]
    assert held == pytest.approx((sold - tested.open.iloc[1]) / tested.close.iloc[0], rel=1e-9)
    assert result.verdict != "edge"


@pytest.mark.parametrize("trust", ["", "all"])
def test_a_ruined_account_is_no_edge(trust, tmp_path):
    settings = {"train.steps": 16_000, "train.folds": 2, "train.seeds": 1, "isv.max_exposure": 5}
    summary = train(
        shared_file("faults/edge_but_ruined.csv"), tmp_path, settings | {"data.trust": trust}
    ).summary
    assert summary["account"]["ruined"] and summary["test"]["total_return"] == -1
    assert summary["verdict"] == "no_edge" and summary["test"]["sharpe"] is None
    assert summary["sentence"].startswith("Ruined")


@pytest.mark.parametrize("exposure", [3, 10])
def test_a_sawtooth_gives_no_absurd_return(exposure, tmp_path):
    settings = EAGER | {"isv.max_exposure": exposure, "data.trust": "all"}
    result = train(shared_file("faults/sawtooth.csv"), tmp_path, settings)
    assert result.equity.equity.max() == 1e9 and result.summary["test"]["total_return"] is None
    assert json.dumps(result.summary, allow_nan=False)


def test_two_indexes_that_close_hours_apart_are_two_instruments(tmp_path):
    summary = train(shared_file("faults/two_indexes"), tmp_path, EAGER).summary
    assert len(summary["instruments"]) == 2 and summary["verdict"] != "edge"
