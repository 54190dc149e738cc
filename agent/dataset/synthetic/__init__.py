"""Synthetic markets: some with a planted signal and a known best policy, some with nothing to find."""

from agent.dataset.synthetic.best import Planted
from agent.dataset.synthetic.grid import GRID, Cell, slow_market
from agent.dataset.synthetic.markets import (
    NULL_KINDS,
    PLANTED,
    column_market,
    demo_market,
    null_market,
    planted,
)
from agent.dataset.synthetic.universes import (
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
    "Planted",
    "PlantedUniverse",
    "column_market",
    "demo_market",
    "null_market",
    "null_universe",
    "planted",
    "planted_universe",
    "slow_market",
]
