"""From bars to holdings, in five stages. Each takes a state and returns one.

So a backtest is a long window, a live bar is a window of one, and both give the same numbers.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from agent import constants as c
from agent.dataset.bars import Floats, Ints
from agent.dataset.dataset import build_dataset
from agent.dataset.execution import ExecutionRules
from agent.dataset.panel import Panel
from agent.dataset.steps import LastBars
from agent.dataset.window import Window
from agent.features.compute import Features, FeatureState, compute_features
from agent.features.feature_set import FeatureSet
from agent.forecast.model import Forecast, Model
from agent.ledger.account import LedgerState, trade
from agent.ledger.backtest import Backtest, BacktestSpec
from agent.ledger.holdings import Holdings
from agent.portfolio.constraints import Constraints
from agent.portfolio.history import OptimiserState
from agent.portfolio.targets import PortfolioState, RiskScale, Targets, target_weights


@dataclass(frozen=True, eq=False)
class Strategy:
    """All that the stages need beside the bars, in their order. Training settles it."""

    execution: ExecutionRules
    feature_set: FeatureSet
    model: Model
    constraints: Constraints
    scale: RiskScale


class LastDecisions(NamedTuple):
    """By instrument. They hold for those that have a bar at the latest time."""

    direction: Ints
    conviction: Floats
    forecast: Floats


class PipelineState(NamedTuple):
    """Each stage's state after the latest bar. The last axis of their arrays follows `symbols`."""

    symbols: tuple[str, ...]
    dataset: LastBars
    features: FeatureState
    forecast: Any
    portfolio: PortfolioState | OptimiserState
    ledger: LedgerState
    decisions: LastDecisions

    @property
    def time(self) -> int:
        return int(self.ledger.time[0, 0])

    @property
    def ruined(self) -> bool:
        return not self.ledger.equity.any()


def run(
    strategy: Strategy, panel: Panel, state: PipelineState | None = None
) -> tuple["Outputs", PipelineState]:
    """Trade one bar or more, all later than those of `state`. With no state, it starts from flat."""
    before: Any = state or _NOTHING
    panel, constraints = panel.ordered(before.symbols), strategy.constraints

    dataset, dataset_state = build_dataset(panel, strategy.execution, before.dataset)
    window = Window.of(dataset)
    features, feature_state = compute_features(dataset, strategy.feature_set, before.features)
    forecast, forecast_state = strategy.model.forecast(window, features, before.forecast)
    targets, portfolio_state = target_weights(
        window, features, forecast, constraints, strategy.scale, before.portfolio
    )
    accounts, ledger_state = trade(window, targets, constraints, before.ledger)

    outputs = Outputs(
        BacktestSpec(window, features, forecast, constraints, strategy.scale), targets, accounts
    )
    states = dataset_state, feature_state, forecast_state, portfolio_state, ledger_state
    return outputs, PipelineState(panel.symbols, *states, outputs.last_decisions)


_NOTHING = PipelineState._make([(), *[None] * 6])


@dataclass(frozen=True, eq=False)
class Outputs:
    """What each stage gave. accounts: the holdings of each sub-account."""

    spec: BacktestSpec
    targets: Targets
    accounts: list[Holdings]

    @property
    def window(self) -> Window:
        return self.spec.window

    @property
    def features(self) -> Features:
        return self.spec.features

    @property
    def forecast(self) -> Forecast:
        return self.spec.forecast

    @cached_property
    def holdings(self) -> Holdings:
        """The whole account's."""
        return Holdings.total(self.accounts)

    @property
    def backtest(self) -> Backtest:
        return Backtest([self.spec], [dict(zip(self.targets.seeds, self.accounts, strict=True))])

    @cached_property
    def directions(self) -> Ints:
        """[times, instruments]: Hold where nothing is to be traded, and else the target's side."""
        target, holding = self.holdings.target, self.forecast.holding & (self.holdings.equity > 0)[:, None]
        if self.spec.constraints.netting:
            holding = (target == self.holdings.exposure) & (holding | (target != 0))
        return np.where(holding, c.HOLD, np.where(target > 0, c.LONG, np.where(target < 0, c.SHORT, c.FLAT)))

    @property
    def forecast_values(self) -> Floats:
        """[times, instruments]: the forecast before calibration, or NaN where there is none."""
        return np.full(self.window.shape, np.nan) if self.forecast.value is None else self.forecast.value

    @property
    def last_decisions(self) -> LastDecisions:
        conviction = self.forecast.conviction + np.zeros(self.window.shape)
        return LastDecisions(self.directions[-1], conviction[-1], self.forecast_values[-1])
