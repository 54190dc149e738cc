"""Columns that were fitted on the whole file, found by the identities that such a fit leaves.

Their correlation with later returns is too faint to prove anything, and yet enough to trade on.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from agent.dataset.bars import Bars, Floats, Ints
from agent.dataset.leaks.measures import unit

MIN_ROWS = 100
MIN_VALUES = 20  # distinct ones. A flag or a calendar column may be centred by design
EXACT = 0.003  # standard errors. An honest column has both its mean and its spread so near once in 100,000
COARSEST = 0.011  # a standard score is rounded to two decimals at worst
COPY = 0.9999  # a correlation
WANDERING = 2.0  # times the root of the rows: a random walk crosses its middle fewer times
MIN_GROUPS, MAX_GROUPS, MIN_GROUP_ROWS = 4, 5000, 10
EXPLAINED = 0.98  # of the variance of the groups' mean returns
CHANCE = 3e-5


def scaled_on_the_file(values: Floats, close: Floats) -> str:
    """What shows that a column was centred or scaled by a statistic of all its rows, if anything does."""
    ends, values = (values.min(), values.max()), _begun(values)
    distinct = np.unique(values)
    if len(values) < MIN_ROWS or len(distinct) < MIN_VALUES:
        return ""
    rounding = min(float(np.diff(distinct).min()), COARSEST) * 4 / 12**0.5  # four of its standard deviations
    if _is_regular(values, rounding):
        return ""
    # A stochastic oscillator runs from 0 to 1 too, but it is no copy of the price.
    if ends in ((0, 1), (-1, 1)) and _copies(values, close[-len(values) :]):
        return _fitted(f"lowest value is exactly {ends[0]:.0f} and its highest exactly 1")
    mean, spread, root = float(values.mean()), float(values.std()), len(values) ** 0.5
    tolerance = max(EXACT * spread, rounding) / root
    if abs(mean) < tolerance and min(abs(spread - 1), abs(values.std(ddof=1) - 1)) < tolerance:
        return _fitted("mean is exactly 0 and its standard deviation exactly 1")
    # One identity alone may be an oscillator's own, so it counts only in a column that wanders.
    if np.count_nonzero(np.diff(values > np.median(values))) > WANDERING * root:
        return ""
    if min(abs(mean), abs(mean - 1)) < EXACT * tolerance + rounding / root < EXACT * spread / root:
        return _fitted(f"mean is exactly {round(mean)}")
    return ""


def scaled_on_the_table(columns: Sequence[Floats], instruments: Sequence[Bars], time: Ints) -> str:
    """The same, for all instruments' rows together. A score across each time's instruments is honest."""
    begun = [_begun(values) for values in columns]
    closes = [bars.close[len(bars) - len(values) :] for bars, values in zip(instruments, begun, strict=True)]
    seen = scaled_on_the_file(np.concatenate(begun), np.concatenate(closes))
    if not seen:
        return ""
    values = pd.Series(np.concatenate(columns))
    return seen if values.groupby(time).mean().std() > COARSEST * values.std() else ""


def group_mean_returns(columns: Sequence[Floats], instruments: Sequence[Bars]) -> str:
    """What shows that each of a column's few values is the mean return of the bars that have that value.

    That is the file's mean return by month, weekday or any other group. Even the true expected return of a
    group would miss its mean by about a standard error, and this misses by far less.
    """
    group, levels = pd.factorize(np.concatenate(columns))
    if not MIN_GROUPS <= len(levels) <= min(MAX_GROUPS, len(group) / MIN_GROUP_ROWS):
        return ""
    begun = np.concatenate(
        [np.arange(len(values)) >= len(values) - len(_begun(values)) for values in columns]
    )
    for returns in map(np.concatenate, zip(*map(_returns, instruments), strict=True)):
        known = begun & ~np.isnan(returns)
        sums = [np.bincount(group[known], returns[known] ** k, len(levels)) for k in range(3)]
        count, total, square = np.array(sums, float)
        used = count > 1
        if used.sum() >= MIN_GROUPS and _fits_too_well(levels[used], count[used], total[used], square[used]):
            return (
                f"each of its {used.sum():,} values follows exactly from the mean return of all the bars "
                "that have it, later ones too, as the whole file's mean by month or by weekday does"
            )
    return ""


def _returns(bars: Bars) -> Iterator[Floats]:
    """Each kind of return that people average: of the bar itself, and of the next."""
    for close in (bars.close, bars.adjusted().close):
        growth = close[1:] / close[:-1]
        for returns in (growth - 1, np.log(growth)):
            yield np.append(np.nan, returns)
            yield np.append(returns, np.nan)


def _fits_too_well(levels: Floats, count: Floats, total: Floats, square: Floats) -> bool:
    """Whether a line through the levels gives the groups' means far better than their errors allow."""
    means = total / count
    variance = float((square - total * means).sum() / (count - 1).sum())
    levels, means = (x - np.average(x, weights=count) for x in (levels, means))
    between = float(count @ means**2)
    missed = max(between - float(count @ (levels * means)) ** 2 / float(count @ levels**2), 1e-12 * between)
    # A rounded copy of the bar's own return gives its groups' means too, but leaves little within them.
    if not 0 < missed < (1 - EXPLAINED) * between or between > variance * count.sum() / 2:
        return False
    half = (len(levels) - 2) / 2  # of the degrees of freedom. A chi-square's lower tail is under this bound:
    return half * math.log(missed / variance / 2) - math.lgamma(half + 1) < math.log(CHANCE)


def _copies(values: Floats, close: Floats) -> bool:
    return any(abs(unit(values) @ unit(price)) > COPY for price in (close, np.log(close)))


def _is_regular(values: Floats, rounding: float) -> bool:
    """Whether it is a sine, a sawtooth or a line, as a calendar column is: two values give the next."""
    values = values[np.diff(values, prepend=np.nan) != 0]
    middle, around = values[1:-1], values[2:] + values[:-2]
    factor = np.median(around[middle != 0] / middle[middle != 0])
    return bool(np.median(np.abs(around - factor * middle)) <= rounding + 1e-6 * values.std())


def _begun(values: Floats) -> Floats:
    """Without the zeros that stand for a column until it has begun."""
    return values[int((values != 0).argmax()) :]


def _fitted(identity: str) -> str:
    return f"its {identity}, so it was scaled on the whole file, and tells where later values will lie"
