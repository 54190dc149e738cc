"""A table's rows as numbers, still in the file's order, each marked with any flaw."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.reader import limits, screening, wide
from agent.dataset.reader.actions import NOTHING, split_ratios
from agent.dataset.reader.columns import find_roles, named_column, stated_columns
from agent.dataset.reader.costs import AS_SHARES, AUTO, CostColumns, quoted_spread
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.extras import NOT_A_FEATURE, feature_values
from agent.dataset.reader.families import Roles
from agent.dataset.reader.numbers import decimal_mark, evident_mark, garbled, to_floats
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.span import in_span
from agent.dataset.reader.stamps import written_offsets
from agent.dataset.reader.symbols import choose, is_identifier, symbol_column, symbols_in
from agent.dataset.reader.table import Column, Log, Table, listed
from agent.dataset.reader.timeline import Timeline, block_dates, find_timeline
from agent.dataset.reader.words import header_score, plain_name
from agent.dataset.reader.zones import to_local, zone_setting
from agent.errors import DataError

UTC_OFFSET = "utc_offset"  # of each stamp as it was written, which side files without a zone take
LOCAL_DATE = "local_date"  # in days since 1970
HAS_OPEN = "has_open"  # the column in which `load` says that its opens are only the closes before
FLAGS = (HAS_OPEN, "adjustments_known")  # columns of true and false, which `load` writes
IMPLYING = ("factor", "scale", "return", "previous_close")  # columns that imply dividends and splits
_FIXED_POINT, _LEAST_FIXED_POINT = 1e9, 1e6


@dataclass(frozen=True, eq=False)
class Rows:
    """values: the prices that the source has, and what else it has of a bar, such as `volume`.

    extra: the user's features. lacking: the complaint for each that has no column.
    labels: the source's column for each role. symbols: each row's index into `symbol_names`.
    flaws: as `Flaws.codes`. apart: an instrument that stands beside others, whatever their dates.
    """

    time: Ints
    utc: bool
    origins: Ints
    values: dict[str, Floats]
    extra: dict[str, Floats]
    lacking: dict[str, str]
    labels: dict[str, str]
    symbols: Ints
    symbol_names: list[str]
    flaws: NDArray[np.int32]
    apart: bool = False

    @property
    def offsets(self) -> Ints | None:
        """`UTC_OFFSET` in nanoseconds, if it was asked for."""
        written = self.values.get(UTC_OFFSET)
        return None if written is None else np.nan_to_num(written).astype(np.int64)

    def __getitem__(self, rows: Ints | Mask | slice) -> "Rows":
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        return replace(
            self,
            time=self.time[rows],
            origins=self.origins[rows],
            values={role: values[rows] for role, values in self.values.items()},
            extra={name: values[rows] for name, values in self.extra.items()},
            symbols=self.symbols[rows],
            flaws=self.flaws[rows],
        )


def read_rows(table: Table, options: ReadOptions, costs: CostColumns, log: Log) -> list[Rows]:
    """The rows within the chosen dates: all together, or of each instrument that has its own columns."""
    _check_names(table, log)
    timeline = find_timeline(table, options, log)
    symbol = symbol_column(table, timeline.taken, timeline.stamps.time, options)
    blocks = {} if symbol or options.time_column else block_dates(table)
    timeline = replace(timeline, taken=timeline.taken | {dates.number for dates in blocks.values()})
    reader = _Reader(timeline, in_span(timeline.stamps, options, log), blocks, options, costs, log)
    if not symbol and not options.close_column:
        spoken_for = {
            name.casefold() for name in (*options.columns, *filter(None, (costs.spread, costs.funding)))
        }
        free = [
            c for c in table.columns if c.number not in timeline.taken and c.name.casefold() not in spoken_for
        ]
        if closes := wide.closes(free):
            if not options.symbol:
                log.warn(
                    "Each column was read as an instrument's closes. If only one is, set --data.close_column."
                )
            others = [column for column in table.columns if column not in set(closes)]
            return reader.each(table, {column.name: [column] for column in closes}, others, closes=True)
    try:
        return [reader.rows(table, symbol)]
    except DataError:
        own = {} if symbol or options.symbol else wide.own_columns(table, timeline.taken)
        shared = own.pop("", [])
        if len(own) < 2:
            raise
    return reader.each(table, own, shared)


def _check_names(table: Table, log: Log) -> None:
    """A wrong guess at the encoding would hide a volume or an adjusted close."""
    names = [column.name for column in table.columns if not column.name.isascii()]
    legacy = log.guessed_encoding and not log.guessed_encoding.startswith("utf")
    if legacy and names and not header_score(names):
        log.warn(
            f"The text was read as {log.guessed_encoding}, and these names were not understood: "
            f"{listed(names, 4)}. If they look garbled, set --data.encoding."
        )


@dataclass(frozen=True, eq=False)
class _Reader:
    """What all of a table's instruments share. wanted: the rows within the chosen dates.

    blocks: see `block_dates`.
    """

    timeline: Timeline
    wanted: Mask
    blocks: dict[int, Column]
    options: ReadOptions
    costs: CostColumns
    log: Log

    def each(
        self, table: Table, own: dict[str, list[Column]], shared: list[Column], closes: bool = False
    ) -> list[Rows]:
        """closes: each symbol's one column is its close, whatever its name."""
        found, chosen = [], choose(list(own), self.options)
        limits.check_instruments(len(chosen), table.name)
        for name in chosen:
            part = replace(table, columns=sorted(own[name] + shared, key=lambda column: column.number))
            try:
                if all(column.values.null_count == len(table) for column in own[name]):
                    raise DataError(f"{table.name} has no price of {name}.")
                rows = self.rows(part, None, Roles({"close": own[name]}) if closes else None)
                found.append(replace(rows, symbol_names=[plain_name(name)], apart=not self.options.symbol))
            except DataError as error:
                self.log.left_out[name] = str(error)
        return found

    def rows(self, table: Table, symbol: Column | None, roles: Roles | None = None) -> Rows:
        timeline, wanted, options, log = self.timeline, self.wanted, self.options, self.log
        names, index = symbols_in(symbol) if symbol else ([""], np.zeros(len(table), np.int64))
        if len(names) > 2 and "" in names and 2 * (index == names.index("")).sum() > len(index):
            written = np.where(index == names.index(""), 0, np.arange(len(index)))
            index = index[np.maximum.accumulate(written)]  # merged cells: a symbol heads its rows
        if not options.chosen:
            limits.check_instruments(len(names) - ("" in names), table.name)
        costs = self.costs.find(table, options.symbol)
        taken = timeline.taken | {column.number for column in (symbol, *costs.values()) if column}
        quotes = self.costs.spread is not None
        roles = roles or find_roles(table, taken, timeline.stamps.time, options, log, quotes)
        dates = self.blocks.get(roles.prices["close"][0].number)
        if dates and dates.number not in {column.number for column in timeline.columns}:
            timeline = find_timeline(replace(table, columns=[dates]), options, log)
            wanted = in_span(timeline.stamps, options, log)
        mark = decimal_mark(roles.price_columns(), table, options, log)
        stated = stated_columns(table, roles.symbol)
        prices = _prices(roles, stated, mark, log)
        flaws = screening.Flaws(table, log)
        keep = screening.complete_rows(
            flaws, timeline, prices, wanted & ~screening.cut_rows(table, roles, prices, log)
        )

        def numbers(column: Column, role: str = "") -> Floats:
            found = to_floats(column, evident_mark([column]) or mark)
            found = split_ratios(column, found) if role == "split" else found
            flaws.refuse(keep & garbled(column, found), column, "is not a number. Correct or empty the cell.")
            return found

        second = {"adjusted_close": roles.adjusted, "traded_close": roles.traded}
        others = {role: column for role, column in ({"volume": roles.volume} | second).items() if column}
        if options.adjusted != "all" or "adjustments_known" in stated:
            others |= {role: stated[role] for role in NOTHING if role in stated and stated[role].has_digits}
        values = {role: _middle([prices[column] for column in sides]) for role, sides in roles.prices.items()}
        values |= {role: numbers(column, role) for role, column in others.items()}
        prices |= {column: values[role] for role, column in second.items() if column}
        for role, column in stated.items():
            if role in FLAGS:
                values[role] = feature_values(column, to_floats(column, mark))[0]
            elif role == "contract" and column is not symbol:
                contracts, codes = symbols_in(column)
                hashes = [zlib.crc32(name.encode()) if name else np.nan for name in contracts]
                values[role], others[role] = np.array(hashes, np.float64)[codes], column
            elif role == "scale" and column.name in options.columns:
                continue  # a signal that goes by the name `factor`
            elif role in IMPLYING and column.has_digits and column not in prices:
                values[role], others[role] = to_floats(column, evident_mark([column]) or mark), column
        screening.refuse_impossible(flaws, roles, prices, keep & ~screening.halted(values), keep)
        for role, column in costs.items():
            values[role] = AS_SHARES[role](column, numbers(column), values["close"], keep, flaws, index)
        used = {"time": timeline.columns, **roles.prices, **{r: [c] for r, c in (others | costs).items()}}
        used |= {"symbol": [symbol]} if symbol else {}
        if roles.quotes and "spread" not in costs:
            spread = quoted_spread(*(prices[c] if c in prices else to_floats(c, mark) for c in roles.quotes))
            self._warn_of_spread(roles, spread[keep])
            if self.costs.spread == AUTO:
                values["spread"], used["spread"] = spread, roles.quotes
        if (options.join or self.costs.offsets) and not options.timezone and timeline.stamps.utc:
            values[UTC_OFFSET] = written_offsets(timeline.columns, timeline.stamps).astype(np.float64)
        if (local := _local_dates(timeline, options)) is not None:
            values[LOCAL_DATE] = local
        extra, lacking = {}, {}
        for name in options.columns:
            try:
                setting = "features" if name in options.features else "formulas"
                column = named_column(table, name, setting, roles.symbol)
            except DataError as error:
                extra[name], lacking[name] = np.full(len(table), np.nan), str(error)
                continue
            if dates and not self.blocks.get(column.number, dates).values.equals(dates.values):
                raise DataError(
                    f"The feature {name!r} has other dates than the prices. Put it in a side file."
                )
            extra[name], bad = feature_values(column, numbers(column))
            flaws.refuse(bad & keep, column, NOT_A_FEATURE)
        labels = {role: " + ".join(column.label for column in columns) for role, columns in used.items()}
        stamps, names = timeline.stamps, [roles.symbol] if roles.symbol and not symbol else names
        rows = Rows(
            stamps.time, stamps.utc, table.origins, values, extra, lacking, labels, index, names, flaws.codes
        )
        rows = replace(rows, apart=symbol is not None and is_identifier(symbol) and len(names) > 1)
        return rows[keep | (flaws.codes != 0)]

    def _warn_of_spread(self, roles: Roles, spread: Floats) -> None:
        if np.isnan(spread).all():
            return
        middle = "Prices are the middle of bid and ask. " if len(roles.prices["close"]) == 2 else ""
        half = f"half of it is typically {5e3 * np.nanmedian(spread):.3g} bp"
        if self.costs.spread == AUTO:
            self.log.warn(f"{middle}The spread is charged, on top of --market.slippage_bps: {half}.")
        elif middle:
            self.log.warn(
                f"{middle}The spread is not charged: {half}, which --market.slippage_bps should cover."
            )


