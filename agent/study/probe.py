"""What the plainest rule would have earned on each rung, in a training window.

The rule follows the one feature that best foretells a step of the rung, within a no-trade band, and pays the
costs. Trying it takes milliseconds.
"""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

import numpy as np

from agent import constants as c
from agent.core.market import Market
from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.steps import STEP, Step
from agent.features.built_in import RETURN_CLIP
from agent.features.scaler import fit_scaler
from agent.forecast.calibrated import FULL_CONVICTION
from agent.study.dependence import cross_sectional_dependence
from agent.study.study_data import StudyData, cached_with_data

ROWS = 500_000  # the latest, of all instruments together
_SAMPLE = 4096  # rows: enough to standardise the features


class Part(NamedTuple):
    """One kind of window, of every instrument in turn. Each array has a value for each of the `rows`.

    start, stop: the ends of the row's own window, as places in these arrays.
    gained: what a long position has earned in this part before the row's order fills.
    cost: that of an order, as last known. It and `gained` are in the volatilities of their own bars.
    """

    rows: Ints
    start: Ints
    stop: Ints
    gained: Floats
    cost: Floats

    @classmethod
    def of(cls, market: Market, rate: float, windows: Iterable[range]) -> "Part":
        """No window begins on an instrument's first row. Nothing after one's last close is read."""
        used = list(filter(None, windows))
        lengths = np.array([len(rows) for rows in used], np.int64)
        stop = np.repeat(lengths.cumsum(), lengths)
        rows, earned, cost = np.zeros(len(stop), np.int64), np.zeros(len(stop)), np.zeros(len(stop))
        for own, start in zip(used, lengths.cumsum() - lengths, strict=True):
            step = Step(*market.steps[own.start : own.stop].T)
            places = slice(start, start + len(own))
            to_close = (step.move - step.gap + (step.short_charge - step.long_charge) / 2)[:-2]
            earned[places][1:-1] = (to_close + (step.gap + step.income)[1:-1]) / step.vol[:-2]
            known = market.steps[own.start - 1 : own.stop - 1, STEP.cost]
            cost[places] = np.maximum(rate + known, 0) / step.vol
            rows[places] = np.arange(own.start, own.stop)
        gained = earned.clip(-RETURN_CLIP, RETURN_CLIP).cumsum()
        return cls(rows, stop - np.repeat(lengths, lengths), stop, gained, cost)

    def ahead(self, bars: int) -> Floats:
        """What a long position earns over so many bars from each row's fill, or to its window's end."""
        return self.gained[np.minimum(np.arange(len(self.rows)) + bars, self.stop - 1)] - self.gained


class Sizer(NamedTuple):
    """The mean squares of a rung's forecasts, and of their changes from one decision to the next."""

    square: float
    change: float

    @classmethod
    def of(cls, forecast: Floats) -> "Sizer":
        count = max(len(forecast), 1)
        return cls(
            max(float(forecast @ forecast) / count, c.TINY), float(np.square(np.diff(forecast)).sum() / count)
        )

    def band(self, cost: Floats) -> Floats:
        """How far a forecast may stray before an order pays.

        For one that moves smoothly that is the cube root of 1.5 x cost x `change`. It is never more than the
        cost, nor so little that the forecast would fade before it had repaid the cost.
        """
        fading = min(self.change / (2 * self.square), 1.0)
        return np.cbrt(1.5 * cost * self.change).clip(fading * cost, cost)

    def positions(self, forecast: Floats, cost: Floats, opens: Mask, lowest: float) -> Floats:
        band, full = self.band(cost), FULL_CONVICTION * self.square**0.5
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


class Probe(NamedTuple):
    """training: each instrument's rows. masked: the features that the rule may not follow."""

    training: tuple[range, ...]
    masked: tuple[int, ...] = ()
    allow_short: bool = True

    def t(self, data: StudyData, intervals: tuple[int, ...]) -> dict[int, float]:
        """That of the rule's net returns, for each interval."""
        if not any(self.training):
            return dict.fromkeys(intervals, 0.0)
        return _measured(data, self, intervals)

    def measured(self, data: StudyData, intervals: tuple[int, ...]) -> dict[int, float]:
        windows = [rows[-(ROWS // len(self.training)) :] for rows in self.training]
        part, features = Part.of(data.market, data.dataset.costs.rate, windows), data.market.features
        mean, scale = fit_scaler(features[part.rows[:: len(part.rows) // _SAMPLE + 1]])
        scale[list(self.masked)] = 0
        luck = (
            cross_sectional_dependence(data, self.training) if data.execution.several else np.ones(len(scale))
        )
        design = np.concatenate([features[rows.start : rows.stop] for rows in windows])
        design -= mean
        ahead = np.array([part.ahead(interval) for interval in intervals], np.float32)
        ahead -= ahead.mean(1, keepdims=True)  # a steady rise is earned on any rung
        found = {}
        for interval, gains in zip(intervals, ahead, strict=True):
            slopes = gains @ design * scale / len(design)
            best = np.abs(slopes / luck).argmax()
            seen = (design[:, best] * scale[best]).clip(-c.FEATURE_CLIP, c.FEATURE_CLIP)
            forecast = (slopes[best] * seen).astype(np.float64)
            phases = (slice(first, None, interval) for first in {0, interval // 2})
            found[interval] = fmean(self._traded(part, forecast, gains, rows) for rows in phases) / luck[best]
        return found

    def _traded(self, part: Part, forecast: Floats, gains: Floats, steps: slice) -> float:
        """The t of deciding on these rows. `forecast` and `gains` are of the step from each row."""
        forecast, cost, opens = forecast[steps], part.cost[steps], np.diff(part.start[steps], prepend=-1) > 0
        position = Sizer.of(forecast).positions(forecast, cost, opens, -float(self.allow_short))
        net = position * gains[steps] - cost * np.abs(np.diff(position, prepend=0))
        return float(net.sum() / np.sqrt(net @ net + c.TINY))


@cached_with_data
def _measured(data: StudyData, probe: Probe, intervals: tuple[int, ...]) -> dict[int, float]:
    return probe.measured(data, intervals)
