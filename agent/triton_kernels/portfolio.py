"""Whole accounts in float64: a program for each mandate, its instruments as a tile, moment after moment.

The twin states the rules. Products and sums are not fused, so that both round alike.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from agent.core import holdings as h
from agent.core.holdings import Book, Holdings, Limits, Mandate, Record, Wish, finished
from agent.core.records import LedgerTerms
from agent.core.trading import SLICE_BARS
from agent.dataset.steps import Step
from agent.triton_kernels.columns import load_planes, store_planes
from agent.triton_kernels.launch import Pointer, Value, Values, launch, sign
from agent.triton_kernels.ledger import flows
from agent.triton_kernels.tables import BOOK, LIMITS, RECORD, STEP, WISH

WARPS = {32: 1, 128: 4, 512: 16, 2048: 16}  # by the tile's width; each is a kernel to compile
SLICE_CELLS = 2**20  # moments times instruments times mandates in one launch, at about 200 bytes each
LEAST_SPAN = 256  # moments in a launch, however many mandates wait
ROUNDING, RICHEST = tl.constexpr(h.ROUNDING), tl.constexpr(h.RICHEST)


@triton.jit
def _in_lots(wanted: Value, unit: Value, most: Value, held: Value, rounding: Value) -> Value:
    one = tl.where(unit > 0, unit, 1.0)
    lots = tl.minimum(tl.floor(tl.abs(wanted) / one + 0.5), tl.floor(most / one + rounding))
    whole = tl.where(unit > 0, sign(wanted) * lots * one, wanted)
    return tl.where((tl.abs(whole - held) < rounding * unit) & (whole != 0), held, whole)


@triton.jit
def place(book: Book, wish: Wish, limits: Limits, has_lots: Value) -> Value:
    """The targets: the wish, but for orders too small to send, in whole lots and within the limits."""
    held, full, live, rounding = book.held, wish.full, wish.live > 0, tl.full((), ROUNDING, tl.float64)
    astray = tl.abs(held) > limits.drift_limit * full
    most = tl.where(astray | (held * wish.wanted <= 0), full, tl.maximum(full, tl.abs(held)))
    wanted = tl.where(book.equity > 0, sign(wish.wanted) * tl.minimum(tl.abs(wish.wanted), most), 0.0)
    band = tl.where(book.ordered != held, tl.minimum(wish.band, limits.min_order), wish.band)
    unit, whole = wish.lot, wanted
    if has_lots:
        unit = wish.lot / tl.where(book.equity > 0, book.equity, 1.0)
        whole = _in_lots(wanted, unit, most, held, rounding)
    due = astray | (tl.abs(whole - held) >= band * full) | ((whole == 0) & (band < float("inf")))
    target = tl.where(live, tl.where(due, whole, held), book.ordered)

    if tl.sum(tl.abs(target)) > limits.max_leverage * (1 + rounding):
        room = tl.maximum(limits.max_leverage - tl.sum(tl.where(live, 0.0, tl.abs(target))), 0.0)
        asked = tl.where(live, tl.where(due, wanted, held), 0.0)
        shrunk = asked * tl.minimum(room / tl.maximum(tl.sum(tl.abs(asked)), rounding), 1.0)
        target = tl.where(live, _in_lots(shrunk, unit, tl.abs(shrunk), held, rounding), target)
    return target


@triton.jit
def carry_on(book: Book, target: Value, step: Step, years: Value, funded: Value, limits: Limits) -> Values:
    """Fill the targets and go to the next moment. Returns the account there, and this moment's record."""
    terms = LedgerTerms(limits.rate, limits.carry_long, limits.carry_short, limits.stop_vols)
    flow = flows(book.held, target, book.stop, step, terms)
    interest = limits.cash_rate * years * (1 - tl.sum(funded * flow.target))
    growth = 1 + (tl.sum(flow.net) + interest)
    divisor = tl.where(growth > 0, growth, float("inf"))
    held = flow.value / divisor
    ordered = tl.where(flow.target != target, target * (1 + step.move) / divisor, held)
    equity = tl.minimum(book.equity * tl.maximum(growth, 0.0), tl.full((), RICHEST, tl.float64))
    return Book(held, ordered, tl.where(held != 0, flow.stop, 0.0), equity), Record(
        book.held, target, flow.net, flow.closing, flow.turnover, flow.cost, flow.stopped, interest
    )


@triton.jit
def _own_planes(first: Pointer, stride: Value, real: Value, PLANES: tl.constexpr) -> Values:
    """Planes that are 0 past the last instrument, which then holds nothing and is asked for nothing."""
    planes = ()
    for k in tl.static_range(PLANES):
        planes = planes + (tl.load(first + k * stride, mask=real, other=0.0),)
    return planes


