"""A test's results bar by bar, as later runs count them and as later bars are set against them."""

from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints


class BarSeries(NamedTuple):
    """A value for each bar's return. time: the timestamp at which it ends.

    growth: the logarithm of 1 plus the account's net return. excess, timing: what the verdict tests.
    market, columns: see `market_series`. They tell whether two runs had the same bars and the same inputs.
    ic: each bar's part of the forecast's correlation with the next return, scaled so that their mean is it.
    """

    time: Ints
    growth: Floats
    excess: Floats
    timing: Floats
    market: Floats
    columns: Floats
    ic: Floats


def log_growth(returns: Floats) -> Floats:
    """Ruin is a very large loss, so that sums stay finite."""
    return np.log(np.maximum(1 + returns, 1e-30))


def period_sums(series: BarSeries, values: Floats, edges: Ints) -> Floats:
    """The sums of `values` over the bars that end after each timestamp of `edges`, and up to the next."""
    sums = np.append(0.0, np.cumsum(values, dtype=np.float64))
    return np.diff(sums[np.searchsorted(series.time, edges, side="right")])
