"""What the ledger reads of the bars: a row for each step from one close to the next."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_YEAR, Bars, Floats, Ints, Mask
from agent.dataset.fills import FillRule, PreviousPrices

_LEAST_KEPT = 1e-9  # of the price, after a total loss
_BLOCK = 8192  # rows that are coarsened at a time, which keeps the temporaries in cache


class Step(NamedTuple):
    """The columns of a table of steps: `Step(*steps.T)`, or `Step(*row)` for one step.

    Row t leads from close t to close t + 1. Prices are over close t, less 1.
    """

    gap: Any  # the price at which an order fills
    move: Any  # the next close
    low: Any  # this and `high` are the extremes that can reach a stop
    high: Any
    years: Any
    vol: Any  # the trailing volatility, known at close t. It comes from the features
    log_return: Any
    stop_from: Any  # the best price at which a stop that is crossed can fill
    blocked: Any  # 1 where no order can fill; no stop does if `low` is +inf and `high` is -inf
    cost: Any  # added to the rate of fees and slippage
    income: Any  # a cash flow over close t, to each unit of the exposure held before the order
    long_charge: Any  # added to the carry of each unit of a long
    short_charge: Any


STEP = Step(*range(len(Step._fields)))  # each column's number


class LastBars(NamedTuple):
    """The first stage's state: each instrument's latest bar, or for each row the bar before it.

    idle: no order could fill on it. `Dataset` explains the other columns that `Bars` lacks.
    """

    time: Ints
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    price: Floats
    spread: Floats
    idle: Mask
    age: Ints
    eligible: Mask
    flat: Mask
    liquidity: Floats
    borrow: Floats
    fx: Floats

    @property
    def prices(self) -> PreviousPrices:
        return PreviousPrices(self.open, self.high, self.low, self.close)


def extremes(bars: Bars) -> tuple[Floats, Floats]:
    """High and low, widened where a file's do not contain the open and close."""
    return (
        np.maximum(bars.high, np.maximum(bars.open, bars.close)),
        np.minimum(bars.low, np.minimum(bars.open, bars.close)),
    )


def steps_into(bars: Bars, previous: LastBars, idle: Mask, rule: FillRule, funding_at_open: bool) -> Floats:
    """[columns of `Step`, bars]: the step that ends at each bar. idle: no order can fill on that bar."""
    table = np.zeros((len(STEP), len(bars)))
    step, (high, low) = Step(*table), extremes(bars)
    before = previous.close if bars.split is None else previous.close / bars.split
    for column, price in ((step.gap, bars.open), (step.move, bars.close), (step.low, low), (step.high, high)):
        column[:] = price / before - 1
    step.years[:] = (bars.time - previous.time) / NS_PER_YEAR
    step.log_return[:] = np.log(bars.close / before)

    step.stop_from[:] = np.where(rule.no_range(bars), step.move, step.gap)
    if rule.fill == "close":
        step.gap[:] = 0
    elif rule.fill == "next_close":  # nothing follows the fill, so a stop acts only at a close
        step.gap[:] = step.low[:] = step.high[:] = step.stop_from[:] = step.move
    step.blocked[:] = previous.idle if rule.fill == "close" else idle
    step.low[idle], step.high[idle] = np.inf, -np.inf
    _set_cash_flows(step, bars, previous, rule.fill, funding_at_open)
    if bars.delisting is not None:  # it follows the last close, so no order and no stop escapes it
        kept = np.maximum(1 + np.nan_to_num(bars.delisting), _LEAST_KEPT)
        step.move[:] = np.where(kept == 1, step.move, (1 + step.move) * kept - 1)
        step.log_return[:] += np.log(kept)
    return table


def convert(step: Step, growth: Floats, funded: Mask, at_close: Mask) -> None:
    """Puts steps into the account's currency, in which the price's has grown by `growth` over each.

    Only a `funded` position holds its whole value in that currency. A future has just its profit there.
    at_close: the order fills at the close that begins the step.
    """
    gap = np.where(at_close, step.gap, (1 + step.gap) * growth - 1)
    for column in (step.move, step.low, step.high, step.stop_from):
        column[:] = np.where(growth == 1, column, (1 + column) * growth - 1)
    step.gap[:] = np.where(growth == 1, step.gap, gap)
    unearned = np.where(funded, 0.0, growth - 1)
    step.income[:] = step.income * growth - unearned * ~at_close
    step.long_charge[:] = step.long_charge * growth + unearned * at_close
    step.short_charge[:] = step.short_charge * growth - unearned * at_close
    step.log_return[:] += np.log(growth) * funded


