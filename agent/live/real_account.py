"""From the paper account's targets, and a real account's equity and positions, to orders in units."""

from collections.abc import Iterable
from itertools import compress

import numpy as np
import pandas as pd

from agent.dataset.bars import Floats, Mask
from agent.dataset.reader.table import listed
from agent.errors import DataError
from agent.live.guards import Warn
from agent.pipeline import PipelineState, Strategy
from agent.portfolio.constraints import Constraints
from agent.portfolio.limits import Book, LimitFlag, Limits, Workspace, place_within
from agent.portfolio.orders import ROUNDING, OrderRule, place_orders

CENTS = 1e-6  # of equity: how far one that was rounded may be out
STICKY = 0.6  # lots: a position that the model only holds is left alone so near, or it would flip at a half


def order_table(
    strategy: Strategy, state: PipelineState, equity: float, units: Floats, open_: Mask, warn: Warn
) -> pd.DataFrame:
    """A row for each of the state's instruments. open_: those that may be given an order."""
    constraints, ledger, price = strategy.constraints, state.ledger, state.dataset.price
    target, full = ledger.total(ledger.target), state.portfolio.full
    _require_multipliers(strategy, compress(state.symbols, open_ & (target != 0)))
    worth = unit_values(strategy, state) / equity
    otherwise = strategy.execution.default_lot * bool(constraints.capital)
    lots = [strategy.execution.terms_of(symbol).lot or otherwise for symbol in state.symbols]
    lot, held = np.array(lots, float), units * worth

    whole = _in_whole_lots(constraints, target, full, lot * worth, open_, held)
    moving = np.abs(target - ledger.total(ledger.held))
    due = _is_due(constraints, whole, held, full, moving, np.abs(held - target) <= STICKY * lot * worth)
    if (limits := _limits(strategy, state, target)) != Limits(max_gross=limits.max_gross):
        book = Book.of(
            held, np.where(due & open_, whole, held), strategy.execution.table(state.symbols).group
        )
        usual, asked = state.dataset.liquidity, book.target.copy()
        book = book._replace(
            open_=open_, lot=lot * worth, liquidity=np.where(usual > 0, usual / equity, np.inf)
        )
        _keep_within(limits, book, warn)
        whole = np.where(book.target != asked, book.target, whole)
        due = np.where(book.target != asked, book.target != held, due)
    wanted = np.where(open_, np.where(lot > 0, _multiples(whole / worth, lot), whole / worth), units)
    # In whole lots, even from a position that is not; but all of one that is to be closed.
    order = np.where((lot > 0) & (wanted != 0), _multiples(wanted - units, lot), wanted - units)

    if unaffordable := list(compress(state.symbols, open_ & (target != 0) & (whole == 0))):
        warn(f"At an equity of {equity:,.10g}, the target rounds to no lots for {listed(unaffordable)}.")
    if lot.any() and 0 < 2 * (paper := constraints.capital * ledger.equity.sum()) < equity:
        warn(
            f"The targets were rounded to the lots of an account of {paper:,.0f}, which is coarser than an "
            f"equity of {equity:,.10g} needs. Raise --account.capital."
        )
    stop = np.where(open_ & (whole != 0), _stop_prices(constraints, state, np.sign(target)), np.nan)
    columns = {"order": order * (due & open_) + 0.0, "units": units, "target_units": wanted + 0.0}
    return pd.DataFrame({"symbol": state.symbols, **columns, "price": price, "stop_price": stop})


def unit_values(strategy: Strategy, state: PipelineState) -> Floats:
    """What one unit of each instrument is worth, at its last price as traded, in the account's currency."""
    multipliers = [strategy.execution.terms_of(symbol).multiplier or 1.0 for symbol in state.symbols]
    return state.dataset.price * state.dataset.fx * np.array(multipliers)


