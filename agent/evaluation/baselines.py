"""What the agent must beat. Each baseline gives a forecast, and trades it through the same account."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from agent.dataset.bars import Bars, Floats
from agent.dataset.dataset import build_dataset
from agent.dataset.panel import Panel
from agent.dataset.window import Window
from agent.forecast import mlp, momentum, ridge
from agent.forecast.fold_data import FoldData
from agent.forecast.model import Forecast
from agent.io.threads import in_threads
from agent.ledger.backtest import BacktestSpec
from agent.portfolio.constraints import Constraints
from agent.portfolio.targets import RiskScale
from agent.portfolio.volatility_target import fit_scale

Baseline = Callable[[FoldData], Floats]


def equal_risk_long(fold: FoldData) -> Floats:
    return np.ones(len(fold.market.time))


def baseline_specs(folds: Sequence[FoldData], own: Sequence[BacktestSpec]) -> dict[str, list[BacktestSpec]]:
    """Each baseline's backtest in each fold, by its name in the summary. own: the agent's."""
    baselines: dict[str, Baseline] = {"ridge": ridge.positions}
    if folds[0].dataset.execution.several:
        baselines |= {
            "equal_risk_long": equal_risk_long,
            "momentum": momentum.positions,
            "mlp": mlp.positions,
        }
    pairs = list(zip(folds, own, strict=True))
    return {name: in_threads(partial(_spec, baseline), pairs) for name, baseline in baselines.items()}


def _spec(baseline: Baseline, pair: tuple[FoldData, BacktestSpec]) -> BacktestSpec:
    """A baseline has no stop and a cap of 1. Hedged, being long in everything would hold nothing."""
    fold, own = pair
    neutral = own.constraints.neutral and baseline is not equal_risk_long
    constraints = replace(own.constraints, stop_loss_vols=0.0, max_exposure=1.0, neutral=neutral)
    position, scale = baseline(fold), RiskScale()

    def forecast(window: Window) -> Forecast:
        return Forecast.of(window.carried(position[window.own_rows], np.zeros(window.shape[1])))

    if constraints.target_volatility:
        scale = fit_scale(fold.calibration, own.features, forecast(fold.calibration), constraints)
    return BacktestSpec(own.window, own.features, forecast(own.window), constraints, scale)


def buy_and_hold(own: Sequence[BacktestSpec]) -> BacktestSpec:
    """All the equity, bought at the first order and kept through every fold, with dividends reinvested.

    Several instruments share it by group and instrument, and are rebalanced only as they come and go.
    """
    first, last, dataset = own[0].window, own[-1].window, own[0].window.dataset
    if dataset.bars.dividend is not None or dataset.flat.any():
        bars = Bars.concatenate([dataset.bars_of(k).adjusted() for k in range(len(dataset.symbols))])
        panel = Panel(bars, dataset.starts, dataset.symbols)
        dataset = build_dataset(panel, replace(dataset.execution, flat_at=None))[0]
    window = Window.of(dataset, range(first.span.start, last.span.stop), last.ends_flat)
    constraints = Constraints(cash_rate=own[0].constraints.cash_rate)
    return BacktestSpec(window, own[0].features, Forecast.of(np.ones(window.shape)), constraints)
