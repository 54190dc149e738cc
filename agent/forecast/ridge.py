"""A ridge regression on the agent's features, with a member for each seed's interval and regulariser."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from agent.forecast.fold_data import FoldData, blocks
from agent.forecast.regressor import FeatureRegressor

PENALTY = 1000.0  # bars that show nothing, for each instrument and each bar of the interval
# The most that count, for residual returns. With hundreds, the fit could not tell similar features apart.
RESIDUAL_INSTRUMENTS = 20


@dataclass(frozen=True, eq=False)
class Ridge(FeatureRegressor):
    """weights: [features, members]. intercept: [members]."""

    weights: Any
    intercept: Any

    @classmethod
    def fit(cls, fold: FoldData) -> Self:
        places, size = fold.fillable, len(fold.scaler.mean) + 1
        targets = np.array([fold.returns.over(interval)[places] for interval in fold.intervals], np.float32).T
        gram, cross = np.zeros((size, size)), np.zeros((size, len(fold.intervals)))
        for block in blocks(len(places)):
            inputs = np.ones((len(places[block]), size), np.float32)
            inputs[:, :-1] = fold.scaler(fold.features.values[fold.returns.rows[places[block]]])
            gram += inputs.T @ inputs
            cross += inputs.T @ targets[block]
        # Pooling does not shrink the intercept further: a rise that all instruments share is worth holding.
        instruments = len(places) / max(len(np.unique(fold.market.time[fold.returns.rows[places]])), 1)
        instruments = min(instruments, RESIDUAL_INSTRUMENTS) if fold.residual else instruments
        pulls = np.diag(np.append(max(instruments, 1) * fold.dependence**2, 1))
        penalties = [
            PENALTY * k * factor * pulls for k, factor in zip(fold.intervals, fold.penalties, strict=True)
        ]
        solved = np.linalg.solve(gram + penalties, cross.T[..., None])[..., 0].T
        return cls(*fold.scaler, np.ascontiguousarray(solved[:-1]), solved[-1].copy())

    def forward(self, inputs: Any) -> Any:
        return inputs @ self.weights + self.intercept
