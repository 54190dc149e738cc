import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from agent import constants as c
from agent.dataset.doubts import BLOCKS, Doubt
from agent.evaluation import findings
from agent.evaluation.notes import notes_on
from agent.ledger.flags import COOLING, STOPPED
from agent.report import tables
from agent.report.summary import summarise
from tests.evaluation.scripted import (
    APART,
    bars_of,
    costing,
    foresight,
    gapped_bars,
    random_directions,
    study,
)

BARS = gapped_bars(1500, 0)  # the tests cover bars 900 to 1499, 200 to a fold


@pytest.fixture(scope="module")
def result():
    return study(BARS, costing(0.4, APART, stop_loss_vols=2, cooldown_streak=3))


def test_the_equity_table_has_a_row_for_each_test_bar(result):
    equity = result.equity
    assert list(equity) == ["timestamp", "fold", "target_exposure", "equity"]
    assert (equity["timestamp"].array.asi8 == BARS.time[900:]).all()
    assert equity["fold"].tolist() == [0] * 200 + [1] * 200 + [2] * 200
    assert equity["equity"].iloc[0] == 1
    assert not equity.groupby("fold").tail(2)["target_exposure"].any()


def test_the_headline_can_be_worked_out_from_the_equity_table(result):
    equity, test = result.equity["equity"], result.summary["test"]
    returns = equity.pct_change().dropna()
    assert test["total_return"] == pytest.approx(equity.iloc[-1] - 1)
    assert test["sharpe_per_bar"] == pytest.approx(returns.mean() / returns.std())
    assert test["sharpe"] == pytest.approx(returns.mean() / returns.std() * 8766**0.5)
    assert test["max_drawdown"] == pytest.approx((1 - equity / equity.cummax()).max())
    assert test["sharpe_low"] < test["sharpe"] < test["sharpe_high"]
    assert (test["bars"], test["first_timestamp"]) == (600, "2021-02-10T12:00:00Z")


def test_folds_and_seeds_account_for_the_whole(result):
    summary = result.summary
    growth = np.prod([1 + fold["total_return"] for fold in summary["folds"]])
    assert growth == pytest.approx(1 + summary["test"]["total_return"])
    for part in ("folds", "seeds"):
        assert sum(row["trades"] for row in summary[part]) == summary["test"]["trades"]
    own = result.book.frame()[result.book.frame()["seed"] == 1]
    assert summary["seeds"][1]["total_return"] == pytest.approx((1 + own["return"]).prod() - 1)


def test_a_trades_prices_are_the_opens_of_its_bars(result):
    trades, opens = result.book.frame(), dict(zip(BARS.time, BARS.open, strict=True))
    assert trades["entry_price"].tolist() == [opens[time] for time in trades["entry_time"].array.asi8]
    at_open = trades[trades["ended_by"] != "stop"]
    assert at_open["exit_price"].tolist() == [opens[time] for time in at_open["exit_time"].array.asi8]
    assert trades.drop(at_open.index)["exit_price"].isna().all()


def test_limits_count_the_flags(result):
    flags = np.concatenate([one.flags for by_seed in result.backtest.accounts for one in by_seed.values()])
    limits = result.summary["limits"]
    assert limits["cooldown"] == np.mean(flags & COOLING > 0) > 0
    assert (
        limits["stops"]
        == np.sum(flags & STOPPED > 0)
        == (result.book.frame()["ended_by"] == "stop").sum()
        > 0
    )


def test_the_kelly_cap_is_counted_by_trade():
    # Foresight wins, so little but the warm-up is capped: in each of 6 accounts, the 5 trades that end it
    # and the one that opens before the fifth has closed.
    summary = study(
        BARS, costing(0, APART, kelly_min_trades=5, kelly_alpha=1e-4), script=foresight(BARS)
    ).summary
    assert summary["limits"]["kelly_warm_up"] == 6 * 6 / summary["test"]["trades"]
    assert summary["limits"]["kelly_cap"] < 0.1
    assert study(BARS, costing(300)).summary["limits"]["kelly_cap"] == 1


