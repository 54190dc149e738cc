"""The guards on a feed as it stands when orders are asked for, and the rule for what is held back."""

from collections.abc import Collection, Iterator, Sequence
from time import time_ns
from typing import Any, NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, Ints, Mask
from agent.dataset.execution import max_silence
from agent.dataset.panel import Panel
from agent.dataset.phrases import duration, plural
from agent.errors import DataError, SettingsError
from agent.live.feed import Timestamp, parse_timestamp
from agent.live.guards import GUARDS, Fault, bar_name, refuse
from agent.live.screen import ENOUGH_HISTORY, Screen, ScreenState
from agent.study.calendar import DAY

MOST_AT_FAULT = 0.2  # of the symbols
THIN = 0.5  # of the usual volume
RECENTLY = 90 * DAY


class Now(NamedTuple):
    """The time on the bars' own clock. exact: false if UTC stands in for a zone that they do not state."""

    time: int
    exact: bool

    @classmethod
    def of(cls, as_of: Timestamp | None, utc: bool, zone: str | None) -> "Now":
        """as_of: None for this machine's clock. Without a zone, it is read as the bars' timestamps are."""
        if as_of is None:
            return cls(time_ns(), utc)
        try:
            time = parse_timestamp(as_of, zone)
        except DataError as error:
            raise SettingsError(f"--as-of is no time. {error}") from None
        return cls(time.value, utc or time.tz is None)


def premature(screen: Screen, time: Ints, now: Now, thin: bool = False) -> dict[str, Mask]:
    """Which of these bars cannot have closed by now, for each guard.

    A daily bar's timestamp does not say when its market shuts, so there only `thin` volume tells.
    """
    since, size = now.time - time, screen.bar_ns
    whole_span = size < DAY or (size < 1.5 * DAY and screen.profile.calendar.never_shuts)
    grace = min(NS_PER_SECOND, size // 100)  # for two clocks that differ
    return {
        "future_bar": since <= -size - (0 if now.exact else DAY),
        "unfinished_bar": (since > -size) & (since < size - grace) & (whole_span or thin),
    }


def premature_fault(screen: Screen, guard: str, instrument: int, time: int, utc: bool, now: Now) -> Fault:
    text = "lies in the future."
    if guard == "unfinished_bar":
        text = "may be unfinished: its time is not over yet, unless bars are stamped at their end."
    if not now.exact:
        text += " Timestamps without a zone are taken as UTC: set data.timezone if they are not."
    return Fault(guard, screen.symbols[instrument], time, f"{screen.name(instrument, time, utc)} {text}")


def premature_last_bars(screen: Screen, state: ScreenState, now: Now) -> list[Fault]:
    memory = state.memory
    if now.time - state.time >= screen.bar_ns:
        return []
    latest = memory[(memory["time"] == state.time) & (memory["usual_volume"] > 0)]
    thin = bool(len(latest)) and np.median(latest["volume"] / latest["usual_volume"]) < THIN
    return [
        premature_fault(screen, guard, k, int(memory["time"][k]), state.utc, now)
        for guard, marked in premature(screen, memory["time"], now, thin).items()
        for k in np.flatnonzero(marked).tolist()
    ]


def dead_feed(screen: Screen, state: ScreenState, now: Now) -> list[Fault]:
    if not screen.profile.calendar.is_overdue(state.time, now.time - (0 if now.exact else DAY // 2)):
        return []
    text = (
        f"{bar_name(None, state.time, state.utc)} is the last, and is {_span(now.time - state.time)} old. "
        "By the trading hours of the run's bars, later ones have closed. Has the feed stopped?"
    )
    return [Fault("old_bars", None, state.time, text)]


def silent_instruments(screen: Screen, state: ScreenState) -> Iterator[Fault]:
    """Those that are further behind the others than they have ever been, until they count as delisted.

    It is no delisting if training had later bars, or if many ended together a short while ago.
    """
    last, gone = state.memory["time"], delisted(screen, state)
    silence = state.memory["good_time"].max() - last
    for k in np.flatnonzero((silence > screen.tolerances["lag"] + screen.bar_ns / 2) | gone).tolist():
        digests, together = screen.instruments[k].digests, np.count_nonzero(last == last[k])
        cut = bool(digests) and digests[0].first <= last[k] < digests[-1].last
        many = together > max(1, MOST_AT_FAULT * np.count_nonzero(last >= last[k])) and silence[k] < RECENTLY
        if state.memory["count"][k] and (cut or many or not gone[k]):
            text = f"{screen.name(k, last[k], state.utc)} is its last, {_span(silence[k])} behind the others."
            yield Fault("old_bars", screen.symbols[k], int(last[k]), text)


def delisted(screen: Screen, state: ScreenState) -> Mask:
    return np.asarray(state.time - state.memory["time"] > max_silence(screen.bar_ns))


def missing_symbols(screen: Screen, state: ScreenState) -> Iterator[Fault]:
    """Those that were trading at the feed's last timestamp, or when training ended if that is earlier."""
    spans = {
        symbol: (own.digests[0].first, own.digests[-1].last)
        for symbol, own in screen.profile.instruments.items()
        if own.digests and screen.several
    }
    present = {symbol for symbol, count in zip(screen.symbols, state.memory["count"], strict=True) if count}
    time = min(state.time, max((last for _, last in spans.values()), default=0))
    for symbol, (first, last) in spans.items():
        if symbol not in present and first <= time <= last + max_silence(screen.bar_ns):
            text = (
                f"There are no bars of {symbol}, which the model traded, so the others are sized without it."
            )
            yield Fault("missing_symbol", symbol, state.time, text)


def short_histories(screen: Screen, panel: Panel) -> Iterator[Fault]:
    """Of a history that starts from nothing. A new listing beside long ones is not at fault."""
    longest = max((own.bars for own in screen.profile.instruments.values()), default=0)
    for k, (own, count) in enumerate(zip(screen.instruments, panel.counts.tolist(), strict=True)):
        needed = min(own.bars or longest or ENOUGH_HISTORY, ENOUGH_HISTORY)
        if not 0 < count < needed:
            continue
        first = int(panel.bars.time[panel.starts[k]])
        if first != own.digests[0].first if own.digests else panel.counts.max() < needed:
            text = (
                f"{screen.name(k, first, panel.utc)} is the first of only {plural(count, 'bar')}, and the "
                f"model's features need {needed:,} to form."
            )
            yield Fault("short_history", screen.symbols[k], first, text, needed - 1)


def held_back(faults: Sequence[Fault], trading: Collection[str]) -> dict[Any, Fault]:
    """Each doubtful symbol's gravest fault. A fault of the feed, or in too many symbols, is refused.

    trading: the symbols that have not delisted. One alone that falls silent may be on holiday.
    """
    gravest = {one.symbol: one for one in sorted(faults, key=lambda one: -GUARDS.index(one.guard))}
    absent = {one.symbol for one in faults if one.guard in ("old_bars", "missing_symbol")} - {None}
    counted = absent | (gravest.keys() & trading)
    on_holiday = [gravest[symbol].guard for symbol in counted] == ["old_bars"]
    too_many = len(counted) > MOST_AT_FAULT * len(absent.union(trading)) and not on_holiday
    refuse([one for one in faults if too_many or one.symbol is None])
    return gravest


def _span(nanoseconds: int) -> str:
    return duration(nanoseconds / NS_PER_SECOND)
