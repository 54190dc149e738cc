"""From the model's targets, and a real account's equity and positions, to orders in units."""

import math
from collections.abc import Callable, Collection, Mapping
from itertools import compress

import numpy as np
import pandas as pd

from agent.core.records import LedgerTerms
from agent.dataset.bars import NS_PER_SECOND, Floats, Mask
from agent.dataset.cross import SETTLING, gone_after
from agent.dataset.folds import WARM_UP
from agent.dataset.phrases import plural
from agent.dataset.reader.table import listed
from agent.dataset.steps import Step
from agent.errors import DataError
from agent.live.guards import UNSAFE, Watch, check_file, heed
from agent.live.history import state_after
from agent.live.new_bars import NewBars
from agent.live.positions import units_by_symbol
from agent.live.predict import ruin_warning, warn_if_short
from agent.live.roster import Roster
from agent.live.state import State
from agent.reference.ledger import flows
from agent.reference.portfolio import ROUNDING, Many, in_lots
from agent.study.venue import require_one_currency

Warn = Callable[[str], None]
CENTS = 1e-6  # of equity: how far one that was rounded may be out
STICKY = 0.6  # lots: a position that the model only holds is left alone so near, or it would flip at a half


def orders_after(
    new: NewBars, equity: float, positions: Mapping[str, float], accept: Collection[str], warn: Warn
) -> pd.DataFrame:
    """The orders at the end of a file."""
    universe, roster = new.source.universe, Roster.of(new.model).joined_by(new.model.venue.fills)
    require_one_currency(roster.terms)
    units = units_by_symbol(positions, roster.symbols, _aliases(new))
    state, desk = state_after(roster, universe)
    heed(check_file(new.model, desk, accept, fresh=True), lambda one: one.latest and one.kind in UNSAFE, warn)
    warn_if_short(universe, warn)
    _warn_of_absent(new, warn)
    if state.ruined:
        warn(ruin_warning(universe.stamp(-1)))
    return orders_at(roster, state, equity, units, warn)


def _aliases(new: NewBars) -> tuple[str, ...]:
    """A position under the name of training counts only if these bars go on from those of training.

    Otherwise one instrument's units would be taken for another's.
    """
    model, bars = new.model, new.source.universe.instruments[0]
    if not new.trained_as:
        return ()
    watch = Watch(model, bars.symbol)
    compared = any(bars.time[0] <= one.first and one.last <= bars.time[-1] for one in watch.rhythm.stints)
    return new.trained_as if compared and not any(watch.revisions(bars)) else (bars.symbol,)


def _warn_of_absent(new: NewBars, warn: Warn) -> None:
    """Of those that still traded when training ended, unless the user has picked the symbols."""
    model, options = new.model, new.model.config.data
    ended = model.last_time - gone_after(round(model.bar_seconds * NS_PER_SECOND))
    expected = {
        symbol for symbol, own in model.habits.rhythms.items() if own.stints and own.stints[-1].last >= ended
    }
    picked = options.symbols or ([options.symbol] if options.symbol else expected)
    if model.venue.several and (absent := sorted(expected.intersection(picked) - {*model.venue.fills})):
        warn(
            f"There are no bars of {listed(absent)}, which the model traded, so the others' targets are "
            "sized without them. If that is meant, name the others in --data.symbols."
        )


def orders_at(roster: Roster, state: State, equity: float, units: Floats, warn: Warn) -> pd.DataFrame:
    """A row for each instrument. The sums are in exposures, as the account's own are."""
    rules, target, full = roster.rules, state.overall(state.target), state.full
    worth = state.close * [terms.multiplier or 1.0 for terms in roster.terms] / equity  # of one unit
    lots = np.array([terms.lot or float(bool(rules.capital)) for terms in roster.terms])
    held, lot, moving = units * worth, lots * worth, np.abs(target - state.overall(state.held))
    whole = _in_whole_lots(roster, target, lot, full)

    # The model's own order may be under the minimum, to restore a limit. Half of it tells that it is unsent.
    least = np.minimum(rules.min_order * full, np.where(moving > 0, moving / 2, np.inf))
    due = np.abs(whole - held) >= np.maximum(least, ROUNDING * np.abs(whole))
    due &= (moving > 0) | (held == 0) | (np.abs(held - target) > STICKY * lot)
    past_limit = np.abs(held) > np.maximum(rules.drift_limit * full, np.abs(whole)) * (1 + CENTS)
    due |= (whole == 0) | (whole * held < 0) | past_limit
    if np.abs(np.where(due, whole, held)).sum() > rules.max_leverage * (1 + CENTS):
        due |= np.abs(whole) < np.abs(held)

    wanted = np.where(lots > 0, _multiples(whole / worth, lots), whole / worth)
    order = np.where(due, _difference(wanted, units, lots), 0.0)
    _require_multipliers(roster, target != 0)
    _remark(roster, state, equity, (target != 0) & (whole == 0), order != 0, warn)
    columns = {"order": order + 0.0, "units": units, "target_units": wanted + 0.0, "price": state.close}
    stop = np.where(whole != 0, _stop_prices(roster, state, target), np.nan)
    table = pd.DataFrame({"symbol": roster.symbols, **columns, "stop_price": stop})
    return table.sort_values("symbol", ignore_index=True)


