"""One table's columns as numbers, by role. What is wrong in a cell is noted against its row."""

import zlib
from dataclasses import replace

import numpy as np

from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.reader import screening
from agent.dataset.reader.actions import NOTHING, split_ratios
from agent.dataset.reader.columns import ABSENT, named_column, stated_columns
from agent.dataset.reader.costs import AUTO, CostColumns, cost_shares, quoted_spread
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.extras import NOT_A_FEATURE, feature_values
from agent.dataset.reader.families import Roles
from agent.dataset.reader.numbers import decimal_mark, evident_mark, garbled, to_floats
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.symbols import symbols_in
from agent.dataset.reader.table import Column, Log, SourceTable
from agent.dataset.reader.timeline import Timeline
from agent.dataset.reader.timestamps import written_offsets
from agent.dataset.reader.zones import to_local, zone_setting

UTC_OFFSET = "utc_offset"  # of each timestamp as it was written, which side files without a zone take
LOCAL_DATE = "local_date"  # in days since 1970
HAS_OPEN = "has_open"  # the column in which `load` says that its opens are only the closes before
KNOWN = "adjustments_known"  # and that in which it says that they need no judging
IMPLYING = ("factor", "scale", "return", "previous_close")  # columns that imply dividends and splits
_FIXED_POINT, _LEAST_FIXED_POINT = 1e9, 1e6


