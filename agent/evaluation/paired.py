"""Whether two accounts' Sharpe ratios differ, on the same bars."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from agent.dataset.bars import Floats
from agent.evaluation.statistics import CONFIDENCE, newey_west_t, sharpe_per_bar

_ROUNDING = 1e-10  # of a Sharpe ratio a bar


class Difference(NamedTuple):
    """Of Sharpe ratios a bar, with the ends of its interval. The p-value is two-sided."""

    value: float
    low: float
    high: float
    t: float
    p_value: float


def sharpe_difference(returns: Floats, others: Floats) -> Difference:
    """The first's Sharpe ratio less the second's.

    The delta method of Ledoit and Wolf (2008), with Newey and West's weights: what the two share cancels,
    and fat tails and clustered volatility are allowed for. Where a few bars hold all of an account's returns,
    that method takes the standard deviation's error to cancel the mean's. So the error is never less than
    the mean's.
    """
    value = sharpe_per_bar(returns) - sharpe_per_bar(others)
    moves, freedom = _influence(returns) - _influence(others), len(returns) - 1
    t = min((newey_west_t(value + move) for move in moves), key=abs) if abs(value) > _ROUNDING else 0.0
    reach = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * value / t if t else 0.0
    return Difference(value, value - reach, value + reach, t, float(2 * stdtr(freedom, -abs(t))))


def holm(p_values: Sequence[float]) -> list[float]:
    """Raised so that the chance of any false alarm among them is no more than each one's (Holm, 1979)."""
    order = np.argsort(p_values)
    raised = np.maximum.accumulate(np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1))
    return raised.clip(0, 1)[np.argsort(order)].tolist()


def _influence(returns: Floats) -> Floats:
    """How each bar moves the Sharpe ratio: through the mean, and through the variance too. [2, bars]"""
    std = returns.std()
    if not std > 0:
        return np.zeros((2, len(returns)))
    scores = (returns - returns.mean()) / std
    return np.array([scores, scores - returns.mean() / std * (scores**2 - 1) / 2])
