"""Settles how the instruments trade: their doubts, their fill rules and their terms."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from agent.account.desk import Venue
from agent.account.overnight import check_flat_at
from agent.config import Config
from agent.dataset.doubts import Doubt
from agent.dataset.fills import FillRule
from agent.dataset.judging import Judgement, judge
from agent.dataset.reader.table import listed
from agent.dataset.terms import Terms, read_terms, terms_from_json, terms_to_json
from agent.dataset.universe import Universe
from agent.errors import DataError, SettingsError


def examine(
    universe: Universe, config: Config, features: tuple[str, ...], terms: Mapping[str, Terms]
) -> tuple[Venue, list[Doubt]]:
    """The venue of a new study, and the doubts about its bars."""
    fills, lagged, doubts = _judged(universe, config, {}, universe.several)
    for bars in universe.instruments:
        check_flat_at(bars, fills[bars.symbol].fill, config)
    return Venue(features, fills, terms, lagged), doubts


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
    fills, lagged, doubts = _judged(universe, config, {} if new_fill else known, venue.several, venue.lagged)
    return replace(venue, fills=fills, terms=terms, lagged=lagged), doubts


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
    universe: Universe, config: Config, known: Mapping[str, FillRule], named: bool, lagged: bool = False
) -> Judgement:
    settings = config.market.fill, config.data.trust, config.isv["stop_loss_vols"]
    return judge(universe, *settings, known=known, named=named, lagged=lagged)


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
