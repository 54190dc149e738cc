"""The model file: all that `predict`, `backtest` and `export` need from a run."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from agent.config import Config
from agent.core.members import Policies
from agent.data.features import FEATURE_NAMES
from agent.errors import RunError
from agent.io.folder import RECORD, SUMMARY, occupants
from agent.io.storage import read_arrays, write_arrays
from agent.study import upgrade

FILE = "model.safetensors"
FORMAT = 2


@dataclass(frozen=True, eq=False)
class Model:
    """The last fold's members, less any that were dropped, and what they were trained on.

    features: every input column, the built-in ones first. config: the run's settings.
    first_time, last_time: the first and last bar that training or validation saw, in nanoseconds.
    stored_as: the fingerprint of the file that it came from, which a later release's slots do not change.
    """

    policies: Policies
    features: tuple[str, ...]
    bar_seconds: float
    first_time: int
    last_time: int
    utc: bool
    config: Config
    stored_as: str = ""

    @property
    def user_features(self) -> tuple[str, ...]:
        return self.features[len(self.built_in_features) :]

    @property
    def built_in_features(self) -> tuple[str, ...]:
        return self.features[: len(self.features) - len(self.config.data.features)]

    @property
    def fingerprint(self) -> str:
        """A SHA-256 of the features' names and the policies."""
        return self.stored_as or _fingerprint(self.features, self.policies)

    def save(self, run: Path) -> None:
        facts = {name: value for name, value in vars(self).items() if name not in ("policies", "stored_as")}
        facts |= {"config": self.config.flat(), "slots": upgrade.slot_table()}
        write_arrays(run / FILE, FORMAT, self.policies.arrays(), facts)

    @classmethod
    def load(cls, run: str | os.PathLike[str]) -> "Model":
        path = Path(run) / FILE
        if not os.path.isfile(path):
            raise RunError(f"{os.fspath(run)} holds no model. {_why_none(Path(run))}")
        arrays, facts = read_arrays(path, FORMAT)
        features, config = tuple(facts["features"]), upgrade.stored_config(facts["config"])
        policies = Policies(**upgrade.todays_slots(arrays, facts, config))
        facts.pop("slots", None)
        facts.update(features=features, config=config, stored_as=_fingerprint(features, Policies(**arrays)))
        model = cls(policies, **facts)
        if unknown := [name for name in model.built_in_features if name not in FEATURE_NAMES]:
            raise RunError(f"{path} uses the feature {unknown[0]}, which this isv-agent lacks. Upgrade it.")
        return model


def _fingerprint(features: tuple[str, ...], policies: Policies) -> str:
    digest = hashlib.sha256(json.dumps(features).encode())
    for array in policies.arrays().values():
        digest.update(array.tobytes())
    return digest.hexdigest()


def _why_none(run: Path) -> str:
    if not occupants(run, [RECORD]):
        return "Give the folder that `train` wrote."
    if not occupants(run, [SUMMARY]):
        return "The run is unfinished: go on with `train --resume`."
    return f"Either {FILE} was deleted, or every member of the last fold diverged."
