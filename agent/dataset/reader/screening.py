"""Rows that are no bars. One with something missing is dropped; one with something wrong is refused."""

from collections.abc import Callable

import numpy as np

from agent.dataset.bars import Floats, Mask
from agent.dataset.reader.families import Roles
from agent.dataset.reader.numbers import garbled
from agent.dataset.reader.table import Column, Log, SourceTable, matches
from agent.dataset.reader.timeline import Timeline

Prices = dict[Column, Floats]

PRICE_RANGE = (1e-30, 1e30)  # their ratios and squares then stay finite
_LOOK_BACK = 50  # rows against which a last line is judged


DROPPED = -1


class Flaws:
    """codes: for each row 0, `DROPPED`, or the place from 1 in `log.problems` of what refuses it.

    Refusals wait until it is known whose row it is, since one instrument's fault need not stop the others.
    """

    def __init__(self, table: SourceTable, log: Log) -> None:
        self.table, self.log, self.codes = table, log, np.zeros(len(table), np.int32)

    def refuse(self, bad: Mask, column: Column, problem: str | Callable[[int], str]) -> None:
        """problem: what follows the cell in the message, perhaps by row."""
        table, log = self.table, self.log

        def complaint(origin: int) -> str:
            row = int(np.searchsorted(table.origins, origin))
            return table.complaint(row, column, problem if isinstance(problem, str) else problem(row), log)

        if bad.any():
            log.problems.append(complaint)
            self.codes[bad & (self.codes <= 0)] = len(log.problems)


def complete_rows(flaws: Flaws, timeline: Timeline, prices: Prices, wanted: Mask) -> Mask:
    """The `wanted` rows that have every price."""
    priced = np.logical_and.reduce([~np.isnan(values) for values in prices.values()])
    unreadable = {column: garbled(column, values) for column, values in prices.items()}
    written = np.logical_and.reduce([~np.isnan(prices[column]) | bad for column, bad in unreadable.items()])
    for column, bad in unreadable.items():
        problem = "is not a number like the others. Correct it, or set --data.decimal."
        flaws.refuse(bad & written & wanted, column, problem)
    dropped = _undated(flaws, timeline, priced) | (wanted & ~priced)
    flaws.codes[dropped & (flaws.codes == 0)] = DROPPED
    return wanted & priced


def _undated(flaws: Flaws, timeline: Timeline, priced: Mask) -> Mask:
    """The bars that lack a timestamp. Refuses those that have one which cannot be read."""
    dated = timeline.timestamps.valid
    stray = priced & ~dated
    if not stray.any():
        return stray
    date, *clock = timeline.columns[:2]
    text = date.text()
    bad = stray & matches(text, r"\d+\D+\d+\D+\d|\d{4}") & ~matches(text, r"^\pL{5}[^,]*$")

    def problem(row: int) -> str:
        beside = f"with {clock[0].cell(row)} in {clock[0].label} " if clock else ""
        advice = "Correct it, or set --data.day_first or --data.time_format."
        return f"{beside}does not make a timestamp like the others. {advice}"

    flaws.refuse(bad, date, problem)
    inside = np.maximum.accumulate(dated) & np.maximum.accumulate(dated[::-1])[::-1]
    return stray & (inside | ~matches(text, r"\pL"))  # a labelled row outside the bars is a total


def halted(values: dict[str, Floats]) -> Mask:
    """Bars without a trade as some exchanges write them: the last close, and 0 for everything else."""
    found = (values["close"] > 0) & ({"open", "high", "low"} <= values.keys())
    for role in ("open", "high", "low", "volume"):
        if role in values and found.any():
            found &= values[role] == 0
    return found


def refuse_impossible(flaws: Flaws, roles: Roles, prices: Prices, traded: Mask, keep: Mask) -> None:
    """Refuses prices that no return can be worked out from. Only a `traded` bar needs more than a close.

    A back-adjusted series may go below 0, if it has the price as traded beside it.
    """
    low, high = PRICE_RANGE
    closes = [*roles.prices["close"], roles.adjusted, roles.traded]
    signed = [roles.adjusted, *(roles.price_columns() if roles.traded else ())]
    advice = (
        "and prices must be positive. Correct the row, or leave it out with --data.start or --data.end. "
        "A back-adjusted future needs the contract's own price beside it (--data.price_column)."
    )
    for column, values in prices.items():
        outside = (values < (-high if column in signed else low)) | (values > high)
        bad = (keep if column in closes else traded) & outside
        if bad.any():
            for kind, rows in (
                ("zero", values == 0),
                ("negative", values < 0),
                ("out of all range", values > 0),
            ):
                flaws.refuse(bad & rows, column, f"is {kind}, {advice}")


def cut_rows(table: SourceTable, roles: Roles, prices: Prices, log: Log) -> Mask:
    """A file cut off inside its last price still has all its fields, but that price is short and astray."""
    column, cut = table.columns[-1], np.zeros(len(table), bool)
    if column not in prices:
        return cut
    for row in np.flatnonzero(np.isin(table.origins, table.open_ends)).tolist():
        rows = slice(max(row - _LOOK_BACK, 0), row + 1)
        *before, last = (len(cell or "") for cell in column.values[rows].to_pylist())
        path = prices[column][rows].clip(-PRICE_RANGE[1], PRICE_RANGE[1])
        if len(before) < 3 or last >= np.median(before):
            continue
        moves = np.abs(np.diff(path))
        below = path < (prices[roles.prices["low"][0]][rows] if "low" in roles.prices else -np.inf)
        where = f"{log.where(table.origins[row])}: the file ends at {column.cell(row)}"
        if moves[-1] > max(0.5 * path[-2], 5 * moves[:-1].max()) or (below[-1] and not below[:-1].any()):
            log.warn(f"{where}, which seems cut short. The row was dropped.")
            log.rows_dropped += 1
            cut[row] = True
        elif len(before) >= 20 and last < min(before):
            log.warn(f"{where}, which has fewer digits than the others and may be cut short.")
    return cut
