"""Twelve-month momentum: once a month, each instrument takes the side of its return over the past year."""

import numpy as np

from agent.dataset.bars import NS_PER_YEAR, Floats
from agent.forecast.fold_data import FoldData, held


def positions(fold: FoldData) -> Floats:
    """An instrument with less than a year of bars is not held."""
    sides = []
    for bars in map(fold.dataset.bars_of, range(len(fold.dataset.symbols))):
        month = bars.time.astype("datetime64[ns]").astype("datetime64[M]")
        decides, close = np.append(True, month[1:] != month[:-1]), bars.adjusted().close
        before = np.searchsorted(bars.time, bars.time[decides] - int(NS_PER_YEAR), side="right") - 1
        sides.append(held(np.sign(close[decides] - close[before]) * (before >= 0), decides))
    return np.concatenate(sides).clip(fold.lowest, 1)
