"""What a model's own bars were like, so that a live feed can be held to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from agent.account.desk import Desk
from agent.dataset.bars import NS_PER_SECOND, Bars
from agent.dataset.cross import SETTLING

DAY = 86_400 * NS_PER_SECOND
_MOST_PHASES = 12  # with more, the stamps keep to no grid


class Stint(NamedTuple):
    """Consecutive bars: their first and last stamps, how many steps they make, and a digest of the closes."""

    first: int
    last: int
    steps: int
    close: float
    travel: float  # the sum of the absolute log returns

    @classmethod
    def of(cls, bars: Bars) -> "Stint":
        travel = float(np.abs(np.diff(np.log(bars.close))).sum())
        return cls(int(bars.time[0]), int(bars.time[-1]), len(bars) - 1, float(bars.close[-1]), travel)


class Rhythm(NamedTuple):
    """One instrument's, in nanoseconds. The defaults stand for bars of which nothing is known.

    shortest, longest: the time between two bars. phases: where stamps fall within a bar's length, or within
    the day; None if they fall anywhere. stints: its history, in more detail toward the end.
    """

    shortest: int = 0
    longest: int = 0
    phases: list[int] | None = []  # noqa: RUF012 (it is never changed)
    stints: tuple[Stint, ...] = ()

    @classmethod
    def of(cls, bars: Bars, bar_ns: int) -> "Rhythm":
        pauses, phases = np.diff(bars.time), np.unique(bars.time % min(bar_ns, DAY)).tolist()
        edges = sorted({max(len(bars) - 2**k, 0) for k in range(len(bars).bit_length() + 1)})
        stints = tuple(Stint.of(bars[first : last + 1]) for first, last in pairwise(edges))
        return cls(
            int(pauses.min()), int(pauses.max()), phases if len(phases) <= _MOST_PHASES else None, stints
        )


@dataclass(frozen=True)
class Habits:
    """rhythms: by symbol. lows, highs: each feature's extremes. All are empty where nothing is known."""

    rhythms: Mapping[str, Rhythm] = field(default_factory=dict)
    lows: list[float] = field(default_factory=list)
    highs: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, desk: Desk) -> "Habits":
        rhythms = {
            bars.symbol: Rhythm.of(bars, desk.bar_ns) for bars in desk.universe.instruments if len(bars) > 1
        }
        parts = (desk.market.features[one.rows][min(SETTLING, len(one.time) - 1) :] for one in desk.listings)
        lows, highs = zip(*((part.min(0), part.max(0)) for part in parts), strict=True)
        return cls(rhythms, np.min(lows, 0).tolist(), np.max(highs, 0).tolist())

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Habits":
        rhythms = {
            symbol: Rhythm(shortest, longest, phases, tuple(map(Stint._make, stints)))
            for symbol, (shortest, longest, phases, stints) in stored.get("rhythms", {}).items()
        }
        return cls(**{**stored, "rhythms": rhythms})
