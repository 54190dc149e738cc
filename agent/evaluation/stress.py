"""What the same decisions would have earned on worse terms."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from agent.account.costs import Costs
from agent.account.replay import replay_orders
from agent.constants import BASIS_POINT
from agent.core.track import RUINED, STOPPED, Track
from agent.data.bars import Floats

_NEAR_RUIN = 1e-12  # of equity


def break_even_bps(track: Track, costs: Costs) -> float:
    """The fee plus slippage at which the track's total return is 0.

    Negative if only a rebate would do; NaN if it never traded, or was ruined.
    """
    traded, net = track.turnover[:-1], track.net[:-1]
    if not (traded > 0).any() or (net <= -1).any():
        return math.nan
    untouched = np.log1p(net[traded == 0]).sum()
    traded, kept = traded[traded > 0], 1 + net[traded > 0]

    def growth(extra_cost: float) -> float:
        return float(untouched + np.log(kept - extra_cost * traded).sum())

    highest = float((kept / traded).min()) * (1 - _NEAR_RUIN)  # any more, and one order costs everything
    if growth(highest) >= 0:
        return (costs.rate + highest) / BASIS_POINT
    lowest = -BASIS_POINT
    while growth(lowest) < 0:
        lowest *= 16
    return (costs.rate + brentq(growth, lowest, highest, xtol=1e-14)) / BASIS_POINT


def with_extra_cost(track: Track, extra_rate: float) -> Track:
    """The same exposures, paying `extra_rate` more on all that they traded."""
    net = track.net - extra_rate * track.turnover
    flags = track.flags.copy()
    for row in np.flatnonzero(net <= -1)[:1]:
        net[row], net[row + 1 :] = -1.0, 0.0
        flags[row:] |= RUINED
    return replace(track, net=net, flags=flags)


def orders_of(track: Track) -> Floats:
    """A track's orders, NaN where it kept its position. A stop counts as an order at the next close."""
    ordered = track.target != track.exposure
    ordered[1:] |= track.flags[:-1] & (STOPPED | RUINED) != 0
    return np.where(ordered, track.target, np.nan)


def one_bar_late(track: Track, steps: Floats, isv_row: NDArray[np.float32], close: bool) -> Track:
    """Every order filled a bar later, except that, with `close`, the window still ends flat."""
    late = np.concatenate(([np.nan], orders_of(track)[:-1]))
    if close:
        late[-2:] = 0.0
    return replay_orders(steps, late, isv_row)
