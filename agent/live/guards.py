"""Guards on a feed, for a file and for a live bar alike. Each has a name, by which it can be accepted."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from time import time_ns
from typing import Any, NamedTuple

import numpy as np

from agent.account.desk import Desk
from agent.constants import VOL_PROXY_COLUMN
from agent.dataset.bars import NS_PER_SECOND, Bars, iso_stamps
from agent.dataset.cross import SETTLING, gone_after
from agent.dataset.folds import WARM_UP
from agent.dataset.phrases import duration, plural
from agent.dataset.steps import STEP
from agent.errors import DataError, SettingsError
from agent.study.habits import DAY, Rhythm, Stint
from agent.study.model import Model

KINDS = (
    *("wild_price", "unfinished_bar", "off_grid", "long_gap"),
    *("old_bars", "future_bar", "revised_history", "strange_inputs"),
)
UNSAFE = KINDS[:3]  # no order is given on such a bar

WILD_VOLS = 25  # a day of +50% is 10 to 20 of a coin's volatilities
LEAST_WILD, ALWAYS_WILD = 0.05, math.log(3)  # log moves
THIN = math.log(0.1 + 0.5)  # `volume_surprise` at half the usual volume
STRANGE_VOL = 3  # times the highest of training
UNKNOWN_RANGE = 8  # deviations from the mean, for a model that does not list its features' extremes
_HOUR = DAY // 24
SESSION = 8 * _HOUR  # of trading: a night or a weekend moves prices no more than this, or than one bar


class Alarm(NamedTuple):
    """latest: whether it is about the instrument's last bar."""

    kind: str
    symbol: str
    text: str
    latest: bool = True


class Arrival(NamedTuple):
    """Bars of one instrument, each against the one before it: arrays, or one bar's plain numbers.

    pause: nanoseconds since that one. move: the log return. reach: the largest from that close to any of the
    bar's prices. vol: the volatility before it. age: the bar's number, from 0.
    """

    time: Any
    pause: Any
    move: Any
    reach: Any
    vol: Any
    age: Any


def accepted(names: Iterable[str] | str) -> frozenset[str]:
    given = {
        part.strip() for name in ([names] if isinstance(names, str) else names) for part in name.split(",")
    }
    if unknown := sorted(given - {*KINDS}):
        raise SettingsError(f"There is no guard {unknown[0]!r} to accept. They are {', '.join(KINDS)}.")
    return frozenset(given)


def heed(alarms: Iterable[Alarm], refuses: Callable[[Alarm], bool], warn: Callable[[str], None]) -> None:
    """One message for each kind. If any is refused, that is the only one."""
    alarms, by_kind = list(alarms), dict[str, list[Alarm]]()
    refused = list(filter(refuses, alarms))
    for alarm in refused or alarms:
        by_kind.setdefault(alarm.kind, []).append(alarm)
    for kind, (first, *others) in sorted(by_kind.items(), key=lambda item: KINDS.index(item[0])):
        more = f" So it is with {plural(len(others), 'other instrument')}." if others else ""
        if refused:
            raise DataError(
                f"{kind}: {first.text}{more} Mend the bars, or end them earlier with --data.end (a Predictor "
                "that has taken them must be warmed up anew); or, if they are right, go on with "
                f"--accept {','.join(by_kind)} (in Python, accept={list(by_kind)})."
            )
        warn(f"{kind}: {first.text}{more}")


