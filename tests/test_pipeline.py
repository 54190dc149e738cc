"""Cut the bars anywhere and feed the pieces in turn: every stage gives what it gives for the whole."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agent import pipeline
from agent.core.layout import Layout
from agent.core.members import Policies
from agent.core.networks import initial_weights
from agent.dataset.fills import FillRule
from agent.dataset.panel import Panel
from agent.features.scaler import fit_scaler
from agent.forecast.calibrated import CalibratedModel
from agent.forecast.calibration import Blend
from agent.forecast.critic import Critic
from agent.forecast.ensemble import Schedule
from agent.forecast.model import Calibration
from agent.forecast.policy import EnsembleMember, Policy
from agent.forecast.ridge import Ridge
from agent.isv.slots import REWARD_SCALE
from agent.portfolio.constraints import Constraints
from agent.portfolio.targets import RiskScale
from agent.study.stored_state import state_from_arrays, state_to_arrays
from tests.evaluation.scripted import costing, data_of, filled_in, gapped_bars
from tests.ledger.units import DAY, TERMS, ragged_universe

BUSY = {"stop_loss_vols": 1.5, "cooldown_streak": 3, "hold_floor_gain": 0, "kelly_min_trades": 5}
CASES = {
    "one": (False, {"account.cash_rate": 0.03, "account.capital": 5000, "market.default_lot": 1}),
    "one, apart": (False, {"account.netting": False, "market.fill": "close", "account.flat_at": "20:00"}),
    "universe": (True, {"account.capital": 10**5, "market.default_lot": 1, "account.max_leverage": 0.3}),
    "neutral": (True, {"account.neutral": True, "market.fill": "close", "account.netting": False}),
    "by capital": (True, {"account.target_volatility": 0, "market.fill": "next_close"}),
    "forecast of one": (
        False,
        {"model.kind": "agent,ridge", "account.capital": 5000, "market.default_lot": 1},
    ),
    "forecasts": (True, {"model.kind": "agent,ridge", "account.max_weight": 0.2}),
}


def eventful(bars, seed):
    """With bars that have no trade, dividends, a split, spreads and funding."""
    random, count = np.random.default_rng(seed), len(bars)
    bars, rare = filled_in(bars, random.random(count) < 0.05), random.random((2, count)) < 0.02
    columns = {
        "dividend": rare[0] * 0.3,
        "split": 1 + rare[1] * 0.01,
        "funding": random.normal(0, 1e-4, count),
    }
    return replace(bars, **columns, spread=random.uniform(0, 1e-3, count))


def opinionated(data, config, seeds=3):
    """Untrained networks that trade often."""
    layout, random = Layout(len(data.features.names), 16), np.random.default_rng(0)
    critic, actor = (
        np.array(one)
        for one in zip(*(initial_weights(layout, k, (1, 1, 1)) for k in range(seeds)), strict=True)
    )
    for weights in (critic, actor):
        weights += 0.15 * random.standard_normal(weights.shape, np.float32) * (weights != 0)
    scaler = (np.tile(one, (seeds, 1)) for one in fit_scaler(data.features.values))
    return Policies(critic, actor, np.tile(config.isv_row(), (seeds, 1)), *scaler)


def calibrated(policies):
    """Their critics' forecasts and a regression's, blended as if they had been found to have skill."""
    policies.isv[:, REWARD_SCALE.index] = 1
    weights = np.random.default_rng(1).normal(0, 0.1, (policies.mean.shape[1], 1))
    ridge = Ridge(policies.mean[0], policies.scale[0], weights, np.zeros(1))
    regressors = {"agent": Critic.of(policies, np.zeros(3, bool)), "ridge": ridge}
    blend = Blend(
        np.zeros(4), np.full(4, 0.3), np.full(4, 0.5), np.array([0, 0, 0, 1]), 5.0, Calibration(0.2, 0.9, 0.3)
    )
    return CalibratedModel(regressors, blend, {})


@cache
def case(name):
    """The strategy, its bars, and what it makes of them in one piece."""
    several, more = CASES[name]
    config = costing(3, more, **BUSY)
    instruments = ragged_universe(260) if several else [gapped_bars(300, 0)]
    data, _ = data_of([eventful(one, k) for k, one in enumerate(instruments)], config, TERMS)
    limits, fills = Constraints.of(config, several), data.execution.fills
    idle = {symbol: FillRule(rule.fill, one_price=True, repeats=True) for symbol, rule in fills.items()}
    members = [EnsembleMember(k, (k + 1) / 6, Schedule(k * 3 * data.dataset.bar_ns, DAY)) for k in range(3)]
    policy = Policy(opinionated(data, config), members, data.dataset.costs, None if limits.by_risk else 1.0)
    model = policy if "policy" in config.kinds else calibrated(policy.policies)
    strategy = pipeline.Strategy(
        replace(data.execution, fills=idle), data.feature_set, model, limits, RiskScale(0.1)
    )
    panel = Panel.of(data.universe)
    return strategy, panel, by_bar(pipeline.run(strategy, panel)[0])


def by_bar(outputs):
    """What each stage gave, by symbol and timestamp."""
    window, dataset, holdings = outputs.window, outputs.window.dataset, outputs.holdings
    t, k = dataset.time_index, dataset.instrument
    tables = [
        *(window.tradable, window.flat, outputs.forecast.position, outputs.forecast.conviction),
        *(outputs.targets.full, *outputs.targets.weights, *outputs.targets.changed),
        *(holdings.exposure, holdings.target, outputs.directions),
    ]
    columns = [
        *dataset.step_table[:, :-1],
        *outputs.features.values.T,
        outputs.features.risk,
        holdings.equity[t],
    ]
    rows = np.transpose([*columns, *(table[t, k] for table in tables)])
    return dict(zip(zip(np.array(dataset.symbols)[k], dataset.bars.time, strict=True), rows, strict=True))


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, 259), max_size=12))
@example(set(range(1, 1000)))
def test_pieces_give_what_the_whole_does(name, cuts):
    (strategy, panel, whole), state, pieces = case(name), None, {}
    edges = [*panel.time[[0, *sorted(cut for cut in cuts if cut < len(panel.time))]], panel.time[-1] + 1]
    for start, stop in pairwise(edges):
        outputs, state = pipeline.run(
            strategy, panel.where((start <= panel.bars.time) & (panel.bars.time < stop)), state
        )
        pieces |= by_bar(outputs)
        if len(edges) < 20:
            state = state_from_arrays(state_to_arrays(state, strategy), state.symbols, strategy)
    assert pieces.keys() == whole.keys()
    assert len({row[-2] for row in whole.values()}) > 100  # it trades
    # An instrument that lists late comes last in the pieces, so sums over instruments differ in order.
    np.testing.assert_allclose([pieces[key] for key in whole], list(whole.values()), rtol=1e-9, atol=1e-12)


def test_a_state_is_not_changed_by_running_from_it():
    strategy, panel, _ = case("universe")
    _, state = pipeline.run(strategy, panel.where(panel.bars.time <= panel.time[300]))
    before = {name: array.copy() for name, array in state_to_arrays(state, strategy).items()}
    pipeline.run(strategy, panel.after(panel.time[300]), state)
    np.testing.assert_equal(state_to_arrays(state, strategy), before)
