"""Synthetic markets: some with a planted signal and a known best policy, some with nothing to find."""

from benchmarks.markets.cross_sections import CROSS_SECTIONS, planted_cross_section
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
    "CROSS_SECTIONS",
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
    "planted_cross_section",
    "planted_universe",
    "slow_market",
]