@dataclass(frozen=True, eq=False)
class Watch:
    """The limits on one instrument's bars."""

    model: Model
    symbol: str

    @cached_property
    def rhythm(self) -> Rhythm:
        known, several = self.model.habits.rhythms, self.model.venue.several
        return known.get(self.symbol, Rhythm()) if several else next(iter(known.values()), Rhythm())

    @cached_property
    def bar_ns(self) -> int:
        return round(self.model.bar_seconds * NS_PER_SECOND)

    @cached_property
    def longest(self) -> float:
        """The longest pause that is usual. A market that shuts at night may also shut for a long weekend."""
        seen, most = self.rhythm.longest, gone_after(self.bar_ns)
        least = 5 * DAY if seen > DAY / 3 else 12 * self.bar_ns
        return min(max(1.5 * seen, least), most) if seen else most

    def faults(self, bar: Arrival) -> dict[str, Any]:
        """Which bars fail each guard that judges a bar by the one before."""
        # Splits come overnight, and would hide there if a shut market were allowed to move like an open one.
        shut = bar.pause - max(self.bar_ns, SESSION)
        span = bar.pause - shut * ((shut > 0) & (bar.pause <= self.longest))
        usual = WILD_VOLS * bar.vol * (span / self.bar_ns) ** 0.5
        size, grid, phases = abs(bar.move), min(self.bar_ns, DAY), self.rhythm.phases
        wild = ((size > usual) & (size > LEAST_WILD)) | (
            (bar.reach > 3 * usual) & (bar.reach > 3 * LEAST_WILD)
        )
        shifted = phases is not None
        for hours in (0, _HOUR, -_HOUR):  # the clocks may have changed
            shifted = shifted & ((bar.pause + hours) % grid != 0)
        for phase in phases or ():
            shifted = shifted & (bar.time % grid != phase)
        early = (self.bar_ns > DAY) & (bar.pause < 0.8 * (self.rhythm.shortest or self.bar_ns))
        return {
            "wild_price": (bar.reach > ALWAYS_WILD) | (wild & (bar.age > WARM_UP)),
            "off_grid": shifted | early,
            "long_gap": bar.pause > self.longest,
        }

    def describe(self, kind: str, bar: Arrival, utc: bool) -> str:
        name, pause = self.name(bar.time, utc), duration(bar.pause / NS_PER_SECOND)
        if kind == "long_gap":
            return f"{name} comes {pause} after the one before, so bars may be missing."
        if kind == "off_grid":
            return (
                f"{name} comes {pause} after the one before, off the grid of bars of "
                f"{duration(self.model.bar_seconds)}, as an unfinished bar does."
            )
        move, reach = math.expm1(bar.move), math.exp(bar.reach)
        what = (
            f"moves {move:+,.1%}"
            if 2 * abs(bar.move) > bar.reach
            else f"has a price a factor of {reach:,.2f} away"
        )
        return (
            f"{name} {what} from the close before, where a usual move is {bar.vol:.2%}. "
            "It may be a bad price, or a split that the bars do not state."
        )

    def by_the_clock(self, time: int, utc: bool, volume_surprise: float, fresh: bool) -> Iterator[Alarm]:
        """The last bar against the time now, with plain stamps taken as UTC. `fresh`: it should be recent."""
        since, size = time_ns() - time, self.bar_ns
        # Of a day's bar the stamp does not say when the market shuts, so there only thin volume tells.
        whole_span = size < DAY or 0 < self.rhythm.longest < 1.5 * DAY
        if -size < since < size and (whole_span or volume_surprise < THIN):
            text = "may be unfinished: its time is not over yet, unless bars are stamped at their end."
            text += " Stamps without a zone are taken as UTC: set data.timezone if they are not." * (not utc)
            yield Alarm("unfinished_bar", self.symbol, f"{self.name(time, utc)} {text}")
        elif since < -size - (0 if utc else DAY):
            text = "lies in the future. Check data.timezone, and this machine's clock."
            yield Alarm("future_bar", self.symbol, f"{self.name(time, utc)} {text}")
        elif fresh and since > self.longest + size + (0 if utc else DAY):
            text = f"is the last, and is {duration(since / NS_PER_SECOND)} old. Has the feed stopped?"
            yield Alarm("old_bars", self.symbol, f"{self.name(time, utc)} {text}")

    def revisions(self, bars: Bars) -> Iterator[Alarm]:
        """Where these bars cover those of training, they should be the same, or rescaled for a dividend."""
        stints = self.rhythm.stints
        usual = sum(one.travel for one in stints) / max(sum(one.steps for one in stints), 1)
        for was in reversed(stints):
            if not bars.time[0] <= was.first < was.last <= bars.time[-1]:
                continue
            own = bars[slice(*np.searchsorted(bars.time, [was.first, was.last + 1]))]
            if len(own) == was.steps + 1:
                now = Stint.of(own)
                scale = abs(math.log(now.close / was.close))
                rounding = usual * was.steps**0.5 * (0.05 if scale > 1e-6 else 0.001)
                if scale < 0.2 and abs(now.travel - was.travel) <= rounding:
                    continue
            first, last = iso_stamps(np.array([was.first, was.last]), bars.utc)
            text = (
                f"Between {first} and {last}, the bars{self._whose} differ from those that the model trained "
                "on. They may come from another source, or have been revised."
            )
            yield Alarm("revised_history", self.symbol, text, latest=False)
            return

    def name(self, time: int, utc: bool) -> str:
        return f"The bar{self._whose} at {iso_stamps(np.array([time]), utc)[0]}"

    @property
    def _whose(self) -> str:
        return f" of {self.symbol}" * self.model.venue.several


