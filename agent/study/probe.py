"""What the plainest rule would have earned on each rung, in a training window.

The rule follows the one feature that best foretells a step of the rung, within a no-trade band, and pays the
costs. Trying it takes milliseconds.
"""

from statistics import fmean
from typing import NamedTuple

import numpy as np

from agent import constants as c
from agent.dataset.bars import Floats
from agent.features.scaler import fit_scaler
from agent.forecast.fold_data import Part
from agent.forecast.ridge import Sizer
from agent.study.dependence import cross_sectional_dependence
from agent.study.study_data import StudyData, cached_with_data

ROWS = 500_000  # the latest, of all instruments together
_SAMPLE = 4096  # rows: enough to standardise the features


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
