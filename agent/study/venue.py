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
from agent.data.fills import FillRule, closes_only, resolve_fill
from agent.data.pooled import pooled_echoes
from agent.data.reader.table import listed
from agent.data.terms import Terms, read_terms, terms_from_json, terms_to_json
from agent.data.universe import Universe
from agent.errors import DataError, SettingsError

NO_GAP = 0.05  # of a typical move: a daily bar goes so far in four minutes


def examine(
    universe: Universe, config: Config, features: tuple[str, ...], terms: Mapping[str, Terms]
) -> tuple[Venue, list[Doubt]]:
    """The venue of a new study, and the doubts about its bars."""
    fills, doubts = _judged(universe, config, {}, universe.several)
    for bars in universe.instruments:
        check_flat_at(bars, fills[bars.symbol].fill, config)
    venue = Venue(features, fills, terms, _must_lag(universe, fills, fills))
    return venue, doubts + _between_instruments(universe, venue, config)


def revisit(
    venue: Venue, universe: Universe, config: Config, new_fill: bool = False
) -> tuple[Venue, list[Doubt]]:
    """A model's venue for other bars. A symbol that it knows keeps its fill rule, but for a `new_fill`.

    A rule that is settled only now may make the cross features wait, as it would have in training.
    """
    known, terms = venue.fills, venue.terms
    if not venue.several:  # its one instrument may go by another name in another file
        known = dict.fromkeys(universe.symbols, next(iter(known.values())))
        own = [terms[symbol] for symbol in (*universe.symbols, *venue.fills) if symbol in terms]
        terms = dict(zip(universe.symbols, own, strict=False))
    fills, doubts = _judged(universe, config, {} if new_fill else known, venue.several)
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


def _judged(
    universe: Universe, config: Config, known: Mapping[str, FillRule], named: bool
) -> tuple[dict[str, FillRule], list[Doubt]]:
    """Each instrument's rule, unless it is `known`, and the doubts as they stand under those."""
    trust, asked = config.data.trust, config.market.fill
    shown = {bars.symbol: bars if named else replace(bars, symbol="") for bars in universe.instruments}
    found = {symbol: find_doubts(bars, trust) for symbol, bars in shown.items()}
    if universe.several and "all" not in trust:
        exposed = [bars for bars in universe.instruments if _would_earn_an_echo(bars, asked)]
        for symbol, doubt in pooled_echoes(exposed, universe.time, found).items():
            found[symbol] += [doubt] * (doubt.kind not in trust)
    fills, doubts = {}, list[Doubt]()
    for symbol, bars in shown.items():
        fills[symbol] = known.get(symbol) or resolve_fill(bars, found[symbol], asked, trust)
        doubts += under_fill(bars, found[symbol], fills[symbol], trust, config.isv["stop_loss_vols"])
    return fills, doubts


def _would_earn_an_echo(bars: Bars, asked: str) -> bool:
    """Whether, with no doubt about them, its orders would fill at the deciding close."""
    if asked == "auto":
        asked = "next_close" if closes_only(bars) else "next_open"
    return len(bars) > SETTLING and _fills_at_the_close(bars, FillRule(asked))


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
