"""The best policy on a planted market.

It knows the true model and sees only past bars. It holds a full position on the side of the expected
move, and changes side only once that expectation has crossed a no-trade band. It aims at the highest
expected return within an exposure of 1; a policy that sizes down on weak signals can pass its Sharpe ratio.
"""

from dataclasses import dataclass

import numpy as np

from agent.constants import BASIS_POINT
from agent.dataset.bars import Bars, Floats

BANDS = 31  # tried, from 0 to the nearer of these two:
WIDEST_IN_COSTS, WIDEST_IN_FORECASTS = 1.5, 3.0  # the second is in deviations of the forecast


@dataclass(frozen=True, eq=False)
class Planted:
    """A market, its own costs as ISV settings, and the best policy's target exposure at each close."""

    bars: Bars
    settings: dict[str, float]
    best_targets: Floats


def banded(forecast: Floats, band: float) -> Floats:
    """The side of the latest forecast outside the band; 0 until there is one."""
    side = np.where(np.abs(forecast) > band, np.sign(forecast), 0.0)
    return side[np.maximum.accumulate(np.arange(len(side)) * (side != 0))]


def best_band(forecast: Floats, cost: float) -> float:
    """The band with the highest expected return after costs. All three are in deviations."""

    def expected(band: float) -> float:
        targets = banded(forecast, band)
        return float((targets * forecast).sum() - cost * np.abs(np.diff(targets)).sum())

    widest = min(WIDEST_IN_COSTS * cost, WIDEST_IN_FORECASTS * float(forecast.std()))
    return float(max(np.linspace(0, widest, BANDS), key=expected))


def cost_settings(cost: float) -> dict[str, float]:
    """The ISV's settings for a cost, as a share of the value traded."""
    return {"fee_bps": round(cost / BASIS_POINT, 4), "slippage_bps": 0.0}
