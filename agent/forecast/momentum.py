"""Momentum: the forecast is each instrument's own trend over about a year."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from agent.dataset.bars import NS_PER_YEAR, Floats, Ints
from agent.dataset.dataset import Dataset
from agent.features.built_in import TREND_SPANS
from agent.features.compute import Features
from agent.forecast.fold_data import FoldData
from agent.forecast.regressor import Regressor


@dataclass(frozen=True, eq=False)
class Momentum(Regressor):
    """span: that of the built-in trend which is nearest to a year of bars. On short bars, the longest."""

    learns: ClassVar[bool] = False
    span: Any

    @classmethod
    def fit(cls, fold: FoldData) -> Self:
        rows = max(fold.training, key=len)
        first, last = fold.market.time[[rows[0], rows[-1]]]
        a_year = len(rows) * NS_PER_YEAR / max(last - first, 1)
        return cls(np.array(min(TREND_SPANS, key=lambda span: abs(np.log(span / a_year)))))

    def predict(self, dataset: Dataset, features: Features, rows: Ints) -> Floats:
        trend = features.values[rows, features.names.index(f"trend_{self.span.item():g}")]
        return trend[:, None].astype(np.float64) / self.span**0.5
