"""The instruments of a study on one calendar. One instrument is a universe of one."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, Bars, Ints, iso_timestamps
from agent.dataset.leaks import Leak


def finest(bars: Bars) -> float:
    """Its bar size in seconds. Nights and missing bars only lengthen the spacing: hence the quartile."""
    return float(np.quantile(np.diff(bars.time), 0.25, method="lower")) / NS_PER_SECOND


def bar_numbers(calendar: Ints, timestamps: Iterable[Ints], bar_ns: int) -> Ints:
    """For each time of the calendar, the number of its bar, from 0. timestamps: each instrument's.

    Closes that are hours apart share their news, so they make one bar. An instrument's next bar, at the very
    next time, starts another: months and sessions are uneven.
    """
    starts = np.diff(calendar // bar_ns) > 0
    for own in () if starts.all() else timestamps:
        indexes = np.searchsorted(calendar, own)
        starts[indexes[:-1][np.diff(indexes) == 1]] = True
    return np.append(0, np.cumsum(starts))


@dataclass(frozen=True, eq=False)
class Universe:
    """instruments: in the order of their symbols. Its length is that of the calendar.

    leaks: those of any bars that have been searched already, which is slow.
    """

    instruments: tuple[Bars, ...]
    leaks: Mapping[Bars, list[Leak]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def time(self) -> Ints:
        """The calendar: every timestamp at which some instrument has a bar."""
        if len(self.instruments) == 1:
            return self.instruments[0].time
        return np.unique(np.concatenate([bars.time for bars in self.instruments]))

    @property
    def several(self) -> bool:
        return len(self.instruments) > 1

    @property
    def symbols(self) -> list[str]:
        return [bars.symbol for bars in self.instruments]

    @property
    def utc(self) -> bool:
        return self.instruments[0].utc

    @property
    def bars(self) -> int:
        """Of all the instruments together."""
        return sum(map(len, self.instruments))

    @cached_property
    def bar_seconds(self) -> float:
        """That of the median instrument. Thin ones do not make the bars of a liquid one seem too short."""
        spaced = (bars for bars in self.instruments if len(bars) > 1)
        sizes = sorted(finest(bars) if self.several else bars.bar_seconds for bars in spaced)
        return sizes[len(sizes) // 2] if sizes else 0.0

    def timestamp(self, index: int) -> str:
        """One timestamp of the calendar, in ISO 8601."""
        return str(iso_timestamps(self.time[[index]], self.utc)[0])

    def head(self, count: int) -> "Universe":
        """The first `count` times of the calendar, at least 1, without the instruments that list later."""
        last = self.time[count - 1]
        cut = (bars[: int(np.searchsorted(bars.time, last, side="right"))] for bars in self.instruments)
        return Universe(tuple(bars for bars in cut if len(bars)))

    def fingerprint(self) -> str:
        """A SHA-256 of every value and, if there are several, of their symbols."""
        if not self.several:
            return self.instruments[0].fingerprint()
        parts = (f"{bars.symbol}\0{bars.fingerprint()}" for bars in self.instruments)
        return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
