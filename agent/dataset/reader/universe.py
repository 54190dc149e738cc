"""From a source to a reading of each of its instruments."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from agent.dataset.bars import Bars, iso_timestamps
from agent.dataset.doubts import Doubt, SharedMoves, condense, jump_warnings
from agent.dataset.joins import Sides
from agent.dataset.phrases import duration, period, plural
from agent.dataset.reader import actions, limits
from agent.dataset.reader.condensing import condensed
from agent.dataset.reader.costs import CostColumns
from agent.dataset.reader.file_names import stem, undated
from agent.dataset.reader.frames import read_frames
from agent.dataset.reader.instruments import Instruments, tell_apart
from agent.dataset.reader.members import Members
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.periods import common_timestamps
from agent.dataset.reader.reading import Draft, Reading, SideData, doubt_rows, draft, finish
from agent.dataset.reader.rows import Rows, read_rows
from agent.dataset.reader.side_costs import SideCosts
from agent.dataset.reader.sources import Loader
from agent.dataset.reader.symbols import choose, select_symbol
from agent.dataset.reader.table import Log, SourceTable, by_layout, listed
from agent.dataset.universe import Universe
from agent.errors import DataError

_SHOWN = 40  # symbols that `inspect` lists
_UNSET = "None"  # how W&B writes that there is no symbol, and so only one where the data has it
_NO_SYMBOL = "(no symbol)"


@dataclass(frozen=True, eq=False)
class UniverseReading:
    """readings: one for each instrument, in order of symbol. left_out: why, for each that is damaged.

    warnings: all of them, with those of one kind told once. stem: the file's name, for a missing symbol.
    """

    readings: list[Reading]
    left_out: dict[str, str]
    warnings: list[str]
    stem: str

    @property
    def bars(self) -> list[Bars]:
        return [reading.bars for reading in self.readings]

    @property
    def several(self) -> bool:
        return len(self.readings) + len(self.left_out) > 1

    @property
    def doubts(self) -> list[Doubt]:
        """One of each kind."""
        return condense(self._doubts)

    @cached_property
    def _doubts(self) -> list[Doubt]:
        from agent.dataset.doubts.judging import judge  # here, so that reading alone does not load SciPy

        leaks = {reading.bars: reading.leaks for reading in self.readings}
        return judge(Universe(tuple(self.bars), leaks), trust=self.readings[0].trust).doubts

    def describe(self) -> dict[str, Any]:
        """What `inspect --json` prints."""
        if not self.several:
            return self.readings[0].describe() | {"warnings": self.warnings}
        each = {
            one.bars.symbol: one.describe(
                [doubt for doubt in self._doubts if doubt.symbol == one.bars.symbol]
            )
            for one in self.readings
        }
        ends = np.sort([time for bars in self.bars for time in bars.time[[0, -1]]])
        first, last = iso_timestamps(ends[[0, -1]], self.bars[0].utc).tolist()
        totals = ("bars", "rows_dropped", "duplicates_dropped", "inconsistent_ohlc_bars")
        return {
            **{key: sum(facts[key] for facts in each.values()) for key in totals},
            "first_timestamp": first,
            "last_timestamp": last,
            "bar_seconds": float(np.median([facts["bar_seconds"] for facts in each.values()])),
            "has_volume": any(facts["has_volume"] for facts in each.values()),
            "features": list(self.bars[0].extra),
            "symbols": list(each),
            "left_out": self.left_out,
            "warnings": self.warnings,
            "doubts": [doubt.public() for doubt in self.doubts],
            "instruments": each,
        }

    def summary(self) -> list[tuple[str, str]]:
        """What `inspect` shows, apart from the warnings, as labels and their text."""
        if not self.several:
            return self.readings[0].summary()
        facts, first = self.describe(), dict(self.readings[0].summary())
        lines = {
            "Instruments": f"{len(self.readings):,}",
            "Left out": listed(self.left_out),
            "Bars": f"{facts['bars']:,}",
            "Bar size": duration(facts["bar_seconds"]),
            "Span": period(facts["first_timestamp"], facts["last_timestamp"]),
            **{label: first.get(label, "") for label in ("Zone", "Columns", "Features")},
        }
        rows = [(label, text) for label, text in lines.items() if text]
        for symbol, own in list(facts["instruments"].items())[:_SHOWN]:
            span = period(own["first_timestamp"], own["last_timestamp"])
            rows.append(
                (listed([symbol]), f"{plural(own['bars'], 'bar')}, {span}, last {own['last_close']:.6g}")
            )
        more = len(self.readings) - _SHOWN
        return (
            rows + [("...", f"and {more:,} more, which --json lists")] * (more > 0) + doubt_rows(self.doubts)
        )


def read(source: Any, options: ReadOptions, costs: CostColumns, doubts_follow: bool) -> UniverseReading:
    """See `read_universe`."""
    log = Log(doubts_follow=doubts_follow)
    try:
        return _read(source, options, costs, log)
    except DataError as error:
        if options.chosen == (_UNSET,) and f"no symbol {_UNSET!r}" in str(error):
            return read(source, replace(options, symbol=None, symbols=()), costs, doubts_follow)
        if not log.guessed_encoding or log.guessed_encoding.startswith("utf") or "binary" in str(error):
            raise
        raise DataError(
            f"{error} The text was read as {log.guessed_encoding}; --data.encoding decides."
        ) from None


def _read(source: Any, options: ReadOptions, costs: CostColumns, log: Log) -> UniverseReading:
    side_costs = SideCosts(options, costs)
    sides = Sides(side_costs.options)
    side = SideData(sides, side_costs, Members.read(options.members, options) if options.members else None)
    name, parts = _parts(source, options, costs._replace(elsewhere=tuple(side_costs.files)), log)
    for text in sides.warnings:
        log.warn(text)
    for feature, file in sides.names.items():
        if any(feature not in part.lacking for part in parts):
            raise DataError(
                f"{name} and {file} both have a column {feature!r}. Rename one, or leave "
                "that file out of --data.join."
            )
    pa.default_memory_pool().release_unused()  # the text of a large file, which training has better uses for
    own_name = (
        stem(os.path.abspath(name).replace(os.sep, "/")) if isinstance(source, str | os.PathLike) else ""
    )
    apart = bool(options.chosen) and not options.symbol
    found = tell_apart(parts, apart or (isinstance(source, Mapping) and not options.symbol), log)
    if found and options.symbol:
        parts, found = found.rows[choose(list(found.rows), options)[0]], None
    if found:
        return _several(found, {s for part in parts for s in part.symbol_names}, side, name, own_name, log)
    for problem in log.unread.values():
        raise DataError(problem)
    file = log.source(parts[0].origins[0])
    if (
        options.symbol
        and options.symbol != _UNSET
        and not any(symbol for part in parts for symbol in part.symbol_names)
    ):
        if options.symbol.casefold() not in file.casefold():
            log.warn(
                f"The data names no symbols, so all of it was read despite --data.symbol={options.symbol}."
            )
        elif options.symbol.casefold() in undated(file).casefold():
            own_name = undated(file)
    only = draft(parts, name, False, side, log)
    (reading,) = finish(only, only.rows.time, options, actions.AdjustmentOdds())
    return UniverseReading([reading], {}, reading.warnings, own_name)


def _parts(source: Any, options: ReadOptions, costs: CostColumns, log: Log) -> tuple[str, list[Rows]]:
    """The source's name and its rows. What cannot be read of it is in `log`."""

    def refuse_a_crowd(name: str, count: int, first: list[SourceTable]) -> None:
        """Many files may be one instrument's days; the first few tell."""
        parts = [rows for table in first if len(table) for rows in read_rows(table, options, costs, log)]
        if tell_apart([part for part in parts if len(part.time)], False, log) and not any(
            any(part.symbol_names) for part in parts
        ):
            limits.check_instruments(count, name)

    if isinstance(source, Mapping):
        name, tables = "the dict of DataFrames", read_frames(source, options, log)
    else:
        name, tables = Loader(options, log, crowded=refuse_a_crowd).read(source)
    log.empty += [table.name for table in tables if not len(table)]
    parts = []
    if any(map(len, tables)) or not (log.unread or log.left_out):
        tables = by_layout(tables, name)
        tables, symbol = select_symbol(tables, options, log) if options.symbol else (tables, None)
        for table in tables:
            try:
                parts += [rows for rows in read_rows(table, options, costs, log) if len(rows.time)]
            except limits.TooLarge:
                raise
            except DataError as error:
                log.unread |= {
                    log.source(place << 32): str(error) for place in np.unique(table.origins >> 32)
                }
        if symbol:
            parts = [replace(part, symbol_names=[symbol], symbols=0 * part.symbols) for part in parts]
    if parts:
        return name, parts
    for problem in (log.unread | log.left_out).values():
        raise DataError(problem)
    if log.unwanted:
        bounds = [f"--data.{key}={value}" for key in ("start", "end") if (value := getattr(options, key))]
        span = f"{min(log.unwanted)} to {max(log.unwanted)}"
        raise DataError(f"{name} has no bar within {' and '.join(bounds)}: it runs from {span}.")
    raise DataError(" ".join([f"{name} has no row with a timestamp and all its prices.", *log.warnings[-1:]]))


