"""`orders`: an order is given only where no guard has reason to doubt it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from agent.dataset.bars import Floats, Mask
from agent.dataset.folds import WARM_UP
from agent.dataset.panel import Panel
from agent.dataset.phrases import plural
from agent.dataset.reader.table import listed
from agent.live import feed_guards
from agent.live.feed import Timestamp
from agent.live.feed_guards import Now
from agent.live.guards import Fault, Waiver, Warn, refuse, unwaived, warn_of
from agent.live.new_bars import NewBars
from agent.live.paper import PaperAccount
from agent.live.positions import units_by_symbol
from agent.live.predict import ruin_text, warn_if_short
from agent.live.real_account import order_table, unit_values
from agent.live.screen import Screen
from agent.pipeline import PipelineState
from agent.study.examine import require_one_currency
from agent.study.model import StoredModel

FAR_LARGER = 3  # times the largest orders of the test
NEVER_LARGE = 1.0  # of equity: a model whose test hardly traded may still close an ordinary position


class OrderRequest(NamedTuple):
    """positions: the units held, by symbol. aliases: the other names of a model's one instrument."""

    equity: float
    positions: Mapping[str, float]
    waived: Sequence[Waiver]
    now: Now
    aliases: Sequence[str] = ()


def orders_from_file(
    new: NewBars,
    equity: float,
    positions: Mapping[str, float],
    waived: Sequence[Waiver],
    as_of: Timestamp | None,
    warn: Warn,
) -> pd.DataFrame:
    model, now = new.model, Now.of(as_of, new.panel.utc, new.model.config.data.timezone)
    request = OrderRequest(equity, positions, (*waived, *new.unwanted), now)
    refuse(unwaived(run_faults(model), request.waived))
    account = PaperAccount.of(model, new.panel.symbols)
    panel, premature = _closed_bars(account.screen, new.panel, request)
    account, found = account.after_history(panel, request.waived)
    request = request._replace(aliases=_aliases(new, account.screen))
    table = guarded_orders(account, request, premature, warn)
    warn_of([fault for fault in found if fault not in account.now.screen.faults], warn)
    warn_if_short(panel, warn)
    return table


def guarded_orders(
    account: PaperAccount, request: OrderRequest, known: Sequence[Fault], warn: Warn, strict: bool = False
) -> pd.DataFrame:
    """A row for each symbol, with its `status`.

    known: the faults that the caller has found. strict: refuse, rather than hold a symbol back.
    """
    model, screen, (seen, state) = account.model, account.screen, account.now
    assert state is not None  # an instrument's first bar is always taken
    strategy = model.strategy
    require_one_currency([strategy.execution.terms_of(symbol) for symbol in state.symbols], model.config)
    trading = set(compress(screen.symbols, ~feed_guards.delisted(screen, seen)))
    faults = [
        *known,
        *(fault for fault in seen.faults if fault.symbol is None or fault.symbol in trading),
        *run_faults(model),
        *feed_guards.premature_last_bars(screen, seen, request.now),
        *feed_guards.dead_feed(screen, seen, request.now),
        *feed_guards.silent_instruments(screen, seen),
        *feed_guards.missing_symbols(screen, seen),
    ]
    settled = state.dataset.age >= strategy.execution.settling_bars
    if model.several and settled.any() and not (state.dataset.eligible & ~state.ledger.written_off[0]).any():
        text = "No instrument is a member at the last bar, so everything would be sold."
        faults.append(Fault("no_members", None, state.time, text))
    if state.ruined:
        faults.append(Fault("ruined", None, state.time, ruin_text(state.time, seen.utc)))
    # A symbol with no good bar has a row too, if it is held back.
    unpriced = sorted(
        {one.symbol for one in unwaived(faults, request.waived) if one.symbol} - {*state.symbols}
    )
    all_units = units_by_symbol(request.positions, [*state.symbols, *unpriced], request.aliases)
    units = all_units[: len(state.symbols)]
    faults = unwaived([*faults, *_unsettled_holdings(model, state, units)], request.waived)
    refuse(faults if strict else ())
    doubted = feed_guards.held_back(faults, trading)

    remarks: list[str] = []
    open_ = np.array([symbol not in doubted for symbol in state.symbols])
    table = order_table(strategy, state, request.equity, units, open_, remarks.append)
    order = table["order"].to_numpy()
    if units.any():
        refuse(unwaived(_large_orders(model, state, order / request.equity), request.waived))
    warn_of(doubted.values(), warn, held_back=True)
    for remark in (*remarks, *_remarks(model, state, order != 0)):
        warn(remark)
    if unpriced:
        held = all_units[len(units) :]
        rows = pd.DataFrame({"symbol": unpriced, "order": 0.0, "units": held, "target_units": held})
        table = pd.concat((table, rows))
    table["status"] = [doubted[symbol].guard if symbol in doubted else "ok" for symbol in table["symbol"]]
    return table.sort_values("symbol", ignore_index=True)


