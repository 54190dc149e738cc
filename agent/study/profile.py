"""A profile of a model's training data, against which the guards judge a live feed."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.dataset.panel import Panel
from agent.study.calendar import DAY, TradingCalendar

MOST_PHASES = 12  # with more, the timestamps keep to no grid


class Digest(NamedTuple):
    """A summary of consecutive bars, by which they can be recognised: `steps` + 1 from `first` to `last`."""

    first: int
    last: int
    steps: int
    close: float
    travel: float  # the sum of the absolute log returns


class InstrumentProfile(NamedTuple):
    """Times are in nanoseconds. The defaults stand for an instrument of which nothing is known.

    shortest: the least time between two of its bars. lag: the most by which the other instruments' bars have
    been ahead of its own. phases: where its timestamps fall within a bar's length, or within the day; None if
    they fall anywhere. digests: its history, in more detail toward the end.
    """

    shortest: int = 0
    lag: int = 5 * DAY
    phases: tuple[int, ...] | None = ()
    digests: tuple[Digest, ...] = ()

    @classmethod
    def of(cls, time: Ints, close: Floats, calendar: Ints, bar_ns: int) -> "InstrumentProfile":
        phases, travel = np.unique(time % min(bar_ns, DAY)).tolist(), _travel(close)
        edges = np.unique([max(len(time) - 2**k, 0) for k in range(len(time).bit_length() + 1)])
        first, last = edges[:-1], edges[1:]
        columns = time[first], time[last], last - first, close[last], travel[last] - travel[first]
        return cls(
            shortest=int(np.diff(time).min()),
            lag=int((calendar[calendar.searchsorted(time[1:]) - 1] - time[:-1]).max()),
            phases=tuple(phases) if len(phases) <= MOST_PHASES else None,
            digests=tuple(map(Digest, *(column.tolist() for column in columns))),
        )

    @property
    def bars(self) -> int:
        return sum(digest.steps for digest in self.digests) + bool(self.digests)

    def compare(self, time: Ints, close: Floats) -> tuple[list[slice], list[Digest]]:
        """The rows that are as in training, or only rescaled for a dividend; and the digests that differ."""
        same, revised, travel = [], [], _travel(close)
        usual = sum(digest.travel for digest in self.digests) / max(self.bars - 1, 1)
        covered = [one for one in self.digests if len(time) and time[0] <= one.first and one.last <= time[-1]]
        rows = time.searchsorted([(digest.first, digest.last) for digest in covered]).tolist()
        for digest, (first, last) in zip(covered, rows, strict=True):
            scale = abs(np.log(close[last] / digest.close))
            rounding = usual * digest.steps**0.5 * (0.05 if scale > 1e-6 else 0.001)
            differs = abs(travel[last] - travel[first] - digest.travel) > rounding
            if last - first != digest.steps or scale > 0.2 or differs:
                revised.append(digest)
            else:
                same.append(slice(first + 1, last + 1))
        return same, revised


@dataclass(frozen=True)
class Profile:
    """instruments: by symbol. ranges: the extremes of `vol_proxy` and of the user's columns, by name."""

    calendar: TradingCalendar
    instruments: Mapping[str, InstrumentProfile]
    ranges: Mapping[str, tuple[float, float]]
    has_volume: bool

    @classmethod
    def of(cls, panel: Panel, bar_ns: int, volatility: Floats) -> "Profile":
        """volatility: the feature `vol_proxy` of the rows on which it has settled."""
        instruments = {
            symbol: InstrumentProfile.of(panel.bars.time[a:b], panel.bars.close[a:b], panel.time, bar_ns)
            for symbol, a, b in zip(panel.symbols, panel.starts[:-1], panel.starts[1:], strict=True)
            if b - a > 1
        }
        columns = {"vol_proxy": volatility, **panel.bars.extra}
        known = {name: one[~np.isnan(one)] for name, one in columns.items()}
        ranges = {name: (float(one.min()), float(one.max())) for name, one in known.items() if len(one)}
        return cls(
            TradingCalendar.of(panel.time, bar_ns), instruments, ranges, bool(np.ptp(panel.bars.volume))
        )

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"calendar": asdict(self.calendar)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Profile":
        instruments = {
            symbol: InstrumentProfile(
                shortest, lag, None if phases is None else tuple(phases), tuple(map(Digest._make, digests))
            )
            for symbol, (shortest, lag, phases, digests) in stored["instruments"].items()
        }
        calendar = TradingCalendar(**stored["calendar"] | {"hours": tuple(stored["calendar"]["hours"])})
        ranges = {name: tuple(ends) for name, ends in stored["ranges"].items()}
        return cls(calendar, instruments, ranges, stored["has_volume"])


def _travel(close: Floats) -> Floats:
    return np.append(0.0, np.abs(np.diff(np.log(close))).cumsum())
