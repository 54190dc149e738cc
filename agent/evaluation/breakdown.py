"""Which rungs of the ladder, and which instruments, earned a result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agent.account.portfolio import Portfolio
from agent.account.statement import by_instrument
from agent.account.trades import TradeBook
from agent.core.members import Member, Trained
from agent.dataset.doubts import Doubt
from agent.dataset.folds import Fold
from agent.evaluation.statistics import bars_per_year, sharpe_per_bar, whole_bars_per_year


@dataclass(frozen=True, eq=False)
class Training:
    """Where an account's seeds came from. folds: in moments of the calendar; the last may have no test.

    weights, scores: for each fold, by interval, each rung's share of the capital and its validation t.
    A fold that validates on nothing has no scores.
    """

    members: Sequence[Member]
    trained: Trained
    folds: Sequence[Fold]
    weights: Sequence[Mapping[int, float]]
    scores: Sequence[Mapping[int, float]]

    @property
    def validating(self) -> list[int]:
        """The members that were validated on bars that they did not train on."""
        apart = [fold.train.stop <= fold.validation.start for fold in self.folds]
        return [k for k, member in enumerate(self.members) if apart[member.role.fold]]

    def summary(self) -> dict[str, Any]:
        roles = {k: self.members[k].role for k in np.flatnonzero(self.trained.dropped).tolist()}
        return {
            "count": len(self.members),
            "recoveries": int(self.trained.recoveries.sum()),
            "dropped": [{"member": k, "fold": role.fold, "seed": role.seed} for k, role in roles.items()],
        }

    def intervals(self, alone: Mapping[int, Portfolio]) -> list[dict[str, Any]]:
        """A row for each rung of each fold. `sharpe` and `mean_return` are its seeds' in the fold's test."""
        sound = [
            member.role for member, lost in zip(self.members, self.trained.dropped, strict=True) if not lost
        ]
        rows = []
        for fold, weights in enumerate(self.weights):
            for interval, weight in weights.items():
                seeds = [role.seed for role in sound if (role.fold, role.interval) == (fold, interval)]
                row = {"fold": fold, "interval": interval, "weight": weight, "seeds": seeds}
                row |= {"validation_t": self.scores[fold].get(interval), "sharpe": None, "mean_return": None}
                if self.folds[fold].test:
                    returns = np.mean([alone[seed].curves[fold].bar_excess for seed in seeds], axis=0)
                    one = alone[seeds[0]]
                    yearly = whole_bars_per_year(one.curves[fold], one.briefs[fold].stretch.time)
                    row["sharpe"] = sharpe_per_bar(returns) * math.sqrt(yearly)
                    row["mean_return"] = float(returns.mean()) * yearly
                rows.append(row)
        return rows


def instruments(
    portfolio: Portfolio, judged: range, book: TradeBook, doubts: Sequence[Doubt]
) -> dict[str, dict[str, Any]]:
    """By symbol. `gain` is the instrument's part of the account's yearly return, so the gains add up."""
    desk, first = portfolio.desk, judged.start
    parts = by_instrument(portfolio, first)[:-1]
    yearly = bars_per_year(desk.time[first : judged.stop]) if judged else math.nan
    sizes = np.abs(np.concatenate([holdings.target for holdings in portfolio.holdings]))[
        first - portfolio.span.start :
    ]
    tallies = book.tallies("instrument", range(len(desk.listings)), book.closed_after(first))
    kinds: dict[str, dict[str, None]] = {}
    for doubt in doubts:
        kinds.setdefault(doubt.symbol or desk.universe.symbols[0], {})[doubt.kind] = None
    found = {}
    for k, (bars, rows) in enumerate(zip(desk.universe.instruments, desk.rows(judged), strict=True)):
        listed = (bars.time[0] <= desk.time[first : judged.stop - 1]) & (
            desk.time[first : judged.stop - 1] < bars.time[-1]
        )
        own = parts[listed, k]
        found[bars.symbol] = {
            "group": desk.terms(k).group,
            "fill": desk.fill(k),
            "bars": len(bars),
            "tested_bars": len(rows),
            "first_timestamp": str(bars[:1].stamps()[0]),
            "last_timestamp": str(bars[-1:].stamps()[0]),
            "gain": float(parts[:, k].mean()) * yearly if len(own) else 0.0,
            "sharpe": sharpe_per_bar(own) * math.sqrt(yearly) if len(own) else None,
            "mean_size": float(sizes[:-1][listed, k].mean()) if len(own) else 0.0,
            **tallies[k],
            "doubts": list(kinds.get(bars.symbol, ())),
        }
    return found
