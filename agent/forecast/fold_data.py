"""What a rival is given for one fold: the same as the agent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.config import Config
from agent.core.market import Market
from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.dataset import Dataset
from agent.dataset.folds import Fold
from agent.dataset.steps import STEP, Step
from agent.dataset.window import Window
from agent.features.built_in import RETURN_CLIP
from agent.forecast.ensemble import Schedule, is_due

Matrix = NDArray[np.float32]
BLOCK = 8192  # rows at a time, which keeps the temporaries in cache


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

    @property
    def opens(self) -> Mask:
        """Which rows are the first of their windows."""
        return self.start == np.arange(len(self.rows))

    def ahead(self, bars: int) -> Floats:
        """What a long position earns over so many bars from each row's fill, or to its window's end."""
        return self.gained[np.minimum(np.arange(len(self.rows)) + bars, self.stop - 1)] - self.gained

    def net(self, position: Floats) -> Floats:
        """What these positions earn on each row, after costs."""
        before = np.where(self.opens, 0.0, np.roll(position, 1))
        return position * self.ahead(1) - self.cost * np.abs(position - before)


@dataclass(frozen=True, eq=False)
class FoldData:
    """windows: each instrument's, in the market's rows. intervals, clocks: those of the fold's seeds.

    mean, scale: standardise the features; a masked one has a scale of 0. sparsity: as a member's.
    """

    dataset: Dataset
    market: Market
    config: Config
    windows: Sequence[Fold]
    intervals: Sequence[int]
    schedules: Sequence[Schedule]
    mean: Matrix
    scale: Matrix
    sparsity: tuple[float, ...]
    calibration: Window

    @cached_property
    def training(self) -> Part:
        return Part.of(self.market, self.dataset.costs.rate, (window.train for window in self.windows))

    @cached_property
    def validation(self) -> Part:
        return Part.of(self.market, self.dataset.costs.rate, (window.validation for window in self.windows))

    @cached_property
    def testing(self) -> Part:
        return Part.of(self.market, self.dataset.costs.rate, (window.test for window in self.windows))

    @property
    def lowest(self) -> float:
        """The lowest position allowed."""
        return -1.0 if self.config.account.allow_short else 0.0

    @property
    def pulls(self) -> Floats:
        """For each feature, a factor on the regulariser."""
        return np.array(self.sparsity or (1.0,) * len(self.mean))

    def design(self, rows: Ints) -> Matrix:
        """The features of these rows as the networks see them, and a column of ones."""
        features = self.market.features.take(rows, 0)
        features -= self.mean
        features *= self.scale
        design = np.ones((len(rows), len(self.mean) + 1), np.float32)
        design[:, :-1] = features.clip(-c.FEATURE_CLIP, c.FEATURE_CLIP, out=features)
        return design

    def decisions(self, part: Part, schedule: Schedule) -> Mask:
        """Where a seed with this clock decides. It does on the first row of each window."""
        time = self.market.time[part.rows]
        return is_due(schedule, time, np.roll(time, 1)) | part.opens


def blocks(rows: int) -> list[slice]:
    """There is one even for no rows, so that the results can always be joined."""
    return [slice(start, start + BLOCK) for start in range(0, max(rows, 1), BLOCK)]


def held(decided: Floats, decides: Mask) -> Floats:
    """A value for each decision, kept until the next."""
    return decided[decides.cumsum() - 1]
