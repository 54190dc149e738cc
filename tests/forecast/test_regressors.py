"""Each regressor against an independent working of it, and on rules that it should find."""

from functools import cache

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression

from agent import constants as c
from agent.core.layout import Layout, unpack
from agent.evaluation.best import best_sharpe
from agent.evaluation.statistics import sharpe_per_bar
from agent.forecast.critic import Critic
from agent.forecast.fold_data import ForwardReturns
from agent.forecast.kinds import REGRESSORS
from agent.forecast.ridge import PENALTY, Ridge
from agent.isv import slots as s
from agent.ledger.backtest import backtest
from agent.study.outcome import Outcome
from agent.study.plan import Plan
from benchmarks.markets import Cell, planted, planted_universe, slow_market
from tests.evaluation.scripted import costing, data_of, gapped_bars
from tests.helpers import DEVICES
from tests.test_pipeline import opinionated

BARS = gapped_bars(3000, 0)
CONFIG = costing(1, {"model.kind": "ridge", "train.folds": 1, "train.seeds": 1})


@cache
def plan():
    return Plan(data_of(BARS, CONFIG)[0], CONFIG)


def test_the_return_to_learn_runs_from_one_fill_to_the_next_and_ends_with_its_span():
    market, rows = plan().data.market, np.arange(100, 198)
    earned = (
        (BARS.close[rows + 1] - BARS.open[rows + 1]) / BARS.close[rows]
        + BARS.open[rows + 2] / BARS.close[rows + 1]
        - 1
    )
    earned = np.append(earned / plan().data.features.volatility[rows], [0, 0])
    forward = ForwardReturns.of(market, [range(100, 200), range(500, 510)])
    np.testing.assert_allclose(forward.over(1)[:100], earned, atol=1e-9)
    np.testing.assert_allclose(forward.over(4)[:100], np.convolve(earned, np.ones(4) / 4)[3:], atol=1e-9)


def test_ridge_is_least_squares_with_rows_that_show_nothing():
    fold = plan().fold_data(0)
    inputs, returns = fold.examples([1])
    design = np.column_stack((inputs, np.ones(len(inputs))))
    prior = PENALTY**0.5 * np.eye(design.shape[1])
    expected = LinearRegression(fit_intercept=False).fit(
        np.vstack((design, prior)), np.append(returns, 0 * prior[0])
    )
    ridge = Ridge.fit(fold)
    np.testing.assert_allclose(np.append(ridge.weights, ridge.intercept), expected.coef_, atol=1e-6)


@pytest.mark.parametrize(("residual_from", "counted"), [(0, 30), (30, 20)])
def test_ridge_has_such_rows_for_each_instrument_up_to_a_limit(residual_from, counted):
    config = CONFIG.updated({"isv.residual_returns_from": residual_from})
    fold = Plan(
        data_of(list(planted_universe("faint", 30, 600, 0).instruments), config)[0], config
    ).fold_data(0)
    inputs, returns = fold.examples([1])
    instruments = len(inputs) / len(np.unique(fold.market.time[fold.returns.rows[fold.fillable]]))
    assert 20 < instruments <= 30
    prior = np.diag(PENALTY**0.5 * np.append(min(counted, instruments) ** 0.5 * fold.dependence, 1))
    design = np.vstack((np.column_stack((inputs, np.ones(len(inputs)))), prior))
    expected = LinearRegression(fit_intercept=False).fit(design, np.append(returns, 0 * prior[0]))
    ridge = Ridge.fit(fold)
    np.testing.assert_allclose(np.append(ridge.weights, ridge.intercept), expected.coef_, atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
def test_the_critic_s_forecast_is_half_of_long_less_short(device):
    data, rows = plan().data, np.arange(300, 340)
    policies = opinionated(data, CONFIG, seeds=2)
    policies.isv[:, s.INTERVAL.index], policies.isv[:, s.REWARD_SCALE.index] = (1, 4), (2, 3)
    inputs = ((data.features.values[rows] - policies.mean[0]) * policies.scale[0]).clip(
        -c.FEATURE_CLIP, c.FEATURE_CLIP
    )

    def q(seed, side, action):
        weights = unpack(policies.critic[[seed]], Layout(inputs.shape[1], 16).critic)
        w1, w2, w3, b1, b2, b3 = (torch.tensor(one[0]).double() for one in weights)
        x = torch.zeros(len(rows), len(w1), dtype=torch.float64)
        x[:, : inputs.shape[1]] = torch.tensor(inputs)
        x[:, -c.ACCOUNT_INPUTS :] = torch.tensor([side, 1, CONFIG.isv["stop_loss_vols"] > 0])
        logits = (((x @ w1 + b1).relu() @ w2 + b2).relu() @ w3 + b3).view(len(rows), -1, c.PADDED_ATOMS)
        return logits[:, action, : c.ATOMS].softmax(1) @ torch.linspace(c.V_MIN, c.V_MAX, c.ATOMS).double()

    expected = [(q(k, 1, c.LONG) - q(k, -1, c.SHORT)) / 2 / unit for k, unit in enumerate((2, 3 * 4**0.5))]
    critic = Critic.of(policies, np.zeros(2, bool), None if device == "cpu" else device)
    np.testing.assert_allclose(
        critic.predict(data.dataset, data.features, rows), np.transpose(expected), atol=1e-5
    )


@pytest.mark.parametrize("kind", ["ridge", "mlp", "trees", "momentum"])
def test_a_regressor_comes_back_from_its_arrays(kind):
    data, fitted = plan().data, REGRESSORS[kind].fit(plan().fold_data(0))
    one, other = (
        model.predict(data.dataset, data.features, np.arange(200, 900))
        for model in (fitted, REGRESSORS[kind](**fitted.arrays()))
    )
    assert one.std() > 0 and (one == other).all()


def score(market, kind):
    costs = {f"market.{name}": cost for name, cost in market.settings.items()}
    config = costing(0, costs | {"model.kind": kind, "isv.interval": 0, "train.folds": 1})
    account = backtest(Outcome.of(Plan(data_of(market.bars, config)[0], config, with_model=False)).specs)
    return sharpe_per_bar(account.curve.excess) / best_sharpe(market, account.span)


@pytest.mark.parametrize("cell", [Cell(2, 0.01, 0.3, 80_000), Cell(50, 1.0, 0.13, 170_000)])
def test_sizing_by_ridge_s_forecast_beats_the_best_rule_that_only_takes_sides(cell):
    assert score(slow_market(cell, 0), "ridge") > 1


def test_trees_and_the_network_find_what_no_line_can_and_a_blend_keeps_it():
    market = planted("follow_fade", 100_000, 0)
    scores = {kind: score(market, kind) for kind in ("ridge", "mlp", "trees", "ridge,trees")}
    assert scores["ridge"] < 0.3 and min(scores["mlp"], scores["trees"]) > 0.6
    assert scores["ridge,trees"] > scores["trees"] - 0.05
