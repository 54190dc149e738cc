"""Any regressors, with their calibration, as a `Model`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.dataset.dataset import Dataset
from agent.dataset.state import resumed
from agent.dataset.window import Window
from agent.features.compute import Features
from agent.forecast.calibration import Blend
from agent.forecast.model import Forecast
from agent.forecast.regressor import Regressor

FULL_CONVICTION = 1.5  # root mean squares of a forecast


class LastForecasts(NamedTuple):
    """[members, instruments]: each regressor's members at the latest bar, as they forecast."""

    members: Floats


@dataclass(frozen=True, eq=False)
class CalibratedModel:
    """regressors: by kind. blend: of all their members. seeds: the agent's seeds, each traded alone."""

    regressors: Mapping[str, Regressor]
    blend: Blend
    seeds: Mapping[int, Blend]

    def initial_state(self, instruments: int) -> LastForecasts:
        return LastForecasts(np.full((len(self.blend.weights), instruments), np.nan))

    def forecast(
        self, window: Window, features: Features, state: LastForecasts | None = None
    ) -> tuple[Forecast, LastForecasts]:
        return self.blended(
            window, predictions(self.regressors, window.dataset, features, window.own_rows), state
        )

    def blended(
        self, window: Window, members: Floats, state: LastForecasts | None = None
    ) -> tuple[Forecast, LastForecasts]:
        """The same, where `predictions` has been called already."""
        before = resumed(state, window.shape[1], partial(self.initial_state, window.shape[1]))
        members = np.concatenate((members, before.members.T))

        def forecast(blend: Blend) -> Forecast:
            score = blend.score(members)[window.latest_own]
            conviction = np.minimum(np.abs(score) * (blend.calibration.confidence / FULL_CONVICTION), 1)
            return Forecast(
                score, window.has_bar, conviction * window.tradable, calibration=blend.calibration
            )

        seeds = {seed: forecast(blend) for seed, blend in self.seeds.items()}
        value = np.where(window.tradable, self.blend.mean(members)[window.latest_own], np.nan)
        own = replace(forecast(self.blend), members=seeds, value=value)
        return own, LastForecasts(np.ascontiguousarray(members[window.latest_own[-1]].T))

    def seed_shares(self) -> dict[int, float]:
        """Each of the agent's seeds' share of the blend. Its members come first."""
        return {seed: float(self.blend.shares[seed]) for seed in self.seeds}

    def describe(self) -> dict[str, Any]:
        """Its calibration, as the summary gives it."""
        blend, calibration = self.blend, self.blend.calibration
        shares = np.bincount(blend.regressor, blend.shares)
        return {
            "t": blend.combined_t,
            "slope": calibration.size * calibration.confidence,
            "confidence": calibration.confidence,
            "decay": calibration.decay,
            "shrinkage": calibration.shrinkage,
            "cost_multiple": calibration.cost_multiple,
            "weights": dict(zip(self.regressors, shares.tolist(), strict=True)),
        }


def predictions(
    regressors: Mapping[str, Regressor], dataset: Dataset, features: Features, rows: Ints
) -> Floats:
    """[rows, the members of all regressors]. It is NaN where an instrument may not be held."""
    eligible = dataset.eligible[rows]
    found = np.hstack([one.predict(dataset, features, rows[eligible]) for one in regressors.values()])
    members = np.full((len(rows), found.shape[1]), np.nan)
    members[eligible] = np.where(np.isfinite(found), found, np.nan)
    return members
