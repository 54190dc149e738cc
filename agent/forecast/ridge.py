"""A ridge regression on the agent's features, with the agent's ladder of intervals.

Each rung forecasts the return over its own step. Its position is in proportion to that forecast, within a
no-trade band, and the rungs share the capital by the agent's rule.
"""

from typing import NamedTuple

import numpy as np

from agent.constants import TINY
from agent.dataset.bars import Floats, Mask
from agent.evaluation.statistics import sharpe_per_bar
from agent.forecast.ensemble import interval_scores, interval_weights, member_shares
from agent.forecast.fold_data import FoldData, Matrix, Part, blocks, held

PENALTY = 1000.0  # bars that show nothing, for each instrument and each bar of the interval
FULL_AT = 1.5  # the forecast that takes a full position, over the forecasts' root mean square


class Sizer(NamedTuple):
    """The mean squares of a rung's forecasts, and of their changes from one decision to the next."""

    square: float
    change: float

    @classmethod
    def of(cls, forecast: Floats) -> "Sizer":
        count = max(len(forecast), 1)
        return cls(
            max(float(forecast @ forecast) / count, TINY), float(np.square(np.diff(forecast)).sum() / count)
        )

    def band(self, cost: Floats) -> Floats:
        """How far a forecast may stray before an order pays.

        For one that moves smoothly that is the cube root of 1.5 x cost x `change`. It is never more than the
        cost, nor so little that the forecast would fade before it had repaid the cost.
        """
        fading = min(self.change / (2 * self.square), 1.0)
        return np.cbrt(1.5 * cost * self.change).clip(fading * cost, cost)

    def positions(self, forecast: Floats, cost: Floats, opens: Mask, lowest: float) -> Floats:
        band, full = self.band(cost), FULL_AT * self.square**0.5
        low, high = (((forecast + edge) / full).clip(lowest, 1) for edge in (-band, band))
        low[opens] = high[opens] = np.clip(0, low[opens], high[opens])
        return kept_within(low, high)


def kept_within(low: Floats, high: Floats) -> Floats:
    """`out[t] = clip(out[t - 1], low[t], high[t])`, where the first bounds are equal.

    Two clips in turn are one clip, so each pass doubles the rows that a row's bounds account for.
    """
    low, high, reach = low.copy(), high.copy(), 1
    while reach < len(low) and (low < high).any():
        later = low[reach:], high[reach:]
        low[reach:], high[reach:] = low[:-reach].clip(*later), high[:-reach].clip(*later)
        reach *= 2
    return low


def positions(fold: FoldData) -> Floats:
    rungs, parts = sorted(set(fold.intervals)), (fold.validation, fold.testing)
    weights = fit(fold, rungs)
    forecasts = [
        np.concatenate([fold.design(part.rows[block]) @ weights for block in blocks(len(part.rows))])
        for part in parts
    ]
    seeds = []
    for interval, clock in zip(fold.intervals, fold.schedules, strict=True):
        own, sizer = [], None
        for part, forecast in zip(parts, forecasts, strict=True):
            decides = fold.decisions(part, clock)
            seen = forecast[decides, rungs.index(interval)].astype(np.float64)
            sizer = sizer or Sizer.of(seen)  # from validation
            own.append(
                held(sizer.positions(seen, part.cost[decides], part.opens[decides], fold.lowest), decides)
            )
        seeds.append(own)
    scores = interval_scores(fold.intervals, np.array([_t(fold.validation, own[0]) for own in seeds]))
    shares = member_shares(fold.intervals, interval_weights(scores, fold.config.isv["ladder_softness"]))
    position = np.zeros(len(fold.market.time))
    for k, part in enumerate(parts):
        position[part.rows] = sum(share * own[k] for share, own in zip(shares, seeds, strict=True))
    return position.clip(fold.lowest, 1)


def fit(fold: FoldData, intervals: list[int]) -> Matrix:
    """[features + 1, intervals] weights, the intercept last, from the training windows of all instruments."""
    part, inputs = fold.training, len(fold.mean) + 1
    targets = np.array([part.ahead(interval) for interval in intervals], np.float32).T
    gram, cross = np.zeros((inputs, inputs)), np.zeros((inputs, len(intervals)))
    for block in blocks(len(part.rows)):
        design = fold.design(part.rows[block])
        gram += design.T @ design
        cross += design.T @ targets[block]
    # Pooling does not shrink the intercept further: a rise that all instruments share is worth holding.
    pulls = np.append(len(fold.windows) * fold.pulls**2, 1)
    penalties = [PENALTY * interval * np.diag(pulls) for interval in intervals]
    return np.linalg.solve(gram + penalties, cross.T[..., None])[..., 0].T.astype(np.float32)


def _t(part: Part, position: Floats) -> float:
    return sharpe_per_bar(part.net(position)) * len(position) ** 0.5
