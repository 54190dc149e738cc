"""From one instrument's rows to its bars, and an account of what was understood."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from agent.dataset.bars import NS_PER_DAY, Bars, Ints, iso_timestamps
from agent.dataset.doubts import Doubt, SharedMoves, find_doubts, jump_warnings
from agent.dataset.joins import BarTimes, Sides
from agent.dataset.leaks import Leak, find_leaks
from agent.dataset.phrases import duration, period, plural
from agent.dataset.reader import actions, adjustments, checks, series
from agent.dataset.reader.cells import LOCAL_DATE
from agent.dataset.reader.costs import check_funding
from agent.dataset.reader.extras import fill_features
from agent.dataset.reader.file_names import stem
from agent.dataset.reader.listings import delisted, former_symbol, listings
from agent.dataset.reader.members import Members
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.periods import trading_days
from agent.dataset.reader.rows import Rows
from agent.dataset.reader.side_costs import SideCosts
from agent.dataset.reader.symbols import join_symbols
from agent.dataset.reader.table import Log, listed
from agent.errors import DataError

_ALLOWS_FOR = {"none": "neither splits nor dividends", "splits": "splits", "all": "splits and dividends"}


@dataclass(frozen=True, eq=False)
class Reading:
    """The bars, and what the user should know about them.

    origins: each bar's place in the source, as in `SourceTable`.
    columns: the source's column for each role. written_closes: the first and last, before any adjustment.
    adjusted: by an adjusted close. adjusted_for: `data.adjusted` as taken, if anything raised the question.
    exact: the bars' dividends and splits were worked out, and must not be judged again.
    """

    bars: Bars
    origins: Ints
    warnings: list[str]
    columns: dict[str, str]
    symbols: list[str]
    written_closes: tuple[float, float]
    adjusted: bool
    adjusted_for: str | None
    gaps: checks.Gaps
    rows_dropped: int
    duplicates_dropped: int
    inconsistent_bars: int
    leaks: list[Leak]
    trust: tuple[str, ...] = ()
    exact: bool = False

    @cached_property
    def doubts(self) -> list[Doubt]:
        return find_doubts(self.bars, self.trust, self.leaks)

    def describe(self, doubts: list[Doubt] | None = None) -> dict[str, Any]:
        """What `inspect --json` prints. doubts: in place of its own, those that it has among others."""
        first, last = iso_timestamps(self.bars.time[[0, -1]], self.bars.utc).tolist()
        return {
            "bars": len(self.bars),
            "first_timestamp": first,
            "last_timestamp": last,
            "first_close": self.written_closes[0],
            "last_close": self.written_closes[1],
            "first_adj_close": float(self.bars.close[0]) if self.adjusted else None,
            "last_adj_close": float(self.bars.close[-1]) if self.adjusted else None,
            "adjusted_for": self.adjusted_for,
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
            "doubts": [doubt.public() for doubt in (self.doubts if doubts is None else doubts)],
        }

    def summary(self) -> list[tuple[str, str]]:
        """What `inspect` shows, apart from the warnings, as labels and their text."""
        facts, gaps = self.describe(), self.gaps
        after = period(gaps.longest_after or "")
        longest = f"; the longest is {duration(gaps.longest_seconds)}, after {after}"
        dropped = plural(self.rows_dropped, "incomplete row")
        lines = {
            "Bars": f"{len(self.bars):,}",
            "Bar size": duration(facts["bar_seconds"]) if len(self.bars) > 1 else "",
            "Span": period(facts["first_timestamp"], facts["last_timestamp"]),
            "Zone": "UTC" if self.bars.utc else "none given: the timestamps are as written",
            "Close": "{:.10g} to {:.10g}".format(*self.written_closes),
            "Adjusted": f"{self.bars.close[0]:.10g} to {self.bars.close[-1]:.10g}" if self.adjusted else "",
            "Allows for": _ALLOWS_FOR.get(self.adjusted_for or "", ""),
            "Symbol": listed(self.symbols),
            "Columns": listed(f"{role.replace('_', ' ')}: {label}" for role, label in self.columns.items()),
            "Features": listed(self.bars.extra, 100),
            "Gaps": f"{gaps.count:,} ({gaps.long:,} long){longest}" if gaps.count else "none",
            "Dropped": f"{dropped}, {plural(self.duplicates_dropped, 'duplicate')}",
        }
        return [(label, text) for label, text in lines.items() if text] + doubt_rows(self.doubts)


def doubt_rows(doubts: list[Doubt]) -> list[tuple[str, str]]:
    return [("Doubt", f"{doubt.sentence} {doubt.remedy} (Kind: {doubt.kind}.)") for doubt in doubts]


class SideData(NamedTuple):
    """What other files add to the bars."""

    features: Sides
    costs: SideCosts
    members: Members | None


@dataclass(frozen=True, eq=False)
class Draft:
    """One instrument, before it is judged beside the others.

    symbols: those of its rows, in order of time. days: see `trading_days`. inconsistent: a count of bars.
    """

    stated: adjustments.Stated
    rows: Rows
    symbols: list[str]
    days: Ints
    pooled: bool
    inconsistent: int
    log: Log


def draft(parts: list[Rows], name: str, pooled: bool, side: SideData, log: Log) -> Draft:
    """One instrument's rows as bars. name: its symbol if it is `pooled` with others, else the source's."""
    sides, options = side.features, side.features.options
    for feature, problem in (item for part in parts for item in part.lacking.items() if not pooled):
        if feature not in sides.names:
            raise DataError(problem + sides.offer())
    if not (sound := series.screened(parts, log)):
        raise DataError(
            " ".join([f"{name} has no row with a timestamp and all its prices.", *log.warnings[-1:]])
        )
    rows = series.concatenate(sound, log)
    symbols = join_symbols(rows.symbol_names, rows.symbols, rows.time, log)
    rows = series.with_stray_actions(series.in_order(rows, log), parts)
    symbol = name if pooled else symbols[-1] if symbols else ""
    known_as = symbol or options.symbol or stem(name)
    clock = BarTimes(rows.time, rows.utc, options.timezone, rows.offsets)
    # By the timestamps' own dates, which is near enough for the warnings that it decides.
    needed = side.members.on(known_as, rows.time // NS_PER_DAY) if side.members else True
    extra = rows.extra | (sides.join(clock, known_as, pooled, log.warn, needed) if sides.names else {})
    costs = side.costs.values(clock, rows.values["close"], known_as, pooled, log)
    extra, start = fill_features(extra, options.features, pooled, needed, log)
    rows, halts = series.with_halts(replace(rows, extra=extra, values=costs | rows.values)[start:], log)
    inconsistent = halts + checks.check_ranges(rows, log)
    bars = replace(series.to_bars(rows, log), symbol=symbol)
    days = trading_days(bars, rows.values.get(LOCAL_DATE))
    if side.members:
        member = side.members.on(known_as, days)
        bars = replace(bars, tradable=member if bars.tradable is None else member & bars.tradable)
        for text in () if pooled else side.members.check([known_as], days[0], days[-1], whole=False):
            log.warn(text)
    return Draft(
        adjustments.read_stated(bars, rows, options, log), rows, symbols, days, pooled, inconsistent, log
    )


def finish(draft: Draft, time: Ints, options: ReadOptions, peers: actions.AdjustmentOdds) -> list[Reading]:
    """A reading for each company that had the symbol, at these timestamps. peers: see `actions.settle`."""
    rows, log = draft.rows, draft.log
    stated, adjusted_for = adjustments.settle(draft.stated, rows, options, peers, log)
    spans, readings = listings(stated.bars, draft.pooled, log), []
    for span in spans:
        bars, closes = replace(stated.bars, time=time)[span], rows.values["close"][span]
        bars = bars if span is spans[-1] else replace(bars, symbol=former_symbol(bars))
        if "delisting" in rows.values and span is spans[-1]:
            bars = delisted(bars, rows.values["delisting"][span.start :], log)
        earned = bars.adjusted()
        checks.check_direction(earned, log)
        for text in () if draft.pooled else jump_warnings(earned, SharedMoves()):
            log.warn(text)
        check_funding(bars, log)
        gaps = checks.check_spacing(bars, log)
        leaks = find_leaks(bars)
        reading = Reading(
            bars=bars,
            origins=rows.origins[span][: len(bars)],
            warnings=log.warnings + [leak.sentence for leak in leaks if leak.certain],
            columns=rows.labels,
            symbols=draft.symbols or list(filter(None, [bars.symbol])),
            written_closes=(float(closes[0]), float(closes[-1])),
            adjusted=stated.scaled,
            adjusted_for=adjusted_for,
            gaps=gaps,
            rows_dropped=log.rows_dropped,
            duplicates_dropped=log.duplicates_dropped,
            inconsistent_bars=draft.inconsistent,
            leaks=leaks,
            trust=options.trust,
            exact=stated.exact,
        )
        readings.append(reading)
        log = log.fork()
    return readings
