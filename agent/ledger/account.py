"""The one account. The test, the baselines, `predict`, `backtest` and a live bar all trade through it."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from agent.core.records import LedgerTerms
from agent.dataset.bars import NS_PER_YEAR, Floats, Ints, Mask
from agent.dataset.state import resumed
from agent.dataset.window import Window
from agent.jit import jit
from agent.ledger.flags import RUINED, STOPPED, WAITED
from agent.ledger.flows import flows, impact_of, step_into, step_without_bar
from agent.ledger.holdings import Holdings
from agent.portfolio.constraints import Constraints
from agent.portfolio.history import learn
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
    window: Window, targets: Targets, constraints: Constraints, state: LedgerState | None = None
) -> tuple[list[Holdings], LedgerState]:
    """Each sub-account through the window. The orders of its last time are placed, and fill in the next."""
    dataset, (times, count) = window.dataset, window.shape
    state = resumed(state, count, partial(LedgerState.initial, targets.shares, count))
    costs, exit_costs, capital = dataset.costs, dataset.exit_costs, constraints.capital
    usual = dataset.with_before("liquidity")
    market = _Market(
        time=window.time,
        rows=window.rows,
        has_bar=window.has_bar,
        written_off=window.written_off,
        halted=window.halted,
        ended=_ended(window),
        step_table=dataset.step_table,
        stop_scale=dataset.stop_scale,
        volatility=targets.volatility,
        exit_costs=exit_costs,
        lots=dataset.lot_values / capital
        if capital and constraints.whole_lots
        else np.zeros(len(exit_costs)),
        liquidity=np.where(usual > 0, usual / capital, np.inf) if capital else np.full(len(usual), np.inf),
        impact=float(constraints.impact) if capital else 0.0,
        starts=dataset.starts,
        open_=targets.open_,
        flat=window.flat,
        funded=dataset.instruments.funded,
        terms=LedgerTerms._make(
            map(float, (costs.rate, costs.carry_long, costs.carry_short, constraints.stop_loss_vols))
        ),
        cash_rate=float(constraints.cash_rate),
    )
    accounts, rule = [Holdings.empty(times, count) for _ in targets.shares], OrderRule.of(constraints)
    limits, limited = Limits.of(constraints), None
    if not targets.optimiser and limits != Limits(max_gross=limits.max_gross):
        limited = _Limited(limits, Workspace.of(dataset.groups), np.zeros(count))
    for k, holdings in enumerate(accounts):
        own, out = LedgerState._make(array[k] for array in state), _Out(**vars(holdings))
        book = Book.of(own.held, own.target, dataset.groups)
        given = (
            None if targets.optimiser else _Given(rule, targets.weights[k], targets.changed[k], targets.full)
        )
        # Sub-accounts share the market's volume as they share the capital.
        shared = (
            market._replace(liquidity=market.liquidity * targets.shares[k]) if len(accounts) > 1 else market
        )
        _run(shared, given, limited, targets.optimiser, book, own, out, np.zeros(count), np.zeros((3, count)))
    return accounts, state


def _ended(window: Window) -> Mask:
    """Where a halted holding is shown as closed at its last price. That changes no equity and no order."""
    ended = window.delisted.copy()
    ended[-2:] |= window.ends_flat
    return ended & window.halted


class _Market(NamedTuple):
    """What the loop reads of a window and its dataset.

    lots, liquidity: the value of one lot, and that which a bar usually trades, over the starting capital.
    """

    time: Ints
    rows: Ints
    has_bar: Mask
    written_off: Mask
    halted: Mask
    ended: Mask
    step_table: Floats
    stop_scale: Floats
    volatility: Floats
    exit_costs: Floats
    lots: Floats
    liquidity: Floats
    impact: float
    starts: Ints
    open_: Mask
    flat: Mask
    funded: Mask
    terms: LedgerTerms
    cash_rate: float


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


class _Out(NamedTuple):
    """`Holdings`, as numba takes them."""

    exposure: Floats
    target: Floats
    net: Floats
    closing: Floats
    turnover: Floats
    cost: Floats
    flags: Any
    interest: Floats
    equity: Floats
    impact: Floats
    variance: Floats
    factor_variance: Floats
    factor_net: Floats
    bound: Any
    passed: Any


@jit(_nrt=False)
def _run(
    market: _Market,
    given: _Given | None,
    limited: _Limited | None,
    optimiser: Optimiser | None,
    book: Book,
    own: LedgerState,
    out: _Out,
    waiting: Floats,
    aside: Floats,
) -> None:
    """At each time, fill the orders of the time before, and place the next.

    A rule that is None is not compiled. aside: room for halted holdings, which no rule sees.
    """
    count = len(own.held)
    for t in range(len(market.time)):
        if own.equity[0] > 0 and own.time[0] != NO_TIME:
            _fill_orders(market, t, own, out, waiting)
        own.time[0], equity = market.time[t], own.equity[0]
        for k in range(count):
            row = market.rows[t, k]
            if market.has_bar[t, k]:
                own.volatility[k] = market.volatility[row]
            if market.halted[t, k]:
                shown = 0.0 if market.ended[t, k] and own.written_off[k] else own.held[k]
                aside[0, k], aside[1, k], aside[2, k] = own.held[k], own.target[k], shown
                own.held[k] = own.target[k] = 0.0
            own.written_off[k] = market.written_off[t, k]
            book.open_[k], book.flat[k] = market.open_[t, k], market.flat[t, k]
            book.lot[k] = market.lots[row] / equity
            book.liquidity[k] = np.inf if own.written_off[k] else market.liquidity[row] / equity
        if equity > 0 and given is not None:
            place_orders(
                given.rule,
                given.weights[t],
                given.changed[t],
                given.full[t],
                book.lot,
                book.open_,
                own.held,
                own.target,
            )
        if equity > 0 and limited is not None:
            out.bound[t], out.passed[t] = place_within(
                limited.limits, book, own.target, limited.zeros, limited.work
            )
        if equity > 0 and optimiser is not None:
            earned = learn(optimiser.history, t, optimiser.state, optimiser.factors)
            out.factor_net[max(t - 1, 0)] = earned if t > 0 else 0.0
            out.variance[t], out.factor_variance[t], out.bound[t], out.passed[t] = rebalance(
                optimiser, t, book
            )
        out.equity[t] = equity
        for k in range(count):
            out.exposure[t, k], out.target[t, k] = own.held[k], own.target[k]
            if market.halted[t, k]:
                own.held[k], own.target[k], out.exposure[t, k] = aside[0, k], aside[1, k], aside[2, k]
            out.flags[t, k] = WAITED | (0 if equity > 0 else RUINED)  # until the order is seen to fill


@jit(_nrt=False)
def _fill_orders(market: _Market, t: int, own: LedgerState, out: _Out, waiting: Floats) -> None:
    """Take the account from the time before to time t, and note the flows on that earlier row, if it is here.

    waiting: room for the value, at time t, of each order that has not filled; NaN for one that has.
    """
    total, invested, noted = 0.0, 0.0, t > 0
    for k in range(len(own.held)):
        row = market.rows[t, k]
        if market.has_bar[t, k]:
            step = step_into(market.step_table, row, own.volatility[k])
            own.stop[k] += (1 + own.stop[k]) * (market.stop_scale[row] - 1)
        else:
            closes = own.written_off[k] and not market.halted[t, k]
            step = step_without_bar(own.volatility[k], market.exit_costs[row], 1.0 - closes)
        flow = flows(own.held[k], own.target[k], own.stop[k], step, market.terms)
        impact = closing_impact = 0.0
        if market.impact > 0 and market.has_bar[t, k] and flow.turnover > 0:
            before = row - 1 if row > market.starts[k] else k - len(own.held)  # as it was known at the order
            rate = market.impact * own.volatility[k] * math.sqrt(own.equity[0] / market.liquidity[before])
            impact, closing_impact = impact_of(own.held[k], flow, step, rate)
        total += flow.net - impact
        invested += (market.funded[k] and not market.halted[t, k]) * flow.target
        waiting[k] = own.target[k] * (1 + step.move) if flow.target != own.target[k] else np.nan
        own.held[k], own.stop[k] = flow.value, flow.stop
        if noted:
            out.net[t - 1, k], out.closing[t - 1, k] = flow.net - impact, flow.closing - closing_impact
            out.turnover[t - 1, k], out.cost[t - 1, k] = flow.turnover, flow.cost + impact
            out.impact[t - 1] += impact
            out.flags[t - 1, k] = STOPPED * flow.stopped + WAITED * (
                step.blocked > 0 and not market.ended[t - 1, k]
            )

    interest = market.cash_rate * ((market.time[t] - own.time[0]) / NS_PER_YEAR) * (1 - invested)
    growth = 1 + (total + interest)
    own.equity[0] = min(own.equity[0] * max(growth, 0.0), RICHEST)
    ruined = not own.equity[0] > 0
    owed = max(1 - growth, 1.0)  # the account loses no more than it has
    for k in range(len(own.held)):
        own.held[k] = 0.0 if ruined else own.held[k] / growth
        own.target[k] = own.held[k] if ruined or np.isnan(waiting[k]) else waiting[k] / growth
        own.stop[k] = own.stop[k] if own.held[k] != 0 else 0.0
        if ruined and noted:
            out.net[t - 1, k] /= owed
            out.closing[t - 1, k] = max(out.closing[t - 1, k], -1.0)
            out.flags[t - 1, k] |= RUINED
    if noted:
        out.interest[t - 1] = interest / owed
