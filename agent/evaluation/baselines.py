"""The baselines that forecast nothing. The others are kinds of model, which `study.walk_forward` fits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agent.dataset.bars import Bars
from agent.dataset.dataset import build_dataset
from agent.dataset.panel import Panel
from agent.dataset.window import Window
from agent.forecast.model import Forecast
from agent.ledger.backtest import BacktestSpec
from agent.portfolio.constraints import Constraints
from agent.portfolio.volatility_target import fit_scale


def equal_risk_long(own: BacktestSpec, before: Window) -> BacktestSpec:
    """Long in everything, with no stop, hedge or limit on the net. before: the bars that set its scale."""
    unlimited = {name: getattr(Constraints, name) for name in ("min_net", "max_net", "max_group_weight")}
    limits = replace(own.constraints, stop_loss_vols=0.0, max_exposure=1.0, neutral=False, **unlimited)
    spec = BacktestSpec(own.window, own.features, Forecast.of(np.ones(own.window.shape)), limits)
    if not limits.target_volatility:
        return spec
    return replace(spec, scale=fit_scale(before, own.features, Forecast.of(np.ones(before.shape)), limits))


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
    constraints = Constraints(cash_rate=own[0].constraints.cash_rate, benchmark=own[0].constraints.benchmark)
    return BacktestSpec(window, own[0].features, Forecast.of(np.ones(window.shape)), constraints)