class Cells:
    """values, columns: the numbers of each role that has been read, and where they came from.

    keep: the rows that are wanted and have every price.
    """

    def __init__(
        self,
        table: SourceTable,
        roles: Roles,
        timeline: Timeline,
        wanted: Mask,
        options: ReadOptions,
        log: Log,
    ) -> None:
        self.table, self.roles, self.options, self.log = table, roles, options, log
        self.timeline, self.flaws = timeline, screening.Flaws(table, log)
        self.stated = stated_columns(table, roles.symbol)
        self.mark = decimal_mark(roles.price_columns(), table, options, log)
        self.prices = self._prices()
        whole = wanted & ~screening.cut_rows(table, roles, self.prices, log)
        self.keep = screening.complete_rows(self.flaws, timeline, self.prices, whole)
        self.columns = {"time": timeline.columns, **roles.prices}
        self.values = {role: self._middle(sides) for role, sides in roles.prices.items()}
        second = {"adjusted_close": roles.adjusted, "traded_close": roles.traded}
        for role, column in ({"volume": roles.volume} | second).items():
            if column:
                self._take(role, column, self._numbers(column))
        closes = {column: self.values[role] for role, column in second.items() if column}
        traded = self.keep & ~screening.halted(self.values)
        screening.refuse_impossible(self.flaws, roles, self.prices | closes, traded, self.keep)

    def read_statements(self, symbol: Column | None) -> None:
        """The columns of `words.statement`. symbol: the column that is the symbols' already."""
        options, loaded = self.options, KNOWN in self.stated
        for role, column in self.stated.items():
            if role in (HAS_OPEN, KNOWN):
                self.values[role] = feature_values(column, to_floats(column, self.mark))[0]
            elif role == "contract" and column is not symbol:
                contracts, index = symbols_in(column)
                hashes = [zlib.crc32(name.encode()) if name else np.nan for name in contracts]
                self._take(role, column, np.array(hashes, np.float64)[index])
            elif column in self.prices or not column.has_digits:
                continue
            elif role in NOTHING and (options.adjusted != "all" or loaded):
                self._take(role, column, self._numbers(column, ratios=role == "split"))
            elif role == "fx" and loaded:
                self._take(role, column, rates := self._numbers(column))
                self.flaws.refuse(
                    self.keep & ~((rates > 1e-12) & (rates < 1e12)), column, "is no exchange rate."
                )
            elif role in (*IMPLYING, "delisting") and not (
                role == "scale" and column.name in options.columns
            ):
                self._take(role, column, to_floats(column, evident_mark([column]) or self.mark))

    def read_tradable(self) -> None:
        name, column = self.options.tradable_column, self.stated.get("tradable")
        if name and name != ABSENT:
            column = named_column(self.table, name, "tradable_column", self.roles.symbol)
        if column and name != ABSENT:
            flags, bad = feature_values(column, to_floats(column, self.mark))
            bad |= ~(np.isnan(flags) | (flags == 0) | (flags == 1))
            problem = (
                "must be true or false, or 1 or 0. If it says something else, set --data.tradable_column=0."
            )
            self.flaws.refuse(bad & self.keep, column, problem)
            self._take("tradable", column, flags)

    def read_costs(self, found: dict[str, Column], costs: CostColumns, symbols: Ints) -> None:
        """found: the columns of `costs`. Without one for the spread, it may come from the bid and the ask."""
        for role, column in found.items():
            numbers, close = self._numbers(column), np.where(self.keep, self.values["close"], np.nan)
            self._take(role, column, cost_shares(role, column, numbers, close, symbols, self.flaws))
        if not self.roles.quotes or "spread" in found:
            return
        spread = quoted_spread(
            *(self.prices[c] if c in self.prices else to_floats(c, self.mark) for c in self.roles.quotes)
        )
        if np.isnan(spread[self.keep]).all():
            return
        middle = "Prices are the middle of bid and ask. " if len(self.roles.prices["close"]) == 2 else ""
        half = f"half of it is typically {5e3 * np.nanmedian(spread[self.keep]):.3g} bp"
        if costs.spread == AUTO:
            self.values["spread"], self.columns["spread"] = spread, self.roles.quotes
            self.log.warn(f"{middle}The spread is charged, on top of --market.slippage_bps: {half}.")
        elif middle and "spread" not in costs.elsewhere:
            self.log.warn(
                f"{middle}The spread is not charged: {half}, which --market.slippage_bps should cover."
            )

    def read_clock(self, offsets: bool) -> None:
        """How timestamps with a zone were written, where anything asks. offsets: keep `UTC_OFFSET`."""
        columns, timestamps, zone = self.timeline.columns, self.timeline.timestamps, self.options.timezone
        if not timestamps.utc:
            return
        if zone:
            self.values[LOCAL_DATE] = (to_local(timestamps.time, zone_setting(zone)) // DAY).astype(
                np.float64
            )
            return
        first = [replace(column, values=column.values.slice(0, 8)) for column in columns]
        head = replace(timestamps, time=timestamps.time[:8], zoned=timestamps.zoned[:8])
        local = (head.time + written_offsets(first, head))[head.valid]
        dated = not (local % DAY).any() and (timestamps.time[timestamps.valid] % DAY).any()  # local midnights
        if offsets or dated or self.options.members:
            written = written_offsets(columns, timestamps)
            self.values[LOCAL_DATE] = ((timestamps.time + written) // DAY).astype(np.float64)
            self.values |= {UTC_OFFSET: written.astype(np.float64)} if offsets else {}

    def feature(self, column: Column) -> Floats:
        values, bad = feature_values(column, self._numbers(column))
        self.flaws.refuse(bad & self.keep, column, NOT_A_FEATURE)
        return values

    def _take(self, role: str, column: Column, values: Floats) -> None:
        self.values[role], self.columns[role] = values, [column]

    def _numbers(self, column: Column, ratios: bool = False) -> Floats:
        found = to_floats(column, evident_mark([column]) or self.mark)
        found = split_ratios(column, found) if ratios else found
        problem = "is not a number. Correct or empty the cell."
        self.flaws.refuse(self.keep & garbled(column, found), column, problem)
        return found

    def _middle(self, sides: list[Column]) -> Floats:
        first, *others = (self.prices[column] for column in sides)
        return first / 2 + others[0] / 2 if others else first

    def _prices(self) -> dict[Column, Floats]:
        """The price columns' numbers, free of a vendor's signs and fixed point."""
        prices = {column: to_floats(column, self.mark) for column in self.roles.price_columns()}
        if self.stated.get("signed_close") in prices:
            prices = {column: np.where(v == 0, np.nan, np.abs(v)) for column, v in prices.items()}
        if "fixed_point" not in self.stated:
            return prices
        close, files = prices[self.roles.prices["close"][0]], self.table.origins >> 32
        decimal = (close > 0) & ((close != np.round(close)) | (close < _LEAST_FIXED_POINT))
        fixed = ~np.isin(files, files[decimal])
        if fixed.any():
            self.log.warn("The prices are whole numbers in fixed point, and were read in units of 1e-9.")
        unit = np.where(fixed, _FIXED_POINT, 1.0)
        return {
            c: np.where(v < 2.0**63, v / unit, np.nan) for c, v in prices.items()
        }  # the largest is missing
