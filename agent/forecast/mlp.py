"""A network with one hidden layer on the agent's features, fitted by scikit-learn to the squared error."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from agent.forecast.fold_data import FoldData
from agent.forecast.regressor import FeatureRegressor

HIDDEN, BATCH, RATE, PASSES, PARTS = 32, 1024, 0.01, 5, 8
MOST_ROWS, LEAST_STEPS = 200_000, 50  # in one pass
PENALTY = 300.0  # on the squared weights, against the sum of the squared errors of independent rows


@dataclass(frozen=True, eq=False)
class Mlp(FeatureRegressor):
    w1: Any
    b1: Any
    w2: Any
    b2: Any

    @classmethod
    def fit(cls, fold: FoldData) -> Self:
        from sklearn.neural_network import MLPRegressor

        interval, random = fold.intervals[0], np.random.default_rng(fold.seed)
        inputs, returns = fold.examples([interval], MOST_ROWS)
        # A feature whose luck the instruments share comes in smaller, and so needs a larger, dearer weight.
        inputs /= fold.dependence.astype(np.float32)
        batch, targets = (
            min(BATCH, len(inputs) // LEAST_STEPS + 1),
            (returns * interval**0.5).astype(np.float32),
        )
        alpha = PENALTY * batch / (len(inputs) * max(len(fold.fillable), 1)) ** 0.5
        network = MLPRegressor(
            hidden_layer_sizes=(HIDDEN,),
            alpha=alpha,
            batch_size=batch,
            learning_rate_init=RATE,
            random_state=fold.seed % 2**32,
            shuffle=False,
        )
        seen = []
        for _ in range(PASSES):
            order = random.permutation(len(inputs))
            for part in np.array_split(order, PARTS):
                network.partial_fit(inputs[part], targets[part])
                seen.append([array.copy() for array in (*network.coefs_, *network.intercepts_)])
        # The mean of the later weights has less of the noise of single batches.
        w1, w2, b1, b2 = (np.mean(arrays, 0) for arrays in zip(*seen[len(seen) // 2 :], strict=True))
        return cls(*fold.scaler, w1 / fold.dependence[:, None], b1, w2 / interval**0.5, b2 / interval**0.5)

    def forward(self, inputs: Any) -> Any:
        return (inputs @ self.w1 + self.b1).clip(min=0) @ self.w2 + self.b2
