"""The guards' names, what they find, and how a user is told of it or waives it."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import iso_timestamps
from agent.dataset.reader.table import listed
from agent.errors import DataError, SettingsError
from agent.study.calendar import DAY

Warn = Callable[[str], None]

_MEND = "Mend the bars, or end them earlier with --data.end"
# Each guard, the gravest first, and what to do about it.
REMEDIES = {
    "blocked": "Mend the data, and train again",
    "ruined": "Check the bars, start from later ones with --data.start, or train with a smaller exposure",
    "future_bar": "Check the timestamp, data.timezone and this machine's clock",
    "unfinished_bar": "Wait for its close, or leave it out with --data.end",
    "wild_price": "Mend the bars, or wait for later ones to confirm or undo it",
    "off_grid": _MEND,
    "repeated_bar": _MEND,
    "old_bars": "Fetch the latest bars, or give the time of a past decision with --as-of",
    "long_gap": "Fetch the missing bars, or wait for later ones",
    "short_history": "Give earlier bars",
    "missing_symbol": "Fetch its bars, or name the other symbols in --data.symbols",
    "no_members": "Bring the file of data.members, or the tradable column, up to date",
    "strange_inputs": "Check the column's units",
    "revised_history": "Use the source that the model trained on, or retrain it",
    "large_orders": "Check the equity and the positions",
}
GUARDS = tuple(REMEDIES)
EARLIEST, LATEST = -(2**62), 2**62


class Fault(NamedTuple):
    """What a guard found at `time`, in one instrument or, with no symbol, in the feed as a whole.

    until: no order is given while the instrument has had no more bars than this, or the feed timestamps.
    """

    guard: str
    symbol: str | None
    time: int
    text: str
    until: int = LATEST


class Waiver(NamedTuple):
    """A guard that the user accepts, for one symbol or all, and for the bars from `first` to `last`."""

    guard: str
    symbol: str | None = None
    first: int = EARLIEST
    last: int = LATEST

    def covers(self, fault: Fault) -> bool:
        timely = self.first <= fault.time <= self.last
        return timely and self.guard == fault.guard and self.symbol in (None, fault.symbol)


def waivers(accept: Iterable[str] | str) -> tuple[Waiver, ...]:
    """From `--accept`: each is GUARD, GUARD:SYMBOL or GUARD:DATE, and commas may join several."""
    names = [accept] if isinstance(accept, str) else accept
    return tuple(_waiver(part.strip()) for name in names for part in name.split(","))


def _waiver(text: str) -> Waiver:
    guard, _, scope = text.partition(":")
    if guard not in GUARDS:
        raise SettingsError(f"There is no guard {guard!r} to accept. They are {', '.join(GUARDS)}.")
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", scope):
        return Waiver(guard, scope or None)
    try:
        first = int(np.datetime64(scope, "ns").astype(np.int64))
    except ValueError:
        raise SettingsError(f"--accept {text} names a date that does not exist.") from None
    return Waiver(guard, None, first, first + DAY - 1)


def unwaived(faults: Iterable[Fault], waived: Collection[Waiver]) -> list[Fault]:
    return [fault for fault in faults if not any(waiver.covers(fault) for waiver in waived)]


def bar_name(symbol: str | None, time: int, utc: bool) -> str:
    """symbol: None for the only instrument."""
    return f"The bar{'' if symbol is None else f' of {symbol}'} at {iso_timestamps(np.array([time]), utc)[0]}"


def warn_of(faults: Iterable[Fault], warn: Warn, held_back: bool = False) -> None:
    """One message for each guard."""
    for guard, alike in _by_guard(faults).items():
        symbols = listed([fault.symbol or "" for fault in alike])
        action = f" No order is given for {symbols}. {_way_on([guard])}" if held_back else ""
        warn(_sentence(alike) + action)


def refuse(faults: Iterable[Fault]) -> None:
    """Raises, if there are any."""
    if grouped := _by_guard(faults):
        raise DataError(" ".join([*map(_sentence, grouped.values()), _way_on(list(grouped))]))


def _by_guard(faults: Iterable[Fault]) -> dict[str, list[Fault]]:
    grouped: dict[str, list[Fault]] = {}
    for fault in sorted(faults, key=lambda fault: GUARDS.index(fault.guard)):
        grouped.setdefault(fault.guard, []).append(fault)
    return grouped


def _sentence(alike: list[Fault]) -> str:
    first, *rest = alike
    others = [fault.symbol for fault in rest if fault.symbol not in (None, first.symbol)]
    return f"{first.guard}: {first.text}" + (f" The same holds for {listed(others)}." if others else "")


def _way_on(guards: list[str]) -> str:
    return (
        f"{REMEDIES[guards[0]]}; or, if nothing is wrong, go on with --accept {','.join(guards)} "
        f"(in Python, accept={guards})."
    )