class Ranges:
    """Where features lie when nothing is amiss.

    A user's own may leave its range in training by that range's width, and the volatility may be several
    times its highest. The other built-in ones are measured in volatilities, and bounded.
    """

    def __init__(self, model: Model) -> None:
        self._names, mean = model.features, model.policies.mean[0].astype(np.float64)
        scale = model.policies.scale.max(0).astype(np.float64)  # 0 where the networks do not listen
        self._lows, self._highs = np.array(model.habits.lows), np.array(model.habits.highs)
        if not model.habits.lows:
            reach = UNKNOWN_RANGE / np.where(scale > 0, scale, 1.0)
            self._lows, self._highs = mean - reach, mean + reach
        self._middle, self._radius = (self._highs + self._lows) / 2, 1.5 * (self._highs - self._lows)
        self._radius[: len(model.built_in_features)] = np.inf
        self._radius[VOL_PROXY_COLUMN] = STRANGE_VOL * self._highs[VOL_PROXY_COLUMN]
        self._radius[scale == 0] = np.inf

    def outside(self, rows: Any) -> Any:
        """[rows, features], as `rows` is."""
        return np.abs(rows - self._middle) > self._radius

    def describe(self, bar: str, row: Any) -> str:
        k = int(self.outside(row).argmax())
        return (
            f"{bar} has {row[k]:.4g} for the feature {self._names[k]!r}, far outside its range in training, "
            f"of about {self._lows[k]:.4g} to {self._highs[k]:.4g}. Check its units."
        )


def check_file(model: Model, desk: Desk, accept: Collection[str], fresh: bool) -> list[Alarm]:
    """The alarms of each instrument's last bar, and of those that came after the model's own."""
    alarms, ranges, end = list[Alarm](), Ranges(model), int(desk.time[-1])
    for bars, listing in zip(desk.universe.instruments, desk.listings, strict=True):
        watch, features = Watch(model, bars.symbol), desk.market.features[listing.rows]
        first = max(min(int(np.searchsorted(bars.time, model.last_time, "right")), len(bars) - 1), 1)
        new = _arrivals(bars, desk.market.steps[listing.rows, STEP.vol], first)
        strange = ranges.outside(features[first:]).any(1) & (new.age >= SETTLING)
        for kind, found in (watch.faults(new) | {"strange_inputs": strange}).items():
            if not len(rows := np.flatnonzero(found)):
                continue
            bar = Arrival._make(column[rows[-1]] for column in new)
            if kind == "strange_inputs":
                text = ranges.describe(watch.name(bar.time, bars.utc), features[bar.age])
            else:
                text = watch.describe(kind, bar, bars.utc)
            earlier = f" It is the last of {len(rows):,} such bars." if len(rows) > 1 else ""
            latest = bar.age == len(bars) - 1 and end - bar.time <= gone_after(watch.bar_ns)
            alarms.append(Alarm(kind, bars.symbol, text + earlier, bool(latest)))
        surprise = features[-1, model.features.index("volume_surprise")] if bars.volume.any() else 0.0
        alarms += watch.by_the_clock(int(bars.time[-1]), bars.utc, surprise, fresh and bars.time[-1] == end)
        alarms += watch.revisions(bars)
    return [alarm for alarm in alarms if alarm.kind not in accept]


def _arrivals(bars: Bars, vol: Any, first: int) -> Arrival:
    """Those from row `first` on."""
    own = bars[first - 1 :].adjusted()
    moves = np.log([own.close, own.open, own.high, own.low])[:, 1:] - np.log(own.close[:-1])
    rows = np.arange(first, len(bars))
    return Arrival(own.time[1:], np.diff(own.time), moves[0], np.abs(moves).max(0), vol[rows - 1], rows)
