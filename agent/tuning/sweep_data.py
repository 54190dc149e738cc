"""The bars that a sweep's trials run on. They have the same timestamps, whichever columns a trial reads."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from agent.config import Config
from agent.dataset.doubts import Doubt
from agent.dataset.universe import Universe
from agent.errors import DataError, SettingsError
from agent.io import formats
from agent.study.record import Record
from agent.study.source import Data, Source, load_source
from agent.study.study_data import StudyData
from agent.tuning.space import Parameter
from agent.tuning.trials import Trial

_CHANGE_THE_READING = ("data.", "model.column", "account.flat_at")
Values = frozenset[tuple[str, Any]]  # of the swept settings that change what is read


@dataclass(frozen=True, eq=False)
class SweepData:
    """universes: by the values that they were read with. record: the sweep's, which a trial's values change.

    fixed: settings for every trial, with which all of them start on the same bar.
    """

    universes: Mapping[Values, Universe]
    record: Record
    fixed: Mapping[str, Any]
    _latest: dict[Any, tuple[StudyData, list[Doubt]]] = field(default_factory=dict, init=False)

    def config(self, trial: Trial) -> Config:
        return self.record.config.updated({**self.fixed, **trial.values})

    def universe(self, trial: Trial) -> Universe:
        return next(universe for values, universe in self.universes.items() if values <= trial.values.items())

    def prepared(self, trial: Trial) -> tuple[StudyData, list[Doubt]]:
        """The trial's dataset and features, and the doubts about its bars. The latest are kept for reuse."""
        universe, config = self.universe(trial), self.config(trial)
        key = universe, config.account.neutral, config.data.model_column
        if (prepared := self._latest.get(key)) is None:
            self._latest.clear()
            prepared = self._latest[key] = replace(self.record, config=config).prepare(universe)
        return prepared

    def head(self, times: int) -> "SweepData":
        return replace(self, universes={key: bars.head(times) for key, bars in self.universes.items()})


def read_sweep_data(
    data: "Data | None", config: Config, parameters: Mapping[str, Parameter], stored: Record | None
) -> tuple[Source, SweepData]:
    """The source of trial 0, and every trial's bars. stored: the record of the sweep that is resumed."""
    swept = [key for key in parameters if key.startswith(_CHANGE_THE_READING)]
    points = itertools.product(*(parameters[key].points() or () for key in swept))
    defaults = frozenset((key, config.flat()[key]) for key in swept)
    choices = dict.fromkeys([defaults, *(frozenset(zip(swept, point, strict=True)) for point in points)])
    sources = {values: _read(data, config, dict(values)) for values in choices}
    # A column's first values may be missing, and its bars are then dropped.
    latest = max((source.universe for source in sources.values()), key=lambda universe: universe.time[0])
    fixed = {}
    for values, source in sources.items():
        if source.universe.time[0] < latest.time[0]:
            fixed = {"data.start": latest.timestamp(0)}
            sources[values] = source = _read(data, config, dict(values) | fixed)
        bars = source.universe
        if bars.symbols != latest.symbols or not np.array_equal(bars.time, latest.time):
            raise DataError(
                f"Every trial must be scored on the same bars, but with {_named(dict(values))} the data has "
                "other bars than with another of the swept values. Fill the gaps in those columns."
            )
    source = sources[defaults]
    source = replace(source, config=source.config.updated({"data.start": config.data.start}))
    source.warnings.extend(text for other in list(sources.values()) for text in tuple(other.warnings))
    universes = {values: one.universe for values, one in sources.items()}
    return source, SweepData(universes, Record.of(source, stored), fixed)


def _read(data: "Data | None", config: Config, values: Mapping[str, Any]) -> Source:
    try:
        return load_source(data, config.updated(values))
    except (DataError, SettingsError) as error:
        raise type(error)(f"With {_named(values)}: {error}" if values else str(error)) from None


def _named(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={formats.setting(value) or 'none'}" for key, value in sorted(values.items()))