def _several(
    found: Instruments, named: set[str], side: SideData, name: str, own_name: str, log: Log
) -> UniverseReading:
    rows, sides, options = dict(found.rows), side.features, side.features.options
    left_out = {found.name_of(file) or stem(file): f"{file} has no rows." for file in log.empty}
    left_out |= dict.fromkeys(filter(None, named), "It has no bar within the chosen dates.")
    left_out = {symbol: why for symbol, why in left_out.items() if symbol not in rows} | log.left_out
    left_out |= {found.name_of(file) or stem(file): why for file, why in log.unread.items()}
    if unnamed := rows.pop("", None):
        left_out[_NO_SYMBOL] = f"{log.where(unnamed[0].origins[0])} is the first row that names none."
    chosen = choose(sorted(rows.keys() | left_out.keys()), options)
    left_out = {symbol: left_out[symbol] for symbol in chosen if symbol in left_out}
    limits.check_instruments(len(chosen) - len(left_out), name)
    for feature in (feature for feature in options.columns if feature not in sides.names):
        if all(feature in part.lacking for parts in rows.values() for part in parts):
            raise DataError(
                next(part.lacking[feature] for parts in rows.values() for part in parts) + sides.offer()
            )
        if len(chosen) > 1 and all(
            np.isnan(p.extra[feature]).all() for parts in rows.values() for p in parts
        ):
            raise DataError(f"The column {feature!r} holds no numbers.")
    drafts: dict[str, Draft] = {}
    for symbol in (symbol for symbol in chosen if symbol not in left_out):
        try:
            drafts[symbol] = draft(rows.pop(symbol), symbol, True, side, log.fork())
        except DataError as error:
            left_out[symbol] = str(error)
    peers = actions.AdjustmentOdds(
        *np.sum([actions.AdjustmentOdds(), *(d.stated.evidence for d in drafts.values())], axis=0)
    )
    readings = []
    times = common_timestamps(
        [d.stated.bars for d in drafts.values()], [d.days for d in drafts.values()], log
    )
    for (symbol, each), time in zip(drafts.items(), times, strict=True):
        try:
            readings += finish(each, time, options, peers)
        except DataError as error:
            left_out[symbol] = str(error)
    if not readings:
        raise DataError(
            f"No instrument in {name} can be read. {listed([min(left_out)])}: {left_out[min(left_out)]}"
        )
    zoned = {reading.bars.utc: reading.bars.symbol for reading in readings}
    if len(zoned) > 1:
        raise DataError(
            f"The timestamps of {listed([zoned[True]])} have a zone, and those of {listed([zoned[False]])} "
            "have none, so they cannot be lined up. Set --data.timezone to the zone of those without."
        )
    readings.sort(key=lambda reading: reading.bars.symbol)
    shared = SharedMoves([one.bars for one in readings])
    readings = [replace(r, warnings=r.warnings + jump_warnings(r.bars.adjusted(), shared)) for r in readings]
    if side.members:
        days = np.concatenate([each.days[[0, -1]] for each in drafts.values()])
        log.warnings += side.members.check(drafts, days.min(), days.max(), whole=not options.chosen)
    _check_sizes(readings, log)
    _check_spellings(list(drafts), log)
    left_out = dict(sorted(left_out.items()))
    warnings = [
        *condensed(("", text) for text in log.warnings),
        *(f"Left out {text}" for text in condensed(left_out.items())),
        *condensed((reading.bars.symbol, text) for reading in readings for text in reading.warnings),
    ]
    return UniverseReading(readings, left_out, warnings, own_name)


def _check_spellings(symbols: list[str], log: Log) -> None:
    """Some vendors do tell shares apart by the case of a letter, so they are not joined."""
    first: dict[str, str] = {}
    for symbol in symbols:
        if (other := first.setdefault(symbol.casefold().rstrip("."), symbol)) != symbol:
            log.warn(
                f"Two symbols are spelled almost alike, and were read as two: {listed([other, symbol])}."
            )


def _check_sizes(readings: list[Reading], log: Log) -> None:
    sizes = sorted(
        (reading.bars.bar_seconds, reading.bars.symbol) for reading in readings if len(reading.bars) > 9
    )
    if sizes and sizes[-1][0] >= 2 * sizes[0][0]:
        ends = (f"{duration(size)} for {listed([symbol])}" for size, symbol in (sizes[0], sizes[-1]))
        log.warn(f"The bar sizes differ: {' and '.join(ends)}. Keep those of one size with --data.symbols.")
