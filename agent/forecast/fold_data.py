"""What a model is fitted on: one fold's training rows, their features, and the returns that followed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.core.market import Market
from agent.dataset.bars import Floats, Ints
from agent.dataset.dataset import Dataset
from agent.dataset.steps import STEP, Step
from agent.features.built_in import RETURN_CLIP
from agent.features.compute import Features
from agent.features.scaler import Matrix, fit_scaler, rows_of

BLOCK = 8192  # rows at a time, which keeps the temporaries in cache


class ForwardReturns(NamedTuple):
    """What a long position earns after each of `rows`, in the volatility of its own bars.

    stop: for each row, the place at which its span ends. gained: what was earned before its order fills.
    """

    rows: Ints
    stop: Ints
    gained: Floats

    @classmethod
    def of(cls, market: Market, spans: Sequence[range]) -> "ForwardReturns":
        """spans: each of one instrument's rows. Nothing after one's last close is read."""
        counts = np.array([len(span) for span in spans], np.int64)
        rows, stop = rows_of(spans), counts.cumsum().repeat(counts)
        step = Step(*market.steps.T)
        to_close = step.move[rows] - step.gap[rows] + (step.short_charge[rows] - step.long_charge[rows]) / 2
        earned = (to_close + np.roll(step.gap[rows] + step.income[rows], -1)) / step.vol[rows]
        earned = earned.clip(-RETURN_CLIP, RETURN_CLIP) * (np.arange(len(rows)) < stop - 2)
        return cls(rows, stop, np.append(0.0, earned.cumsum())[:-1])

    def over(self, bars: int) -> Floats:
        """The mean return a bar over so many bars from each row's fill. Bars past its span count as 0."""
        end = np.minimum(np.arange(len(self.rows)) + bars, self.stop - 1)
        return (self.gained[end] - self.gained) / bars


class Scaler(NamedTuple):
    """Standardises the features. A feature that the model must not see has a scale of 0."""

    mean: Matrix
    scale: Matrix

    def __call__(self, features: NDArray[np.floating]) -> NDArray[np.floating]:
        return ((features - self.mean) * self.scale).clip(-c.FEATURE_CLIP, c.FEATURE_CLIP)


@dataclass(frozen=True, eq=False)
class FoldData:
    """training: the spans of rows to learn from. masked: the features to leave out.

    intervals, penalties: for each of the fold's seeds, its decision interval and a factor on its regulariser.
    dependence: for each feature, a further factor, for the luck that instruments share in it.
    column: `model.column`. seed: for random numbers. residual: `market` has residual returns.
    """

    dataset: Dataset
    features: Features
    market: Market
    training: tuple[range, ...]
    intervals: Sequence[int]
    penalties: Sequence[float]
    dependence: Floats
    masked: tuple[int, ...] = ()
    column: str | None = None
    seed: int = 0
    residual: bool = False

    @cached_property
    def returns(self) -> ForwardReturns:
        return ForwardReturns.of(self.market, self.training)

    @cached_property
    def fillable(self) -> Ints:
        """The places, among `returns.rows`, at which an order could have filled."""
        return np.flatnonzero(self.market.steps[self.returns.rows, STEP.blocked] == 0)

    @cached_property
    def scaler(self) -> Scaler:
        mean, scale = fit_scaler(self.features.values, rows_of(self.training))
        scale[list(self.masked)] = 0
        return Scaler(mean, scale)

    def examples(self, intervals: Sequence[int], most: int | None = None) -> tuple[Matrix, Floats]:
        """Standardised features, and the return a bar that followed, as a mean over these intervals.

        most: of the rows.
        """
        places = self.fillable
        if most is not None and len(places) > most:
            places = np.sort(np.random.default_rng(self.seed).choice(places, most, replace=False))
        inputs = self.scaler(self.features.values[self.returns.rows[places]]).astype(np.float32, copy=False)
        return inputs, np.mean([self.returns.over(interval)[places] for interval in intervals], 0)


def blocks(rows: int, size: int = BLOCK) -> list[slice]:
    """There is one even for no rows, so that the results can always be joined."""
    return [slice(start, start + size) for start in range(0, max(rows, 1), size)]
