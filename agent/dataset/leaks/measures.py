"""The correlations that the tests for leaks share, and how high an honest column's may be."""

import numpy as np

from agent.dataset.bars import Floats

MIN_BARS = 30
# A column that changes seldom is judged against the return until its next change. A merged return of k bars
# has (k - 1) / k, and the high of those bars about 0.7. An honest daily signal may have 0.45.
UNTIL_CHANGE, HONEST_UNTIL_CHANGE = 0.62, 0.45
SLOW = 0.55  # of the bars, on which it changes at most
STANDARD_ERRORS = 6.0  # a universe has thousands of columns to try
MIN_MARKS = 40


def bound_for_sums(count: float) -> float:
    """The least correlation that is suspect, over `count` separate sums of returns."""
    return max(UNTIL_CHANGE, HONEST_UNTIL_CHANGE + 3.5 * (1 - HONEST_UNTIL_CHANGE**2) / count**0.5)


def ranked(values: Floats) -> Floats:
    """Ranks, with ties sharing theirs, centred and of length 1."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return unit((np.cumsum(counts) - counts / 2)[index])


def unit(values: Floats) -> Floats:
    centred = values - values.mean()
    return centred / max(float(np.linalg.norm(centred)), 1e-12)
