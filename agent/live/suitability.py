"""Whether bars suit a model, and which of them it has already seen."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import NS_PER_SECOND, Bars
from agent.dataset.doubts.peers import middle
from agent.dataset.execution import SETTLING
from agent.dataset.phrases import duration
from agent.dataset.reader.table import listed
from agent.dataset.terms import InstrumentSpec
from agent.dataset.universe import Universe
from agent.errors import DataError
from agent.study.model import StoredModel

SIZE_TOLERANCE = 1.12  # months run from 28 to 31 days; the nearest bar sizes in use, 5 and 6, are 1.2 apart


def all_suited(model: StoredModel, universe: Universe, warn: Callable[[str], None]) -> Universe:
    """As in training, a stranger whose bars are of another size is left out.

    A new listing's few bars may span a weekend, so its size is not judged until it could be traded.
    """
    enough = min(max(map(len, universe.instruments)), SETTLING + 1)
    judged = {bars.symbol: _other_size(model, bars) for bars in universe.instruments if len(bars) >= enough}
    odd = {symbol: fault for symbol, fault in judged.items() if fault}
    for symbol, fault in odd.items():
        if symbol in model.fills or len(odd) == len(judged):
            raise DataError(f"{symbol}: " * universe.several + fault)
    if odd:
        warn(f"Left out {listed(odd)}, whose bars are not of the model's size.")
    kept = (bars for bars in universe.instruments if bars.symbol not in odd)
    return Universe(tuple(_with_columns(model, bars, warn) for bars in kept))


def _with_columns(model: StoredModel, bars: Bars, warn: Callable[[str], None]) -> Bars:
    """The bars with the model's own columns in its order, or an error that says why they will not do."""
    require_features(model, bars.extra)
    if bars.utc != model.utc:
        warn(zone_warning(model))
    if model.profile.has_volume and not bars.volume.any():
        warn("The model was trained with volume, and these bars have none, which will distort its decisions.")
    return replace(bars, extra={name: bars.extra[name] for name in model.feature_set.extra_columns})


def require_features(model: StoredModel, given: Collection[str]) -> None:
    if missing := [name for name in model.feature_set.extra_columns if name not in given]:
        names = ", ".join(map(repr, missing))
        raise DataError(
            f"The model was trained with your own column(s) {names}, and needs them on every bar."
        )


def warn_of_missing_terms(
    terms: Mapping[str, InstrumentSpec], symbols: Iterable[str], warn: Callable[[str], None]
) -> None:
    if terms and (missing := [symbol for symbol in symbols if symbol not in terms]):
        grouped = all(one.group for one in terms.values())
        risk = ", and as a group of their own take as much risk as any whole group" * grouped
        warn(
            f"The model's terms lack {listed(missing) or 'these bars'}, so they take the `market` "
            f"costs{risk}. Give --market.terms; for a Predictor, retrain with them."
        )


def zone_warning(model: StoredModel) -> str:
    trained, given = ("a", "none") if model.utc else ("no", "one")
    return (
        f"The model's bars had {trained} time zone, and these have {given}. Unless both are in UTC, "
        "the time-of-day features and the in_sample marks are shifted."
    )


def in_sample(model: StoredModel, time: Any) -> NDArray[np.bool_]:
    """Which timestamps lie among the bars that the model trained or validated on."""
    return (model.first_time <= time) & (time <= model.last_time)


def too_soon(size: float, spacing: float) -> bool:
    return spacing * SIZE_TOLERANCE < size


def too_late(size: float, spacing: float) -> bool:
    return spacing > size * SIZE_TOLERANCE


def _other_size(model: StoredModel, bars: Bars) -> str:
    """What is wrong with the bars' size, if anything."""
    if not len(spacing := np.sort(np.diff(bars.time)) / NS_PER_SECOND):
        return ""
    # Gaps only ever lengthen the spacing, and can be half of a short or sparse file: hence the quartile.
    median, quartile = middle(spacing), float(spacing[(len(spacing) - 1) // 4])
    if too_soon(model.bar_seconds, median) or too_late(model.bar_seconds, quartile):
        return (
            f"These bars are {duration(median)} apart, but the model's bar size is "
            f"{duration(model.bar_seconds)}. Give bars of that size, or train a model on these."
        )
    return ""
