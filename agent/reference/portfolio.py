"""A whole account: from its wishes to orders, and through the ledger, for any number of instruments.

`place` and `carry_on` take floats, for one instrument, or arrays whose last axis is the instrument.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from agent.core.holdings import RICHEST, ROUNDING, Book, Holdings, Limits, Mandate, Record, Wish, finished
from agent.core.records import Flows, LedgerTerms
from agent.dataset.steps import Step
from agent.reference.ledger import Scalars, flows

if TYPE_CHECKING:
    import torch

QUIET = 32  # bars without an order: so many are worked out quicker at once than in turn
_BLOCK, _LONGEST = 256, 65_536  # bars


class One(Scalars):
    """The operations on one instrument's floats."""

    maximum, floor, any = max, math.floor, bool

    @staticmethod
    def total(values: float) -> float:
        return values


class Many:
    """The same on arrays."""

    where, minimum, maximum, sign, floor, any = np.where, np.minimum, np.maximum, np.sign, np.floor, np.any

    @staticmethod
    def total(values: Any) -> Any:
        return values.sum(-1, keepdims=True)


def place(book: Book, wish: Wish, limits: Limits, ops: Any = One) -> Any:
    """The targets: the wish, but for orders too small to send, in whole lots and within the limits."""
    where, held, (wanted, full, band, lot, live) = ops.where, book.held, wish
    size, astray = abs(held), abs(held) > limits.drift_limit * full
    # A position may drift past a full one, but no order takes it there.
    most = where(astray | (held * wanted <= 0), full, ops.maximum(full, size))
    wanted = ops.sign(wanted) * ops.minimum(abs(wanted), most) * (book.equity > 0)
    band = where(book.ordered != held, ops.minimum(band, limits.min_order), band)
    unit = lot / where(book.equity > 0, book.equity, 1.0)
    whole = in_lots(wanted, unit, most, held, ops) if ops.any(lot > 0) else wanted
    due = astray | (abs(whole - held) >= band * full) | ((whole == 0) & (band < math.inf))
    target = where(live, where(due, whole, held), book.ordered)

    excessive = ops.total(abs(target)) > limits.max_leverage * (1 + ROUNDING)
    if ops.any(excessive):  # all that can be ordered now shrinks together
        room = ops.maximum(limits.max_leverage - ops.total(where(live, 0.0, abs(target))), 0.0)
        asked = where(live, where(due, wanted, held), 0.0)
        shrunk = asked * ops.minimum(room / ops.maximum(ops.total(abs(asked)), ROUNDING), 1.0)
        target = where(excessive & (live > 0), in_lots(shrunk, unit, abs(shrunk), held, ops), target)
    return target


def in_lots(wanted: Any, unit: Any, most: Any, held: Any, ops: Any) -> Any:
    """The nearest whole number of lots that is no more than `most`. A `unit` of 0 leaves it as it is."""
    one = ops.where(unit > 0, unit, 1.0)
    lots = ops.minimum(ops.floor(abs(wanted) / one + 0.5), ops.floor(most / one + ROUNDING))
    whole = ops.where(unit > 0, ops.sign(wanted) * lots * one, wanted)
    return ops.where((abs(whole - held) < ROUNDING * unit) & (whole != 0), held, whole)


def carry_on(
    book: Book, target: Any, step: Step, years: Any, funded: Any, limits: Limits, ops: Any = One
) -> tuple[Book, Flows, Any]:
    """Fill the targets and go to the next moment. Returns the account there, the flows and the interest."""
    flow = flows(book.held, target, book.stop, step, LedgerTerms._make(limits[:4]), ops)
    interest = limits.cash_rate * years * (1 - ops.total(funded * flow.target))
    growth = 1 + (ops.total(flow.net) + interest)
    divisor = ops.where(growth > 0, growth, math.inf)
    held = flow.value / divisor
    ordered = ops.where(flow.target != target, target * (1 + step.move) / divisor, held)
    equity = ops.minimum(book.equity * ops.maximum(growth, 0.0), RICHEST)
    return Book(held, ordered, ops.where(held != 0, flow.stop, 0.0), equity), flow, interest


def run(mandates: Sequence[Mandate], device: "torch.device") -> list[Holdings]:
    """Each account over its window. The last moment's orders are placed and not filled."""
    results: dict[int, Holdings] = {}
    by_steps = sorted(range(len(mandates)), key=lambda k: id(mandates[k].steps))
    with np.errstate(invalid="ignore"):  # a band without end, times a full position of 0
        for _, alike in groupby(by_steps, lambda k: id(mandates[k].steps)):
            numbers = list(alike)
            same = [mandates[k] for k in numbers]
            records = map(_run_one, same) if same[0].funded.size == 1 else _run_many(same)
            results |= {k: finished(record, mandates[k]) for k, record in zip(numbers, records, strict=True)}
    return [results[k] for k in range(len(mandates))]


