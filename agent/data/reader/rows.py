"""A table's usable rows as numbers, still in the file's order."""

from dataclasses import dataclass, replace

import numpy as np

from agent.data.bars import Floats, Ints, Mask
from agent.data.reader import screening
from agent.data.reader.columns import find_roles, named_column
from agent.data.reader.extras import NOT_A_FEATURE, feature_values
from agent.data.reader.families import Roles
from agent.data.reader.numbers import decimal_mark, evident_mark, garbled, to_floats
from agent.data.reader.options import ReadOptions
from agent.data.reader.span import in_span
from agent.data.reader.symbols import symbol_column
from agent.data.reader.table import Column, Log, Table, distinct
from agent.data.reader.timeline import find_timeline


@dataclass(frozen=True, eq=False)
class Rows:
    """values: the prices that the source has, and perhaps `volume` and `adjusted_close`.

    extra: the user's features. labels: the source's column for each role.
    symbols: each row's index into `symbol_names`.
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
    symbol = symbol_column(table, timeline.taken, stamps.time)
    taken = timeline.taken | {symbol.number} if symbol else timeline.taken
    roles = find_roles(table, taken, stamps.time, options, log)
    mark = decimal_mark(roles.price_columns(), table, options, log)
    prices = {column: to_floats(column, mark) for column in roles.price_columns()}
    wanted = in_span(stamps, options, log) & ~screening.cut_rows(table, roles, prices, log)
    keep = screening.complete_rows(table, timeline, prices, wanted, log)
    _warn_of_spread(roles, prices, keep, log)

    def numbers(column: Column) -> Floats:
        found = to_floats(column, evident_mark([column]) or mark)
        table.refuse(
            keep & garbled(column, found), column, "is not a number. Correct or empty the cell.", log
        )
        return found

    others = {role: c for role, c in (("volume", roles.volume), ("adjusted_close", roles.adjusted)) if c}
    values = {role: _middle([prices[column] for column in sides]) for role, sides in roles.prices.items()}
    values |= {role: numbers(column) for role, column in others.items()}
    prices |= {roles.adjusted: values["adjusted_close"]} if roles.adjusted else {}
    screening.refuse_impossible(table, prices, keep, log)
    features = {name: named_column(table, name, "features", roles.symbol) for name in options.features}
    extra = {}
    for name, column in features.items():
        extra[name], bad = feature_values(column, numbers(column))
        table.refuse(bad & keep, column, NOT_A_FEATURE, log)
    used = {"time": timeline.columns, **roles.prices, **{role: [c] for role, c in others.items()}}
    used |= {"symbol": [symbol]} if symbol else {}
    labels = {role: " + ".join(column.label for column in columns) for role, columns in used.items()}
    names, index = (
        distinct(symbol.text()) if symbol else ([roles.symbol or ""], np.zeros(len(table), np.int64))
    )
    return Rows(stamps.time, stamps.utc, table.origins, values, extra, labels, index, names)[keep]


def _middle(sides: list[Floats]) -> Floats:
    return sides[0] if len(sides) == 1 else sides[0] / 2 + sides[1] / 2


def _warn_of_spread(roles: Roles, prices: dict[Column, Floats], keep: Mask, log: Log) -> None:
    if len(roles.prices["close"]) == 2 and keep.any():
        bid, ask = (prices[column][keep] for column in roles.prices["close"])
        half = 1e4 * np.median((ask - bid) / (ask + bid))
        log.warn(
            f"Prices are the middle of bid and ask. The spread is not charged: half of it is typically "
            f"{half:.3g} bp, which --market.slippage_bps should cover."
        )
