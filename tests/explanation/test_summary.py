"""The cause and its sentence, from scores that are made up."""

import pytest

from agent.dataset.doubts import ROWS
from agent.explanation.budget import Budget
from agent.explanation.causes import VariantResults
from agent.explanation.scores import VariantScore
from agent.explanation.summary import summarise
from agent.explanation.variants import COSTS, PLANTED, REAL, variants_of
from agent.study.upgrade import BEFORE_IT_EXISTED
from agent.study.upgrade.journals import unheeded_doubts
from agent.study.upgrade.summary import todays_summary
from benchmarks.markets import null_market
from benchmarks.markets.flaws import flawed
from tests.explanation.subjects import subject_of
from tests.report import studies

CLEAN = null_market("random_walk", 700, 0)
OLD_EDGE = {
    "format": 1,
    "verdict": "edge",
    "sentence": "Edge found.",
    "evidence": {"t_net": 2.2, "t_timing": 2.3, "median_seed_trades": 50},
    "test": {"bars": 280, "sharpe": 6.5, "total_return": 0.4},
}
NO_EDGE = OLD_EDGE | {
    "verdict": "no_edge",
    "evidence": {"t_net": 0, "t_timing": 0, "median_seed_trades": 50},
    "doubts": [],
    "advice": "",
    "account": {"ruined": False},
}


def explained(bars, run, edge=lambda variant: False):
    subject = subject_of([bars])
    scores = {variant: VariantScore(1.0, edge(variant)) for variant in variants_of(subject, False)}
    return summarise(subject, todays_summary(run), VariantResults(scores), Budget(1, 1, 1, None, 1, 1), {})[0]


def test_a_doubt_is_the_cause_though_ruin_is_said_first(tmp_path):
    bars = studies.heikin_ashi(studies.BARS)
    config = studies.costing(1, {"data.trust": ()}, max_exposure=20, fee_bps=1000)
    run = studies.published(tmp_path / "run", bars, config, folds=1, seeds=1).summary
    summary = explained(bars, run)
    assert run["sentence"].startswith("Ruined") and summary["cause"] == "doubtful_data"
    assert "ordinary candles" in summary["advice"]


@pytest.mark.parametrize(
    "run",
    [
        OLD_EDGE | {"test": {"bars": 280, "sharpe": 6.5, "total_return": -1.0}},
        OLD_EDGE | {"test": {"bars": 280, "sharpe": 6.5, "total_return": -0.3}},
        NO_EDGE | {"account": {"ruined": True}},
        NO_EDGE | {"evidence": OLD_EDGE["evidence"], "sentence": "No edge at this size: it lost."},
    ],
)
def test_an_account_that_lost_by_its_size_is_no_edge_and_is_told_so(run):
    summary = explained(CLEAN, run)
    assert summary["cause"] != "edge" and "too large" in summary["sentence"]
    assert "--account.target_volatility" in summary["advice"]


def test_an_old_edge_stands_beside_a_doubt_only_if_retraining_clears_it():
    thin = flawed("thin", 700, 0)
    assert explained(CLEAN, OLD_EDGE)["cause"] == "edge"
    assert explained(thin, OLD_EDGE)["cause"] == "doubtful_data"
    assert explained(thin, OLD_EDGE, lambda variant: variant.kind == REAL)["cause"] == "edge"


def test_an_old_run_is_not_said_to_have_had_a_remedy():
    bars = flawed("thin", 700, 0)
    subject = subject_of([bars], BEFORE_IT_EXISTED)
    doubts = unheeded_doubts(subject.data.universe, subject.data.execution, subject.config)
    (doubt,) = [one for one in doubts if one.kind == "no_trade"]
    assert doubt.effect == ROWS and "0.1.0 filled orders there" in doubt.remedy
    assert set(doubt.rows) >= set((bars.volume == 0).nonzero()[0].tolist()) != set()


def test_a_lone_edge_at_a_higher_cost_is_not_denied():
    summary = explained(CLEAN, NO_EDGE, lambda variant: variant.kind == COSTS and variant.value in (0, 12))
    assert summary["cause"] == "costs" and "does not hold up" in summary["sentence"]


def test_a_cheaper_venue_is_not_advised_where_the_edge_shows_at_the_runs_own_costs():
    summary = explained(CLEAN, NO_EDGE, lambda variant: variant.kind in (COSTS, REAL))
    assert summary["cause"] == "costs" and "close call" in summary["advice"]


def test_the_bars_alone_are_not_blamed_where_the_strongest_planted_trend_is_missed():
    assert "more steps" in explained(CLEAN, NO_EDGE)["advice"]
    strong = explained(CLEAN, NO_EDGE, lambda variant: variant.kind == PLANTED and variant.value > 1)
    assert strong["cause"] == "too_few_bars" and "more steps" not in strong["advice"]
