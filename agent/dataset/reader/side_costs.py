"""Funding, spreads and borrow rates from the side files of `data.join`. They count when they happen."""

from dataclasses import replace

import numpy as np

from agent.dataset.bars import Floats, Ints, iso_timestamps
from agent.dataset.joins import BarTimes
from agent.dataset.reader.costs import CostColumns, impossible, paid_once, unit_of
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.side import SideFile, read_side_file
from agent.dataset.reader.table import Log
from agent.errors import DataError

_MINUTE = DAY // 1440


class SideCosts:
    """files: by role, the file that has its column, and the column's name.

    options: the settings, less the side files that serve for nothing else.
    """

    def __init__(self, options: ReadOptions, costs: CostColumns) -> None:
        names = costs.named
        self.files: dict[str, tuple[SideFile, str]] = {}
        kept = []
        for place, path in enumerate(options.join):
            file = read_side_file(path, [*names.values(), *options.columns], options) if names else None
            found = {role: (file, name) for role, name in names.items() if file and name in file.columns}
            self.files = found | self.files
            if not (file and found) or file.columns.keys() & {*options.columns}:
                kept.append(place)
        delays = tuple(options.join_delay[place] for place in kept if options.join_delay)
        self.options = replace(options, join=tuple(options.join[place] for place in kept), join_delay=delays)

    def values(
        self, clock: BarTimes, close: Floats, symbol: str, pooled: bool, log: Log
    ) -> dict[str, Floats]:
        """By role, a share for each of one instrument's bars, or NaN where there is none yet."""
        found = {}
        for role, (file, name) in self.files.items():
            rows = _rows_of(file, symbol, pooled)
            rows = rows[~np.isnan(file.columns[name][rows])]
            read = clock.reader(file.utc, file.name)
            if not len(rows):
                log.warn(f"{file.name} has no {name!r} for this instrument, so none is charged.")
                continue
            time = read(file.time[rows])
            time = (
                (time + _MINUTE // 2) // _MINUTE * _MINUTE if role == "funding" else time
            )  # it is booked late
            last = np.append(np.diff(time) > 0, True)
            time, values, unit = time[last], file.columns[name][rows][last], unit_of(name)
            if role == "funding":
                shares = _payments(clock.time, time, paid_once(time, values, log)) * (unit or 1.0)
            else:
                latest = time.searchsorted(clock.time, "right") - 1
                shares = np.where(latest >= 0, values[latest], np.nan) * (unit or 1.0)
                shares /= close if role == "spread" and not unit else 1.0
            bad, problem = impossible(role, shares)
            if bad.any():
                raise DataError(
                    f"{file.name}: {name!r} at {iso_timestamps(clock.time[bad], clock.utc)[0]} {problem}"
                )
            slack = 3 * max(np.diff(time).max(initial=0), np.diff(clock.time).min(initial=DAY * 31))
            if time[0] > clock.time[0] + slack or time[-1] < clock.time[-1] - slack:
                ends = " to ".join(iso_timestamps(time[[0, -1]], clock.utc))
                log.warn(f"In {file.name}, {name!r} covers only {ends}, which is less than the bars do.")
            found[role] = shares
        return found


def _rows_of(file: SideFile, symbol: str, pooled: bool) -> Ints:
    """A lone instrument takes a file of one symbol, whatever that is called."""
    groups = file.rows_by_symbol
    shared = file.symbols is None or (not pooled and len(groups) == 1)
    names = groups.keys() if shared else groups.keys() & {symbol, symbol.upper(), symbol.lower()}
    return np.sort(np.concatenate([np.zeros(0, np.int64), *(groups[name] for name in names)]))


def _payments(bars: Ints, time: Ints, rates: Floats) -> Floats:
    """The sum of the rates that each bar's row pays, as `Bars.funding` has it."""
    size = np.diff(bars).min(initial=DAY * 31)
    if size < DAY * 3 // 4:  # up to its open
        rows, inside = bars.searchsorted(time), (time > bars[0] - size) & (time <= bars[-1])
    else:  # after its open and up to its close, or else on its date
        time = time - (np.diff(time).min(initial=DAY) < DAY * 3 // 4)
        rows, inside = bars.searchsorted(time, "right") - 1, (time >= bars[0]) & (time < bars[-1] + size)
    return np.bincount(rows[inside], rates[inside], len(bars)).astype(np.float64)
