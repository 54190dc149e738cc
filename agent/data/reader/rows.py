"""A table's usable rows as numbers, still in the file's order."""

from dataclasses import dataclass, replace

import numpy as np

from agent.data.bars import iso_stamps
from agent.data.reader.columns import Roles, find_roles, named_column
from agent.data.reader.extras import feature_values
from agent.data.reader.numbers import decimal_mark, evident_mark, garbled, to_floats
from agent.data.reader.options import ReadOptions
from agent.data.reader.span import in_span
from agent.data.reader.symbols import symbol_column
from agent.data.reader.table import Column, Floats, Ints, Log, Mask, Table, counted, distinct, matches
from agent.data.reader.timeline import Timeline, find_timeline
from agent.errors import DataError

PRICE_RANGE = (1e-30, 1e30)  # their ratios and squares then stay finite


@dataclass(frozen=True, eq=False)
class Rows:
    """values: the prices that the source has, and perhaps `volume` and `adjusted_close`. extra: the user's features.

    labels: the source's column for each role. symbols: each row's index into `symbol_names`.
    """

    time: Ints
    utc: bool
    origins: Ints
    values: dict[str, Floats]
    extra: dict[str, Floats]
    labels: dict[str, str]
    symbols: Ints
    symbol_names: list[str]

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
        )


def read_rows(table: Table, options: ReadOptions, log: Log) -> Rows:
    """The rows within the chosen dates that have a stamp and every price."""
    timeline = find_timeline(table, options, log)
    stamps = timeline.stamps
    symbol = symbol_column(table, stamps.time)
    roles = find_roles(table, [*timeline.rivals, *filter(None, [symbol])], stamps.time, options, log)
    mark = decimal_mark(roles.price_columns(), table, options, log)
    prices = {column: to_floats(column, mark) for column in roles.price_columns()}
    _drop_cut_prices(table, roles, prices, log)
    wanted = in_span(stamps.time, stamps.valid, stamps.utc, options)
    if stamps.valid.any() and not wanted.any():
        time = stamps.time[stamps.valid]
        log.unwanted += iso_stamps(np.array([time.min(), time.max()]), stamps.utc).tolist()
    keep = _complete_rows(table, timeline, prices, wanted, log)
    values = {role: _middle([prices[c] for c in columns]) for role, columns in roles.prices.items()}
    labels = {"time": " + ".join(column.label for column in timeline.columns)}
    labels |= {role: " and ".join(c.label for c in columns) for role, columns in roles.prices.items()}
    for role, column in (("volume", roles.volume), ("adjusted_close", roles.adjusted)):
        if column:
            values[role], labels[role] = _other_numbers(column, mark, keep, table, log), column.label
    if roles.adjusted:
        prices[roles.adjusted] = values["adjusted_close"]
    _refuse_impossible(table, prices, keep, log)
    _warn_of_spread(roles, prices, keep, log)
    extra = {}
    for name in options.features:
        column = named_column(table, name, "features", roles.symbol)
        extra[name] = feature_values(column, _other_numbers(column, mark, keep, table, log), keep, table, log)
    names, index = (
        distinct(symbol.text()) if symbol else ([roles.symbol or ""], np.zeros(len(table), np.int64))
    )
    labels |= {"symbol": symbol.label} if symbol else {}
    return Rows(stamps.time, stamps.utc, table.origins, values, extra, labels, index, names)[keep]


def _middle(sides: list[Floats]) -> Floats:
    return sides[0] if len(sides) == 1 else sides[0] / 2 + sides[1] / 2


def _refuse_cell(bad: Mask, column: Column, problem: str, table: Table, log: Log) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise DataError(f"{log.where(table.origins[row])}: {column.cell(row)} in {column.label} {problem}")


def _other_numbers(column: Column, mark: str, keep: Mask, table: Table, log: Log) -> Floats:
    values = to_floats(column, evident_mark([column]) or mark)
    _refuse_cell(keep & garbled(column, values), column, "is not a number.", table, log)
    return values


