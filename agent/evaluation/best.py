"""The score of a planted market's best policy."""

from typing import TYPE_CHECKING

import numpy as np

from agent.config import Config
from agent.dataset.costs import Costs
from agent.dataset.dataset import build_dataset
from agent.dataset.execution import ExecutionRules
from agent.dataset.fills import FillRule
from agent.dataset.panel import Panel
from agent.dataset.universe import Universe
from agent.dataset.window import Window
from agent.evaluation.statistics import sharpe_per_bar
from agent.features.compute import compute_features
from agent.features.feature_set import FeatureSet
from agent.forecast.model import Forecast
from agent.ledger.backtest import BacktestSpec, backtest
from agent.portfolio.constraints import Constraints

if TYPE_CHECKING:
    from agent.dataset.synthetic import Planted

HELD_WITHIN = 1.05  # a short drifts as the price moves, and is cut back to its size beyond this


def best_sharpe(planted: "Planted", span: range) -> float:
    """Its Sharpe ratio a bar, net of costs, tested as a member is: from flat to flat."""
    costs = Costs.of(Config.of({f"isv.{name}": value for name, value in planted.settings.items()}))
    bars, targets = planted.bars[span.start : span.stop], planted.best_targets[span.start : span.stop]
    execution = ExecutionRules(costs, bars.bar_seconds, {bars.symbol: FillRule()})
    dataset, _ = build_dataset(Panel.of(Universe((bars,))), execution)
    features, _ = compute_features(dataset, FeatureSet(built_in=()))
    forecast, constraints = (
        Forecast.of(np.array(targets, float)[:, None]),
        Constraints(drift_limit=HELD_WITHIN),
    )
    spec = BacktestSpec(Window.of(dataset, ends_flat=True), features, forecast, constraints)
    return sharpe_per_bar(backtest([spec]).curve.excess)
