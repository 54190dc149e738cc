"""One account over consecutive windows, such as the tests of a study's folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from agent.dataset.bars import Ints, Mask
from agent.dataset.benchmark import benchmark_returns
from agent.dataset.dataset import Dataset
from agent.dataset.window import Window
from agent.features.compute import Features
from agent.forecast.model import Forecast
from agent.ledger.account import LedgerState, trade
from agent.ledger.curve import Curve
from agent.ledger.holdings import Holdings
from agent.portfolio.constraints import Constraints
from agent.portfolio.targets import RiskScale, Targets, for_another_model, target_weights


@dataclass(frozen=True, eq=False)
class BacktestSpec:
    """The inputs of one window's backtest: its forecast, and the constraints on trading it."""

    window: Window
    features: Features
    forecast: Forecast
    constraints: Constraints
    scale: RiskScale = RiskScale()  # noqa: RUF009 (it is immutable)

    def targets(self, state: Any = None) -> tuple[Targets, Any]:
        """The portfolio stage, from this state."""
        return target_weights(self.window, self.features, self.forecast, self.constraints, self.scale, state)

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


class Segment(NamedTuple):
    """A part of a backtest that starts flat. accounts: the sub-accounts, by seed. holdings: their total."""

    window: Window
    accounts: dict[int, Holdings]
    holdings: Holdings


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
    def segments(self) -> list[Segment]:
        """Each runs from flat to the next window that ends flat, or to the last."""
        stops = [k + 1 for k, spec in enumerate(self.specs[:-1]) if spec.window.ends_flat]
        segments = []
        for start, stop in pairwise([0, *stops, len(self.specs)]):
            window, parts = (
                Window.joined([spec.window for spec in self.specs[start:stop]]),
                self.accounts[start:stop],
            )
            accounts = {seed: Holdings.concatenate([part[seed] for part in parts]) for seed in parts[0]}
            segments.append(Segment(window, accounts, Holdings.total(list(accounts.values()))))
        return segments

    @cached_property
    def holdings(self) -> Holdings:
        """The whole account's, over the whole span."""
        return Holdings.concatenate([segment.holdings for segment in self.segments])

    @cached_property
    def curve(self) -> Curve:
        """The step after a window that ends flat earns nothing, and neither do cash and the benchmark."""
        curves = []
        for window, _, holdings in self.segments:
            cash, benchmark = self.constraints.cash_rate * window.years, None
            if name := self.constraints.benchmark:
                returns = benchmark_returns(window.dataset, name, window.time, window.time[0])
                benchmark = np.append(np.nan_to_num(returns[1:]), 0.0)
            curves.append(Curve.of(holdings, cash, window.next_bar_numbers, benchmark))
        return Curve.joined(curves)

    @cached_property
    def curves(self) -> list[Curve]:
        """Each window's."""
        spans, first = [spec.window.span for spec in self.specs], self.span.start
        return [self.curve[span.start - first : span.stop - first] for span in spans]


def backtest(specs: Sequence[BacktestSpec]) -> Backtest:
    """One account through the windows, as a live one would run on when its model is replaced.

    After a window that ends flat it starts afresh, with the equity that is left. A window with sub-accounts
    must end flat, unless it is the last.
    """
    accounts: list[dict[int, Holdings]] = []
    equity, portfolio, ledger, holdings = 1.0, None, None, list[Holdings]()
    for spec in specs:
        portfolio = for_another_model(
            portfolio, spec.forecast, spec.window.shape[1], runs_on=ledger is not None
        )
        targets, portfolio = spec.targets(portfolio)
        ledger = ledger or LedgerState.initial(np.multiply(targets.shares, equity), spec.window.shape[1])
        holdings, ledger = trade(spec.window, targets, spec.constraints, ledger, holdings)
        accounts.append(dict(zip(targets.seeds, holdings, strict=True)))
        if spec.window.ends_flat:
            equity, ledger, holdings = float(ledger.equity.sum()), None, []
    for spec, own in zip(specs, accounts, strict=True):
        for seed, forecast in spec.forecast.accounts(spec.constraints.netting).items():
            own[seed].flags[:] |= forecast.flags
    return Backtest(specs, accounts)