def _set_cash_flows(step: Step, bars: Bars, previous: LastBars, fill: str, funding_at_open: bool) -> None:
    """A flow goes to the position before the order or to that after it, by when the order fills."""

    def pay(to_a_long: Floats, before_the_fill: bool) -> None:
        if before_the_fill:
            step.income[:] += to_a_long
        else:
            step.long_charge[:] -= to_a_long
            step.short_charge[:] += to_a_long

    if fill == "close" or bars.spread is not None:
        step.cost[:] = (previous.spread if fill == "close" else bars.column("spread")) / 2
    if bars.dividend is not None:
        paid = bars.dividend / previous.close
        pay(paid, fill != "close")
        step.log_return[:] += np.log1p(paid / (1 + step.move))
    if bars.funding is not None:
        pay(-bars.funding, fill == "next_close" or (fill == "next_open" and funding_at_open))
    if bars.borrow is not None:
        step.short_charge[:] += bars.borrow * step.years


def coarsen(steps: Floats, k: int, starts: Sequence[int]) -> Floats:
    """Steps that lead from close t to close t + k, for every t. `starts` bound the instruments' rows.

    The order fills on the first of the k bars that is not blocked. Income until then is that of the old
    exposure, and later income joins the charges. If any range after the fill is unknown, a stop acts only
    at the step's end. An instrument's last k rows hold only their volatility.
    """
    if k == 1:
        return steps
    coarse = np.zeros(steps.shape, order="F")
    coarsen_into(coarse, steps, k, starts, np, np.ascontiguousarray, _BLOCK)
    return coarse


def coarsen_into(
    coarse: Any,
    steps: Floats,
    k: int,
    starts: Sequence[int],
    ops: Any,
    load: Callable[[Floats], Any],
    block: int,
) -> None:
    """`coarsen`, for a k above 1, into the first columns of a table of zeros, `block` rows at a time.

    ops: numpy or torch, which give the same bits. load: makes one of its arrays from one of numpy's.
    """
    block = max(block, 4 * k)
    for start in range(0, len(steps) - k, block):
        step = Step(*load(steps[start : start + block + k - 1].T))
        # With no wick, and no price for a stop but the close, nothing is known of the way there.
        unknown = (step.stop_from == step.move) & (step.blocked == 0)
        unknown &= (step.low >= ops.minimum(step.gap, step.move)) & (
            step.high <= ops.maximum(step.gap, step.move)
        )
        seen = unknown.cumsum(0)
        step, at_end = _run_of(step, k, ops), (seen[k - 1 :] > seen[: 1 - k]) | unknown[: 1 - k]
        ends = {
            name: ops.where(at_end, step.move, getattr(step, name)) for name in ("low", "high", "stop_from")
        }
        for column, values in enumerate(step._replace(**ends)):
            coarse[start : start + len(values), column] = values
    for first, stop in pairwise(starts):
        coarse[max(stop - k, first) : stop] = 0
    coarse[: len(steps), STEP.vol] = load(steps[:, STEP.vol] * k**0.5)


def _run_of(step: Step, k: int, ops: Any) -> Step:
    """Each run of k steps as one, by doubling. There are k - 1 fewer of them."""
    if k == 1:
        return step
    half = _run_of(step, k // 2, ops)
    even = _joined(half, k // 2, half, ops)
    return _joined(even, k - 1, step, ops) if k % 2 else even


def _joined(early: Step, bars: int, late: Step, ops: Any) -> Step:
    """Each `early` step, which is that many bars long, and the `late` one that follows it."""
    late = Step(*(column[bars:] for column in late))
    early = Step(*(column[: len(late.move)] for column in early))
    waits, price = early.blocked > 0, 1 + early.move
    gap, move, low, high, stop_from = (
        early.move + price * column for column in (late.gap, late.move, late.low, late.high, late.stop_from)
    )
    income = price * late.income
    before_fill, after_fill = income * waits, income * ~waits
    return Step(
        gap=ops.where(waits, gap, early.gap),
        move=move,
        low=ops.where(waits, low, ops.minimum(early.low, low)),
        high=ops.where(waits, high, ops.maximum(early.high, high)),
        years=early.years + late.years,
        vol=early.vol,
        log_return=early.log_return + late.log_return,
        stop_from=ops.where(waits, stop_from, early.stop_from),
        blocked=early.blocked * late.blocked,
        cost=ops.where(waits, late.cost, early.cost),
        income=early.income + before_fill,
        long_charge=early.long_charge + price * late.long_charge - after_fill,
        short_charge=early.short_charge + price * late.short_charge + after_fill,
    )
