"""Settles how the instruments trade: their doubts, their fill rules and their terms."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from agent.config import Config
from agent.dataset.costs import Costs
from agent.dataset.doubts import Doubt
from agent.dataset.doubts.doubt import DAILY_SECONDS
from agent.dataset.doubts.judging import Judgement, judge
from agent.dataset.execution import ExecutionRules
from agent.dataset.fills import FillRule, closes_only
from agent.dataset.liquidity import volume_in_ticks
from agent.dataset.overnight import FlatTime
from agent.dataset.reader.table import listed
from agent.dataset.terms import InstrumentSpec, in_whole_units, read_terms, ticker
from agent.dataset.universe import Universe
from agent.errors import DataError, SettingsError
from agent.features.feature_set import FeatureSet, built_in_features, leaving_room, ranked_features


def features_for(universe: Universe, config: Config, terms: Mapping[str, InstrumentSpec]) -> tuple[str, ...]:
    """The built-in features of a new study. A broad universe adds those that most of its bars can give."""
    instruments, usual = universe.instruments, built_in_features(universe.several)
    least = config.isv["ranked_features_from"]
    if not universe.several or not 0 < least <= len(instruments) or "policy" in config.kinds:
        return usual
    has = {
        "range": 2 * sum(not closes_only(bars) for bars in instruments) > len(instruments),
        "volume": 2 * sum(bars.volume.any() for bars in instruments) > len(instruments),
        "groups": len({terms.get(symbol, InstrumentSpec()).group for symbol in universe.symbols}) > 1,
    }
    return usual + ranked_features([name for name in has if has[name]])


def examine(
    universe: Universe, config: Config, built_in: tuple[str, ...], terms: Mapping[str, InstrumentSpec]
) -> tuple[ExecutionRules, FeatureSet, list[Doubt]]:
    """The execution rules and the features of a new study, and the doubts about its bars."""
    data = config.data
    columns = tuple(
        name for name in universe.instruments[0].extra if name in data.features or name not in data.columns
    )
    built_in = leaving_room(built_in, FeatureSet((), columns, data.named_formulas).names)
    feature_set = FeatureSet(
        built_in, columns, data.named_formulas, config.account.neutral, model_column=data.model_column
    )
    fills, lagged, doubts = _judged(universe, config, {}, universe.several)
    for bars in universe.instruments:
        if volume_in_ticks(bars, terms.get(bars.symbol, InstrumentSpec())):
            fills = {**fills, bars.symbol: replace(fills[bars.symbol], volume_in_ticks=True)}
    execution = execution_rules(config, universe.bar_seconds, fills, terms, universe.several)
    if execution.flat_at:
        for bars in universe.instruments:
            execution.flat_at.check(bars, fills[bars.symbol].fill)
    return execution, replace(feature_set, lagged=lagged), doubts


def execution_rules(
    config: Config,
    bar_seconds: float,
    fills: Mapping[str, FillRule],
    terms: Mapping[str, InstrumentSpec],
    several: bool,
) -> ExecutionRules:
    text, seconds = config.account.flat_at, config.account.flat_seconds
    flat_at = None if text is None or seconds is None else FlatTime(text, seconds, config.data.timezone)
    at_open = config.market.funding_at_open and bar_seconds < DAILY_SECONDS
    holds = config.market.hold_through_halts
    fills = {
        symbol: replace(rule, price_limit=config.market.price_limit or 0.0) for symbol, rule in fills.items()
    }
    return ExecutionRules(
        Costs.of(config),
        bar_seconds,
        fills,
        terms,
        several,
        flat_at,
        at_open,
        holds,
        config.market.default_lot,
    )


def revisit(
    execution: ExecutionRules, lagged: bool, universe: Universe, config: Config, new_fill: bool = False
) -> Judgement:
    """A model's fill rules on other bars. A symbol that it knows keeps its rule, but for a `new_fill`.

    A rule that is settled only now may make the cross features wait, as it would have in training.
    """
    known = [symbol for symbol in universe.symbols if symbol in execution.fills or not execution.several]
    fills = {} if new_fill else {symbol: execution.fill_of(symbol) for symbol in known}
    return _judged(universe, config, fills, execution.several, lagged)


def terms_for(universe: Universe, config: Config, warn: Callable[[str], None]) -> dict[str, InstrumentSpec]:
    """The rows of `market.terms`, which must have one for every instrument."""
    path = config.market.terms
    terms = {} if path is None else read_terms(path)
    if path is not None and not universe.several and len(terms) == 1 and not universe.instruments[0].symbol:
        terms = {"": next(iter(terms.values()))}
    terms = {s: terms[ticker(s)] for s in universe.symbols if ticker(s) in terms} | terms
    if path is not None and (missing := [symbol for symbol in universe.symbols if symbol not in terms]):
        named = listed(missing) or "these bars, which name no symbol"
        raise DataError(
            f"{path} (--market.terms) has no row for {named}. "
            f"It has {listed(terms)}. Add a row; its empty cells take the `market` settings."
        )
    own = [terms[symbol] for symbol in universe.symbols if symbol in terms]
    if config.account.capital:
        require_one_currency(own, config)
    elif currencies := _unconverted(own, config):
        warn(
            f"market.terms has several currencies ({listed(currencies)}), so the returns are as if hedged "
            "for free, and `orders` cannot count units. Set --account.currency and --market.fx."
        )
    if config.account.neutral:
        _check_hedges(universe, config, terms)
        warn_of_unhedged(universe, terms, warn)
    return terms


def require_one_currency(terms: list[InstrumentSpec], config: Config) -> None:
    """Units come from equity over a price, so both must be in one currency."""
    if currencies := _unconverted(terms, config):
        raise DataError(
            f"market.terms has several currencies ({listed(currencies)}), and units can be counted only in "
            "one. Name it with --account.currency, and give the exchange rates with --market.fx."
        )


def _unconverted(terms: list[InstrumentSpec], config: Config) -> list[str]:
    """The currencies, if there are several and the account has none of its own to convert them into."""
    found = {in_whole_units(one.currency): one.currency for one in terms if one.currency}
    return sorted(found.values()) if len(found) > 1 and not config.account.currency else []


def _judged(
    universe: Universe, config: Config, known: Mapping[str, FillRule], named: bool, lagged: bool = False
) -> Judgement:
    settings = config.market.fill, config.data.trust, config.isv["stop_loss_vols"]
    return judge(universe, *settings, known=known, named=named, lagged=lagged)


def _check_hedges(universe: Universe, config: Config, terms: Mapping[str, InstrumentSpec]) -> None:
    if not config.account.allow_short:
        raise SettingsError(
            "account.neutral hedges each long with shorts, which account.allow_short=false forbids."
        )
    if len(_unhedged(universe, terms)) == len(universe.symbols):
        raise SettingsError(
            "account.neutral trades instruments against each other, and needs two or more in one group."
        )


def warn_of_unhedged(
    universe: Universe, terms: Mapping[str, InstrumentSpec], warn: Callable[[str], None]
) -> None:
    if alone := _unhedged(universe, terms):
        warn(
            "Under account.neutral these have nothing in their group to trade against, and are never held: "
            f"{listed(alone)}."
        )


def _unhedged(universe: Universe, terms: Mapping[str, InstrumentSpec]) -> list[str]:
    groups = {symbol: terms.get(symbol, InstrumentSpec()).group or "" for symbol in universe.symbols}
    sizes = Counter(groups.values())
    return [symbol for symbol, group in groups.items() if sizes[group] == 1]
