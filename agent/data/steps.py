"""What the ledger reads of the bars: a row for each step from one close to the next."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.data.bars import NS_PER_YEAR, Bars, Floats


class Step(NamedTuple):
    """The columns of `Market.steps`: `Step(*steps.T)`, or `Step(*row)` for one step.

    Row t leads from close t to close t + 1. Prices are over close t, less 1.
    """

    gap: Any  # the price at which an order fills
    move: Any  # the next close
    low: Any  # this and `high` are the extremes that can reach a stop
    high: Any
    years: Any
    vol: Any  # the trailing volatility, known at close t
    log_return: Any
    stop_from: Any  # the best price at which a stop that is crossed can fill
    blocked: Any  # 1 where no order can fill; no stop does if `low` is +inf and `high` is -inf
    cost: Any  # added to the rate of fees and slippage
    income: Any  # a cash flow over close t, to each unit of the exposure held before the order
    long_charge: Any  # added to the carry of each unit of a long
    short_charge: Any


STEP = Step(*range(len(Step._fields)))  # each column's number


def extremes(bars: Bars) -> tuple[Floats, Floats]:
    """High and low, widened where a file's do not contain the open and close."""
    return (
        np.maximum(bars.high, np.maximum(bars.open, bars.close)),
        np.minimum(bars.low, np.minimum(bars.open, bars.close)),
    )


def ledger_steps(bars: Bars, vol: NDArray[np.floating]) -> Floats:
    """[bars, columns] in float64, with every order filled at the next open and no cash flows.

    The last row holds only its volatility.
    """
    steps = np.zeros((len(bars), len(STEP)), order="F")  # so that a column left at 0 takes no memory
    step, (high, low) = Step(*steps[:-1].T), extremes(bars)
    for column, price in ((step.gap, bars.open), (step.move, bars.close), (step.low, low), (step.high, high)):
        column[:] = price[1:] / bars.close[:-1] - 1
    step.stop_from[:] = step.gap
    step.years[:] = np.diff(bars.time) / NS_PER_YEAR
    step.log_return[:] = np.log(bars.close[1:] / bars.close[:-1])
    steps[:, STEP.vol] = vol
    return steps