def _noted(held: Any, target: Any, flow: Flows, interest: Any) -> Record:
    return Record(held, target, flow.net, flow.closing, flow.turnover, flow.cost, flow.stopped, interest)


def _run_many(mandates: Sequence[Mandate]) -> Any:
    """Accounts over the same steps, side by side on a leading axis."""
    steps, years, funded = mandates[0][:3]
    wishes = Wish(*(np.stack(columns, 1) for columns in zip(*(one.wish for one in mandates), strict=True)))
    limits = Limits(*np.array([one.limits for one in mandates]).T[..., None])
    nothing = np.zeros(wishes.wanted.shape[1:])
    book = Book(nothing, nothing, nothing, np.array([[one.equity] for one in mandates]))
    records = np.empty((len(mandates), len(Record._fields), len(years), len(funded)))
    for t, (wish, step) in enumerate(zip(zip(*wishes, strict=True), zip(*steps, strict=True), strict=True)):
        held, target = book.held, place(book, Wish._make(wish), limits, Many)
        book, flow, interest = carry_on(book, target, Step._make(step), years[t], funded, limits, Many)
        for field, value in enumerate(_noted(held, target, flow, interest)):
            records[:, field, t] = value
    return records


def _run_one(mandate: Mandate) -> Any:
    """One instrument: a bar at a time while it orders, and many at once while it does not."""
    steps, years, funded, wishes, limits, equity = mandate
    record, book = np.empty((len(Record._fields), len(years), 1)), Book(equity=equity)
    asks = np.where(wishes.band[:, 0] <= limits.min_order, np.arange(len(years)), len(years))
    next_ask = np.minimum.accumulate(asks[::-1])[::-1]
    t, ties_up_cash = 0, float(funded[0])
    while t < len(years):
        block, rows, quiet = slice(t, t + _BLOCK), [], 0
        inputs = (np.hstack([column[block] for column in columns]).tolist() for columns in (wishes, steps))
        for wish, step, span, ask in zip(
            *inputs, years[block].tolist(), next_ask[block].tolist(), strict=True
        ):
            held, target = book.held, place(book, Wish._make(wish), limits)
            book, flow, interest = carry_on(book, target, Step._make(step), span, ties_up_cash, limits)
            rows.append(_noted(held, target, flow, interest))
            quiet = quiet + 1 if target == held else 0
            if quiet and max(quiet, ask - t - len(rows)) >= QUIET:
                break
        record[:, t : t + len(rows), 0] = np.array(rows).T
        t, length = t + len(rows), _BLOCK
        while quiet and t < len(years):
            book, held_for = _hold(book, mandate, slice(t, t + length), record)
            t, quiet, length = t + held_for, held_for == length, min(4 * length, _LONGEST)
    return record


def _hold(book: Book, mandate: Mandate, rows: slice, record: Any) -> tuple[Book, int]:
    """Keep the units held over these rows, up to the first order or stop. Returns how many that was.

    With the units fixed, each row's flows are known in terms of the first row's equity, all at once.
    """
    step, wish = (
        Step(*(column[rows] for column in mandate.steps)),
        Wish(*(column[rows] for column in mandate.wish)),
    )
    limits, rate = mandate.limits, mandate.limits.cash_rate * mandate.years[rows, None]
    price, cash = (np.cumprod(np.vstack(([1.0], 1 + change)), 0) for change in (step.move, rate))
    value, stop = book.held * price, (1 + book.stop) / price - 1
    flow = flows(value[:-1], value[:-1], stop[:-1], step, LedgerTerms._make(limits[:4]), Many)
    gains = (flow.net - rate * mandate.funded * value[:-1]) / cash[1:]
    equity = cash * np.cumsum(np.vstack(([1.0], gains)), 0)
    with np.errstate(divide="ignore"):
        held = value / equity
        target = place(Book(held[:-1], held[:-1], stop[:-1], book.equity * equity[:-1]), wish, limits, Many)
    events = (target != held[:-1]) | flow.stopped | (equity[1:] <= 0)
    count = int(np.argmax(np.append(events, True)))
    kept, done = held[:count], record[:, rows.start : rows.start + count]
    interest = rate[:count] * (1 - mandate.funded * kept)
    for column, values in zip(
        done, Record(kept, kept, flow.net[:count] / equity[:count], 0, 0, 0, 0, interest), strict=True
    ):
        column[:] = values
    exposure, richer = float(held[count, 0]), float(equity[count, 0])
    return Book(
        exposure, exposure, float(stop[count, 0]) * bool(exposure), min(book.equity * richer, RICHEST)
    ), count
