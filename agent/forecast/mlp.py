"""A network with one hidden layer on the agent's features, fitted by scikit-learn to the squared error."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from agent.forecast.fold_data import FoldData
from agent.forecast.regressor import FeatureRegressor

HIDDEN, BATCH, RATE, PASSES = 32, 1024, 0.004, 5
MOST_ROWS, LEAST_STEPS = 200_000, 50  # in one pass
PENALTY = 600.0  # on the squared weights, against the sum of the squared errors of independent rows


@dataclass(frozen=True, eq=False)
class Mlp(FeatureRegressor):
    w1: Any
    b1: Any
    w2: Any
    b2: Any

    @classmethod
    def fit(cls, fold: FoldData) -> Self:
        from sklearn.neural_network import MLPRegressor

        interval = fold.intervals[0]
        inputs, returns = fold.examples(interval, MOST_ROWS)
        # A feature whose luck the instruments share comes in smaller, and so needs a larger, dearer weight.
        inputs /= fold.dependence.astype(np.float32)
        batch, targets = (
            min(BATCH, len(inputs) // LEAST_STEPS + 1),
            (returns * interval**0.5).astype(np.float32),
        )
        alpha = PENALTY * batch / (len(inputs) * max(len(fold.fillable), 1)) ** 0.5 / 10
        network = MLPRegressor(
            hidden_layer_sizes=(HIDDEN,),
            alpha=alpha,
            batch_size=batch,
            learning_rate_init=RATE,
            random_state=fold.seed % 2**32,
        )
        for _ in range(PASSES):
            network.partial_fit(inputs, targets)
        (w1, w2), (b1, b2) = network.coefs_, network.intercepts_
        return cls(*fold.scaler, w1 / fold.dependence[:, None], b1, w2 / interval**0.5, b2 / interval**0.5)

    def forward(self, inputs: Any) -> Any:
        return (inputs @ self.w1 + self.b1).clip(min=0) @ self.w2 + self.b2
