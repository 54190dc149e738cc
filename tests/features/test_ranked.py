"""A broad universe's ranked features, its residual returns, and the rows that it trains on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from scipy.stats import zscore

from agent.config import Config
from agent.dataset.fills import FillRule
from agent.dataset.steps import Step
from agent.dataset.terms import InstrumentSpec
from agent.dataset.universe import Universe
from agent.features.checks import feature_warnings
from agent.features.feature_set import FeatureSet, built_in_features, ranked_features
from agent.forecast import cross_sections
from agent.study.examine import examine, features_for
from agent.study.plan import Plan
from agent.study.study_data import StudyData
from tests.features.panels import EXECUTION, GROUPS, across, by_symbol, features_of, panel_of, ragged

FRAME = ragged(700)
RANKED, USUAL = ranked_features(["range", "volume", "groups"]), built_in_features(True)
BROAD = {
    "isv.ranked_features_from": 7,
    "isv.residual_returns_from": 5,
    "train.folds": 1,
    "model.kind": "ridge",
}


def universe_of(frame):
    panel = panel_of(frame.drop(columns=["x", "y"]))
    return Universe(tuple(map(panel.bars_of, range(len(panel.symbols)))))


def test_ranked_features_are_normal_scores_among_the_instruments_that_count():
    found = pd.DataFrame(features_of(FRAME, FeatureSet(RANKED)).values, columns=RANKED)
    frame = FRAME.assign(
        r=by_symbol(FRAME, lambda f: np.log((f.close * f.split + f.dividend) / f.close.shift()))
    )
    frame["market"] = across(frame, frame.r, lambda wide: wide.mean(axis=1))

    def beta(f):
        market = f.market + 0 * f.r
        return f.r.ewm(span=120, ignore_na=True).cov(market) / market.ewm(span=120, ignore_na=True).var()

    def volume(f):
        logs = np.log((f.volume / f.split.cumprod()).where(f.volume > 0))
        return logs - logs.ewm(span=20, ignore_na=True).mean()

    measures = {
        "rank_beta": beta,
        "rank_volume": volume,
        "rank_best_return_20": lambda f: f.r.rolling(20, min_periods=1).max(),
        "rank_return_5_in_group": lambda f: f.r.ewm(span=5).mean(),
    }
    for name, measure in measures.items():
        expected = across(
            frame,
            by_symbol(frame, measure),
            lambda wide: ndtri((wide.rank(axis=1) - 0.5).div(wide.count(axis=1), axis=0)),
            grouped=name.endswith("group"),
        )
        np.testing.assert_allclose(found[name], expected.fillna(0), atol=1e-6, err_msg=name)
    assert (found.std() > 0.3).all()


def test_no_ranked_feature_reads_the_level_of_a_price_or_a_volume():
    """A vendor's later adjustment rescales both. Powers of 2 leave every rounding as it was."""
    scale = 2.0 ** FRAME.symbol.map(list(GROUPS).index)
    rescaled = FRAME.assign(
        **{name: FRAME[name] / scale for name in ("open", "high", "low", "close", "dividend")}
    )
    rescaled["volume"] = FRAME.volume * scale**2
    before, after = (features_of(frame, FeatureSet(RANKED)).values for frame in (FRAME, rescaled))
    assert (before != after).mean(0).max() < 0.002  # logarithms still round, which can break a tie


def test_a_universe_takes_the_ranked_features_that_its_bars_can_give():
    config, terms = (
        Config.of(BROAD),
        {symbol: InstrumentSpec(group=group) for symbol, group in GROUPS.items()},
    )
    assert features_for(universe_of(FRAME), config, terms) == USUAL + RANKED
    closes = universe_of(FRAME.assign(open=FRAME.close, high=FRAME.close, low=FRAME.close, volume=0.0))
    added = features_for(closes, config, {})[len(USUAL) :]
    assert "rank_beta" in added and not [
        name for name in added if {"volume", "gap", "group"} & {*name.split("_")}
    ]
    for other in ({"isv.ranked_features_from": 8}, {"isv.ranked_features_from": 0}, {"model.kind": "policy"}):
        assert features_for(closes, config.updated(other), terms) == USUAL


