"""What a run or a sweep was started with, so that resuming can hold it to that."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent.config import Config
from agent.dataset.doubts import Doubt
from agent.dataset.phrases import period
from agent.dataset.terms import InstrumentSpec, terms_from_json, terms_to_json
from agent.dataset.universe import Universe
from agent.errors import DataError, SettingsError
from agent.io.folder import RECORD
from agent.io.journal import Journal
from agent.study import upgrade
from agent.study.source import Source, cost_warnings

if TYPE_CHECKING:  # reading a record does not load numba
    from agent.study.study_data import StudyData

MAY_CHANGE = ("train.device", "wandb.")
# These may move, since the fingerprint holds their values.
SIDE_FILES = ("data.join", "data.members", "market.fx")


@dataclass(frozen=True)
class DataRecord:
    """path: where the bars were read from; None for the built-in market and for bars given in memory."""

    name: str
    path: str | None
    built_in: bool
    bars: int
    first_timestamp: str
    last_timestamp: str
    fingerprint: str

    @classmethod
    def of(cls, source: Source) -> "DataRecord":
        universe = source.universe
        span = universe.bars, universe.timestamp(0), universe.timestamp(-1)
        return cls(source.name, source.path, bool(source.planted), *span, universe.fingerprint())

    def __str__(self) -> str:
        return f"{self.name}, {self.bars:,} bars from {period(self.first_timestamp, self.last_timestamp)}"


@dataclass(frozen=True)
class Record:
    """features: the built-in ones, which a later release may add to. terms: the rows of `market.terms`.

    previous: for a run that `retrain` began, the model before it and how that one had fared.
    """

    config: Config
    data: DataRecord
    features: tuple[str, ...]
    terms: Mapping[str, InstrumentSpec]
    previous: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, stored: "Record | None") -> "Record":
        """The record of work on `source`. If it goes on from `stored`, the bars must be the same."""
        from agent.study.examine import features_for, terms_for

        data, universe = DataRecord.of(source), source.universe
        if stored is not None:
            stored._check_data(data)
            terms = (
                stored.terms
                if universe.several
                else dict(zip(universe.symbols, stored.terms.values(), strict=False))
            )
            record = cls(source.config, data, stored.features, terms, stored.previous)
        else:
            terms = terms_for(universe, source.config, source.warnings.append)
            if not universe.several:
                terms = {symbol: terms[symbol] for symbol in universe.symbols if terms}
            record = cls(source.config, data, features_for(universe, source.config, terms), terms)
        source.warnings.extend(cost_warnings(source, terms))
        return record

    def prepare(self, universe: Universe) -> tuple["StudyData", list[Doubt]]:
        """These bars, or the first of them, made ready to trade; and the doubts about them."""
        from agent.study.examine import examine
        from agent.study.study_data import StudyData

        execution, feature_set, doubts = examine(universe, self.config, self.features, self.terms)
        return StudyData.of(universe, execution, feature_set), doubts

    def content(self) -> dict[str, Any]:
        listed = {"built_in_features": self.features, "terms": terms_to_json(self.terms)}
        listed |= {"previous": self.previous} if self.previous else {}
        return {"data": asdict(self.data), "settings": self.config.flat(), **listed}

    def save(self, run: Path) -> None:
        Journal(run).write(Path(RECORD).stem, self.content())

    @classmethod
    def read(cls, path: Path) -> "Record | None":
        """From run.json, or from the same fields of a sweep's journal."""
        return Journal(path.parent).read(path.stem, cls._parse) if os.path.isfile(path) else None

    @classmethod
    def _parse(cls, content: Mapping[str, Any]) -> "Record":
        return cls(
            upgrade.stored_config(content["settings"]),
            DataRecord(**content["data"]),
            upgrade.stored_features(content),
            terms_from_json(content.get("terms", {})),
            content.get("previous", {}),
        )

    def continued_with(self, asked: Config) -> Config:
        """The stored settings. Of those given now, only the device, W&B's and the side files may differ."""
        stored, now = self.config.flat(), asked.flat()  # with its paths made absolute, as the stored ones are
        changes = [
            f"{key} was {stored[key]} and is now {now[key]}"
            for key in asked.given
            if now[key] != stored[key] and not key.startswith(MAY_CHANGE) and key not in SIDE_FILES
        ]
        if changes:
            raise SettingsError(
                f"Cannot resume with changed settings: {'; '.join(changes)}. "
                "Leave them out to use the stored ones, or start afresh with another --out."
            )
        return self.config.updated(asked.given)

    def data_to_reread(self) -> str | None:
        """What to read when a run is resumed without DATA."""
        if self.data.path is None and not self.data.built_in:
            raise DataError("This run was given its bars in memory. Give them again to resume it.")
        if self.data.path is not None and not os.path.exists(self.data.path):
            raise DataError(
                f"This run began on {self.data.path}, which is no longer there. "
                "If the bars have moved, give their new path as DATA, and the run goes on."
            )
        return self.data.path

    def _check_data(self, now: DataRecord) -> None:
        if now.fingerprint == self.data.fingerprint:
            return
        spans = {(data.bars, data.first_timestamp, data.last_timestamp) for data in (self.data, now)}
        change = f"this is {now}" if len(spans) > 1 else f"{now.name} spans the same but some values differ"
        raise DataError(
            f"Cannot resume with changed data: it began on {self.data}; {change}. "
            "Give the original bars, or start afresh with another --out."
        )


def stored_fields(run: Path) -> dict[str, Any]:
    """What run.json holds, as it was written."""
    return Journal(run).read(Path(RECORD).stem, dict)