def test_each_baseline_has_its_own_verdict():
    """Each bar's move repeats half of the last one's, which ridge learns and the random seeds do not."""
    moves = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(0, 0.01, 1500))
    closes = 100 * np.exp(moves.cumsum())
    result = study(bars_of(np.append(100, closes[:-1]), closes), costing(1), 1, 1)
    verdicts = {name: one["verdict"] for name, one in result.summary["baselines"].items()}
    assert result.summary["verdict"] == "no_edge"
    assert verdicts == {"buy_and_hold": "no_edge", "ridge": "edge"}
    doubted = replace(result, doubts=[Doubt("smoothed", "It is smooth.", "", BLOCKS)])
    assert doubted.summary["baselines"]["ridge"]["verdict"] == "no_edge"


def test_costs_read_as_they_were_typed(result):
    assert result.summary["costs"]["fee_bps"] == 0.4


def test_dropped_members_are_named():
    result = study(BARS, costing(1), dropped=[1, 2, 3])
    summary, notes = result.summary, list(notes_on(result))
    assert summary["members"]["dropped"][0] == {"member": 1, "fold": 0, "seed": 1}
    assert [fold["seeds"] for fold in summary["folds"]] == [1, 0, 2]
    assert (
        findings.MembersDropped([(0, 1), (1, 0), (1, 1)], 8) in notes and findings.FoldsInCash([1]) in notes
    )


def test_only_bars_after_those_tuned_on_are_judged():
    def knows_only_the_tuned_bars(window, member):
        known = np.arange(window.start, window.stop) < 1250
        return np.where(known, foresight(BARS)(window, member), random_directions(len(window), member))

    assert study(BARS, costing(1), script=knows_only_the_tuned_bars).summary["verdict"] == "edge"
    result = study(BARS, costing(1), script=knows_only_the_tuned_bars, verdict_from=1250)
    summary, equity = result.summary, result.equity["equity"]
    assert summary["verdict"] == "no_edge"
    assert (summary["test"]["bars"], summary["test"]["bars_left_out"], len(equity)) == (250, 350, 600)
    assert summary["test"]["total_return"] == pytest.approx(equity.iloc[-1] / equity.iloc[350] - 1)
    assert summary["test"]["trades"] == (result.book.frame()["exit_time"].array.asi8 > BARS.time[1250]).sum()
    assert [fold["judged_bars"] for fold in summary["folds"]] == [0, 50, 200]
    assert (
        summary["test"]["first_timestamp"] == BARS.timestamps()[1250]
        and "250 " in summarise(result)["sentence"]
    )
    held = summary["baselines"]["buy_and_hold"]["total_return"]
    assert held == pytest.approx(BARS.open[-1] / BARS.close[1250] - 1, abs=0.02)


def test_tuning_that_ended_before_the_tests_changes_nothing():
    assert study(BARS, costing(1), verdict_from=900).summary == study(BARS, costing(1)).summary


@pytest.mark.parametrize("verdict_from", [1490, 1500, 9999])
def test_with_no_later_bars_there_is_no_headline_and_no_edge(verdict_from):
    summary = summarise(study(BARS, costing(1), script=foresight(BARS), verdict_from=verdict_from))
    assert summary["verdict"] == "no_edge" and summary["findings"]["reason"] == "too_few_bars"
    assert summary["test"]["bars"] == 0 and summary["test"]["sharpe"] is None
    assert tables.headline(summary).rows[0][2] == "\N{EN DASH}"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("settings", "options", "verdict"),
    [
        ({}, {"script": lambda window, member: np.full(len(window), c.FLAT)}, "collapsed"),
        ({}, {"dropped": range(8)}, "collapsed"),
        ({}, {"verdict_from": 1500}, "no_edge"),
        ({"max_exposure": 20, "fee_bps": 1000}, {}, "no_edge"),
    ],
    ids=["never trades", "all dropped", "all tuned on", "ruined"],
)
def test_the_summary_is_strict_json_whatever_happened(settings, options, verdict):
    summary = summarise(study(BARS, costing(1, **settings), **options))
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert summary["verdict"] == verdict
    assert "nan" not in summary["sentence"].lower()
