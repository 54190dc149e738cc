"""The record of one account over one window of bars."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Bits of `Track.flags`.
STOPPED = 1  # a stop closed the position between this close and the next
COOLING = 2  # a cooldown forced Hold
KELLY_BOUND = 4  # a position was wanted, under a cap below max_exposure
WARMING_UP = 8  # that cap came from the Kelly warm-up
RUINED = 16  # equity is 0 from the next close on
WAITED = 32  # the order could not fill


@dataclass(frozen=True, eq=False)
class Track:
    """A row a bar. Row t holds the decision at close t and what it earned by close t + 1.

    exposure: position over equity at close t, before the order. target: the same, as ordered;
    on Hold it equals `exposure`, unless the drift limit cut it.
    net: the return on equity after costs; -1 at ruin, 0 after it, and 0 in the last row.
    closing: where the order ended a trade, that trade's part of `net` (its gap, income and exit cost).
    turnover: the value traded over equity, stops included; times the step's cost rate, it is the cost paid.
    """

    exposure: NDArray[np.float64]
    target: NDArray[np.float64]
    net: NDArray[np.float64]
    closing: NDArray[np.float64]
    turnover: NDArray[np.float64]
    conviction: NDArray[np.float64]
    direction: NDArray[np.int8]
    flags: NDArray[np.int8]

    def __len__(self) -> int:
        return len(self.net)

    @property
    def equity(self) -> NDArray[np.float64]:
        """Equity at each close, from 1."""
        return np.concatenate(([1.0], np.cumprod(1 + self.net[:-1])))
