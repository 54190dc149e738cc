"""Tests that allow for having tried many strategies on the same bars. Arrays are [periods, strategies]."""

import math
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints, Mask
from agent.evaluation.findings import P_NEEDED, Reason, Tries, Verdict
from agent.evaluation.series import BarSeries, period_sums
from agent.evaluation.statistics import CONFIDENCE, block_length

MOST_PERIODS = 1024  # more bars are summed into so many, so that a test's cost does not grow with them
RESAMPLES = 4000
SLICES = 16  # of the bars, for the probability of overfitting: they make 12,870 pairs of halves
_LEAST_ERROR = 0.5  # of the sample's standard error, in a resample that missed a strategy's few trades


class OtherTries(NamedTuple):
    """The tries that a run counts, by name. edges: the timestamps between which their series are summed."""

    names: list[str]
    edges: Ints
    excess: Floats
    timing: Floats


def period_edges(bars: int, most: int = MOST_PERIODS) -> Ints:
    """The bounds of up to `most` nearly equal runs of so many bars."""
    return np.linspace(0, bars, min(bars, most) + 1).round().astype(np.int64)


def counting_tries(verdict: Verdict, own: BarSeries, others: OtherTries) -> Verdict:
    """The verdict, given that the run is one of these tries.

    Its timing is tested too: in a rising market every try may profit, and the luckiest also seem to time it.
    """
    if not len(own.time):
        return replace(verdict, tries=Tries(others.names, None, None))
    net, timing = (
        float(adjusted_p_values(np.c_[period_sums(own, ours, others.edges), theirs], len(own.time))[0])
        for ours, theirs in ((own.excess, others.excess), (own.timing, others.timing))
    )
    lucky = bool(others.names) and verdict.reason is Reason.SIGNIFICANT and max(net, timing) > P_NEEDED
    reason = Reason.MANY_TRIES if lucky else verdict.reason
    return replace(verdict, reason=reason, tries=Tries(others.names, net, timing))


def adjusted_p_values(returns: Floats, bars: int) -> Floats:
    """For each strategy, the chance that the best of them all would reach its t if none had a positive mean.

    The smallest is Hansen's (2005) test of superior predictive ability, with its consistent p-value: a
    strategy that clearly loses adds no luck. Nor do copies of one, since all are resampled together.
    """
    sample = _BlockBootstrap(returns, bars)
    t = returns.mean(0) / sample.error
    losing = np.where(t < -math.sqrt(2 * math.log(math.log(max(bars, 16)))), returns.mean(0), 0.0)
    largest = ((sample.deviations + losing) / sample.resampled_errors()).max(1)
    return np.where(returns.any(0), (1 + (largest[:, None] >= t).sum(0)) / (1 + RESAMPLES), 1.0)


def could_be_best(returns: Floats, bars: int) -> Mask:
    """The strategies whose Sharpe ratio cannot be told from the highest. Each is scaled to the same risk.

    Hsu's (1984) multiple comparisons with the best, on a block bootstrap, at the two-sided `CONFIDENCE`.
    """
    deviations, means = _BlockBootstrap(returns, bars).deviations.astype(np.float32), returns.mean(0)
    covariance, kept = np.atleast_2d(np.cov(deviations, rowvar=False)), []
    for k in range(len(means)):
        variances = np.diag(covariance) + covariance[k, k] - 2 * covariance[k]
        errors = np.sqrt(variances.clip(1e-12 / len(returns)))
        by_luck = ((deviations - deviations[:, [k]]) / errors.astype(np.float32)).max(1)
        kept.append(((means - means[k]) / errors).max() <= np.quantile(by_luck, (1 + CONFIDENCE) / 2) + 1e-3)
    return np.array(kept)


def overfitting_probability(returns: Floats) -> float:
    """How often the best Sharpe ratio on half of the bars is below the median on the other half.

    Combinatorially symmetric cross-validation (Bailey, Borwein, López de Prado and Zhu, 2017).
    """
    slices = min(SLICES, len(returns) // 4 * 2)
    starts = np.arange(slices) * len(returns) // slices
    halves = np.zeros((math.comb(slices, slices // 2), slices))
    np.put_along_axis(halves, np.array(list(combinations(range(slices), slices // 2))), 1.0, axis=1)
    counts = (halves @ np.diff(starts, append=len(returns)))[:, None]
    mean, square = (halves @ np.add.reduceat(power, starts) / counts for power in (returns, returns**2))
    spread = np.sqrt((square - mean**2).clip(0))
    chosen_on = np.divide(mean, spread, out=np.zeros_like(mean), where=spread > 0)
    judged_on = chosen_on[::-1]  # combinations in reverse order are the complements
    later = judged_on[np.arange(len(halves)), chosen_on.argmax(1)]
    return float(np.mean(later < np.median(judged_on, axis=1) - 1e-12))


class _BlockBootstrap:
    """A circular block bootstrap of the columns' means. Its seed is fixed, so that a result repeats.

    error: each mean's standard error. deviations: [resamples, columns], a resample's mean less the sample's.
    """

    def __init__(self, returns: Floats, bars: int) -> None:
        periods = len(returns)
        length = math.ceil(block_length(bars) * periods / bars)
        centred = returns - returns.mean(0)
        self._means = np.mean([np.roll(centred, -k, axis=0) for k in range(length)], axis=0)  # of each block
        self._blocks = max(round(periods / length), 2)
        draws = np.random.default_rng(0).integers(periods, size=(RESAMPLES, self._blocks))
        cells = (draws + periods * np.arange(RESAMPLES)[:, None]).ravel()
        self._weights = np.bincount(cells, minlength=RESAMPLES * periods).reshape(-1, periods) / self._blocks
        self.deviations = self._weights @ self._means
        error = np.sqrt(np.mean(self._means**2, axis=0) / self._blocks)
        self.error = np.where(error > 0, error, np.inf)

    def resampled_errors(self) -> Floats:
        """Each resample's own standard errors. Dividing by them allows for skew and for a short sample."""
        variances = (self._weights @ self._means**2 - self.deviations**2).clip(0) / self._blocks
        return np.maximum(np.sqrt(variances), _LEAST_ERROR * self.error)
