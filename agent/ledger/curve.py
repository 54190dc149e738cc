"""An account's totals, a value for each time: all that its statistics need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agent.dataset.bars import Floats, Ints, Mask
from agent.ledger.flags import RUINED
from agent.ledger.holdings import Holdings

MOST_GROWTH = 1e9  # no market could take such an account's orders, and float64 would not hold its equity


def compounded(net: Floats) -> Floats:
    """Equity at each close, from 1. What it gains above `MOST_GROWTH` is taken out, and does not compound."""
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        equity = np.cumprod(np.append(1.0, 1 + net[:-1]))
        if equity.max() <= MOST_GROWTH:
            return equity[: len(net)]
        logs = np.cumsum(np.append(0.0, np.log1p(net[:-1]))) - np.log(MOST_GROWTH)
    return MOST_GROWTH * np.exp(logs - np.maximum.accumulate(logs).clip(0))


def _difference(net: Floats, other: Floats) -> Floats:
    """0 where they differ only by rounding. Ratios ignore scale, and would find an edge in that."""
    return np.where(np.isclose(net, other, rtol=1e-8, atol=1e-15), 0.0, net - other)


@dataclass(frozen=True, eq=False)
class Curve:
    """Row t leads from time t to the next, so n rows hold n - 1 returns.

    net: the return on equity. cash: what cash alone would have earned. target, leverage: the sum of the
    exposures ordered, and of their sizes. ruined: whether equity is 0 from the next time on.
    bar: the number of the bar that the return ends in. Rows share one where instruments close hours apart.
    benchmark: the return of `account.benchmark`, or without one that of cash.
    """

    net: Floats
    cash: Floats
    target: Floats
    leverage: Floats
    turnover: Floats
    cost: Floats
    ruined: Mask
    bar: Ints
    benchmark: Floats

    @classmethod
    def of(
        cls, holdings: Holdings, cash: Floats, bar: Ints | None = None, benchmark: Floats | None = None
    ) -> "Curve":
        ruined = np.asarray((holdings.flags & RUINED).any(1))
        net = holdings.net.sum(1) + holdings.interest
        net[ruined & (holdings.equity > 0)] = -1  # to the last bit
        sums = (holdings.target, np.abs(holdings.target), holdings.turnover, holdings.cost)
        target, leverage, turnover, cost = (column.sum(1) for column in sums)
        bar, benchmark = np.arange(len(net)) if bar is None else bar, cash if benchmark is None else benchmark
        return cls(net, cash, target, leverage, turnover, cost, ruined, bar, benchmark)

    @classmethod
    def joined(cls, curves: Sequence["Curve"]) -> "Curve":
        return cls(
            **{name: np.concatenate([getattr(one, name) for one in curves]) for name in cls.__match_args__}
        )

    def __len__(self) -> int:
        return len(self.net)

    def __getitem__(self, rows: slice) -> "Curve":
        """These rows, with equity counted from 1 again."""
        return Curve(**{name: getattr(self, name)[rows] for name in self.__match_args__})

    @cached_property
    def equity(self) -> Floats:
        return compounded(self.net)

    @property
    def excess(self) -> Floats:
        """The returns, less those of cash."""
        return _difference(self.net, self.cash)[:-1]

    @property
    def relative(self) -> Floats:
        """The returns, less those of the benchmark. The verdict is on these."""
        return _difference(self.net, self.benchmark)[:-1]

    @cached_property
    def bar_starts(self) -> Ints:
        """The first return of each bar."""
        return np.flatnonzero(np.diff(self.bar[:-1], prepend=-1))

    def by_bar(self, values: Floats) -> Floats:
        """A value for each return, summed over each bar.

        A standard deviation or a t is taken of these. Returns within one bar overlap in time, and to count
        them as separate draws would understate the risk and overstate the evidence.
        """
        return values if len(self.bar_starts) == len(values) else np.add.reduceat(values, self.bar_starts)

    @property
    def bar_excess(self) -> Floats:
        return self.by_bar(self.excess)

    @property
    def bar_relative(self) -> Floats:
        return self.by_bar(self.relative)

    @property
    def outgrown(self) -> bool:
        """Whether it reached `MOST_GROWTH`, and was not then ruined."""
        return bool(len(self) and self.equity.max() >= MOST_GROWTH and self.equity[-1])

    def paying(self, extra: Floats) -> "Curve":
        """The same exposures at an extra cost on each row."""
        net, ruined = self.net - extra, self.ruined.copy()
        for row in np.flatnonzero(net <= -1)[:1]:
            net[row], net[row + 1 :], ruined[row:] = -1.0, 0.0, True
        return replace(self, net=net, cost=self.cost + extra, ruined=ruined)
