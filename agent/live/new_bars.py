"""Reads the bars that a trained model is to trade, and makes them ready."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from agent.config import Config, resolve
from agent.dataset.doubts import Doubt
from agent.dataset.panel import Panel
from agent.dataset.reader.table import listed
from agent.dataset.universe import Universe
from agent.errors import DataError, SettingsError
from agent.isv.slots import COST_SLOTS, IMPACT
from agent.live.guards import Waiver, Warn
from agent.live.suitability import all_suited, warn_of_missing_terms
from agent.portfolio.constraints import Constraints
from agent.study.calendar import TradingCalendar
from agent.study.examine import require_one_currency, revisit, terms_for, warn_of_unhedged
from agent.study.model import StoredModel
from agent.study.source import Data, Source, read_source

CHANGEABLE = ("train.device", "data.", "market.", "account.")  # after training
LIVE_SETTINGS = ("account.", *(f"market.{slot.name}" for slot in (*COST_SLOTS, IMPACT)))  # these need no bars
_NOT_CARRIED_OVER = {"data.start": None, "data.end": None, "train.device": "auto"}
_TRAINED_FOR = ("account.neutral", "data.formulas")
_JUDGED_BARS = 64


@dataclass(frozen=True, eq=False)
class NewBars:
    """model: with the settings that were given now, and a fill rule for each of these instruments.

    doubts: about these bars, if they were searched. unwanted: waives the absence of symbols not asked for.
    """

    model: StoredModel
    source: Source
    panel: Panel
    doubts: list[Doubt]
    unwanted: tuple[Waiver, ...]


def read_new_bars(
    model: StoredModel,
    data: Data,
    settings: Mapping[str, Any] | None,
    allowed: tuple[str, ...],
    warn: Warn,
    search: bool = False,
) -> NewBars:
    """Read as the run's were, but for its dates. The keys of `settings` must start as one of `allowed`.

    search: look for doubts even where the model has a fill rule for every instrument. That is slow.
    """
    given = _changes(model, settings, allowed)
    if data is None:
        raise DataError("This needs data: a file, a folder or a DataFrame.")
    chosen = (
        {"data.symbol": None, "data.symbols": ()} if {"data.symbol", "data.symbols"} & given.keys() else {}
    )
    model = replace(model, config=_updated(model, {**_NOT_CARRIED_OVER, **chosen, **given}))
    terms = None if "market.terms" in given else model.terms
    source = read_source(data, model.config, terms, doubts_follow=search)
    for text in source.warnings:
        warn(text)
    if source.universe.several and not model.several:
        raise DataError(
            f"The data holds {len(source.universe.instruments):,} symbols, and this model trades one. "
            f"Choose it with --data.symbol: {listed(source.universe.symbols, 200)}."
        )
    universe = all_suited(model, source.universe, warn)
    panel, unwanted = Panel.of(universe), _unwanted(model, universe, warn)
    model = _with_terms(_with_calendar(model, panel), universe, "market.terms" in given, warn)
    model, doubts = _with_fills(model, universe, bool({"market.fill", "data.trust"} & given.keys()), search)
    if model.execution.flat_at and "account.flat_at" in given:
        for bars in universe.instruments:
            model.execution.flat_at.check(bars, model.execution.fill_of(bars.symbol).fill)
    return NewBars(model, replace(source, universe=universe), panel, doubts, unwanted)


def _unwanted(model: StoredModel, universe: Universe, warn: Warn) -> tuple[Waiver, ...]:
    """A universe that has none of the model's symbols is another one, and no fetch that failed."""
    options, trained = model.config.data, model.profile.instruments.keys()
    picked = options.symbols or ([options.symbol] if options.symbol else trained)
    if model.several and trained and trained.isdisjoint(universe.symbols):
        warn("The model was trained on none of these symbols.")
        return (Waiver("missing_symbol"),)
    return tuple(Waiver("missing_symbol", symbol) for symbol in sorted(trained - {*picked}))


def _with_calendar(model: StoredModel, panel: Panel) -> StoredModel:
    """With any longer holiday that these bars show, and with their trading hours if the model knows none.

    The last bars are the ones to be judged, so they teach nothing.
    """
    calendar, time = model.profile.calendar, panel.time[:-_JUDGED_BARS]
    if len(time) < _JUDGED_BARS:
        return model
    seen = TradingCalendar.of(time, calendar.bar_ns)
    if calendar.hours:
        seen = replace(calendar, holiday=max(calendar.holiday, seen.holiday if seen.hours else 0))
    return replace(model, profile=replace(model.profile, calendar=seen))


def _with_terms(model: StoredModel, universe: Universe, reread: bool, warn: Warn) -> StoredModel:
    if reread:
        terms = terms_for(universe, model.config, warn)
        if terms and not model.several:  # its one instrument may go by another name in another file
            terms |= dict.fromkeys(model.fills, terms[universe.symbols[0]])
        model = replace(model, terms=terms)
    elif model.config.account.neutral:
        warn_of_unhedged(universe, model.terms, warn)
    if model.several:
        warn_of_missing_terms(model.terms, universe.symbols, warn)
    if model.config.account.capital:
        require_one_currency([model.execution.terms_of(symbol) for symbol in universe.symbols], model.config)
    return model


def _with_fills(
    model: StoredModel, universe: Universe, anew: bool, search: bool
) -> tuple[StoredModel, list[Doubt]]:
    """A symbol that the model knows keeps its fill rule, unless that is to be judged `anew`."""
    # Without opens, an order for the next open would fill at the very close that decided it.
    anew = anew or any(
        model.execution.fill_of(bars.symbol).fill == "next_open" and model.config.market.fill == "auto"
        for bars in universe.instruments
        if not bars.has_open
    )
    strangers = [bars for bars in universe.instruments if model.several and bars.symbol not in model.fills]
    if not (anew or search or strangers):
        return model, []
    if not (anew or search):  # beside one that it knows, which shows whether the cross features must wait
        known = [bars for bars in universe.instruments if bars.symbol in model.fills][:1]
        universe = Universe((*strangers, *known))
    fills, lagged, doubts = revisit(model.execution, model.feature_set.lagged, universe, model.config, anew)
    fills = {**model.fills, **fills} if model.several else dict.fromkeys(model.fills, *fills.values())
    return replace(model, fills=fills, feature_set=replace(model.feature_set, lagged=lagged)), doubts


def with_settings(
    model: StoredModel, settings: Mapping[str, Any] | None, allowed: tuple[str, ...]
) -> StoredModel:
    return replace(model, config=_updated(model, _changes(model, settings, allowed)))


def _updated(model: StoredModel, changes: Mapping[str, Any]) -> Config:
    config = model.config.updated(changes)
    targeted = [bool(Constraints.of(one, model.several).target_volatility) for one in (model.config, config)]
    if "policy" in model.config.kinds and targeted[0] != targeted[1]:
        raise SettingsError(
            "account.target_volatility can change after training, but not be turned on or off: its scale is "
            "fitted in training."
        )
    return config


def _changes(
    model: StoredModel, settings: Mapping[str, Any] | None, allowed: tuple[str, ...]
) -> Mapping[str, Any]:
    given, stored = resolve(None, settings).given, model.config.flat()
    for key, value in given.items():
        if key in _TRAINED_FOR and value != stored[key]:
            raise SettingsError(f"{key} cannot change after training: the model learned to trade that way.")
        if not key.startswith(allowed):
            takes = ", ".join(f"{name}*" if name.endswith(".") else name for name in allowed)
            raise SettingsError(f"{key} cannot change after training. Only these can here: {takes}.")
    return given
