"""Reads the bars that a trained model is to trade, and makes them ready."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from agent.account.desk import Desk, open_desk
from agent.account.overnight import check_flat_at
from agent.config import Config, resolve
from agent.dataset.doubts import Doubt
from agent.dataset.reader.table import listed
from agent.errors import DataError, SettingsError
from agent.isv.slots import COST_SLOTS
from agent.live.suitability import all_suited, warn_of_missing_terms
from agent.study.model import Model
from agent.study.source import Data, Source, read_source
from agent.study.venue import require_one_currency, revisit, terms_for, warn_of_unhedged

CHANGEABLE = ("train.device", "data.", "market.", "account.")  # after training
LIVE_SETTINGS = ("account.", *(f"market.{slot.name}" for slot in COST_SLOTS))  # these need no bars
_NOT_CARRIED_OVER = {"data.start": None, "data.end": None, "train.device": "auto"}
_TRAINED_FOR = ("account.neutral",)


@dataclass(frozen=True, eq=False)
class NewBars:
    """model: with the settings that were given now, and the venue of these bars.

    trained_as: the name that a model's one instrument had in training; none for a universe.
    """

    model: Model
    source: Source
    doubts: list[Doubt]
    trained_as: tuple[str, ...]

    def desk(self) -> Desk:
        return open_desk(self.source.universe, self.model.venue, self.model.config, self.model.bar_seconds)


def read_new_bars(
    model: Model,
    data: Data,
    settings: Mapping[str, Any] | None,
    allowed: tuple[str, ...],
    warn: Callable[[str], None],
) -> NewBars:
    """Read as the run's were, but for its dates. The keys of `settings` must start as one of `allowed`."""
    given = _changes(model, settings, allowed)
    if data is None:
        raise DataError("This needs data: a file, a folder or a DataFrame.")
    chosen = (
        {"data.symbol": None, "data.symbols": ()} if {"data.symbol", "data.symbols"} & given.keys() else {}
    )
    config = _updated(model, {**_NOT_CARRIED_OVER, **chosen, **given})
    source = read_source(data, config)
    for text in source.warnings:
        warn(text)
    if source.universe.several and not model.venue.several:
        raise DataError(
            f"The data holds {len(source.universe.instruments):,} symbols, and this model trades one. "
            f"Choose it with --data.symbol: {listed(source.universe.symbols, 200)}."
        )
    universe = all_suited(model, source.universe, warn)
    venue = model.venue
    if "market.terms" in given:
        venue = replace(venue, terms=terms_for(universe, config, warn))
    elif config.account.neutral:
        warn_of_unhedged(universe, venue.terms, warn)
    venue, doubts = revisit(
        venue, universe, config, new_fill=bool({"market.fill", "data.trust"} & given.keys())
    )
    warn_of_missing_terms(venue.terms, universe.symbols, warn)
    if config.account.capital:
        require_one_currency([venue.terms[symbol] for symbol in universe.symbols if symbol in venue.terms])
    for bars in universe.instruments if "account.flat_at" in given else ():
        check_flat_at(bars, venue.fills[bars.symbol].fill, config)
    return NewBars(
        replace(model, config=config, venue=venue),
        replace(source, universe=universe),
        doubts,
        () if venue.several else tuple(model.venue.fills),
    )


def with_settings(model: Model, settings: Mapping[str, Any] | None, allowed: tuple[str, ...]) -> Model:
    return replace(model, config=_updated(model, _changes(model, settings, allowed)))


def _updated(model: Model, changes: Mapping[str, Any]) -> Config:
    config = model.config.updated(changes)
    if bool(replace(model, config=config).rules.target_volatility) != bool(model.rules.target_volatility):
        raise SettingsError(
            "account.target_volatility can change after training, but not be turned on or off: its scale is "
            "fitted in training."
        )
    return config


def _changes(model: Model, settings: Mapping[str, Any] | None, allowed: tuple[str, ...]) -> Mapping[str, Any]:
    given, stored = resolve(None, settings).given, model.config.flat()
    for key, value in given.items():
        if key in _TRAINED_FOR and value != stored[key]:
            raise SettingsError(f"{key} cannot change after training: the model learned to trade that way.")
        if not key.startswith(allowed):
            takes = ", ".join(f"{name}*" if name.endswith(".") else name for name in allowed)
            raise SettingsError(f"{key} cannot change after training. Only these can here: {takes}.")
    return given
