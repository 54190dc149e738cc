"""Rows as one series of bars: joined, in order, without duplicates, adjusted and complete."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from agent.dataset.bars import PRICES, Bars, Floats, iso_timestamps
from agent.dataset.phrases import plural
from agent.dataset.reader.actions import NOTHING
from agent.dataset.reader.cells import HAS_OPEN, IMPLYING, LOCAL_DATE
from agent.dataset.reader.costs import ROLES, paid_once
from agent.dataset.reader.extras import carry_both_ways, carry_forward
from agent.dataset.reader.rows import Rows
from agent.dataset.reader.screening import DROPPED, PRICE_RANGE, halted
from agent.dataset.reader.table import Log
from agent.dataset.reader.zones import NO_TIME
from agent.errors import DataError


def screened(parts: list[Rows], log: Log) -> list[Rows]:
    """The parts' bars. Incomplete rows are dropped, and the first that is wrong is refused."""
    for part in parts:
        if (wrong := part.flaws > 0).any():
            row = wrong.argmax()
            raise DataError(log.problems[part.flaws[row] - 1](part.origins[row]))
    dropped = np.concatenate([part.origins[part.flaws == DROPPED] for part in parts])
    if len(dropped):
        log.rows_dropped += len(dropped)
        where = log.where(dropped[0])
        log.warn(
            f"Dropped {plural(len(dropped), 'row')} without a timestamp or a price, the first at {where}."
        )
    return [rows for part in parts if len((rows := part[part.flaws == 0]).time)]


def with_stray_actions(rows: Rows, parts: list[Rows]) -> Rows:
    """A dividend or a split on a row without prices falls on the next bar, and a delisting on the last."""
    values = dict(rows.values)
    for part in (part for part in parts if "delisting" in part.values and "delisting" in values):
        after = part.values["delisting"][(part.flaws == DROPPED) & (part.time >= rows.time[-1])]
        if (stated := after[np.abs(after) >= 0]).size:
            values["delisting"] = np.append(values["delisting"][:-1], stated[0])
    for role, nothing in NOTHING.items():
        for part in (part for part in parts if role in part.values and role in values):
            stray = (part.flaws == DROPPED) & (part.time != NO_TIME) & (part.time <= rows.time[-1])
            stray &= np.nan_to_num(part.values[role], nan=nothing) != nothing
            own = values[role] = np.nan_to_num(values[role], nan=nothing)
            for bar, entry in zip(
                np.searchsorted(rows.time, part.time[stray]), part.values[role][stray], strict=True
            ):
                if own[bar] != entry:  # else the bar has it already
                    own[bar] = own[bar] * entry if role == "split" else own[bar] + entry
    return replace(rows, values=values)


def with_halts(rows: Rows, log: Log) -> tuple[Rows, int]:
    """The rows with each halted bar at its one price, and how many there are."""
    still = halted(rows.values)
    if not still.any():
        return rows, 0
    log.warn(
        f"In {plural(int(still.sum()), 'bar')} the open, high and low are 0, first at "
        f"{log.where(rows.origins[still.argmax()])}. These were read as bars without a trade, at the close."
    )
    prices = {role: np.where(still, rows.values["close"], rows.values[role]) for role in PRICES}
    return replace(rows, values=rows.values | prices), int(still.sum())


def concatenate(parts: list[Rows], log: Log) -> Rows:
    """Rows from files of different layouts, which must agree on what they hold."""
    first = parts[0]
    if len(parts) == 1:
        return first
    for part in parts[1:]:
        names = f"{log.source(first.origins[0])} and {log.source(part.origins[0])} cannot be joined"
        if odd := sorted((first.values.keys() ^ part.values.keys()) & {*PRICES, "adjusted_close"}):
            raise DataError(
                f"{names}: only one has a column for the {odd[0].replace('_', ' ')}. Read them apart."
            )
        if first.utc != part.utc:
            raise DataError(
                f"{names}: only one has timestamps with a zone. Set --data.timezone for the other."
            )
    symbols = {
        name: k for k, name in enumerate(dict.fromkeys(n for part in parts for n in part.symbol_names))
    }
    roles = dict.fromkeys(role for part in parts for role in part.values)
    return replace(
        first,
        time=np.concatenate([part.time for part in parts]),
        origins=np.concatenate([part.origins for part in parts]),
        values={
            r: np.concatenate([p.values.get(r, np.full(len(p.time), np.nan)) for p in parts]) for r in roles
        },
        extra={name: np.concatenate([part.extra[name] for part in parts]) for name in first.extra},
        labels={role: label for part in parts[::-1] for role, label in part.labels.items()},
        symbols=np.concatenate([np.array([symbols[n] for n in p.symbol_names])[p.symbols] for p in parts]),
        symbol_names=list(symbols),
        flaws=np.concatenate([part.flaws for part in parts]),
    )


