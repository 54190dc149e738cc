"""The problem of one decision, as data. Its weights maximise, within the limits,

forecast . w  -  aversion / 2 * (|loadings w - benchmark|^2 + variance . w^2)
              -  cost . |w - held|  -  impact . |w - held|^1.5  -  long_carry . w+  -  short_carry . w-
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Floats, Ints

Records = NDArray[Any]

# One instrument. `variance` is its specific variance, above 0. `low == high` fixes its weight. Neutrality is
# of `risk` times the weights, where `risk` is at most 1. The solver writes `weight` and the fields after it.
ASSET = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("forecast", "variance", "held", "cost", "impact", "long_carry", "short_carry"),
            *("low", "high", "risk"),
            *("weight", "slope", "curvature", "opening", "long_price", "short_price"),
        )
    ]
)
# A limit on a sum of weights. `dual` is kept from one decision to the next, as a warm start. The solver
# writes the sum's `value`, the `status`, and the `penalty` for each unit by which the limit is passed.
LIMIT = np.dtype(
    [*((name, np.float64) for name in ("low", "high", "dual", "value", "penalty")), ("status", "i8")]
)
# The rows of a table of limits. Those of group `g` are `GROUP + 2 * g` and `NEUTRAL + 2 * g`.
NET, GROSS, GROUP, NEUTRAL = range(4)
SLACK, BINDING, BROKEN = range(3)


class Problem(NamedTuple):
    """assets: `ASSET` records, in the order of their groups. starts: where each group starts, and the end.

    loadings: [factors, assets], in returns. benchmark: its loadings. limits: `LIMIT` records.
    duals: the factors', which the solver starts from and updates.
    """

    assets: Records
    starts: Ints
    loadings: Floats
    benchmark: Floats
    limits: Records
    duals: Floats


def no_limits(groups: int) -> Records:
    """A table of limits for so many groups, in which none applies."""
    limits = np.zeros(GROUP + 2 * groups, LIMIT)
    limits["low"], limits["high"] = -np.inf, np.inf
    return limits
