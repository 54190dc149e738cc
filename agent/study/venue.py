"""Settles how the instruments trade: their doubts, their fill rules and their terms."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from agent.account.desk import Venue
from agent.account.overnight import check_flat_at
from agent.config import Config
from agent.data.bars import Bars
from agent.data.clocks import clock_doubts, opens_are_behind
from agent.data.cross import SETTLING
from agent.data.doubts import Doubt, find_doubts, under_fill
from agent.data.doubts.doubt import DAILY_SECONDS
from agent.data.fills import FillRule, resolve_fill
from agent.data.reader.table import listed
from agent.data.terms import Terms, read_terms, terms_from_json, terms_to_json
from agent.data.universe import Universe
from agent.errors import DataError, SettingsError

NO_GAP = 0.05  # of a typical move: a daily bar goes so far in four minutes


def examine(
    universe: Universe, config: Config, features: tuple[str, ...], terms: Mapping[str, Terms]
) -> tuple[Venue, list[Doubt]]:
    """The venue of a new study, and the doubts about its bars."""
    fills, doubts = {}, list[Doubt]()
    for bars in universe.instruments:
        fills[bars.symbol], found = _judged(bars, config, None, universe.several)
        doubts += found
        check_flat_at(bars, fills[bars.symbol].fill, config)
    venue = Venue(features, fills, terms, _must_lag(universe, fills, fills))
    return venue, doubts + _between_instruments(universe, venue, config)


def revisit(
    venue: Venue, universe: Universe, config: Config, new_fill: bool = False
) -> tuple[Venue, list[Doubt]]:
    """A model's venue for other bars. A symbol that it knows keeps its fill rule, but for a `new_fill`.

    A rule that is settled only now may make the cross features wait, as it would have in training.
    """
    fills, doubts = {}, list[Doubt]()
    for bars in universe.instruments:
        known = venue.fills.get(bars.symbol) if venue.several else next(iter(venue.fills.values()))
        fills[bars.symbol], found = _judged(bars, config, None if new_fill else known, venue.several)
        doubts += found
    terms = venue.terms
    if not venue.several:  # its one instrument may go by another name in another file
        own = [terms[symbol] for symbol in (*universe.symbols, *venue.fills) if symbol in terms]
        terms = dict(zip(universe.symbols, own, strict=False))
    new = fills.keys() if new_fill else fills.keys() - venue.fills.keys()
    venue = replace(venue, fills=fills, terms=terms, lagged=venue.lagged or _must_lag(universe, fills, new))
    return venue, doubts + _between_instruments(universe, venue, config)


def terms_for(universe: Universe, config: Config, warn: Callable[[str], None]) -> dict[str, Terms]:
    """The rows of `market.terms`, which must have one for every instrument."""
    path = config.market.terms
    terms = {} if path is None else read_terms(path)
    if path is not None and not universe.several and len(terms) == 1 and not universe.instruments[0].symbol:
        terms = {"": next(iter(terms.values()))}
    if path is not None and (missing := [symbol for symbol in universe.symbols if symbol not in terms]):
        named = listed(missing) or "these bars, which name no symbol"
        raise DataError(
            f"{path} (--market.terms) has no row for {named}. "
            f"It has {listed(terms)}. Add a row; its empty cells take the `market` settings."
        )
    if config.account.capital:
        require_one_currency([terms[symbol] for symbol in universe.symbols if symbol in terms])
    if config.account.neutral:
        _check_hedges(universe, config, terms)
        warn_of_unhedged(universe, terms, warn)
    return terms


def require_one_currency(terms: list[Terms]) -> None:
    """Units come from equity over a price, so both must be in one currency."""
    if len(currencies := sorted({one.currency.upper() for one in terms if one.currency})) > 1:
        raise DataError(
            f"market.terms has several currencies ({listed(currencies)}), and units can be counted only in "
            "one. Convert the prices, or keep one currency's instruments with --data.symbols."
        )


def venue_to_json(venue: Venue) -> dict[str, Any]:
    fills = {symbol: rule.to_json() for symbol, rule in venue.fills.items()}
    return {**vars(venue), "fills": fills, "terms": terms_to_json(venue.terms)}


def venue_from_json(stored: Mapping[str, Any]) -> Venue:
    fills = {symbol: FillRule.from_json(rule) for symbol, rule in stored["fills"].items()}
    return Venue(tuple(stored["features"]), fills, terms_from_json(stored["terms"]), stored["lagged"])


def _judged(bars: Bars, config: Config, rule: FillRule | None, named: bool) -> tuple[FillRule, list[Doubt]]:
    trust, shown = config.data.trust, bars if named else replace(bars, symbol="")
    doubts = find_doubts(shown, trust)
    rule = rule or resolve_fill(shown, doubts, config.market.fill, trust)
    return rule, under_fill(shown, doubts, rule, trust, config.isv["stop_loss_vols"])


def _between_instruments(universe: Universe, venue: Venue, config: Config) -> list[Doubt]:
    return [] if {"all", "leak"} & {*config.data.trust} else clock_doubts(universe, venue.fills, venue.lagged)


def _must_lag(universe: Universe, fills: Mapping[str, FillRule], symbols: Collection[str]) -> bool:
    """Whether an order in one of `symbols` could fill before another instrument's bar of that date closes."""
    if not universe.several or universe.bar_seconds <= DAILY_SECONDS:
        return False
    chosen = [bars for bars in universe.instruments if bars.symbol in symbols and len(bars) > SETTLING]
    if any(_fills_at_the_close(bars, fills[bars.symbol]) for bars in chosen):
        return True
    return any(fills[bars.symbol].fill == "next_open" for bars in chosen) and opens_are_behind(
        universe, fills
    )


def _fills_at_the_close(bars: Bars, rule: FillRule) -> bool:
    """Whether its orders fill at the close that decided them, by that name or at an open that copies it.

    Where a market never shuts, the open is the next trade, and may be a tick away.
    """
    if rule.fill != "next_open":
        return rule.fill == "close"
    gaps, moves = (np.abs(np.log(price[1:] / bars.close[:-1])) for price in (bars.open, bars.close))
    return bool(np.median(gaps) <= NO_GAP * np.median(moves))


def _check_hedges(universe: Universe, config: Config, terms: Mapping[str, Terms]) -> None:
    if not config.isv["allow_short"]:
        raise SettingsError("account.neutral hedges each long with shorts, which isv.allow_short=0 forbids.")
    if len(_unhedged(universe, terms)) == len(universe.symbols):
        raise SettingsError(
            "account.neutral trades instruments against each other, and needs two or more in one group."
        )


def warn_of_unhedged(universe: Universe, terms: Mapping[str, Terms], warn: Callable[[str], None]) -> None:
    if alone := _unhedged(universe, terms):
        warn(
            "Under account.neutral these have nothing in their group to trade against, and are never held: "
            f"{listed(alone)}."
        )


def _unhedged(universe: Universe, terms: Mapping[str, Terms]) -> list[str]:
    groups = {symbol: terms.get(symbol, Terms()).group or "" for symbol in universe.symbols}
    sizes = Counter(groups.values())
    return [symbol for symbol, group in groups.items() if sizes[group] == 1]
