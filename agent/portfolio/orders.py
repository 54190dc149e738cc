"""The order rule: from target weights and what is held, to the orders that are worth sending."""

import math
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Mask
from agent.jit import jit
from agent.portfolio.constraints import Constraints
from agent.portfolio.limits import ROUNDING


class OrderRule(NamedTuple):
    """The first three are in full positions.

    min_order: the smallest order, for a weight that has changed. rebalance_band: that for one that has not.
    drift_limit: a position that has grown past it is cut back. max_leverage: the most gross exposure.
    """

    min_order: float
    rebalance_band: float
    drift_limit: float
    max_leverage: float

    @classmethod
    def of(cls, constraints: Constraints) -> "OrderRule":
        """Only a large change in volatility resizes a position that the forecast has left alone."""
        band = max(constraints.rebalance_band, constraints.min_order)
        return cls(
            min_order=float(constraints.min_order),
            rebalance_band=float(band) if constraints.target_volatility else math.inf,
            drift_limit=float(constraints.drift_limit),
            max_leverage=float(constraints.max_leverage),
        )


@jit
def place_orders(
    rule: OrderRule,
    wanted: Floats,
    changed: Mask,
    full: Floats,
    lot: Floats,
    open_: Mask,
    held: Floats,
    target: Floats,
) -> None:
    """Set `target`, which comes in as the orders that still stand, or else as `held`. All are by instrument.

    lot: one lot's value over equity; 0 without lots. open_: the instrument takes an order now.
    """
    gross, fixed, asked = 0.0, 0.0, np.zeros(len(held))
    for k in range(len(held)):
        if not open_[k]:
            fixed += abs(target[k])
            continue
        drifted = abs(held[k]) > rule.drift_limit * full[k]
        # A position may drift past a full one, but no order takes it there.
        most = full[k] if drifted or held[k] * wanted[k] <= 0 else max(full[k], abs(held[k]))
        weight = np.sign(wanted[k]) * min(abs(wanted[k]), most)
        band = rule.min_order if changed[k] or target[k] != held[k] else rule.rebalance_band
        whole = in_lots(weight, lot[k], most, held[k])
        due = drifted or abs(whole - held[k]) >= band * full[k] or (whole == 0 and band < np.inf)
        target[k], asked[k] = (whole, weight) if due else (held[k], held[k])
        gross += abs(target[k])

    if gross + fixed > rule.max_leverage * (1 + ROUNDING):  # all that can be ordered now shrinks together
        total = 0.0
        for weight in asked:
            total += abs(weight)
        kept = min(max(rule.max_leverage - fixed, 0.0) / max(total, ROUNDING), 1.0)
        for k in range(len(held)):
            if open_[k]:
                target[k] = in_lots(asked[k] * kept, lot[k], abs(asked[k] * kept), held[k])


@jit
def in_lots(wanted: float, lot: float, most: float, held: float) -> float:
    """The nearest whole number of lots that is no more than `most`. A `lot` of 0 leaves it as it is."""
    if not lot > 0:
        return wanted
    whole = np.sign(wanted) * min(np.floor(abs(wanted) / lot + 0.5), np.floor(most / lot + ROUNDING)) * lot
    return held if abs(whole - held) < ROUNDING * lot and whole != 0 else whole
