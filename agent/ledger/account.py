"""The one account. The test, the baselines, `predict`, `backtest` and a live bar all trade through it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from agent.core.records import LedgerTerms
from agent.dataset.bars import NS_PER_YEAR, Floats, Ints, Mask
from agent.dataset.state import resumed
from agent.dataset.window import Window
from agent.jit import jit
from agent.ledger.flags import RUINED, STOPPED, WAITED
from agent.ledger.flows import flows, step_into, step_without_bar
from agent.ledger.holdings import Holdings
from agent.portfolio.constraints import Constraints
from agent.portfolio.orders import OrderRule, place_orders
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
        """The sub-accounts' exposures, such as `held`, as those of the whole account."""
        return (exposures * (self.equity / (self.equity.sum() or 1.0))).sum(0)


def trade(
    window: Window, targets: Targets, constraints: Constraints, state: LedgerState | None = None
) -> tuple[list[Holdings], LedgerState]:
    """Each sub-account through the window. The orders of its last time are placed, and fill in the next."""
    dataset, (times, count) = window.dataset, window.shape
    state = resumed(state, count, partial(LedgerState.initial, targets.shares, count))
    costs, exit_costs = dataset.costs, dataset.exit_costs
    market = _Market(
        time=window.time,
        rows=window.rows,
        has_bar=window.has_bar,
        written_off=window.written_off,
        step_table=dataset.step_table,
        volatility=targets.volatility,
        exit_costs=exit_costs,
        lots=dataset.lot_values / constraints.capital if constraints.capital else np.zeros(len(exit_costs)),
        funded=dataset.instruments.funded,
        terms=LedgerTerms._make(
            map(float, (costs.rate, costs.carry_long, costs.carry_short, constraints.stop_loss_vols))
        ),
        cash_rate=float(constraints.cash_rate),
    )
    accounts, rule = [Holdings.empty(times, count) for _ in targets.shares], OrderRule.of(constraints)
    for k, holdings in enumerate(accounts):
        own, out = LedgerState._make(array[k] for array in state), _Out(**vars(holdings))
        _run(market, rule, targets.weights[k], targets.changed[k], targets.full, own, out)
    return accounts, state


class _Market(NamedTuple):
    """What the loop reads of a window and its dataset. lots: one lot's value over the starting capital."""

    time: Ints
    rows: Ints
    has_bar: Mask
    written_off: Mask
    step_table: Floats
    volatility: Floats
    exit_costs: Floats
    lots: Floats
    funded: Mask
    terms: LedgerTerms
    cash_rate: float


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


@jit
def _run(
    market: _Market,
    rule: OrderRule,
    weights: Floats,
    changed: Mask,
    full: Floats,
    own: LedgerState,
    out: _Out,
) -> None:
    """At each time, fill the orders of the time before, and place the next."""
    count = len(own.held)
    lot, open_, moves = np.empty(count), np.empty(count, np.bool_), np.empty(count)
    for t in range(len(market.time)):
        if own.equity[0] > 0 and own.time[0] != NO_TIME:
            _fill_orders(market, t, own, out, moves)
        own.time[0], equity = market.time[t], own.equity[0]
        for k in range(count):
            row = market.rows[t, k]
            if market.has_bar[t, k]:
                own.volatility[k] = market.volatility[row]
            own.written_off[k] = market.written_off[t, k]
            lot[k], open_[k] = market.lots[row] / equity, market.has_bar[t, k] or own.written_off[k]
        if equity > 0:
            place_orders(rule, weights[t], changed[t], full[t], lot, open_, own.held, own.target)
        out.equity[t] = equity
        for k in range(count):
            out.exposure[t, k], out.target[t, k] = own.held[k], own.target[k]
            out.flags[t, k] = WAITED | (0 if equity > 0 else RUINED)  # until the order is seen to fill


@jit
def _fill_orders(market: _Market, t: int, own: LedgerState, out: _Out, waiting: Floats) -> None:
    """Take the account from the time before to time t, and note the flows on that earlier row, if it is here.

    waiting: room for the value, at time t, of each order that has not filled; NaN for one that has.
    """
    total, invested, noted = 0.0, 0.0, t > 0
    for k in range(len(own.held)):
        row = market.rows[t, k]
        if market.has_bar[t, k]:
            step = step_into(market.step_table, row, own.volatility[k])
        else:
            step = step_without_bar(own.volatility[k], market.exit_costs[row], 1.0 - own.written_off[k])
        flow = flows(own.held[k], own.target[k], own.stop[k], step, market.terms)
        total += flow.net
        invested += market.funded[k] * flow.target
        waiting[k] = own.target[k] * (1 + step.move) if flow.target != own.target[k] else np.nan
        own.held[k], own.stop[k] = flow.value, flow.stop
        if noted:
            out.net[t - 1, k], out.closing[t - 1, k] = flow.net, flow.closing
            out.turnover[t - 1, k], out.cost[t - 1, k] = flow.turnover, flow.cost
            out.flags[t - 1, k] = STOPPED * flow.stopped + WAITED * (step.blocked > 0)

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
