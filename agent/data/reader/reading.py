"""From a source to bars, and an account of what was understood."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import pyarrow as pa

from agent.data.bars import Bars, iso_stamps
from agent.data.leaks import leak_warnings
from agent.data.reader import checks, series
from agent.data.reader.extras import fill_features
from agent.data.reader.options import ReadOptions
from agent.data.reader.rows import Rows, read_rows
from agent.data.reader.sources import Loader
from agent.data.reader.symbols import join_symbols, select_symbol
from agent.data.reader.table import Log, by_layout, counted, listed
from agent.errors import DataError


@dataclass(frozen=True, eq=False)
class Reading:
    """The bars, and what the user should know about them.

    columns: the source's column for each role. written_closes: the first and last, before any adjustment.
    """

    bars: Bars
    warnings: list[str]
    columns: dict[str, str]
    symbols: list[str]
    written_closes: tuple[float, float]
    adjusted: bool
    gaps: checks.Gaps
    rows_dropped: int
    duplicates_dropped: int
    inconsistent_bars: int

    def describe(self) -> dict[str, Any]:
        """What `inspect --json` prints."""
        first, last = iso_stamps(self.bars.time[[0, -1]], self.bars.utc).tolist()
        return {
            "bars": len(self.bars),
            "first_timestamp": first,
            "last_timestamp": last,
            "first_close": self.written_closes[0],
            "last_close": self.written_closes[1],
            "first_adj_close": float(self.bars.close[0]) if self.adjusted else None,
            "last_adj_close": float(self.bars.close[-1]) if self.adjusted else None,
            "rows_dropped": self.rows_dropped,
            "duplicates_dropped": self.duplicates_dropped,
            "has_volume": "volume" in self.columns,
            "inconsistent_ohlc_bars": self.inconsistent_bars,
            "bar_seconds": self.bars.bar_seconds,
            "gaps": asdict(self.gaps),
            "columns": self.columns,
            "features": list(self.bars.extra),
            "symbols": self.symbols,
            "warnings": self.warnings,
        }

    def summary(self) -> list[tuple[str, str]]:
        """What `inspect` shows, apart from the warnings, as labels and their text."""
        facts, gaps = self.describe(), self.gaps
        longest = f"; the longest is {checks.duration(gaps.longest_seconds)}, after {gaps.longest_after}"
        dropped = counted(self.rows_dropped, "incomplete row")
        lines = {
            "Bars": f"{len(self.bars):,}",
            "Bar size": checks.duration(facts["bar_seconds"]) if len(self.bars) > 1 else "",
            "Span": f"{facts['first_timestamp']} to {facts['last_timestamp']}",
            "Zone": "UTC" if self.bars.utc else "none given: the stamps are as written",
            "Close": "{:.10g} to {:.10g}".format(*self.written_closes),
            "Adjusted": f"{self.bars.close[0]:.10g} to {self.bars.close[-1]:.10g}" if self.adjusted else "",
            "Symbol": listed(self.symbols),
            "Columns": listed(f"{role.replace('_', ' ')}: {label}" for role, label in self.columns.items()),
            "Features": listed(self.bars.extra, 100),
            "Gaps": f"{gaps.count:,} ({gaps.long:,} long){longest}" if gaps.count else "none",
            "Dropped": f"{dropped}, {counted(self.duplicates_dropped, 'duplicate')}",
        }
        return [(label, text) for label, text in lines.items() if text]


def read(source: Any, options: ReadOptions) -> Reading:
    """See `read_bars`."""
    log = Log()
    rows = _read_rows(source, options, log)
    pa.default_memory_pool().release_unused()  # the text of a large file, which training has better uses for
    symbols = join_symbols(rows.symbol_names, rows.symbols, rows.time, log)
    rows = series.in_order(rows, log)
    extra, start = fill_features(rows.extra, log)
    rows = replace(rows, extra=extra)[start:]
    inconsistent = checks.check_ranges(rows, log)
    bars, adjusted = series.to_bars(rows, log)
    checks.check_direction(bars, log)
    checks.check_jumps(bars, log)
    gaps = checks.check_spacing(bars, log)
    return Reading(
        bars=bars,
        warnings=log.warnings + leak_warnings(bars),
        columns=rows.labels,
        symbols=symbols,
        written_closes=(float(rows.values["close"][0]), float(rows.values["close"][-1])),
        adjusted=adjusted,
        gaps=gaps,
        rows_dropped=log.rows_dropped,
        duplicates_dropped=log.duplicates_dropped,
        inconsistent_bars=inconsistent,
    )


def _read_rows(source: Any, options: ReadOptions, log: Log) -> Rows:
    name, tables = Loader(options, log).read(source)
    tables = by_layout(tables, name)
    tables, symbol = select_symbol(tables, options.symbol) if options.symbol else (tables, None)
    parts = [rows for table in tables if len((rows := read_rows(table, options, log)).time)]
    if not parts and log.unwanted:
        bounds = [f"--data.{key}={value}" for key in ("start", "end") if (value := getattr(options, key))]
        span = f"{min(log.unwanted)} to {max(log.unwanted)}"
        raise DataError(f"{name} has no bar within {' and '.join(bounds)}: it runs from {span}.")
    if not parts:
        raise DataError(" ".join([f"{name} has no row with a stamp and all its prices.", *log.warnings[-1:]]))
    rows = series.concatenate(parts, log)
    if symbol:
        return replace(rows, symbol_names=[symbol], symbols=0 * rows.symbols)
    named = any(rows.symbol_names) or str(options.symbol).casefold() in log.source(rows.origins[0]).casefold()
    if options.symbol and not named:
        log.warn(f"The data names no symbols, so all of it was read despite --data.symbol={options.symbol}.")
    return rows
