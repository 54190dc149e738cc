"""Which decision intervals, and which instruments, earned a result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agent.core.members import Member, Trained
from agent.dataset.bars import iso_timestamps
from agent.dataset.doubts import Doubt
from agent.dataset.folds import Fold
from agent.evaluation.statistics import bars_per_year, sharpe_per_bar, whole_bars_per_year
from agent.ledger.backtest import Backtest
from agent.ledger.trades import TradeBook


@dataclass(frozen=True, eq=False)
class Training:
    """How an account's seeds were trained. folds: in time indexes; the last may have no test.

    weights, scores: for each fold, by decision interval, its share of the capital and its validation t.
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

    def intervals(self, alone: Mapping[int, Backtest]) -> list[dict[str, Any]]:
        """A row for each decision interval of each fold. alone: by seed, an account that follows only it."""
        kept = [
            member.role for member, lost in zip(self.members, self.trained.dropped, strict=True) if not lost
        ]
        rows = []
        for fold, weights in enumerate(self.weights):
            for interval, weight in weights.items():
                seeds = [role.seed for role in kept if (role.fold, role.interval) == (fold, interval)]
                row = {"fold": fold, "interval": interval, "weight": weight, "seeds": seeds}
                row |= {"validation_t": self.scores[fold].get(interval), "sharpe": None, "mean_return": None}
                if self.folds[fold].test:
                    returns = np.mean([alone[seed].curves[fold].bar_excess for seed in seeds], axis=0)
                    one = alone[seeds[0]]
                    yearly = whole_bars_per_year(one.curves[fold], one.specs[fold].window.time)
                    row["sharpe"] = sharpe_per_bar(returns) * math.sqrt(yearly)
                    row["mean_return"] = float(returns.mean()) * yearly
                rows.append(row)
        return rows


def instruments(
    backtest: Backtest, judged: range, book: TradeBook, doubts: Sequence[Doubt]
) -> dict[str, dict[str, Any]]:
    """By symbol. `gain` is the instrument's part of the account's yearly return, so the gains add up."""
    dataset, steps = backtest.dataset, slice(judged.start - backtest.span.start, -1)
    parts, sizes = backtest.holdings.net[steps], np.abs(backtest.holdings.target[steps])
    time = backtest.time[steps, None]
    yearly = bars_per_year(dataset.time[judged.start : judged.stop]) if judged else math.nan
    first, last = dataset.bars.time[dataset.starts[:-1]], dataset.bars.time[dataset.starts[1:] - 1]
    listed = (first <= time) & (time < last)
    counts = listed.sum(0)
    mean = parts.sum(0, where=listed) / np.maximum(counts, 1)
    spread = np.sqrt(((parts - mean) ** 2).sum(0, where=listed) / np.maximum(counts - 1, 1))
    sharpe = np.divide(mean, spread, out=np.zeros(len(mean)), where=spread > 0) * math.sqrt(yearly)
    columns = {
        "group": [dataset.execution.terms_of(symbol).group for symbol in dataset.symbols],
        "fill": [dataset.execution.fill_of(symbol).fill for symbol in dataset.symbols],
        "bars": dataset.counts,
        "tested_bars": dataset.rows_from(judged.stop) - dataset.rows_from(judged.start),
        "first_timestamp": iso_timestamps(first, dataset.utc),
        "last_timestamp": iso_timestamps(last, dataset.utc),
        "gain": np.where(counts > 0, parts.sum(0) / max(len(parts), 1) * yearly, 0.0),
        "sharpe": np.where(counts > 0, sharpe, np.nan),
        "mean_size": sizes.sum(0, where=listed) / np.maximum(counts, 1),
    }
    tallies = book.tallies("instrument", range(len(dataset.symbols)), book.closed_after(judged.start))
    kinds: dict[str, dict[str, None]] = {symbol: {} for symbol in dataset.symbols}
    for doubt in doubts:
        kinds[doubt.symbol or dataset.symbols[0]][doubt.kind] = None
    return {
        symbol: {
            **{name: column[k] for name, column in columns.items()},
            **tallies[k],
            "doubts": [*kinds[symbol]],
        }
        for k, symbol in enumerate(dataset.symbols)
    }