def run_faults(model: StoredModel) -> Iterator[Fault]:
    for doubt in model.verdict.doubts:
        text = f"The model learned from doubtful data, which blocked its run's verdict. {doubt.sentence}"
        yield Fault("blocked", None, model.last_time, text)
    if model.verdict.ruined:
        yield Fault("ruined", None, model.last_time, "The account lost everything in the run's own test.")


def _closed_bars(screen: Screen, panel: Panel, request: OrderRequest) -> tuple[Panel, list[Fault]]:
    """The panel without the bars that cannot have closed yet, and those bars' faults."""
    time, kept, faults = panel.bars.time, np.ones(len(panel.bars), bool), {}
    for guard, marked in feed_guards.premature(screen, time, request.now).items():
        for row in np.flatnonzero(marked).tolist():
            k = int(panel.instrument[row])
            if unwaived([Fault(guard, panel.symbols[k], int(time[row]), "")], request.waived):
                kept[row], faults[guard, k] = False, int(time[row])
    found = [
        feed_guards.premature_fault(screen, *key, at, panel.utc, request.now) for key, at in faults.items()
    ]
    if not kept.any():
        refuse(found)
    return panel.where(kept) if found else panel, found


def _aliases(new: NewBars, screen: Screen) -> tuple[str, ...]:
    """A position under the name of training counts only if these bars go on from those of training.

    Otherwise one instrument's units would be taken for another's.
    """
    if new.model.several:
        return ()
    same, revised = screen.instruments[0].compare(new.panel.bars.time, new.panel.bars.close)
    return tuple(new.model.fills) if same and not revised else new.panel.symbols


def _unsettled_holdings(model: StoredModel, state: PipelineState, units: Floats) -> Iterator[Fault]:
    """The model holds nothing in an instrument's first bars, which is no reason to sell it."""
    strategy, age = model.strategy, state.dataset.age
    needed = max(strategy.execution.settling_bars, WARM_UP * bool(strategy.constraints.target_volatility))
    for k in np.flatnonzero((units != 0) & (age < needed)).tolist():
        text = (
            f"There is a position in {state.symbols[k]}, but only {plural(int(age[k]) + 1, 'bar')} of it. "
            f"The model holds nothing until it has had more than {needed}."
        )
        yield Fault("short_history", state.symbols[k], int(state.dataset.time[k]), text)


def _large_orders(model: StoredModel, state: PipelineState, units_over_equity: Floats) -> Iterator[Fault]:
    """Where the test's orders are unknown, the largest is taken to turn every full position round."""
    total, largest = (
        np.abs(units_over_equity) @ unit_values(model.strategy, state),
        model.verdict.largest_orders,
    )
    if largest is None:
        largest = 2 * min(state.portfolio.full.sum(), model.strategy.constraints.max_leverage)
    if total > max(FAR_LARGER * largest, NEVER_LARGE):
        text = (
            f"The orders add up to {total:,.0%} of the equity, where the run's test had no more than "
            f"{largest:,.0%} on order at once."
        )
        yield Fault("large_orders", None, state.time, text)


def _remarks(model: StoredModel, state: PipelineState, ordered: Mask) -> Iterator[str]:
    gone, silence = state.ledger.written_off[0], state.time - state.dataset.time
    if closing := list(compress(state.symbols, ordered & gone)):
        yield f"The bars of {listed(closing)} ended long ago, so the order is to close, and the price is old."
    if stale := list(compress(state.symbols, ordered & ~gone & (silence >= model.execution.bar_ns))):
        yield f"There is no fresh bar of {listed(stale)}, so the order rests on an older decision and price."
    if model.verdict.outcome not in (None, "edge"):
        yield f"The run's verdict was {model.verdict.outcome}: its test showed no edge in these orders."
