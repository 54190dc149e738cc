"""How a model has done since its training, against what its test led one to expect."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.evaluation.series import BarSeries
from agent.evaluation.statistics import block_length, newey_west_t
from agent.evaluation.tries import period_edges

COVERED = 0.9  # of outcomes, by an expected range
FEWEST_TESTED = 20  # bars, for a test to set any range
FALSE_ALARMS = 0.01  # at one look. At 0.025, seven looks called 13% of lasting edges with a t of 3 gone
PATHS, CUSUM_POINTS = 1000, 128


class Tracked(NamedTuple):
    """A figure as it stood at each point since the training, and the range expected of it there."""

    actual: Floats
    low: Floats
    high: Floats

    @property
    def outcome(self) -> str:
        """below, within or above the range, at the last point."""
        actual, rounding = self.actual[-1], 1e-12
        return (
            "below"
            if actual < self.low[-1] - rounding
            else "above"
            if actual > self.high[-1] + rounding
            else "within"
        )


@dataclass(frozen=True)
class LivePerformance:
    """points: the bars since the training at which the figures stand. drawdown: the deepest so far.

    correlation: of the forecast with the next return; None for a model that gives only positions.
    edge_gone: None where the test found no edge. bars_to_tell: about how long an edge takes to be called gone
    once it has stopped.
    """

    points: Ints
    total_return: Tracked
    drawdown: Tracked
    correlation: Tracked | None
    edge_gone: bool | None
    bars_to_tell: int | None


def live_performance(test: BarSeries, live: BarSeries, had_edge: bool) -> LivePerformance:
    """The ranges are those of paths of the same length, drawn in blocks from the test's bars."""
    edges = period_edges(len(live.time))
    paths = _Paths(len(test.time), edges)
    growth, drawn = np.append(0.0, np.cumsum(live.growth)), paths.of(test.growth)
    correlation = None
    if test.ic.any() and live.ic.any():
        actual = np.cumsum(live.ic)[edges[1:] - 1]
        correlation = _tracked(actual / edges[1:], paths.of(test.ic)[:, 1:] / edges[1:])
    gone = has_edge_gone(test.excess, live.excess) if had_edge and test.excess.mean() > 0 else (None, None)
    return LivePerformance(
        edges[1:],
        _tracked(_total_return(growth[edges[1:]]), _total_return(drawn[:, 1:])),
        _tracked(_deepest_drawdown(growth)[edges[1:]], _deepest_drawdown(drawn)[:, 1:]),
        correlation,
        *gone,
    )


class _Paths:
    """A circular block bootstrap of sums over the bars up to each of `edges`, with a fixed seed."""

    def __init__(self, tested: int, edges: Ints) -> None:
        random, steps = np.random.default_rng(0), len(edges) - 1
        per_block = math.ceil(block_length(tested) * steps / edges[-1])
        block = np.arange(steps) // per_block
        self._starts = random.integers(tested, size=(PATHS, block[-1] + 1))[:, block]
        self._starts += edges[:-1] - edges[block * per_block]
        self._errors = random.standard_normal((PATHS, 1))
        self.edges = edges

    def of(self, values: Floats) -> Floats:
        """[paths, edges]. Each path has a mean of its own, within the error of the test's."""
        mean, count = values.mean(dtype=np.float64), len(values)
        centred = np.append(0.0, np.cumsum(values - mean))
        steps = centred[(self._starts + np.diff(self.edges)) % count] - centred[self._starts % count]
        t = newey_west_t(values - mean + 1)  # that of a mean of 1 is the inverse of the standard error
        means = mean + (self._errors / t if t else 0.0)
        return np.c_[np.zeros(PATHS), np.cumsum(steps, 1)] + means * self.edges


def has_edge_gone(test: Floats, live: Floats) -> tuple[bool, int]:
    """Page's (1954) CUSUM of the test's mean return against none, and its usual delay in bars.

    It sums the shortfall from half that mean since the worst point to have begun at, so good early bars do
    not hide a later end. The limit is what the test's own paths seldom reach at any point.
    """
    half, paths = test.mean(dtype=np.float64) / 2, _Paths(len(test), period_edges(len(live), CUSUM_POINTS))

    def shortfall(sums: Floats) -> Floats:
        lead = sums - half * paths.edges
        return np.maximum.accumulate(lead, axis=-1) - lead

    limit = np.quantile(shortfall(paths.of(test)).max(1), 1 - FALSE_ALARMS)
    calmed = live / max(live.std() / test.std(), 1.0)  # a wilder market alone is no sign that it has gone
    gone = shortfall(np.append(0.0, np.cumsum(calmed))[paths.edges])[-1] > limit
    return bool(gone), math.ceil(limit / half)


def _tracked(actual: Floats, paths: Floats) -> Tracked:
    low, high = np.quantile(paths, [(1 - COVERED) / 2, (1 + COVERED) / 2], axis=0)
    return Tracked(actual, low, high)


def _total_return(growth: Floats) -> Floats:
    return np.expm1(growth.clip(max=700))


def _deepest_drawdown(growth: Floats) -> Floats:
    fall = np.maximum.accumulate(growth, axis=-1) - growth
    return -np.expm1(-np.maximum.accumulate(fall, axis=-1))
