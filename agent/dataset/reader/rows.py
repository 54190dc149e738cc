"""A table's rows as numbers, still in the file's order, each marked with any flaw."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Floats, Ints, Mask
from agent.dataset.reader import limits, wide
from agent.dataset.reader.cells import UTC_OFFSET, Cells
from agent.dataset.reader.columns import find_roles, named_column
from agent.dataset.reader.costs import CostColumns
from agent.dataset.reader.families import Roles
from agent.dataset.reader.options import ReadOptions
from agent.dataset.reader.span import in_span
from agent.dataset.reader.symbols import choose, is_identifier, symbol_column, symbols_in
from agent.dataset.reader.table import Column, Log, SourceTable, listed
from agent.dataset.reader.timeline import Timeline, block_dates, find_timeline
from agent.dataset.reader.words import header_score, plain_name
from agent.errors import DataError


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


def read_rows(table: SourceTable, options: ReadOptions, costs: CostColumns, log: Log) -> list[Rows]:
    """The rows within the chosen dates: all together, or of each instrument that has its own columns."""
    _check_names(table, log)
    timeline = find_timeline(table, options, log)
    symbol = symbol_column(table, timeline.taken, timeline.timestamps.time, options)
    blocks = {} if symbol or options.time_column else block_dates(table)
    timeline = replace(timeline, taken=timeline.taken | {dates.number for dates in blocks.values()})
    reader = _Reader(timeline, in_span(timeline.timestamps, options, log), blocks, options, costs, log)
    if not symbol and not options.close_column:
        names = (*options.columns, costs.spread, costs.funding, costs.borrow, options.tradable_column)
        spoken_for = {name.casefold() for name in names if name}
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


def _check_names(table: SourceTable, log: Log) -> None:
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
        self, table: SourceTable, own: dict[str, list[Column]], shared: list[Column], closes: bool = False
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

    def rows(self, table: SourceTable, symbol: Column | None, roles: Roles | None = None) -> Rows:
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
        roles = roles or find_roles(table, taken, timeline.timestamps.time, options, log, quotes)
        dates = self.blocks.get(roles.prices["close"][0].number)
        if dates and dates.number not in {column.number for column in timeline.columns}:
            timeline = find_timeline(replace(table, columns=[dates]), options, log)
            wanted = in_span(timeline.timestamps, options, log)
        cells = Cells(table, roles, timeline, wanted, options, log)
        cells.read_statements(symbol)
        cells.read_tradable()
        cells.read_costs(costs, self.costs, index)
        cells.read_clock(bool(options.join) or self.costs.offsets)
        extra, lacking = self._features(cells, dates)
        columns = cells.columns | ({"symbol": [symbol]} if symbol else {})
        rows = Rows(
            time=timeline.timestamps.time,
            utc=timeline.timestamps.utc,
            origins=table.origins,
            values=cells.values,
            extra=extra,
            lacking=lacking,
            labels={role: " + ".join(column.label for column in own) for role, own in columns.items()},
            symbols=index,
            symbol_names=[roles.symbol] if roles.symbol and not symbol else names,
            flaws=cells.flaws.codes,
            apart=symbol is not None and is_identifier(symbol) and len(names) > 1,
        )
        return rows[cells.keep | (rows.flaws != 0)]

    def _features(self, cells: Cells, dates: Column | None) -> tuple[dict[str, Floats], dict[str, str]]:
        """`Rows.extra` and `Rows.lacking`. dates: those of the prices' block."""
        extra, lacking = {}, {}
        for name in self.options.columns:
            try:
                setting = "features" if name in self.options.features else "formulas"
                column = named_column(cells.table, name, setting, cells.roles.symbol)
            except DataError as error:
                extra[name], lacking[name] = np.full(len(cells.table), np.nan), str(error)
                continue
            if dates and not self.blocks.get(column.number, dates).values.equals(dates.values):
                raise DataError(f"The feature {name!r} has other dates than the prices. Use a side file.")
            extra[name] = cells.feature(column)
        return extra, lacking