def _complete_rows(
    table: Table, timeline: Timeline, prices: dict[Column, Floats], wanted: Mask, log: Log
) -> Mask:
    """Drops and counts rows with something missing, and refuses rows with something unreadable."""
    stamped = timeline.stamps.valid
    priced = np.logical_and.reduce([~np.isnan(values) for values in prices.values()])
    unreadable = {column: garbled(column, values) for column, values in prices.items()}
    written = np.logical_and.reduce([~np.isnan(values) | unreadable[c] for c, values in prices.items()])
    for column, bad in unreadable.items():
        problem = "is not a number like the others. Correct it, or set --data.decimal."
        _refuse_cell(bad & written & wanted, column, problem, table, log)
    stray = priced & ~stamped
    if stray.any():
        inside = np.maximum.accumulate(stamped) & np.maximum.accumulate(stamped[::-1])[::-1]
        first = timeline.columns[0]
        dated = matches(first.text(), r"\d+\D+\d+\D+\d|\d{5}|\d+\W*\pL{3,}\W*\d{2}") & ~matches(
            first.text(), r"^\pL{5}"
        )
        worst = timeline.columns[-1] if len(timeline.columns) == 2 else first
        problem = "does not make a date and time like the others. Correct it, or set --data.day_first or --data.time_format."
        if worst is not first and (bad := stray & dated).any():
            problem = f"with {worst.cell(int(bad.argmax()))} in {worst.label} {problem}"
        _refuse_cell(stray & dated, first, problem, table, log)
        stray &= inside | ~matches(
            first.text(), r"\pL"
        )  # a labelled row below the bars is a total, not a bar
    dropped = stray | (wanted & ~priced)
    if dropped.any():
        log.rows_dropped += int(dropped.sum())
        log.warn(
            f"Dropped {counted(int(dropped.sum()), 'row')} without a stamp or a price, "
            f"the first at {log.where(table.origins[dropped.argmax()])}."
        )
    return wanted & priced


def _refuse_impossible(table: Table, prices: dict[Column, Floats], keep: Mask, log: Log) -> None:
    """Names the earliest row with a price that no return can be worked out from."""
    low, high = PRICE_RANGE
    bad = {column: keep & ((values < low) | (values > high)) for column, values in prices.items()}
    column = min(bad, key=lambda column: bad[column].argmax() if bad[column].any() else len(keep))
    value = prices[column][bad[column].argmax()]
    kind = "zero" if value == 0 else "negative" if value < 0 else "out of all range"
    problem = f"is {kind}, and prices must be positive. Correct the row, or leave it out with --data.start or --data.end."
    _refuse_cell(bad[column], column, problem, table, log)


def _drop_cut_prices(table: Table, roles: Roles, prices: dict[Column, Floats], log: Log) -> None:
    """A file cut off inside its last number still has all its fields, but that number is short and astray."""
    column = table.columns[-1]
    if column not in prices or not table.open_ends:
        return
    for row in np.flatnonzero(np.isin(table.origins, table.open_ends)):
        start = max(row - 50, 0)
        *before, last = (len(cell or "") for cell in column.values.slice(start, row - start + 1).to_pylist())
        path = prices[column][start : row + 1]
        if len(before) < 3 or last >= np.median(before) or not (np.abs(path) < PRICE_RANGE[1]).all():
            continue
        moves = np.abs(np.diff(path))
        floor = prices[roles.prices["low"][0]][start : row + 1] if "low" in roles.prices else -np.inf
        below = path < floor
        if moves[-1] > max(5 * moves[:-1].max(), 0.5 * path[-2]) or (below[-1] and not below[:-1].any()):
            log.warn(
                f"{log.where(table.origins[row])}: the last line seems cut short, at {column.cell(row)}."
            )
            prices[column][row] = np.nan
        elif len(before) >= 20 and last < min(before):
            log.warn(
                f"{log.where(table.origins[row])}: the file ends at {column.cell(row)}, which may be cut short."
            )


def _warn_of_spread(roles: Roles, prices: dict[Column, Floats], keep: Mask, log: Log) -> None:
    if len(roles.prices["close"]) == 2 and keep.any():
        bid, ask = (prices[column][keep] for column in roles.prices["close"])
        half = 1e4 * np.median((ask - bid) / (ask + bid))
        log.warn(
            f"Prices are the middle of bid and ask. The spread is not charged: half of it is typically {half:.3g} bp, "
            "which --market.slippage_bps should cover."
        )