def _in_whole_lots(
    constraints: Constraints, target: Floats, full: Floats, lot: Floats, open_: Mask, held: Floats
) -> Floats:
    """The targets by the order rule, as from flat. What cannot trade counts first against the limits."""
    size, slack, flat = np.abs(target), 1 + CENTS, np.zeros(len(target))
    most = np.where(size > full * (1 + ROUNDING), np.maximum(constraints.drift_limit * full, size), full)
    rule = OrderRule.of(constraints)._replace(min_order=0.0, max_leverage=constraints.max_leverage * slack)
    whole = np.where(open_, 0.0, held)
    place_orders(rule, target, np.ones(len(target), bool), most * slack, lot, open_, flat, whole)
    return whole


def _limits(strategy: Strategy, state: PipelineState, target: Floats) -> Limits:
    """Between a calendar's decisions the model lets its weights drift, and those are allowed."""
    limits = Limits.of(strategy.constraints)
    if not strategy.constraints.rebalance:
        return limits
    nets = np.bincount(strategy.execution.table(state.symbols).group, target)
    return limits._replace(
        max_weight=max(limits.max_weight, float(np.abs(target).max()) + CENTS),
        max_group_weight=max(limits.max_group_weight, float(np.abs(nets).max()) + CENTS),
        min_net=min(limits.min_net, float(target.sum()) - CENTS),
        max_net=max(limits.max_net, float(target.sum()) + CENTS),
    )


def _keep_within(limits: Limits, book: Book, warn: Warn) -> None:
    """Change the book's targets to restore any limit that they pass, as far as what can trade allows."""
    bound, passed = place_within(
        limits, book, book.target, np.zeros(len(book.held)), Workspace.of(book.groups)
    )
    if bound & LimitFlag.PARTICIPATION:
        warn("Some orders were cut to account.max_participation of the usual volume. The rest must wait.")
    for limit in LimitFlag(passed):
        warn(
            f"Too little can trade to restore {limit.settings}. These orders come as near to it as they can."
        )


def _is_due(
    constraints: Constraints, whole: Floats, held: Floats, full: Floats, moving: Floats, near: Mask
) -> Mask:
    """Where the real position is far enough from its target to mend. moving: the paper account's order."""
    # That order may be under the minimum, to restore a limit. Half of it tells that it is unsent.
    least = np.minimum(constraints.min_order * full, np.where(moving > 0, moving / 2, np.inf))
    due = np.abs(whole - held) >= np.maximum(least, ROUNDING * np.abs(whole))
    due &= (moving > 0) | (held == 0) | ~near
    past_limit = np.abs(held) > np.maximum(constraints.drift_limit * full, np.abs(whole)) * (1 + CENTS)
    due |= (whole == 0) | (whole * held < 0) | past_limit
    if np.abs(np.where(due, whole, held)).sum() > constraints.max_leverage * (1 + CENTS):
        due |= np.abs(whole) < np.abs(held)
    return due


def _require_multipliers(strategy: Strategy, symbols: Iterable[str]) -> None:
    """Among contracts, to take a newcomer's multiplier for 1 could order many times too much."""
    known = strategy.execution.terms
    if not strategy.execution.several or all((terms.multiplier or 1) == 1 for terms in known.values()):
        return
    if unknown := [symbol for symbol in symbols if symbol not in known]:
        raise DataError(
            f"The model's terms have multipliers, but no row for {listed(unknown)}, so the units cannot be "
            "counted. Give --market.terms with a row for each symbol, or choose the others with "
            "--data.symbols. Warm up a new Predictor on the others, or retrain its model with those terms."
        )


def _multiples(units: Floats, lots: Floats) -> Floats:
    """The nearest, without the stray last digits of 3 x 0.1."""
    exact = np.round(units / np.where(lots > 0, lots, 1.0)) * lots
    return np.array([float(f"{size:.15g}") for size in exact])


def _stop_prices(constraints: Constraints, state: PipelineState, side: Floats) -> Floats:
    """As though the orders filled at the close. Of several sub-accounts' stops, the last to be reached."""
    ledger = state.ledger
    fresh = -np.sign(ledger.target) * constraints.stop_loss_vols * ledger.volatility
    stops = np.where(ledger.held * ledger.target > 0, ledger.stop, fresh)
    prices = state.dataset.price * (1 - side * np.where(ledger.target * side > 0, -side * stops, -1.0).max(0))
    return np.where((prices > 0) & (constraints.stop_loss_vols > 0), prices, np.nan)
