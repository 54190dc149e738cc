"""Slow markets, from quick and cheap to slow and dear: unit noise plus a hidden AR(1) drift."""

import math
from functools import partial
from typing import NamedTuple

from agent.dataset.synthetic import BAND_BARS, Planted, generator, plant
from benchmarks.markets.signals import slow_drift

BAND_LIVES = 200  # half-lives, so that a slow drift's band too is chosen on many swings


class Cell(NamedTuple):
    """half_life, spread: the drift's, in bars and in standard deviations of the noise, as the cost is."""

    half_life: float
    cost: float
    spread: float
    bars: int
    daily: bool = False

    @classmethod
    def of_persistence(cls, persistence: float, cost: float, spread: float, bars: int) -> "Cell":
        return cls(math.log(0.5) / math.log(persistence), cost, spread, bars, bars < 10_000)

    @property
    def persistence(self) -> float:
        return 0.5 ** (1 / self.half_life)


# Each is as long as gives its best policy a t of about 10 on the last 40% of the bars. At a half-life of 2,
# a cost of 1 leaves nothing: even a spread of 0.35 gives a Sharpe ratio under 0.001 a bar.
SIZED = (
    Cell(2, 0.01, 0.3, 80_000),
    Cell(2, 0.1, 0.35, 100_000),
    Cell(2, 0.4, 0.4, 340_000),
    Cell(10, 0.01, 0.2, 65_000),
    Cell(10, 0.1, 0.2, 85_000),
    Cell(10, 0.4, 0.25, 65_000),
    Cell(10, 1.0, 0.25, 160_000),
    Cell(50, 0.01, 0.13, 85_000),
    Cell(50, 0.1, 0.08, 450_000),
    Cell(50, 0.4, 0.13, 120_000),
    Cell(50, 1.0, 0.13, 170_000),
    Cell(200, 0.01, 0.065, 320_000),
    Cell(200, 0.1, 0.09, 130_000),
    Cell(200, 0.4, 0.09, 140_000),
    Cell(200, 1.0, 0.065, 480_000),
    Cell(1000, 0.01, 0.045, 460_000),
    Cell(1000, 0.4, 0.045, 500_000),
    Cell(1000, 1.0, 0.05, 420_000),
    Cell(10, 0.02, 0.35, 10_000, daily=True),
    Cell(20, 0.05, 0.4, 5_000, daily=True),
    Cell(50, 0.1, 0.28, 10_000, daily=True),
)
# These have round lengths instead, and a t of 3 to 17.
ROUND = (
    Cell.of_persistence(0.98, 0.05, 0.15, 200_000),
    Cell.of_persistence(0.5, 0.01, 0.25, 200_000),
    Cell.of_persistence(0.98, 0.4, 0.15, 200_000),
    Cell.of_persistence(0.998, 0.4, 0.05, 400_000),
    Cell.of_persistence(0.999, 1.0, 0.035, 800_000),
    Cell.of_persistence(0.99, 0.1, 0.11, 40_000),
    Cell.of_persistence(0.97, 0.02, 0.16, 8_000),
)
GRID = (*SIZED, *ROUND)


def slow_market(cell: Cell, seed: int) -> Planted:
    """Its best policy is the Kalman filter's forecast, with the best no-trade band."""
    simulate = partial(slow_drift, persistence=cell.persistence, spread=cell.spread)
    rng = generator(f"slow {cell.half_life:.0f} {cell.cost:g} {cell.spread:g}", seed)
    band_bars = max(BAND_BARS, round(BAND_LIVES * cell.half_life))
    return plant(simulate, cell.bars, cell.cost, rng, band_bars, cell.daily)
