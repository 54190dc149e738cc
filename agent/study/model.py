"""The model file: all that `predict`, `backtest` and `export` need from a run."""

import os
from dataclasses import dataclass, fields
from pathlib import Path

from agent.config import Config
from agent.core.members import Policies
from agent.data.features import FEATURE_NAMES
from agent.errors import RunError
from agent.io.folder import RECORD, SUMMARY, occupants
from agent.io.storage import read_arrays, write_arrays

FILE = "model.safetensors"
FORMAT = 1


@dataclass(frozen=True, eq=False)
class Model:
    """The last fold's members, less any that were dropped, and what they were trained on.

    features: every input column, the built-in ones first. config: the run's settings.
    first_time, last_time: the first and last bar that training or validation saw, in nanoseconds.
    """

    policies: Policies
    features: tuple[str, ...]
    bar_seconds: float
    first_time: int
    last_time: int
    utc: bool
    config: Config

    @property
    def user_features(self) -> tuple[str, ...]:
        return self.features[len(FEATURE_NAMES) :]

    def save(self, run: Path) -> None:
        facts = {field.name: getattr(self, field.name) for field in fields(self)}
        del facts["policies"]
        write_arrays(run / FILE, FORMAT, self.policies.arrays(), facts | {"config": self.config.flat()})

    @classmethod
    def load(cls, run: str | os.PathLike[str]) -> "Model":
        path = Path(run) / FILE
        if not os.path.isfile(path):
            raise RunError(f"{os.fspath(run)} holds no model. {_why_none(Path(run))}")
        arrays, facts = read_arrays(path, FORMAT)
        features = tuple(facts["features"])
        if features[: len(FEATURE_NAMES)] != FEATURE_NAMES:
            raise RunError(f"{path} was trained on built-in features that this isv-agent does not compute.")
        facts.update(features=features, config=Config.of(facts["config"]))
        return cls(Policies(**arrays), **facts)


def _why_none(run: Path) -> str:
    if not occupants(run, [RECORD]):
        return "Give the folder that `train` wrote."
    if not occupants(run, [SUMMARY]):
        return "The run is unfinished: go on with `train --resume`."
    return f"Either {FILE} was deleted, or every member of the last fold diverged."
