"""Rows that are no bars. One with something missing is dropped; one with something wrong is refused."""

import numpy as np

from agent.data.bars import Floats, Mask
from agent.data.reader.families import Roles
from agent.data.reader.numbers import garbled
from agent.data.reader.table import Column, Log, Table, counted, matches
from agent.data.reader.timeline import Timeline

Prices = dict[Column, Floats]

PRICE_RANGE = (1e-30, 1e30)  # their ratios and squares then stay finite
_LOOK_BACK = 50  # rows against which a last line is judged


def complete_rows(table: Table, timeline: Timeline, prices: Prices, wanted: Mask, log: Log) -> Mask:
    """The `wanted` rows that have every price."""
    priced = np.logical_and.reduce([~np.isnan(values) for values in prices.values()])
    unreadable = {column: garbled(column, values) for column, values in prices.items()}
    written = np.logical_and.reduce([~np.isnan(prices[column]) | bad for column, bad in unreadable.items()])
    for column, bad in unreadable.items():
        problem = "is not a number like the others. Correct it, or set --data.decimal."
        table.refuse(bad & written & wanted, column, problem, log)
    dropped = _unstamped(table, timeline, priced, log) | (wanted & ~priced)
    if dropped.any():
        log.rows_dropped += int(dropped.sum())
        log.warn(
            f"Dropped {counted(int(dropped.sum()), 'row')} without a stamp or a price, "
            f"the first at {log.where(table.origins[dropped.argmax()])}."
        )
    return wanted & priced


def _unstamped(table: Table, timeline: Timeline, priced: Mask, log: Log) -> Mask:
    """The bars that lack a stamp. Refuses those that have one which cannot be read."""
    stamped = timeline.stamps.valid
    stray = priced & ~stamped
    if not stray.any():
        return stray
    date, *clock = timeline.columns[:2]
    text = date.text()
    bad = stray & matches(text, r"\d+\D+\d+\D+\d|\d{4}") & ~matches(text, r"^\pL{5}[^,]*$")
    beside = f"with {clock[0].cell(int(bad.argmax()))} in {clock[0].label} " if clock else ""
    advice = "Correct it, or set --data.day_first or --data.time_format."
    table.refuse(bad, date, f"{beside}does not make a stamp like the others. {advice}", log)
    inside = np.maximum.accumulate(stamped) & np.maximum.accumulate(stamped[::-1])[::-1]
    return stray & (inside | ~matches(text, r"\pL"))  # a labelled row outside the bars is a total


def refuse_impossible(table: Table, prices: Prices, keep: Mask, log: Log) -> None:
    """Names the earliest row with a price that no return can be worked out from."""
    low, high = PRICE_RANGE
    bad = {column: keep & ((values < low) | (values > high)) for column, values in prices.items()}
    column = min(bad, key=lambda column: bad[column].argmax() if bad[column].any() else len(keep))
    value = prices[column][bad[column].argmax()]
    kind = "zero" if value == 0 else "negative" if value < 0 else "out of all range"
    advice = "Correct the row, or leave it out with --data.start or --data.end."
    table.refuse(bad[column], column, f"is {kind}, and prices must be positive. {advice}", log)


def cut_rows(table: Table, roles: Roles, prices: Prices, log: Log) -> Mask:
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
