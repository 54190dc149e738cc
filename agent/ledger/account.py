"""The one account. The test, the baselines, `predict`, `backtest` and a live bar all trade through it."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from agent.core.records import LedgerTerms
from agent.dataset.bars import NS_PER_YEAR, Floats, Ints, Mask
from agent.dataset.state import resumed
from agent.dataset.steps import STEP
from agent.dataset.window import Window
from agent.jit import in_place
from agent.ledger.flags import RUINED, STOPPED, WAITED
from agent.ledger.flows import flows, impact_of, step_into, step_without_bar
from agent.ledger.holdings import Holdings
from agent.portfolio.constraints import Constraints
from agent.portfolio.limits import Book, Limits, Workspace, place_within
from agent.portfolio.orders import OrderRule, place_orders
from agent.portfolio.rebalance import Optimiser, rebalance
from agent.portfolio.targets import Targets

NO_TIME = np.iinfo(np.int64).min
RICHEST = 1e300  # times the starting capital


class LedgerState(NamedTuple):
    """The account at its latest time, with its orders placed and not yet filled. Each is [sub-accounts, ...].

    held, target: by instrument, position value over the sub-account's equity, as it stands and as ordered.
    stop: its price over the last close, less 1. volatility: at that close.
    written_off: as in `Window`. equity, time: one value each. Equity is over the starting capital.
    """

    held: Floats
    target: Floats
    stop: Floats
    volatility: Floats
    written_off: Mask
    equity: Floats
    time: Ints

    @classmethod
    def initial(cls, equity: Any, instruments: int) -> "LedgerState":
        """Flat, with this equity in each sub-account."""
        held, target, stop, volatility = np.zeros((4, len(equity), instruments))
        equity, time = np.array(equity, float)[:, None], np.full((len(equity), 1), NO_TIME)
        return cls(held, target, stop, volatility, np.zeros(held.shape, bool), equity, time)

    def total(self, exposures: Floats) -> Floats:
        """The sub-accounts' exposures, such as `held`, as those of the whole account.

        A holding that is written off is left out: it is kept only in case the instrument reopens.
        """
        return (exposures * ~self.written_off * (self.equity / (self.equity.sum() or 1.0))).sum(0)


def trade(
    window: Window,
    targets: Targets,
    constraints: Constraints,
    state: LedgerState | None = None,
    earlier: Sequence[Holdings] = (),
) -> tuple[list[Holdings], LedgerState]:
    """Each sub-account through the window. The orders of its last time are placed, and fill in the next.

    earlier: the holdings that ended in `state`. Their last row gets the flows that lead into this window.
    """
    (times, count), groups = window.shape, window.dataset.groups
    state = resumed(state, count, partial(LedgerState.initial, targets.shares, count))
    accounts, rule = [Holdings.empty(times, count) for _ in targets.shares], OrderRule.of(constraints)
    (market, fills), limits, limited = _inputs(window, targets, constraints), Limits.of(constraints), None
    if not targets.optimiser and limits != Limits(max_gross=limits.max_gross):
        limited = _Limited(limits, Workspace.of(groups), np.zeros(count))
    halts = _Halts.of(window)
    for k, holdings in enumerate(accounts):
        own = LedgerState._make(array[k] for array in state)
        given = _Given(rule, targets.weights[k], targets.changed[k], targets.full)
        rules = (None, None, targets.optimiser) if targets.optimiser else (given, limited, None)
        flows_ = (
            _fields(_Flows, earlier[k] if earlier else Holdings.empty(1, count)),
            _fields(_Flows, holdings),
        )
        if len(accounts) > 1:  # they share the market's volume as they share the capital
            market = market._replace(capital=constraints.capital / (targets.shares[k] or 1.0))
        book, orders = Book.of(own.held, own.target, groups), _fields(_Orders, holdings)
        _run(market, fills, halts, *rules, book, own, flows_, orders, np.zeros(count))
    return accounts, state


def _inputs(window: Window, targets: Targets, constraints: Constraints) -> tuple["_Market", "_Fills"]:
    dataset, costs, capital = window.dataset, window.dataset.costs, float(constraints.capital)
    terms = costs.rate, costs.carry_long, costs.carry_short, constraints.stop_loss_vols
    in_lots = capital and constraints.whole_lots
    market = _Market(
        time=window.time,
        rows=window.rows,
        has_bar=window.has_bar,
        written_off=window.written_off,
        open_=targets.open_,
        flat=window.flat,
        volatility=targets.volatility,
        lots=dataset.lot_values / capital if in_lots else np.zeros(len(dataset.exit_costs)),
        liquidity=dataset.usual_values,
        capital=capital,
    )
    return market, _Fills(
        step_table=dataset.step_table,
        stop_scale=dataset.stop_scale,
        exit_costs=dataset.exit_costs,
        starts=dataset.starts,
        funded=dataset.instruments.funded,
        terms=LedgerTerms._make(map(float, terms)),
        impact=float(constraints.impact),
        cash_rate=float(constraints.cash_rate),
    )


class _Market(NamedTuple):
    """What the loop reads of a window and its dataset.

    lots: one lot's value over the starting capital. liquidity: `Dataset.usual_values`. capital: 0 if none.
    """

    time: Ints
    rows: Ints
    has_bar: Mask
    written_off: Mask
    open_: Mask
    flat: Mask
    volatility: Floats
    lots: Floats
    liquidity: Floats
    capital: float


class _Fills(NamedTuple):
    """What orders pay as they fill. The fields are those of the dataset, and of the constraints."""

    step_table: Floats
    stop_scale: Floats
    exit_costs: Floats
    starts: Ints
    funded: Mask
    terms: LedgerTerms
    impact: float
    cash_rate: float


class _Halts(NamedTuple):
    """halted: as in `Window`. aside: room for those holdings, their orders and what is shown of them.

    ended: where a halted holding is shown as closed at its last price. That changes no equity and no order.
    """

    halted: Mask
    ended: Mask
    aside: Floats

    @classmethod
    def of(cls, window: Window) -> "_Halts":
        halted, ended = window.halted, window.delisted.copy()
        ended[-2:] |= window.ends_flat & halted[-1]
        return cls(halted, ended & halted, np.zeros((window.shape[1], 3)))


class _Given(NamedTuple):
    """Weights that are known beforehand: see `Targets`."""

    rule: OrderRule
    weights: Floats
    changed: Mask
    full: Floats


class _Limited(NamedTuple):
    """Limits on given weights, beyond those that `place_orders` keeps."""

    limits: Limits
    work: Workspace
    zeros: Floats


class _Flows(NamedTuple):
    """The fields of `Holdings` that are known once its orders have filled."""

    net: Floats
    closing: Floats
    turnover: Floats
    cost: Floats
    flags: Any
    interest: Floats
    impact: Floats
    factor_net: Floats


class _Orders(NamedTuple):
    """Those that are known as they are placed."""

    exposure: Floats
    target: Floats
    flags: Any
    equity: Floats
    variance: Floats
    factor_variance: Floats
    bound: Any
    passed: Any


def _fields(kind: Any, holdings: Holdings) -> Any:
    return kind._make(getattr(holdings, name) for name in kind._fields)


# These unpack their tuples at once: numba takes long to compile each access to a field of a large one.
@in_place
def _run(
    market: _Market,
    fills: _Fills,
    halts: _Halts,
    given: _Given | None,
    limited: _Limited | None,
    optimiser: Optimiser | None,
    book: Book,
    own: LedgerState,
    flows_: tuple[_Flows, _Flows],
    orders: _Orders,
    waiting: Floats,
) -> None:
    """At each time, fill the orders of the time before, and place the next.

    A rule that is None is not compiled.
    flows_: those of the window before, whose last row is filled in here, and those of this one.
    """
    exposures, targets, flags, equities, variance, factor_variance, bound, passed = orders
    held, target, _, _, written_off, equity, time = own
    halted, ended, aside = halts
    for t in range(len(equities)):
        out = flows_[min(t, 1)]
        if equity[0] > 0 and time[0] != NO_TIME:
            _fill_orders(market, fills, halts, t, own, out, waiting)
        for k in range(len(held)):
            if halted[t, k]:  # no rule sees it, so it is out of the risk budget and the limits
                aside[k, 0], aside[k, 1] = held[k], target[k]
                aside[k, 2] = 0.0 if ended[t, k] and written_off[k] else held[k]
                held[k] = target[k] = 0.0
        _open_book(market, t, own, book)
        if equity[0] > 0 and given is not None:
            rule, weights, changed, full = given
            place_orders(rule, weights[t], changed[t], full[t], book.lot, book.open_, held, target)
        if equity[0] > 0 and limited is not None:
            limits, work, zeros = limited
            bound[t], passed[t] = place_within(limits, book, target, zeros, work)
        if equity[0] > 0 and optimiser is not None:
            out.factor_net[t - 1], variance[t], factor_variance[t], bound[t], passed[t] = rebalance(
                optimiser, t, book
            )
        equities[t] = equity[0]
        for k in range(len(held)):
            exposures[t, k], targets[t, k] = held[k], target[k]
            if halted[t, k]:
                held[k], target[k], exposures[t, k] = aside[k, 0], aside[k, 1], aside[k, 2]
                targets[t, k] = 0.0 if ended[t, k] else target[k]
            flags[t, k] = WAITED | (0 if equity[0] > 0 else RUINED)  # until the order is seen to fill


@in_place
def _open_book(market: _Market, t: int, own: LedgerState, book: Book) -> None:
    """Bring the state and the book to time t."""
    times, rows, has_bar, written_off, takes_orders, must_be_flat, volatilities, lots, usual, capital = market
    _, _, _, volatility, gone, equity, time = own
    _, _, open_, flat, lot, liquidity, _, _ = book
    time[0] = times[t]
    for k in range(len(lot)):
        row, gone[k], open_[k], flat[k] = (
            rows[t, k],
            written_off[t, k],
            takes_orders[t, k],
            must_be_flat[t, k],
        )
        if has_bar[t, k]:
            volatility[k] = volatilities[row]
        if capital > 0:
            lot[k] = lots[row] / equity[0]
            liquidity[k] = np.inf if gone[k] else usual[row] / (capital * equity[0])


@in_place
def _fill_orders(
    market: _Market, fills: _Fills, halts: _Halts, t: int, own: LedgerState, out: _Flows, waiting: Floats
) -> None:
    """Take the account from the time before to time t, and note the flows on row t - 1 of `out`.

    waiting: room for the value, at time t, of each order that has not filled; NaN for one that has.
    """
    times, rows, has_bar, _, _, _, _, _, usual, capital = market
    halted, ended, _ = halts
    step_table, stop_scale, exit_costs, starts, funded, terms, coefficient, cash_rate = fills
    held, target, stop, volatility, written_off, equity, time = own
    net, closing, turnover, cost, flags, interests, impacts, _ = out
    total, invested = 0.0, 0.0
    for k in range(len(held)):
        row, waiting[k] = rows[t, k], np.nan
        blocked = step_table[STEP.blocked, row] > 0 if has_bar[t, k] else halted[t, k] or not written_off[k]
        flags[t - 1, k] = WAITED * (blocked and not (ended[t, k] and written_off[k]))
        if held[k] == 0 and target[k] == 0:  # as most of a broad universe is, and its step is slow to fetch
            continue
        if has_bar[t, k]:
            step = step_into(step_table, row, volatility[k])
            stop[k] += (1 + stop[k]) * (stop_scale[row] - 1)
        else:
            step = step_without_bar(volatility[k], exit_costs[row], 1.0 * blocked)
        flow = flows(held[k], target[k], stop[k], step, terms)
        impact = closing_impact = 0.0
        if capital > 0 and has_bar[t, k] and flow.turnover > 0:
            known = usual[row - 1 if row > starts[k] else k - len(held)]  # when the order was placed
            rate = coefficient * volatility[k] * math.sqrt(capital * equity[0] / known)
            impact, closing_impact = impact_of(held[k], flow, step, rate)
        total += flow.net - impact
        invested += (funded[k] and not halted[t, k]) * flow.target
        if flow.target != target[k]:
            waiting[k] = target[k] * (1 + step.move)
        held[k], stop[k] = flow.value, flow.stop
        net[t - 1, k], closing[t - 1, k] = flow.net - impact, flow.closing - closing_impact
        turnover[t - 1, k], cost[t - 1, k] = flow.turnover, flow.cost + impact
        impacts[t - 1] += impact
        flags[t - 1, k] |= STOPPED * flow.stopped

    interest = cash_rate * ((times[t] - time[0]) / NS_PER_YEAR) * (1 - invested)
    growth = 1 + (total + interest)
    equity[0] = min(equity[0] * max(growth, 0.0), RICHEST)
    ruined = not equity[0] > 0
    owed = max(1 - growth, 1.0)  # the account loses no more than it has
    for k in range(len(held)):
        held[k] = 0.0 if ruined else held[k] / growth
        target[k] = held[k] if ruined or np.isnan(waiting[k]) else waiting[k] / growth
        stop[k] = stop[k] if held[k] != 0 else 0.0
        if ruined:
            net[t - 1, k] /= owed
            closing[t - 1, k] = max(closing[t - 1, k], -1.0)
            flags[t - 1, k] |= RUINED
    interests[t - 1] = interest / owed
