"""The user's own column as a model: a forecast in any unit, or the weights themselves."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.dataset.dataset import Dataset
from agent.dataset.state import resumed
from agent.dataset.window import Window
from agent.features.compute import Features
from agent.forecast.fold_data import FoldData
from agent.forecast.model import Forecast
from agent.forecast.regressor import Regressor


@dataclass(frozen=True, eq=False)
class ColumnForecast(Regressor):
    """name: the column's, in UTF-8."""

    learns: ClassVar[bool] = False
    any_unit: ClassVar[bool] = True
    name: Any

    @classmethod
    def fit(cls, fold: FoldData) -> Self:
        return cls(np.frombuffer((fold.column or "").encode(), np.uint8))

    def predict(self, dataset: Dataset, features: Features, rows: Ints) -> Floats:
        return dataset.bars.extra[self.name.tobytes().decode()][rows, None]


class LastWeights(NamedTuple):
    weights: Floats


@dataclass(frozen=True)
class ColumnWeights:
    """Each instrument is traded to the column's exposure on every bar. Where it has none yet, to 0."""

    name: str

    def initial_state(self, instruments: int) -> LastWeights:
        return LastWeights(np.zeros(instruments))

    def forecast(
        self, window: Window, features: Features, state: LastWeights | None = None
    ) -> tuple[Forecast, LastWeights]:
        before = resumed(state, window.shape[1], partial(self.initial_state, window.shape[1]))
        weights = window.carried(
            np.nan_to_num(window.dataset.bars.extra[self.name][window.own_rows]), before.weights
        )
        conviction = np.minimum(np.abs(weights), 1)
        return Forecast(weights, window.has_bar, conviction, as_weights=True), LastWeights(weights[-1])
