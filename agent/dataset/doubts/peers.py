"""What the other instruments of a universe say about one instrument's bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from agent.dataset.bars import Bars, Floats, Ints, Mask

UNUSUAL = 6.0  # median moves: about 4 standard deviations
MANY, MANY_SHARE = 3, 0.2  # of the instruments with a bar at that time. Of two, it takes both
LARGER = 4.0  # times the shared move: so far an instrument may go beyond it
CRASH = 0.1  # after a shared log move of this size, any price may be real: the order book was empty
NEW_UNITS = np.log(8)  # real coins have risen to 5.5 times their price in a day


@dataclass(frozen=True, eq=False)
class SharedMoves:
    """The crashes and surges that many of `instruments` made on one bar. Those are real, however large.

    A step of `NEW_UNITS` does not count, since a whole feed can change its units at once.
    """

    instruments: Sequence[Bars] = ()

    def explain(self, time: Ints, moves: Floats) -> Mask:
        """Whether each of these log moves, at its timestamp, was part of a shared one."""
        if len(self.instruments) < 2 or not len(time):
            return np.zeros(len(time), bool)
        falls, rises = (sizes.reindex(time, fill_value=0.0).to_numpy() for sizes in self._sizes)
        shared = np.where(moves < 0, falls, rises)
        return shared >= np.minimum(np.abs(moves) / LARGER, CRASH)

    @cached_property
    def _sizes(self) -> tuple[pd.Series, ...]:
        """By timestamp: the fall, and the rise, that many instruments reached from their last close."""
        instruments = [bars.adjusted() for bars in self.instruments if len(bars) > 1]
        listed = pd.Series(np.concatenate([bars.time[1:] for bars in instruments])).value_counts()
        needed = np.maximum(np.ceil(MANY_SHARE * listed), listed.clip(2, MANY))
        unusual = [_unusual_moves(bars) for bars in instruments]
        time, moves = (np.concatenate(column) for column in zip(*unusual, strict=True))
        found = []
        for side in (-1, 1):
            sizes = pd.Series(side * moves, time)[side * moves > 0].sort_values(ascending=False)
            place = sizes.groupby(level=0).cumcount().to_numpy() + 1
            found.append(sizes[place == needed[sizes.index].to_numpy()])
        return tuple(found)


def _unusual_moves(bars: Bars) -> tuple[Ints, Floats]:
    """The timestamps and the log sizes of its unusual moves from a close to the next low or high."""
    last = bars.close[:-1]
    bound = np.exp(min(UNUSUAL * median_move(np.log(bars.close[1:] / last)), NEW_UNITS))
    falls, rises = np.flatnonzero(bars.low[1:] * bound < last), np.flatnonzero(bars.high[1:] > bound * last)
    rows = np.append(falls, rises)
    moves = np.log(np.append(bars.low[falls + 1], bars.high[rises + 1]) / last[rows])
    return bars.time[rows + 1][np.abs(moves) < NEW_UNITS], moves[np.abs(moves) < NEW_UNITS]


def median_move(moves: Floats) -> float:
    """The median size of the moves that are not 0; infinite if there is none."""
    sizes = np.sort(np.abs(moves))
    sizes = sizes[sizes.searchsorted(0.0, "right") :]
    return middle(sizes) if len(sizes) else np.inf


def middle(ordered: Floats) -> float:
    """The median of sorted values. On a few thousand, sorting is several times as quick as `np.median`."""
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