@pytest.mark.parametrize(("own", "kept"), [(10, len(RANKED)), (80, 4), (84, 0)])
def test_ranked_features_give_way_to_the_users_own_with_a_warning(own, kept):
    formulas = {f"f{k}": f"lag(log_return, {k + 1})" for k in range(own)}
    universe, config = universe_of(FRAME), Config.of(BROAD | {"data.formulas": formulas})
    execution, feature_set, _ = examine(universe, config, USUAL + RANKED, {})
    assert feature_set.names == (*USUAL, *RANKED[:kept], *formulas)
    data = StudyData.of(universe, execution, feature_set)
    warnings = feature_warnings(feature_set, USUAL + RANKED, data.features, data.dataset.eligible)
    assert [RANKED[kept] in text for text in warnings] == [True] * (kept < len(RANKED))


@pytest.mark.parametrize("fill", ["next_open", "next_close"])
def test_a_forecast_learns_the_z_score_of_each_return_from_fill_to_fill(fill, monkeypatch):
    monkeypatch.setattr(cross_sections, "FACTOR_BARS", len(FRAME))
    monkeypatch.setattr(cross_sections, "Z_CLIP", 1.5)
    frame = FRAME[FRAME.symbol != "E"].assign(dividend=0.0, split=1.0).reset_index(drop=True)
    execution = replace(EXECUTION, fills=dict.fromkeys(GROUPS, FillRule(fill, price_limit=0.03)))
    data = StudyData.of(universe_of(frame), execution, FeatureSet(USUAL))
    plan, true = Plan(data, Config.of(BROAD)), Step(*data.market.steps.T)
    learnt, later = Step(*plan.market.steps.T), frame.groupby("symbol").shift

    price = later(-1).open if fill == "next_open" else later(-1).close
    exit_ = later(-2).open if fill == "next_open" else later(-2).close
    earned = (later(-1).close - price) / frame.close + exit_ / later(-1).close - 1
    table = pd.DataFrame({"day": later(-1).timestamp, "earned": earned, "vol": true.vol})
    table = table[(true.blocked == 0) & earned.notna()].assign(move=lambda t: (t.earned / t.vol).clip(-8, 8))
    days = table.groupby("day")
    count, median = days.earned.transform("size"), days.vol.transform("median")

    def z_scores(values):
        clipped = values.groupby(table.day).transform(lambda own: zscore(own).clip(-1.5, 1.5))
        return clipped - clipped.groupby(table.day).transform("mean")

    scored = 0.8 * z_scores(z_scores(table.earned)) + days.move.transform("mean") / 4
    expected = scored.where(count >= 5, table.move).reindex(frame.index, fill_value=0)
    alike = (table.vol / median).between(0.5, 2).groupby(table.day).transform("all")
    rows = alike.reindex(frame.index, fill_value=True)
    assert rows.mean() > 0.7 and 0.2 < (count >= 5).mean() < 0.9 and true.blocked[data.dataset.eligible].any()
    np.testing.assert_allclose((learnt.move / learnt.vol)[rows], expected[rows], atol=1e-9)
    assert not learnt.gap.any()
    for other in (
        {"model.kind": "policy"},
        {"isv.residual_returns_from": 0},
        {"isv.residual_returns_from": 7},
    ):
        assert Plan(data, plan.config.updated(other)).market is data.market


def test_nothing_is_learnt_from_an_instrument_while_it_may_not_be_held():
    data = StudyData.of(universe_of(FRAME), EXECUTION, FeatureSet(USUAL))
    age, first = data.dataset.age, data.dataset.instrument == 0
    outside = first & (((age >= 100) & (age < 200)) | (age == 250))
    data = replace(data, dataset=replace(data.dataset, eligible=data.dataset.eligible & ~outside))
    fold = Plan(data, Config.of(BROAD)).fold_data(0)
    assert [(rows.start, rows.stop > 260) for rows in fold.training[:2]] == [(64, False), (200, True)]
    assert data.dataset.eligible[fold.returns.rows[fold.fillable]].all()


def test_a_broad_universe_has_its_own_defaults_for_the_critic_and_the_user_overrides_them():
    config = Config.of({"isv.gamma": 0.9})
    broad = config.settled(10**6, instruments=100)
    assert (broad.isv["critic_lr"], broad.isv["gamma"]) == (5e-4, 0.9)
    for other in (config.settled(10**6, 99), config.updated({"model.kind": "policy"}).settled(10**6, 100)):
        assert other.isv == config.isv
