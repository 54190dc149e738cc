"""The one interface of every model: fitted on a fold's data, it gives a forecast for any window."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from agent.dataset.bars import Floats, Mask
from agent.dataset.window import Window
from agent.features.compute import Features


class Calibration(NamedTuple):
    """What bars before a window said of a forecast, which is scaled to a root mean square of 1 on them.

    The expected return a bar, in the instrument's volatility, is `size * confidence` times the forecast.
    size: the slope that was measured, above 0. confidence: from 0 to 1, by the weight of its evidence.
    decay: 1 less the forecast's autocorrelation over a bar.
    shrinkage: of the risk model's correlations toward 0, from 0 to 1.
    cost_multiple: the optimiser counts trading costs so many times over.
    """

    size: float
    confidence: float
    decay: float
    shrinkage: float = 0.45
    cost_multiple: float = 1.0


@dataclass(frozen=True, eq=False)
class Forecast:
    """What a model asks of the portfolio over a window. Arrays are [times, instruments].

    position: from -1 to 1, in full positions. changed: where that is a new decision, and not only drift.
    conviction: from 0 to 1. holding: where the model chose Hold. flags: for `Holdings.flags`.
    members: an ensemble's own forecasts, by seed. share: a member's share of the capital.
    calibration: with one, `position` is a forecast of the return, in its own root mean square, and the
    optimiser chooses the weights. as_weights: `position` is each instrument's exposure, as it stands.
    value: the forecast before calibration, NaN where not tradable. A model that gives positions has none.
    """

    position: Floats
    changed: Mask
    conviction: Any = 0.0
    holding: Any = False
    flags: Any = 0
    members: Mapping[int, "Forecast"] = field(default_factory=dict)
    share: float = 1.0
    calibration: Calibration | None = None
    as_weights: bool = False
    value: Floats | None = None

    @classmethod
    def of(cls, position: Floats, before: Floats | None = None) -> "Forecast":
        """One that changes only when its position does. before: each instrument's, until the window."""
        first = np.zeros(position.shape[1]) if before is None else before
        return cls(position, position != np.vstack((first, position[:-1])))

    def accounts(self, netting: bool) -> Mapping[int, "Forecast"]:
        """By seed, the forecasts that each pay for their own orders: this one, or else its members."""
        return self.members if self.members and not netting and not self.calibration else {0: self}

    def delayed(self, window: Window) -> "Forecast":
        """The same decisions, each one bar of its instrument later."""
        first_bars = (window.has_bar.cumsum(0) == 1).T[window.has_bar.T]

        def delayed(values: Any) -> Any:
            nothing = np.zeros(window.shape[1], values.dtype)
            return window.carried(np.roll(values.T[window.has_bar.T], 1) * ~first_bars, nothing)

        members = {seed: member.delayed(window) for seed, member in self.members.items()}
        changed = delayed(self.changed) & window.has_bar
        return Forecast(
            delayed(self.position),
            changed,
            members=members,
            share=self.share,
            calibration=self.calibration,
            as_weights=self.as_weights,
        )

    def alone(self) -> "Forecast":
        """A member, with all of the capital."""
        return replace(self, share=1.0)


class Model(Protocol):
    """A fitted model. Its `fit` takes a `FoldData`."""

    def initial_state(self, instruments: int) -> Any:
        """The state before the first bar."""

    def forecast(self, window: Window, features: Features, state: Any = None) -> tuple[Forecast, Any]:
        """The forecast over a window, and the state after it. Nothing may depend on a later bar.

        state: as it was after the bars before the window; None starts from flat. It is a named tuple of
        arrays whose last axis is the instrument, and is left as it is: see `dataset.state.resumed`.
        """
