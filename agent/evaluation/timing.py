"""Market timing: whether an account held more before the better bars."""

import numpy as np

from agent.dataset.bars import Floats, Mask
from agent.dataset.dataset import Dataset
from agent.dataset.steps import Step
from agent.ledger.backtest import Backtest


def timing(exposure: Floats, market: Floats, counted: Mask) -> Floats:
    """`(w[t] - mean(w[:t])) * (m[t] - mean(m[t+1:]))` down each column, over the rows that are `counted`.

    w is the exposure decided at a close and m the market's return to the next one. Taking out both means
    leaves nothing for being long in a rising market; taking w's from the past and m's from the future
    keeps a bar's return out of the mean that it is compared with. A row that lacks either mean gives 0.
    """
    earlier, has_earlier = _mean_before(exposure, counted)
    later, has_later = _mean_before(market[::-1], counted[::-1])
    terms = (exposure - earlier) * (market - later[::-1])
    return np.where(counted & has_earlier & has_later[::-1], terms, 0.0)


def account_timing(backtest: Backtest, first: int, without: Mask | None = None) -> Floats:
    """For each bar from the time index `first` on, the sum of the instruments' `timing` on their own bars.

    m is `position_returns`.
    without: [times from `first`, instruments], the terms to leave out.
    """
    dataset, judged = backtest.dataset, slice(first - backtest.span.start, None)
    has_bar = backtest.has_bar[judged]
    counted = has_bar[1:] & np.logical_or.accumulate(has_bar[:-1])  # a step between two judged bars ends next
    earned = position_returns(dataset, backtest.span.stop)[backtest.rows[judged][:-1]]
    terms = timing(backtest.holdings.filled[judged][:-1], earned, counted)
    if without is not None:
        terms[without[:-1]] = 0
    return backtest.curve[judged].by_bar(terms.sum(1))[1:-1]


def position_returns(dataset: Dataset, stop: int) -> Floats:
    """For each row, the total return from its order's fill to the next order's, with payouts.

    Nothing counts from the time index `stop` on: the last return before it ends at a close.
    """
    step, rows = Step(*dataset.steps.T), np.arange(len(dataset.bars))
    bars_left = dataset.rows_from(stop)[dataset.instrument] - 1 - rows
    onward = np.where(bars_left > 1, np.roll(step.gap + step.income, -1), 0.0)
    earned = (1 + step.move) * (1 + onward) / (1 + step.gap) - 1 + (step.short_charge - step.long_charge) / 2
    return np.where(bars_left > 0, earned, 0.0)


def _mean_before(values: Floats, counted: Mask) -> tuple[Floats, Mask]:
    """The mean of the counted values above each row, and whether there are any."""
    sums, counts = np.zeros((2, *values.shape))
    np.cumsum((values * counted)[:-1], 0, out=sums[1:])
    np.cumsum(counted[:-1], 0, out=counts[1:])
    return sums / np.maximum(counts, 1), counts > 0
