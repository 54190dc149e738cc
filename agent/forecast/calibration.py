"""What a forecast is worth: how its members are weighted, its slope against what followed, and its decay.

Weights and slope come from bars that the model did not learn from. Its size and decay are the model's own,
whatever followed, and come from a sample of all earlier bars.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from agent.constants import TINY
from agent.dataset.bars import Floats, Ints, Mask
from agent.forecast.model import Calibration

SCORE_CLIP = 4.0  # root mean squares, for one member
SLOWEST_DECAY = 1e-5


class Blend(NamedTuple):
    """Each array is [members]. A member counts as `(forecast - center) / size`, times its weight.

    regressor: the number of the one that it belongs to. combined_t: the blend's evidence.
    """

    center: Floats
    size: Floats
    weights: Floats
    regressor: Ints
    combined_t: float
    calibration: Calibration

    def score(self, members: Floats) -> Floats:
        """The blend of [rows, members], whose root mean square was 1 before the test."""
        return standardised(members, self.center, self.size) @ self.weights

    def mean(self, members: Floats) -> Floats:
        """The same in the members' own unit, before calibration. A single member's is its own forecast."""
        weights = self.weights / self.size * (1 if (self.weights > 0).any() else -1)
        return members[:, weights != 0] @ (weights[weights != 0] / np.abs(weights).sum())

    @property
    def shares(self) -> Floats:
        return np.abs(self.weights) / np.abs(self.weights).sum()

    def to_json(self) -> list[Any]:
        return [np.asarray(value).tolist() for value in self]

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "Blend":
        center, size, weights, regressor = map(np.array, stored[:4])
        return cls(center, size, weights, regressor, stored[4], Calibration(*stored[5]))


def standardised(members: Floats, center: Floats, size: Floats) -> Floats:
    """A member that has no forecast counts as 0."""
    scores = ((members - center) / size).clip(-SCORE_CLIP, SCORE_CLIP)
    return np.where(np.isnan(scores), 0.0, scores)


class ForecastSample(NamedTuple):
    """Standardised forecasts, [rows, members], of some earlier rows and of those `lag` bars before them."""

    center: Floats
    size: Floats
    scores: Floats
    earlier: Floats
    lag: int
    regressor: Ints
    any_unit: Mask

    @classmethod
    def of(
        cls, members: Floats, earlier: Floats, lag: int, regressor: Ints, any_unit: Mask
    ) -> "ForecastSample":
        """regressor: the number of each member's. any_unit: whether that is so."""
        known = np.ma.masked_invalid(members)
        center = np.where(any_unit, known.mean(0).filled(0), 0.0)
        size = np.sqrt(((known - center) ** 2).mean(0).filled(0))
        # A member that has learnt nothing forecasts little, and is not scaled up to the size of its fellows.
        size = np.maximum(size, (np.bincount(regressor, size) / np.bincount(regressor))[regressor])
        size = np.where(size > 1e-12 * np.abs(center), size, 1.0)
        used = ~(np.isnan(members) | np.isnan(earlier)).all(1)
        now, before = (standardised(one[used], center, size) for one in (members, earlier))
        return cls(center, size, now, before, lag, regressor, any_unit)


class OutOfSample(NamedTuple):
    """Forecasts of rows that their model had not learnt from, and the returns that followed.

    scores: [rows, members], standardised. bar: the number of the bar in which each return ends.
    """

    scores: Floats
    returns: Floats
    bar: Ints

    @classmethod
    def of(cls, scores: Floats, returns: Floats, bar: Ints, relative: bool) -> "OutOfSample":
        """Instruments share their news, so what they have in common on a bar counts for less.

        That is generalised least squares under one common factor. relative: it counts for nothing, since the
        account cannot bet on it.
        """
        _, group, count = np.unique(bar, return_inverse=True, return_counts=True)
        if len(count) < len(bar):
            columns = np.column_stack((scores, returns))
            means = np.transpose([np.bincount(group, column) / count for column in columns.T])
            pairs = (count**2 @ means[:, -1] ** 2 - returns @ returns) / (count @ (count - 1))
            shared = np.clip(pairs / max(returns @ returns / len(returns), TINY), 0, 0.99)
            kept = 0.0 * count if relative else np.sqrt((1 - shared) / (1 + (count - 1) * shared))
            columns -= ((1 - kept)[:, None] * means)[group]
            scores, returns = columns[:, :-1], columns[:, -1]
        return cls(scores, returns, bar)

    @classmethod
    def joined(cls, parts: Sequence["OutOfSample"]) -> "OutOfSample":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def before(self, bar: int) -> "OutOfSample":
        return OutOfSample._make(column[self.bar < bar] for column in self)


def calibrate(
    sample: ForecastSample,
    evidence: OutOfSample,
    choices: Sequence[Mask],
    bar_years: float,
    isv: Mapping[str, float],
) -> list[Blend]:
    """A blend for each choice of members. Each counts in proportion to `exp(t**2 / ladder_softness)`."""
    products = evidence.scores * evidence.returns[:, None]
    bar = evidence.bar - evidence.bar.min() if len(evidence.bar) else evidence.bar
    gains = np.array([np.bincount(bar, column) for column in products.T], float)  # [members, bars]
    squares = evidence.scores.T @ evidence.scores
    return [_blend(sample, gains, squares, allowed, bar_years, isv) for allowed in choices]


def _blend(
    sample: ForecastSample,
    gains: Floats,
    squares: Floats,
    allowed: Mask,
    bar_years: float,
    isv: Mapping[str, float],
) -> Blend:
    """gains: [members, bars], each score times the return. squares: [members, members], of the scores."""
    t = _t(gains)
    sign = np.where(sample.any_unit & (t < 0), -1.0, 1.0)
    logs = np.where(allowed | ~allowed.any(), np.maximum(sign * t, 0) ** 2 / isv["ladder_softness"], -np.inf)
    weights = sign * np.exp(logs - logs.max())

    now, earlier = sample.scores @ weights, sample.earlier @ weights
    square = float(now @ now) / max(len(now), 1)
    weights /= square**0.5 or 1.0
    change = float(np.square(now - earlier).sum()) / (2 * len(now) * square) if square else 1.0
    decay = max(1 - max(1 - change, 0) ** (1 / sample.lag), SLOWEST_DECAY)

    gain = weights @ gains
    combined, error = float(_t(gain)), float(np.sqrt(gain @ gain) / max(weights @ squares @ weights, TINY))
    confidence = _confidence(combined, gains.shape[1] * bar_years, isv)
    calibration = Calibration(max(max(combined, 1) * error, TINY), confidence, decay)
    return Blend(sample.center, sample.size, weights, sample.regressor, combined, calibration)


def _confidence(t: float, years: float, isv: Mapping[str, float]) -> float:
    """What is kept of a slope with this t, over so many years of bars.

    It is shrunk for its error, and then by the chance that it is luck. Few edges are so large as to show in
    days, so the odds before any evidence are in proportion to the years.
    """
    square = max(t, 0) ** 2
    odds_against = isv["calibration_years"] / max(years, TINY) * math.exp(-square / 2)
    return square / (square + isv["calibration_prior"] + TINY) / (1 + odds_against)


def _t(gains: Floats) -> Floats:
    """Of the mean on the last axis. A bar's return is all but uncorrelated with the next."""
    return gains.sum(-1) / np.sqrt(np.square(gains).sum(-1) + TINY**2)
