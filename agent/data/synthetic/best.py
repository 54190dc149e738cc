"""The best policy on a planted market.

It knows the true model and sees only past bars. It holds a full position on the side of the expected
move, and changes side only once that expectation has crossed a no-trade band. It aims at the highest
expected return within an exposure of 1; a policy that sizes down on weak signals can pass its Sharpe ratio.
"""

from dataclasses import dataclass

import numpy as np

from agent.data.bars import Bars, Floats

BANDS = np.linspace(0, 1.5, 16)  # in units of the cost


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

    return float(max(cost * BANDS, key=expected))
