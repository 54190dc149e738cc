"""What the same decisions would have earned on worse terms."""

import math

import numpy as np
from scipy.optimize import brentq

from agent.constants import BASIS_POINT
from agent.ledger.curve import Curve

_NEAR_RUIN = 1e-12  # of equity


def break_even_bps(curve: Curve) -> float:
    """The cost, for each unit of value traded, at which the account earns no more than cash.

    Negative if only a rebate would do; NaN if it never traded, or was ruined.
    """
    traded, net = curve.turnover[:-1], curve.excess
    if not (traded > 0).any() or curve.ruined.any() or (net <= -1).any():
        return math.nan
    paid = float(curve.cost.sum() / traded.sum())
    untouched = np.log1p(net[traded == 0]).sum()
    traded, kept = traded[traded > 0], 1 + net[traded > 0]

    def growth(extra_cost: float) -> float:
        return float(untouched + np.log(kept - extra_cost * traded).sum())

    highest = float((kept / traded).min()) * (1 - _NEAR_RUIN)  # any more, and one order costs everything
    if growth(highest) >= 0:
        return (paid + highest) / BASIS_POINT
    lowest = -BASIS_POINT
    while growth(lowest) < 0:
        lowest *= 16
    return (paid + brentq(growth, lowest, highest, xtol=1e-14)) / BASIS_POINT
