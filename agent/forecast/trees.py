"""LightGBM's gradient-boosted trees on the agent's features. It needs the `trees` extra."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from agent.errors import SettingsError
from agent.forecast.fold_data import FoldData
from agent.forecast.regressor import FeatureRegressor
from agent.io.extras import install_command

MOST_ROWS = 2_000_000
ROWS_A_ROUND, LEAST_ROUNDS, MOST_ROUNDS = 1500, 40, 300
LEAF_SHARE, LEAST_LEAF = 0.001, 100  # of the rows; and in independent rows
PARAMETERS = {
    "objective": "regression",
    "learning_rate": 0.05,
    "num_leaves": 31,
    "feature_fraction": 0.4,
    "lambda_l2": 500,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def lightgbm() -> Any:
    try:
        import lightgbm
    except ModuleNotFoundError:
        raise SettingsError(f"model.kind=trees needs LightGBM: {install_command('trees')}") from None
    return lightgbm


@dataclass(frozen=True, eq=False)
class Trees(FeatureRegressor):
    """text: the bytes of LightGBM's own text format."""

    text: Any

    @classmethod
    def fit(cls, fold: FoldData) -> Self:
        """One model serves all of the seeds' intervals. The longer ones make it cheaper to trade."""
        library, interval = lightgbm(), fold.intervals[0]
        inputs, returns = fold.examples(sorted(set(fold.intervals)), MOST_ROWS)
        leaf = round(max(LEAF_SHARE * len(inputs), LEAST_LEAF * interval))
        parameters = PARAMETERS | {
            "min_data_in_leaf": leaf,
            "seed": fold.seed % 2**31,
            "feature_pre_filter": False,
        }
        rounds = min(max(len(inputs) // ROWS_A_ROUND, LEAST_ROUNDS), MOST_ROUNDS)
        booster = library.train(parameters, library.Dataset(inputs, returns), rounds)
        return cls(*fold.scaler, np.frombuffer(booster.model_to_string().encode(), np.uint8))

    def forward(self, inputs: Any) -> Any:
        return self.booster.predict(inputs)[:, None] if len(inputs) else np.zeros((0, 1))

    @cached_property
    def booster(self) -> Any:
        return lightgbm().Booster(model_str=self.text.tobytes().decode())
