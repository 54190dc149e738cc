"""The interface of a model that forecasts returns. Calibration and the optimiser do the rest."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.dataset.dataset import Dataset
from agent.features.compute import Features
from agent.forecast.fold_data import FoldData, Scaler, blocks


@dataclass(frozen=True, eq=False)
class Regressor:
    """To add a kind of model, subclass this with arrays as its fields, and list it in `forecast.kinds`.

    A member is one column of its forecast, such as a seed's. Calibration weights them.
    learns: it was fitted to returns, so only later bars are evidence of its skill.
    any_unit: its forecast may have any offset, scale and sign, which calibration then finds.
    """

    learns: ClassVar[bool] = True
    any_unit: ClassVar[bool] = False

    @classmethod
    def fit(cls, fold: FoldData) -> Self:
        raise NotImplementedError

    def predict(self, dataset: Dataset, features: Features, rows: Ints) -> Floats:
        """[rows, members]: the expected return a bar, in the instrument's volatility; or else NaN."""
        raise NotImplementedError

    def arrays(self) -> dict[str, Any]:
        """What is stored of it. `cls(**arrays)` gives it back."""
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self) if field.compare}


@dataclass(frozen=True, eq=False)
class FeatureRegressor(Regressor):
    """One that reads only the standardised features."""

    mean: Any
    scale: Any

    def predict(self, dataset: Dataset, features: Features, rows: Ints) -> Floats:
        scaler, values = Scaler(self.mean, self.scale), features.values
        parts = [self.forward(scaler(values[rows[block]].astype(np.float64))) for block in blocks(len(rows))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def forward(self, inputs: Any) -> Any:
        """From standardised features, [rows, features], to what `predict` gives."""
        raise NotImplementedError
