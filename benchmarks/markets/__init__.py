"""Synthetic markets: some with a planted signal and a known best policy, some with nothing to find."""

from benchmarks.markets.grid import GRID, Cell, slow_market
from benchmarks.markets.named import NULL_KINDS, PLANTED, column_market, null_market, planted
from benchmarks.markets.universes import (
    NULL_UNIVERSES,
    PLANTED_UNIVERSES,
    PlantedUniverse,
    null_universe,
    planted_universe,
)

__all__ = [
    "GRID",
    "NULL_KINDS",
    "NULL_UNIVERSES",
    "PLANTED",
    "PLANTED_UNIVERSES",
    "Cell",
    "PlantedUniverse",
    "column_market",
    "null_market",
    "null_universe",
    "planted",
    "planted_universe",
    "slow_market",
]