def in_order(rows: Rows, log: Log) -> Rows:
    """Oldest first, with exact duplicates dropped and conflicting ones refused."""
    steps = np.diff(rows.time)
    if (steps > 0).all():
        return rows
    within = np.diff(rows.origins >> 32) == 0  # files may come in any order
    forwards, backwards = within & (steps > 0), within & (steps < 0)
    astray = rows.origins[1:][min(forwards, backwards, key=np.count_nonzero)]
    rows = rows[np.argsort(rows.time, kind="stable")]
    repeats = np.flatnonzero(np.diff(rows.time) == 0)
    for name, values in (*rows.values.items(), *rows.extra.items()):
        a, b = values[repeats], values[repeats + 1]
        if name in (*NOTHING, *IMPLYING, *ROLES, LOCAL_DATE, "delisting"):  # one file may lack the column
            values[repeats] = a = np.where(np.isnan(a), b, a)
            b = a if name in (*IMPLYING, LOCAL_DATE) else np.where(np.isnan(b), a, b)
        if (differs := (a != b) & ~(np.isnan(a) & np.isnan(b))).any():
            raise DataError(_conflict(rows, int(repeats[differs.argmax()]), name, values, log))
    if len(repeats):
        log.duplicates_dropped = len(repeats)
        where = log.where(rows.origins[repeats[0] + 1])
        log.warn(f"Dropped {plural(len(repeats), 'exact duplicate')}, the first at {where}.")
        return rows[np.diff(rows.time, prepend=rows.time[0] - 1) != 0]
    if len(astray):
        log.warn(
            f"The rows are out of order, first at {log.where(astray[0])}, and were sorted by their "
            "timestamps."
        )
    return rows


def _conflict(rows: Rows, row: int, name: str, values: Floats, log: Log) -> str:
    first, second = rows.origins[row : row + 2]
    time = rows.time[row : row + 1].astype("datetime64[ns]").astype("datetime64[s]")[0].item()
    if log.source(first) != log.source(second):
        advice = (
            "If they are different instruments, pick files by name with --data.symbol, or a --data.sheet."
        )
    elif 2 * len(np.unique(rows.time)) <= len(rows.time):
        advice = (
            "If a column tells instruments apart, set --data.symbol_column. "
            "If the time of day is in another column, set --data.time_column, as in Date+Time. "
            "If these are ticks, make bars of them first."
        )
    elif not rows.utc and time.month in (3, 4, 9, 10, 11) and time.weekday() >= 4:
        advice = "If the clocks went back that day, set --data.timezone; otherwise remove one of the rows."
    else:
        advice = "Remove one of the rows."
    return (
        f"Conflicting duplicates: {log.where(first)} and {log.where(second)} are both dated "
        f"{iso_timestamps(rows.time[row : row + 1], rows.utc)[0]}, but their {name} differs "
        f"({values[row]:.12g} and {values[row + 1]:.12g}). {advice}"
    )


def to_bars(rows: Rows, log: Log) -> Bars:
    """The bars, with their prices as written."""
    prices = {role: rows.values[role] for role in PRICES if role in rows.values}
    close = prices["close"]
    has_open = "open" in prices and bool(np.any(rows.values.get(HAS_OPEN, True)))
    if not has_open and not log.doubts_follow:
        log.warn(
            f"There is {'only a close' if len(prices) == 1 else 'no open'}, so each order fills at the next "
            "close, unless --market.fill says otherwise."
        )
    elif has_open and len(prices) < len(PRICES):
        log.warn("The high or the low is missing, so stops see only the open and the close.")
    if "open" not in prices:
        prices["open"] = np.append(close[:1], close[:-1])
    high = prices["high"] if "high" in prices else np.maximum(prices["open"], close)
    low = prices["low"] if "low" in prices else np.minimum(prices["open"], close)
    bars = Bars(rows.time, prices["open"], high, low, close, _volume(rows, log), rows.utc, rows.extra)
    filled: dict[str, Callable[[Floats], Any]] = {
        "spread": carry_both_ways,
        "borrow": carry_both_ways,
        "fx": carry_both_ways,
        "funding": lambda rates: paid_once(rows.time, np.nan_to_num(rates), log),
        "tradable": lambda flags: carry_forward(flags) == 1,
    }
    given = {role: rows.values[role] for role in filled if not np.isnan(rows.values.get(role, np.nan)).all()}
    columns: dict[str, Any] = {role: filled[role](values) for role, values in given.items()}
    bars = replace(bars, **columns)
    if (offsets := rows.offsets) is not None and offsets.any():
        bars = replace(bars, offset=offsets)
    return replace(bars, has_open=has_open)


def _volume(rows: Rows, log: Log) -> Floats:
    volume = np.nan_to_num(rows.values.get("volume", np.zeros(len(rows.time))))
    if (negative := volume < 0).any() and not (volume == -1).all():  # -1 throughout is a way to say "none"
        where = log.where(rows.origins[negative.argmax()])
        log.warn(
            f"The volume is negative in {plural(int(negative.sum()), 'bar')}, first at {where}, "
            "and counts as 0."
        )
    return np.clip(volume, 0.0, PRICE_RANGE[1])
