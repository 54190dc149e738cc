"""One account over consecutive windows, such as the tests of a study's folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agent.dataset.bars import Ints, Mask
from agent.dataset.dataset import Dataset
from agent.dataset.window import Window
from agent.features.compute import Features
from agent.forecast.model import Forecast
from agent.ledger.account import LedgerState, trade
from agent.ledger.curve import Curve
from agent.ledger.holdings import Holdings
from agent.portfolio.constraints import Constraints
from agent.portfolio.history import OptimiserState
from agent.portfolio.targets import RiskScale, Targets, target_weights


@dataclass(frozen=True, eq=False)
class BacktestSpec:
    """The inputs of one window's backtest: its forecast, and the constraints on trading it."""

    window: Window
    features: Features
    forecast: Forecast
    constraints: Constraints
    scale: RiskScale = RiskScale()  # noqa: RUF009 (it is immutable)

    def targets(self, state: OptimiserState | None = None) -> Targets:
        return target_weights(self.window, self.features, self.forecast, self.constraints, self.scale, state)[
            0
        ]

    def late(self) -> "BacktestSpec":
        """Every order a bar later, though the window still ends flat."""
        return replace(self, forecast=self.forecast.delayed(self.window))

    def without_lots(self) -> "BacktestSpec":
        return replace(self, constraints=replace(self.constraints, whole_lots=False))

    def seed_alone(self, seed: int) -> "BacktestSpec":
        """That of an account which follows one seed; if that was dropped, of one in cash."""
        member, limits = self.forecast.members.get(seed), self.constraints
        forecast = member.alone() if member else Forecast.of(np.zeros(self.window.shape))
        own = replace(limits, capital=0.0, min_order=limits.min_order * limits.by_risk)
        return replace(self, forecast=forecast, constraints=own)


@dataclass(frozen=True, eq=False)
class Backtest:
    """accounts: for each of `specs`, the holdings of each sub-account, by its seed."""

    specs: Sequence[BacktestSpec]
    accounts: Sequence[dict[int, Holdings]]

    @property
    def dataset(self) -> Dataset:
        return self.specs[0].window.dataset

    @property
    def constraints(self) -> Constraints:
        return self.specs[0].constraints

    @property
    def span(self) -> range:
        """Its time indexes."""
        return range(self.specs[0].window.span.start, self.specs[-1].window.span.stop)

    @property
    def time(self) -> Ints:
        return self.dataset.time[self.span.start : self.span.stop]

    @cached_property
    def rows(self) -> Ints:
        """`Window.rows`, over the whole span."""
        return np.concatenate([spec.window.rows for spec in self.specs])

    @cached_property
    def has_bar(self) -> Mask:
        return np.concatenate([spec.window.has_bar for spec in self.specs])

    @cached_property
    def window_holdings(self) -> list[Holdings]:
        """For each window, its sub-accounts together."""
        return [Holdings.total(list(accounts.values())) for accounts in self.accounts]

    @cached_property
    def holdings(self) -> Holdings:
        """The whole account's, over the whole span."""
        return Holdings.concatenate(self.window_holdings)

    @cached_property
    def curves(self) -> list[Curve]:
        """Each window's."""
        return [
            Curve.of(holdings, spec.constraints.cash_rate * spec.window.years, spec.window.next_bar_numbers)
            for spec, holdings in zip(self.specs, self.window_holdings, strict=True)
        ]

    @cached_property
    def curve(self) -> Curve:
        return Curve.joined(self.curves)


def backtest(specs: Sequence[BacktestSpec]) -> Backtest:
    """Each window starts flat, with the equity that the one before it left, and its optimiser's state."""
    equity, accounts, state, stop = 1.0, [], None, 0
    for spec in specs:
        goes_on = spec.forecast.calibration and spec.window.span.start == stop
        targets, forecasts = (
            spec.targets(state if goes_on else None),
            spec.forecast.accounts(spec.constraints.netting),
        )
        start = LedgerState.initial(np.multiply(targets.shares, equity), spec.window.shape[1])
        holdings, end = trade(spec.window, targets, spec.constraints, start)
        for own, forecast in zip(holdings, forecasts.values(), strict=True):
            own.flags[:] |= forecast.flags
        accounts.append(dict(zip(targets.seeds, holdings, strict=True)))
        equity, stop = float(end.equity.sum()), spec.window.span.stop
        state = targets.optimiser.state if targets.optimiser else None
    return Backtest(specs, accounts)
