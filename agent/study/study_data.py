"""A study's bars after the first two stages. All of its folds, trials and baselines share them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agent.core.market import Market
from agent.dataset.dataset import Dataset, build_dataset
from agent.dataset.execution import ExecutionRules
from agent.dataset.panel import Panel
from agent.dataset.steps import LastBars
from agent.dataset.universe import Universe
from agent.dataset.window import Window
from agent.features.compute import Features, FeatureState, compute_features
from agent.features.feature_set import FeatureSet
from agent.forecast.model import Forecast
from agent.forecast.training_market import training_market
from agent.io.threads import one_ahead
from agent.ledger.account import trade
from agent.ledger.backtest import BacktestSpec
from agent.pipeline import Outputs, PipelineState, Strategy
from agent.portfolio.targets import target_weights

_CELLS_AT_ONCE = 1_000_000  # times by instruments


@dataclass(frozen=True, eq=False)
class StudyData:
    """last_bars, feature_state: the two stages' states after the last bar."""

    universe: Universe
    feature_set: FeatureSet
    dataset: Dataset
    features: Features
    last_bars: LastBars
    feature_state: FeatureState

    @classmethod
    def of(cls, universe: Universe, execution: ExecutionRules, feature_set: FeatureSet) -> "StudyData":
        dataset, last_bars = build_dataset(Panel.of(universe), execution)
        features, feature_state = compute_features(dataset, feature_set)
        return cls(universe, feature_set, dataset, features, last_bars, feature_state)

    @property
    def execution(self) -> ExecutionRules:
        return self.dataset.execution

    @cached_property
    def market(self) -> Market:
        """What the models learn from."""
        return training_market(self.dataset, self.features, self.feature_set.neutral)

    def final_state(self, strategy: Strategy) -> PipelineState:
        """The state that `pipeline.run` would end in, without running the first two stages again."""
        times, step = range(len(self.dataset.time)), _CELLS_AT_ONCE // len(self.dataset.symbols)
        features, constraints, scale = self.features, strategy.constraints, strategy.scale
        windows = (Window.of(self.dataset, times[start : start + step]) for start in times[::step])

        def forecasts() -> Iterator[tuple[Window, Forecast, Any]]:
            state = None
            for window in windows:
                forecast, state = strategy.model.forecast(window, features, state)
                yield window, forecast, state

        portfolio = ledger = None
        for window, forecast, model in one_ahead(forecasts()):  # noqa: B007 (the last state is kept)
            targets, portfolio = target_weights(window, features, forecast, constraints, scale, portfolio)
            accounts, ledger = trade(window, targets, constraints, ledger)
        assert portfolio and ledger
        outputs = Outputs(BacktestSpec(window, features, forecast, constraints, scale), targets, accounts)
        states = self.last_bars, self.feature_state, model, portfolio, ledger
        return PipelineState(self.dataset.symbols, *states, outputs.last_decisions)
