"""What the same decisions would have earned on worse terms."""

import math

import numpy as np
from scipy.optimize import brentq

from agent.constants import BASIS_POINT
from agent.dataset.bars import Floats
from agent.ledger.curve import Curve

_NEAR_RUIN = 1e-12  # of equity


def break_even_bps(curve: Curve) -> float:
    """The cost, for each unit of value traded, at which it earns no more than cash, or its benchmark.

    Negative if only a rebate would do; NaN if it never traded, or was ruined.
    """
    traded = curve.turnover[:-1]
    return (break_even(curve, traded) + float(curve.cost.sum() / (traded.sum() or math.nan))) / BASIS_POINT


def break_even(curve: Curve, charged: Floats) -> float:
    """The extra rate, on each return's `charged` share of equity, that leaves it no gain."""
    net = curve.relative
    if not (charged > 0).any() or curve.ruined.any() or (net <= -1).any():
        return math.nan
    untouched = np.log1p(net[charged == 0]).sum()
    charged, kept = charged[charged > 0], 1 + net[charged > 0]

    def growth(rate: float) -> float:
        return float(untouched + np.log(kept - rate * charged).sum())

    highest = float((kept / charged).min()) * (1 - _NEAR_RUIN)  # any more, and one charge takes everything
    if growth(highest) >= 0:
        return highest
    lowest = -BASIS_POINT
    while growth(lowest) < 0:
        lowest *= 16
    return float(brentq(growth, lowest, highest, xtol=1e-14))
