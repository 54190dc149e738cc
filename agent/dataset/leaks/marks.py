"""Columns that mark a few bars, and the peaks and troughs that they may have marked in hindsight."""

from collections.abc import Iterator

import numpy as np

from agent.dataset.bars import Bars, Floats, iso_timestamps
from agent.dataset.leaks.measures import MIN_MARKS

RARE = 0.4  # of the bars, at most
NEAR_TURN = 0.75  # mean moves, from a bar's close to its high or low
OFTEN_PASSED = 0.35  # of all highs, by the next two bars: about 0.6 in a fair game


def marks_in(values: Floats) -> Iterator[Floats]:
    """The bars on which a column is above (1) or below (-1) its usual value, or on which it changes."""
    for marks in (np.sign(values - np.median(values)), np.abs(np.sign(np.diff(values, prepend=values[0])))):
        if MIN_MARKS <= np.count_nonzero(marks) < RARE * len(values):
            yield marks


def turning_points(bars: Bars, marks: Floats) -> str:
    """What shows that the marked bars are peaks or troughs, which only the bars after them can tell.

    Only those count that close near the turn. From there, an honest price goes beyond it half the time.
    """
    reach = NEAR_TURN * np.abs(np.diff(bars.close)).mean()
    for name, side in (("high", 1), ("low", -1)):
        price = side * (getattr(bars, name) if bars.has_open else bars.close)
        near, beyond = (
            (price - side * bars.close < reach)[:-2],
            np.maximum(price[1:-1], price[2:]) - price[:-2],
        )
        if (beyond > 0).mean() < OFTEN_PASSED:  # the price only ever goes one way, as a fund of bills does
            continue
        for mark in (1, -1):
            rows = np.flatnonzero((marks[:-2] == mark) & near)
            rows = rows[-max(MIN_MARKS, len(rows) // 2) :]  # the first may be only how it was started
            if len(rows) >= MIN_MARKS and (beyond[rows] <= 0).all() and (beyond[rows] < 0).mean() > 0.8:
                first = iso_timestamps(bars.time[rows[:1]], bars.utc)[0]
                return (
                    f"no {name} that it marks, as at {first}, is passed in the next two bars, so these are "
                    "turning points, which are known only later"
                )
    return ""
