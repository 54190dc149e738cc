"""The user's own estimator, with scikit-learn's `fit` and `predict`. It is never stored."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from agent.errors import SettingsError
from agent.forecast.fold_data import FoldData
from agent.forecast.regressor import FeatureRegressor

_CHECKED_ROWS = 16


@dataclass(frozen=True, eq=False)
class Estimator(FeatureRegressor):
    """inputs, outputs: a few rows and its forecasts of them, by which the fitted estimator is recognised."""

    inputs: Any
    outputs: Any
    fitted: Any = field(default=None, compare=False)

    @classmethod
    def of(cls, estimator: Any, fold: FoldData) -> Self:
        """Fits a copy, on the standardised features and the return a bar, in volatilities."""
        from sklearn.base import clone

        fitted, (inputs, returns) = clone(estimator, safe=False), fold.examples(fold.intervals[:1])
        fitted.fit(inputs.astype(np.float64), returns)
        checked = inputs[:: len(inputs) // _CHECKED_ROWS + 1].astype(np.float64)
        own = cls(*fold.scaler, checked, None, fitted)
        return replace(own, outputs=own.forward(checked))

    def given(self, fitted: Any) -> Self:
        """A stored one, with the fitted estimator that the user has kept."""
        if fitted is None:
            raise SettingsError(
                "This run's model is your own estimator, which its folder lacks. From Python, pass the "
                "fitted one as model=: `train` gave it as the result's `model`."
            )
        own = replace(self, fitted=fitted)
        try:
            same = np.allclose(own.forward(self.inputs), self.outputs, rtol=1e-6, atol=1e-12, equal_nan=True)
        except (
            AttributeError,
            ValueError,
        ):  # as scikit-learn says that one is not fitted, or to other features
            same = False
        if not same:
            raise SettingsError("model is not the estimator that this run fitted. Pass its result's `model`.")
        return own

    def forward(self, inputs: Any) -> Any:
        if not len(inputs):
            return np.zeros((0, 1))
        outputs = np.asarray(self.fitted.predict(inputs), np.float64)
        if outputs.size != len(inputs):
            raise SettingsError(
                f"model.predict must give a number for each row, and gave the shape {outputs.shape}."
            )
        return outputs.reshape(-1, 1)