def _local_dates(timeline: Timeline, options: ReadOptions) -> Floats | None:
    """The dates as they were written, of timestamps with a zone that mark local midnight."""
    stamps = timeline.stamps
    if not stamps.utc or not (stamps.time[stamps.valid] % DAY).any():
        return None
    if options.timezone:
        return (to_local(stamps.time, zone_setting(options.timezone)) // DAY).astype(np.float64)
    first = [replace(column, values=column.values.slice(0, 8)) for column in timeline.columns]
    head = replace(stamps, time=stamps.time[:8], zoned=stamps.zoned[:8])
    if ((head.time + written_offsets(first, head))[head.valid] % DAY).any():
        return None
    return ((stamps.time + written_offsets(timeline.columns, stamps)) // DAY).astype(np.float64)


def _prices(roles: Roles, stated: dict[str, Column], mark: str, log: Log) -> dict[Column, Floats]:
    """The price columns' numbers, free of a vendor's signs and fixed point."""
    prices = {column: to_floats(column, mark) for column in roles.price_columns()}
    if stated.get("signed_close") in prices:
        prices = {column: np.where(values == 0, np.nan, np.abs(values)) for column, values in prices.items()}
    if "fixed_point" in stated:
        close = prices[roles.prices["close"][0]]
        close = close[close > 0]
        if len(close) and (close == np.round(close)).all() and np.median(close) >= _LEAST_FIXED_POINT:
            log.warn("The prices are whole numbers in fixed point, and were read in units of 1e-9.")
            # The largest integer stands for a missing price.
            prices = {c: np.where(v < 2.0**63, v / _FIXED_POINT, np.nan) for c, v in prices.items()}
    return prices


def _middle(sides: list[Floats]) -> Floats:
    return sides[0] if len(sides) == 1 else sides[0] / 2 + sides[1] / 2
