"""How well a model's forecast, before calibration and costs, foretold the returns that followed.

The information coefficient (IC) is their correlation, and the rank IC that of their ranks. In a universe it
is taken across the instruments at each time, and averaged. Otherwise it is along each instrument's bars.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from agent.dataset.bars import Floats
from agent.evaluation.statistics import newey_west_t
from agent.evaluation.timing import position_returns
from agent.io.threads import in_threads
from agent.ledger.backtest import Backtest

HORIZONS = (1, 2, 5, 10, 20)  # in the instrument's own bars
QUANTILES = 5
FEWEST = 3  # pairs in a correlation


def forecast_values(backtest: Backtest) -> Floats:
    """[times, instruments]: NaN where there is no bar, it is not tradable, or the model has no forecast."""
    tables = [
        np.full(spec.window.shape, np.nan) if spec.forecast.value is None else spec.forecast.value
        for spec in backtest.specs
    ]
    return np.where(backtest.has_bar, np.concatenate(tables), np.nan)


@dataclass(frozen=True, eq=False)
class ForecastSkill:
    """A backtest's forecast, from the time index `first` on."""

    backtest: Backtest
    first: int

    def summary(self) -> dict[str, Any]:
        """The summary's `forecast`. A figure is NaN where there is no forecast, or it never varies."""
        if np.isnan(self._values).all():
            return {"ic": np.nan, "rank_ic": np.nan}
        forecast, returns = self._pairs(1)
        later = in_threads(lambda horizon: _total(self._rank_terms(horizon)), HORIZONS[1:])
        rank_ic = _total(self.rank_ic_terms)
        return {
            "ic": _total(self.ic_terms),
            "rank_ic": rank_ic,
            "rank_ic_t": newey_west_t(self.rank_ic_terms[np.isfinite(self.rank_ic_terms)]),
            "across_instruments": self._axis == 1,
            "horizons": [
                {"bars": bars, "rank_ic": one} for bars, one in zip(HORIZONS, [rank_ic, *later], strict=True)
            ],
            "quintile_returns": self._quantile_returns(forecast, returns),
        }

    @cached_property
    def ic_terms(self) -> Floats:
        """Each time's part of the IC, or NaN if it has none. They add up to it."""
        return self._terms(*self._pairs(1))

    @cached_property
    def rank_ic_terms(self) -> Floats:
        """Each time's part of the rank IC, or NaN if it has none. They add up to it."""
        return self._rank_terms(1)

    @cached_property
    def _values(self) -> Floats:
        return forecast_values(self.backtest)[self.first - self.backtest.span.start :]

    @cached_property
    def _axis(self) -> int:
        """That of the tables along which they are correlated."""
        counts = np.isfinite(self._values).sum(1)
        return int(2 * counts[counts >= FEWEST].sum() > counts.sum())

    @cached_property
    def _growth(self) -> Floats:
        """For each row, the logarithm of what a long position has earned until that row's order fills."""
        returns = position_returns(self.backtest.dataset, self.backtest.span.stop)
        return np.append(0.0, np.log1p(np.maximum(returns[:-1], -1 + 1e-9)).cumsum())

    def _pairs(self, horizon: int) -> tuple[Floats, Floats]:
        """The forecast, and the return over `horizon` bars from its order's fill. Both have the same NaNs."""
        dataset, rows = self.backtest.dataset, self.backtest.rows[self.first - self.backtest.span.start :]
        fills_later = ~dataset.instruments.fills_at("close")
        last = dataset.rows_from(self.backtest.span.stop) - 1 - fills_later
        known = np.isfinite(self._values) & (rows + horizon <= last)
        returns = np.full(known.shape, np.nan)
        returns[known] = np.expm1(self._growth[rows[known] + horizon] - self._growth[rows[known]])
        # Rounded, so that returns which are equal, as on a halt, stay ties after the running sum.
        return np.where(known, self._values, np.nan), returns.round(10)

    def _ranks(self, table: Floats) -> Floats:
        return pd.DataFrame(table).rank(axis=1 if self._axis else 0).to_numpy()

    def _rank_terms(self, horizon: int) -> Floats:
        return self._terms(*map(self._ranks, self._pairs(horizon)))

    def _terms(self, forecast: Floats, returns: Floats) -> Floats:
        """Each time's part of the mean of the correlations along `_axis`."""
        known = np.isfinite(forecast)
        counts = known.sum(self._axis, keepdims=True)
        sound, centred = counts >= FEWEST, []
        for table in (forecast, returns):
            lowest, highest = (end.reduce(table, self._axis, keepdims=True) for end in (np.fmin, np.fmax))
            sound &= lowest < highest
            mean = table.sum(self._axis, where=known, keepdims=True) / np.maximum(counts, 1)
            centred.append(np.where(known, table - mean, 0.0))
        x, y = centred
        scale = np.sqrt((x**2).sum(self._axis, keepdims=True) * (y**2).sum(self._axis, keepdims=True))
        terms = np.divide(x * y, scale * sound.sum(), out=np.zeros(x.shape), where=sound)
        return np.where((known & sound).any(1), terms.sum(1), np.nan)

    def _quantile_returns(self, forecast: Floats, returns: Floats) -> Floats:
        """The mean return a bar of each fifth of the forecast, from the lowest."""
        known = np.isfinite(forecast)
        places = (self._ranks(forecast) - 0.5) / np.maximum(known.sum(self._axis, keepdims=True), 1)
        quantile = (QUANTILES * places[known]).astype(int)
        sums, counts = (np.bincount(quantile, weights, QUANTILES) for weights in (returns[known], None))
        return np.divide(sums, counts, out=np.full(QUANTILES, np.nan), where=counts > 0)


def _total(terms: Floats) -> float:
    return float(np.nansum(terms)) if np.isfinite(terms).any() else np.nan