def _require_multipliers(roster: Roster, wanted: Mask) -> None:
    """Among contracts, to take a newcomer's multiplier for 1 could order many times too much."""
    known = roster.model.venue.terms
    if not roster.rules.several or all((terms.multiplier or 1) == 1 for terms in known.values()):
        return
    if unknown := [symbol for symbol in compress(roster.symbols, wanted) if symbol not in known]:
        raise DataError(
            f"The model's terms have multipliers, but no row for {listed(unknown)}, so the units cannot be "
            "counted. Give --market.terms with a row for each symbol, or choose the others with "
            "--data.symbols. Warm up a new Predictor on the others, or retrain its model with those terms."
        )


def _in_whole_lots(roster: Roster, target: Floats, lot: Floats, full: Floats) -> Floats:
    """The nearest lots within the limits. Only a position that has drifted there is more than a full one."""
    size, rules, flat = np.abs(target), roster.rules, np.zeros(len(target))
    most = np.where(size > full * (1 + ROUNDING), np.maximum(rules.drift_limit * full, size), full)
    whole = in_lots(target, lot, most * (1 + CENTS), flat, Many)
    if np.abs(whole).sum() > rules.max_leverage * (1 + CENTS):
        return in_lots(target, lot, size * (1 + CENTS), flat, Many)
    return whole


def _multiples(units: Floats, lots: Floats) -> Floats:
    """The nearest, without the stray last digits of 3 x 0.1."""
    exact = np.round(units / np.where(lots > 0, lots, 1.0)) * lots
    return np.array([float(f"{size:.15g}") for size in exact])


def _difference(wanted: Floats, units: Floats, lots: Floats) -> Floats:
    """In whole lots, even from a position that is not; but all of one that is to be closed."""
    return np.where((lots > 0) & (wanted != 0), _multiples(wanted - units, lots), wanted - units)


def _stop_prices(roster: Roster, state: State, target: Floats) -> Floats:
    """As though the orders filled at the close. Of several stakes' stops, the last to be reached."""
    if not roster.rules.stop_loss_vols:
        return np.full(len(target), math.nan)
    still, side = Step._make([0.0] * len(Step._fields))._replace(vol=state.vol), np.sign(target)
    stops = flows(
        state.held, state.target, state.stop, still, LedgerTerms._make(roster.rules.limits[:4]), np
    ).stop
    farthest = np.where(state.target * side > 0, -side * stops, -1.0).max(0)
    prices = state.close * (1 - side * farthest)
    return np.where(prices > 0, prices, math.nan)


def _remark(roster: Roster, state: State, equity: float, unaffordable: Mask, due: Mask, warn: Warn) -> None:
    def named(which: Mask) -> str:
        return listed([symbol for symbol, chosen in zip(roster.symbols, which, strict=True) if chosen])

    silence = state.time - state.stamps[-1]
    gone = silence > gone_after(roster.bar_ns)
    if (due & gone).any():
        warn(
            f"The bars of {named(due & gone)} ended long ago, so the order is to close, and the price is old."
        )
    if (stale := due & ~gone & (silence >= roster.bar_ns)).any():
        warn(f"There is no fresh bar of {named(stale)}, so the order rests on an earlier decision and price.")
    needed = SETTLING if roster.rules.several else WARM_UP * bool(roster.rules.target_volatility)
    if (young := due & (state.age < needed)).any():
        if state.age.max() < needed:  # a fetch that was cut short would sell the whole account
            raise DataError(
                f"With only {plural(int(state.age.max()) + 1, 'bar')}, the orders would close "
                f"{named(young)}: the model holds nothing until it has had more than {needed}. "
                "Give earlier bars."
            )
        warn(
            f"The order is to close {named(young)} only for want of history: the model holds nothing until "
            f"it has had more than {needed} bars. Give earlier bars."
        )
    if unaffordable.any():
        warn(f"An equity of {equity:,.10g} is too small for a lot of {named(unaffordable)}: the target is 0.")
    if 0 < 2 * (paper := roster.rules.capital * state.equity.sum()) < equity:
        warn(
            f"The targets were rounded to the lots of an account of {paper:,.0f}, which is coarser than an "
            f"equity of {equity:,.10g} needs. Raise --account.capital."
        )
