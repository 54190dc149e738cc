"""Screens bars before the model sees them. Like a stage, it takes a state and returns one."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, Ints, Mask
from agent.dataset.execution import SETTLING, max_silence
from agent.dataset.panel import Panel
from agent.dataset.phrases import duration, plural
from agent.live import bar_guards as b
from agent.live.guards import EARLIEST, Fault, Waiver, bar_name, unwaived
from agent.study.profile import MOST_PHASES, InstrumentProfile, Profile

BITS = {
    "wild_price": b.WILD_PRICE,
    "off_grid": b.OFF_GRID,
    "long_gap": b.LONG_GAP,
    "repeated_bar": b.REPEATED_BAR,
}
LONGEST_WAIT = 256  # timestamps of the feed, for an instrument's next bars
FEW_MISSING = 2  # bars of one instrument, which change little
LONGEST_HOLD = 20  # bars: a gap holds orders back for as many as are missing, up to this
ENOUGH_HISTORY = 250  # bars: by then all but the two slowest trends have mostly formed
STRANGE_VOL = 3  # times the highest of training


@dataclass(frozen=True, eq=False)
class ScreenState:
    """time: the feed's last timestamp. steps: how many it has had. memory: a record for each instrument.

    faults: those that still hold orders back. utc: whether the timestamps have a zone.
    """

    time: int = EARLIEST
    steps: int = 0
    memory: Any = field(default_factory=lambda: np.zeros(0, b.MEMORY))
    faults: tuple[Fault, ...] = ()
    utc: bool = True

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"memory": {name: self.memory[name].tolist() for name in self.memory.dtype.names}}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ScreenState":
        memory = np.zeros(len(stored["memory"].get("count", ())), b.MEMORY)
        for name, values in stored["memory"].items():
            memory[name] = values
        stored = stored | {"memory": memory, "faults": tuple(map(Fault._make, stored["faults"]))}
        return cls(**stored)


class Screened(NamedTuple):
    """panel: the bars that are taken. faults: all that were found. state: after the last bar.

    open_from: the first timestamp about which later bars may yet change the verdict, or None.
    settled: the state before that one.
    """

    panel: Panel
    faults: list[Fault]
    state: ScreenState
    open_from: int | None
    settled: ScreenState


@dataclass(frozen=True, eq=False)
class Screen:
    """The guards for panels of these symbols. several: whether the model trades a universe."""

    profile: Profile
    several: bool
    symbols: tuple[str, ...]

    @property
    def bar_ns(self) -> int:
        return self.profile.calendar.bar_ns

    @cached_property
    def instruments(self) -> list[InstrumentProfile]:
        """A model of one instrument knows it under any name."""
        known = self.profile.instruments
        unknown = InstrumentProfile() if self.several else next(iter(known.values()), InstrumentProfile())
        return [known.get(symbol, unknown) for symbol in self.symbols]

    @cached_property
    def tolerances(self) -> Any:
        """Where most instruments have been halted at times, any may be."""
        usual = int(np.median([one.lag for one in self.profile.instruments.values()] or 0))
        rows = [
            (one.shortest, max(one.lag, usual), one.phases is not None, _padded(one.phases or ()))
            for one in self.instruments
        ]
        return np.array(rows, b.TOLERANCE)

    def name(self, instrument: int, time: int, utc: bool) -> str:
        return bar_name(self.symbols[instrument] if self.several else None, time, utc)

    def judge(
        self, panel: Panel, state: ScreenState, waived: Collection[Waiver], trusted: Mask | None = None
    ) -> Screened:
        """Bars that follow `state`. trusted: the rows that the model trained on, which pass every guard."""
        rows, time = self._rows(panel, waived, trusted), panel.time
        gaps = self._gaps(panel, state, waived, trusted)
        # Until later bars confirm a gap, its bar may be misdated. After a long one, all would seem delisted.
        unconfirmed = [gap for gap in gaps if gap[0] + b.CONFIRMING_BARS >= len(time)]
        end = min([len(time), *(index for index, far, _ in unconfirmed if far)])
        found, after = self._judged(panel, rows, state, end)
        faults = list(self._strange_inputs(panel, found, trusted))
        if not (faults or gaps or state.faults or np.count_nonzero(found["faults"])):
            return Screened(panel, faults, after, None, after)
        outcome = found["outcome"]
        faults += [*(fault for _, _, fault in gaps), *self._bar_faults(panel, found, after.memory)]
        if end < len(time):
            faults = self._misdated(panel, faults, end, after.memory)
        faults = unwaived(faults, waived)
        after = self._holding(after, [*state.faults, *faults])
        undecided = [index for index, _, _ in unconfirmed] + panel.time_index[outcome == b.PENDING].tolist()
        if not undecided:
            return Screened(_taken(panel, rows, found), faults, after, None, after)
        first, (_, settled) = min(undecided), self._judged(panel, rows, state, end, min(undecided))
        settled = self._holding(settled, [*state.faults, *(one for one in faults if one.time < time[first])])
        return Screened(_taken(panel, rows, found), faults, after, int(time[first]), settled)

    def state_at(self, panel: Panel, time: int) -> ScreenState:
        """The state after the trusted bars up to that time. Each instrument's last few are enough."""
        stop = panel.rows_from(int(panel.time.searchsorted(time, "right")))
        back = stop[panel.instrument] - np.arange(len(panel.bars))
        last = panel.where((back > 0) & (back <= ENOUGH_HISTORY))
        return self.judge(last, ScreenState(), (), np.ones(len(last.bars), bool)).state

    def compare(self, panel: Panel) -> tuple[Mask, list[Fault]]:
        """Which rows are as the model trained on them, and a fault for each instrument that differs."""
        same, faults = np.zeros(len(panel.bars), bool), []
        for k, profile in enumerate(self.instruments):
            own = slice(panel.starts[k], panel.starts[k + 1])
            matching, revised = profile.compare(panel.bars.time[own], panel.bars.close[own])
            for rows in matching:
                same[own][rows] = True
            for digest in revised[-1:]:
                text = (
                    f"{self.name(k, digest.last, panel.utc)}, or one of the {digest.steps:,} before it, "
                    "differs from what the model trained on. It may be from another source, or revised."
                )
                faults.append(Fault("revised_history", self.symbols[k], digest.last, text, 0))
        return same, faults

    def _rows(self, panel: Panel, waived: Collection[Waiver], trusted: Mask | None) -> b.ScreenedRows:
        bars = panel.bars
        growth = np.ones(len(bars)) if bars.split is None else bars.split
        growth = growth if bars.dividend is None else growth + bars.dividend / bars.close
        accepted = np.zeros(len(bars), np.int64) if trusted is None else trusted * sum(BITS.values())
        for guard, symbol, first, last in waived:
            if guard in BITS:
                chosen = np.array([symbol in (None, own) for own in self.symbols])[panel.instrument]
                accepted[chosen & (bars.time >= first) & (bars.time <= last)] |= BITS[guard]
        columns = bars.time, bars.open, bars.high, bars.low, bars.close, bars.volume, growth
        # One layout, writable and contiguous, so that the loop is compiled once.
        return b.ScreenedRows._make([*(column.copy() for column in columns), accepted, panel.instrument])

    def _judged(
        self, panel: Panel, rows: b.ScreenedRows, state: ScreenState, end: int, stop: int | None = None
    ) -> tuple[Any, ScreenState]:
        """Judge the first `stop` timestamps, or all, by the first `end`. Later rows are pending."""
        time, stop = panel.time[:end], end if stop is None else stop
        found, memory = np.zeros(len(rows.time), b.FINDING), np.zeros(len(self.symbols), b.MEMORY)
        memory[: len(state.memory)] = state.memory
        if end < len(panel.time):
            found["outcome"][panel.time_index >= end] = b.PENDING
        if not stop:
            return found, replace(state, memory=memory)
        deadlines = panel.time + max_silence(self.bar_ns)
        if len(time) > LONGEST_WAIT:
            deadlines[: end - LONGEST_WAIT] = np.minimum(deadlines[: end - LONGEST_WAIT], time[LONGEST_WAIT:])
        deadlines = np.concatenate((deadlines[panel.time_index], time[-1:]))
        order = panel.time_index.argsort(kind="stable")[: np.count_nonzero(panel.time_index < stop)]
        b.judge_rows(rows, order, state.time, deadlines, self.bar_ns, self.tolerances, memory, found)
        return found, ScreenState(int(time[stop - 1]), state.steps + stop, memory, utc=panel.utc)

    def _gaps(
        self, panel: Panel, state: ScreenState, waived: Collection[Waiver], trusted: Mask | None
    ) -> list[tuple[int, bool, Fault]]:
        """Those of the whole feed: each one's time index, and whether instruments would count as gone."""
        time, gaps = panel.time, []
        before = np.concatenate(([state.time] if state.steps else time[:1], time[:-1]))
        late = time - before > self.bar_ns
        if trusted is not None:
            late[panel.time_index[trusted]] = False
        if not np.count_nonzero(late):
            return []
        missing = np.where(late, self.profile.calendar.missing(before, time), 0.0)
        for index in np.flatnonzero(missing).tolist():
            now, pause = int(time[index]), int(time[index] - before[index])
            text = _after_a_gap(bar_name(None, now, panel.utc), pause, missing[index])
            fault = Fault("long_gap", None, now, text, state.steps + index + _hold(missing[index]))
            if unwaived([fault], waived):
                gaps.append((index, pause > max_silence(self.bar_ns), fault))
        return gaps

    def _misdated(self, panel: Panel, faults: list[Fault], end: int, memory: Any) -> list[Fault]:
        """The gap before time index `end` is the fault of the instruments that have rows beyond it."""
        time, (gap,) = panel.time[end], [one for one in faults if one[1:3] == (None, panel.time[end])]
        beyond = np.unique(panel.instrument[panel.bars.time >= time]).tolist()
        own = [gap._replace(symbol=self.symbols[k], until=int(memory["count"][k])) for k in beyond]
        return [fault for fault in faults if fault.symbol is not None or fault.time < time] + own

    def _bar_faults(self, panel: Panel, found: Any, memory: Any) -> Iterator[Fault]:
        """Of each guard and instrument, the last. Of bars that wait for later ones, the first."""
        bars, marks = panel.bars, {guard: found["faults"] & bit > 0 for guard, bit in BITS.items()}
        gaps, pending = marks["long_gap"].nonzero()[0], found["outcome"] == b.PENDING
        marks["long_gap"][gaps] = self._missing(bars.time[gaps], found["pause"][gaps]) > FEW_MISSING + 0.5
        marks["wild_price"][1:] &= ~(pending[:-1] & (panel.instrument[1:] == panel.instrument[:-1]))
        for guard, marked in marks.items():
            for k, row in _last_of_each(panel, marked).items():
                one, time = found[row], int(bars.time[row])
                hold = _hold(self._missing(time, one["pause"])) if guard == "long_gap" else 1
                until = int(one["number"]) + hold
                until = int(memory["count"][k]) if one["outcome"] == b.PENDING else until
                text = self._describe(guard, self.name(k, time, panel.utc), time, one)
                yield Fault(guard, self.symbols[k], time, text, until)

    def _strange_inputs(self, panel: Panel, found: Any, trusted: Mask | None) -> Iterator[Fault]:
        bars = panel.bars
        for name, (low, high) in self.profile.ranges.items():
            values = bars.extra.get(name, found["vol"])
            if name in bars.extra:  # it may leave its range by that range's width
                strange = (np.abs(values - (high + low) / 2) > 1.5 * (high - low)) & (high > low)
            else:
                strange = (values > STRANGE_VOL * high) & (found["number"] >= SETTLING)
            for k, row in _last_of_each(panel, strange if trusted is None else strange & ~trusted).items():
                text = (
                    f"{self.name(k, int(bars.time[row]), panel.utc)} has {values[row]:.4g} for the feature "
                    f"{name!r}, far outside its range in training, of about {low:.4g} to {high:.4g}."
                )
                until = int(found["number"][row]) + 1 if name in bars.extra else 0  # a storm is no bad feed
                yield Fault("strange_inputs", self.symbols[k], int(bars.time[row]), text, until)

    def _missing(self, time: Any, pause: Any) -> Any:
        """How many bars the market had in the pause before one."""
        return self.profile.calendar.silence(time - pause, time) / self.bar_ns

    def _describe(self, guard: str, bar: str, time: int, found: Any) -> str:
        if guard == "long_gap":
            return _after_a_gap(bar, found["pause"], self._missing(time, found["pause"]))
        if guard == "repeated_bar":
            return f"{bar} has the prices and the volume of the one before, as from a feed that is stuck."
        if guard == "off_grid":
            return (
                f"{bar} comes {duration(found['pause'] / NS_PER_SECOND)} after the one before, off the "
                f"grid of bars of {duration(self.bar_ns / NS_PER_SECOND)}, as an unfinished bar does."
            )
        what = f"has a price a factor of {math.exp(min(abs(found['extreme']), 700)):,.2f} away"
        if 2 * abs(found["move"]) > abs(found["extreme"]):
            what = f"moves {math.expm1(min(found['move'], 700)):+,.1%}"
        verdict = {
            b.PENDING: "It may be a bad price, or a split that the bars do not state.",
            b.LEFT_OUT: "Later bars undo that, so it is left out.",
            b.TAKEN: "Later bars confirm that, so it is taken as a real move.",
        }[found["outcome"]]
        if found["split"]:
            verdict = (
                f"Later bars stay there, so it is taken as a split into {found['split']:.4g} units for each. "
                "State it in a column of splits, or if it was a real move, accept it."
            )
        return f"{bar} {what} from the close before, where a usual move is {found['vol']:.2%}. {verdict}"

    def _holding(self, state: ScreenState, faults: Sequence[Fault]) -> ScreenState:
        """The state with those of the faults that hold orders back."""
        if not faults:
            return state
        counts = {None: state.steps} | dict(zip(self.symbols, state.memory["count"].tolist(), strict=True))
        holding = (one for one in faults if one.until >= max(counts[one.symbol], 1))
        return replace(state, faults=tuple({fault[:2]: fault for fault in holding}.values()))


def _taken(panel: Panel, rows: b.ScreenedRows, found: Any) -> Panel:
    bars = replace(panel.bars, open=rows.open, high=rows.high, low=rows.low)
    if found["split"].any():
        bars = replace(bars, split=np.where(found["split"] > 0, found["split"], 1.0) * bars.column("split"))
    panel = Panel(bars, panel.starts, panel.symbols)
    return panel.where(found["outcome"] == b.TAKEN) if found["outcome"].any() else panel


def _last_of_each(panel: Panel, marked: Mask) -> dict[int, int]:
    """Each instrument's last marked row."""
    rows: Ints = marked.nonzero()[0]
    return dict(zip(panel.instrument[rows].tolist(), rows.tolist(), strict=True))


def _padded(phases: tuple[int, ...]) -> tuple[int, ...]:
    return phases + (-1,) * (MOST_PHASES - len(phases))


def _hold(missing: float) -> int:
    return min(round(missing), LONGEST_HOLD)


def _after_a_gap(bar: str, pause: int, missing: float) -> str:
    return (
        f"{bar} comes {duration(pause / NS_PER_SECOND)} after the one before, so about "
        f"{plural(round(missing), 'bar')} may be missing."
    )
