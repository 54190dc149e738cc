"""The file of a run's `BarSeries`."""

import os
from pathlib import Path

import numpy as np

from agent.evaluation.series import BarSeries, log_growth
from agent.io.storage import read_arrays, write_arrays
from agent.io.tables import cash_returns, simple_returns
from agent.study.result import Result

FILE, FORMAT = "series.safetensors", 3


def save_series(run: Path, series: BarSeries) -> None:
    arrays = {name: values.astype(np.float32) for name, values in series._asdict().items()}
    write_arrays(run / FILE, FORMAT, arrays | {"time": series.time}, {})


def load_series(result: Result) -> BarSeries:
    """A result that has no such file, such as a backtest, gives what its tables hold."""
    if result.folder and os.path.isfile(result.folder / FILE):
        arrays, _ = read_arrays(result.folder / FILE, FORMAT)
        return BarSeries(arrays.pop("time"), **{name: one.astype(float) for name, one in arrays.items()})
    return _from_tables(result)


def _from_tables(result: Result) -> BarSeries:
    """The market is buy and hold, if that is known, and the timing is what the market does not explain."""
    judged = slice(result.summary["test"]["bars_left_out"], None)
    equity = result.equity.iloc[judged]
    time, net = equity["timestamp"].array.asi8, simple_returns(equity["equity"].to_numpy(float))
    cash = cash_returns(equity, result.summary)
    market = np.zeros(len(net))
    if result.folder is None or os.path.isfile(result.folder / "baselines.csv"):
        market = simple_returns(result.baselines["buy_and_hold"].to_numpy(float)[judged])
    timing = net - cash - market * ((net - cash) @ market / (market @ market or 1.0))
    nothing = np.zeros(len(net))
    return BarSeries(time[1:], log_growth(net), net - cash, timing, market, nothing, nothing)