@triton.jit(do_not_specialize=["span", "instruments"])
def _run_mandates(
    tables: Pointer,
    moments: Pointer,
    steps: Pointer,
    years: Pointer,
    wishes: Pointer,
    lots: Pointer,
    funded: Pointer,
    limits: Pointer,
    books_in: Pointer,
    books_out: Pointer,
    records: Pointer,
    span: Value,
    instruments: Value,
    TILE: tl.constexpr,
) -> None:
    mandate, column = tl.program_id(0), tl.arange(0, TILE)
    table, real, plane = tl.load(tables + mandate), column < instruments, span * instruments
    steps += table * STEP.PLANES * plane + column
    wishes += mandate * WISH.PLANES * plane + column
    records += mandate * RECORD.PLANES * plane + column
    own_limits = Limits(*load_planes(limits + mandate * LIMITS.PLANES, 1, LIMITS.PLANES))
    has_lots = tl.load(lots + mandate) != 0
    ties_up_cash = tl.load(funded + mandate * instruments + column, mask=real, other=0.0)
    own = mandate * BOOK.PLANES * instruments
    held, ordered, stop = _own_planes(books_in + own + column, instruments, real, BOOK.equity)
    book = Book(held, ordered, stop, tl.load(books_in + own + BOOK.equity * instruments))

    for t in range(tl.load(moments + mandate)):
        wish = Wish(*_own_planes(wishes + t * instruments, plane, real, WISH.PLANES))
        step = Step(*_own_planes(steps + t * instruments, plane, real, STEP.PLANES))
        elapsed = tl.load(years + mandate * span + t)
        target = place(book, wish, own_limits, has_lots)
        book, record = carry_on(book, target, step, elapsed, ties_up_cash, own_limits)
        store_planes(records + t * instruments, plane, record, real)
    store_planes(books_out + own + column, instruments, book, real)


def run(mandates: Sequence[Mandate], device: "torch.device") -> list[Holdings]:
    """Each account over its window. The last moment's orders are placed and not filled."""
    results: dict[int, Holdings] = {}
    for instruments in {one.funded.size for one in mandates}:
        alike = [k for k, one in enumerate(mandates) if one.funded.size == instruments]
        alike.sort(key=lambda k: id(mandates[k].steps))
        size = max(SLICE_CELLS // (LEAST_SPAN * instruments), 1)
        for numbers in (alike[first : first + size] for first in range(0, len(alike), size)):
            records = _run_together([mandates[k] for k in numbers], device)
            results |= {k: finished(record, mandates[k]) for k, record in zip(numbers, records, strict=True)}
    return [results[k] for k in range(len(mandates))]


def _run_together(mandates: Sequence[Mandate], device: torch.device) -> list[Any]:
    """The records of mandates with as many instruments as each other, in launches of a few moments."""
    instruments, lengths = mandates[0].funded.size, np.array([len(one.years) for one in mandates])
    tile = min((tile for tile in WARPS if tile >= instruments), default=triton.next_power_of_2(instruments))
    span = int(max(min(SLICE_CELLS // (len(mandates) * instruments), SLICE_BARS, lengths.max()), 1))
    tables = {id(one.steps): one.steps for one in mandates}
    numbers = {key: number for number, key in enumerate(tables)}

    def sent(values: Any, dtype: Any = np.float64) -> torch.Tensor:
        return torch.from_numpy(np.asarray(values, dtype)).to(device)

    def sliced(groups: Sequence[Sequence[Any]], start: int, *shape: int) -> torch.Tensor:
        """[groups, columns, span, *shape]. What lies past a column's end is never read."""
        packed = np.empty((len(groups), len(groups[0]), span, *shape))
        for planes, columns in zip(packed, groups, strict=True):
            for plane, column in zip(planes, columns, strict=True):
                rows = column[start : start + span]
                plane[: len(rows)] = rows
        return sent(packed)

    own_table = sent([numbers[id(one.steps)] for one in mandates], np.int32)
    fixed = (
        sent([one.wish.lot.any() for one in mandates], np.int32),
        sent([one.funded for one in mandates]),
        sent([one.limits for one in mandates]),
    )
    books = sent(
        np.repeat(np.array([Book(equity=one.equity) for one in mandates])[..., None], instruments, 2)
    )
    written = books.new_empty(len(mandates), len(Record._fields), span, instruments)
    records = [np.empty((len(Record._fields), length, instruments)) for length in lengths]
    for start in range(0, lengths.max(), span):
        moments, before, books = (lengths - start).clip(0, span), books, torch.empty_like(books)
        with torch.cuda.device_of(books):
            launch(
                _run_mandates,
                (len(mandates),),
                own_table,
                sent(moments, np.int32),
                sliced(list(tables.values()), start, instruments),
                sliced([[one.years] for one in mandates], start),
                sliced([one.wish for one in mandates], start, instruments),
                *fixed,
                before,
                books,
                written,
                span,
                instruments,
                TILE=tile,
                num_warps=WARPS.get(tile, max(WARPS.values())),
                enable_fp_fusion=False,
            )
        for record, rows, count in zip(records, written.cpu().numpy(), moments, strict=True):
            record[:, start : start + count] = rows[:, :count]
    return records
