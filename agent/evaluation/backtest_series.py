"""Makes a `BarSeries` from a backtest. It stands apart so that reading a stored one does not load numba."""

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.dataset.dataset import Dataset
from agent.dataset.steps import STEP
from agent.evaluation.forecast_skill import ForecastSkill
from agent.evaluation.series import BarSeries, log_growth
from agent.evaluation.timing import account_timing
from agent.ledger.backtest import Backtest


def series_of(backtest: Backtest, first: int) -> BarSeries:
    """From the time index `first` to the backtest's end."""
    if first >= backtest.span.stop - 1:
        return BarSeries(np.zeros(0, np.int64), *np.zeros((6, 0)))
    curve = backtest.curve[first - backtest.span.start :]
    time, market, columns = market_series(backtest.dataset, range(first, backtest.span.stop))
    timing = np.zeros(len(time))
    timing[1:-1] = account_timing(backtest, first)
    ic = len(time) * curve.by_bar(np.nan_to_num(ForecastSkill(backtest, first).ic_terms[:-1]))
    return BarSeries(
        time, curve.by_bar(log_growth(curve.net[:-1])), curve.bar_relative, timing, market, columns, ic
    )


def market_series(dataset: Dataset, span: range) -> tuple[Ints, Floats, Floats]:
    """For each bar after the first time of `span`: its timestamp, and two figures that need no model.

    They are the instruments' mean log return, and a weighted sum of the user's columns.
    """
    numbers = dataset.bar_numbers[span.start + 1 : span.stop]
    rows = np.flatnonzero((dataset.time_index > span.start) & (dataset.time_index < span.stop))
    bar = dataset.bar_numbers[dataset.time_index[rows]] - numbers[0]
    market = np.bincount(bar, dataset.step_table[STEP.log_return, rows]) / np.bincount(bar)
    columns = np.zeros(len(market))
    for weight, values in enumerate(dataset.bars.extra.values(), 1):
        columns += weight * np.bincount(bar, np.arcsinh(np.nan_to_num(values[rows])))
    return dataset.time[span.start + 1 : span.stop][np.diff(numbers, append=-1) != 0], market, columns
