"""The model file: all that `predict`, `backtest` and `export` need from a run."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from agent.account.desk import Venue, built_in_features
from agent.account.rules import Rules
from agent.account.team import ALWAYS, Clock, Risk, Seat
from agent.config import Config
from agent.core.members import Policies
from agent.core.records import Kelly
from agent.errors import RunError
from agent.io.folder import RECORD, SUMMARY, occupants
from agent.io.storage import read_arrays, write_arrays
from agent.study import upgrade
from agent.study.habits import Habits
from agent.study.venue import venue_from_json, venue_to_json

FILE = "model.safetensors"
FORMAT = 2


@dataclass(frozen=True, eq=False)
class Model:
    """The last fold's members, less any that were dropped, and what they were trained on.

    features: every input column, the built-in ones first. config: the run's settings.
    first_time, last_time: the first and last bar that training or validation saw, in nanoseconds.
    seats: each member's place in the account. risk: the scale of its volatility target, if it has one.
    habits: what its bars were like. succeeds: the fingerprint of the model that it was retrained from.
    stored_as: the fingerprint of the file that it came from, which a later release's slots do not change.
    """

    policies: Policies
    features: tuple[str, ...]
    bar_seconds: float
    first_time: int
    last_time: int
    utc: bool
    config: Config
    venue: Venue
    seats: tuple[Seat, ...]
    risk: Risk = Risk()  # noqa: RUF009 (it is immutable)
    habits: Habits = field(default_factory=Habits)
    succeeds: str = ""
    stored_as: str = ""

    @property
    def user_features(self) -> tuple[str, ...]:
        return self.features[len(self.built_in_features) :]

    @property
    def built_in_features(self) -> tuple[str, ...]:
        return self.venue.features

    @property
    def rules(self) -> Rules:
        return Rules.of(self.config, self.venue.several)

    @property
    def seen_until(self) -> int:
        """Up to this stamp the seeds' sizes and shares stay as the model gives them, whatever the history."""
        return self.last_time if self.config.train.learn_to_end else ALWAYS

    @property
    def fingerprint(self) -> str:
        """A SHA-256 of the features' names and the policies."""
        return self.stored_as or _fingerprint(self.features, self.policies)

    def save(self, run: Path) -> None:
        facts = {name: value for name, value in vars(self).items() if name not in ("policies", "stored_as")}
        facts |= {
            "config": self.config.flat(),
            "slots": upgrade.slot_table(),
            "venue": venue_to_json(self.venue),
            "habits": vars(self.habits),
        }
        write_arrays(run / FILE, FORMAT, self.policies.arrays(), facts)

    @classmethod
    def load(cls, run: str | os.PathLike[str]) -> "Model":
        path = Path(run) / FILE
        if not os.path.isfile(path):
            raise RunError(f"{os.fspath(run)} holds no model. {_why_none(Path(run))}")
        arrays, facts = read_arrays(path, FORMAT)
        features, config = tuple(facts["features"]), upgrade.stored_config(facts["config"])
        policies = Policies(**upgrade.todays_slots(arrays, facts, config))
        facts = upgrade.model_facts(facts, len(policies), config)
        facts.pop("slots", None)
        seats = tuple(Seat(share, Clock(*clock), Kelly(*kelly)) for share, clock, kelly in facts["seats"])
        facts.update(venue=venue_from_json(facts["venue"]), seats=seats, risk=Risk(*facts["risk"]))
        facts.update(features=features, config=config, stored_as=_fingerprint(features, Policies(**arrays)))
        facts.update(habits=Habits.from_json(facts["habits"]))
        model = cls(policies, **facts)
        if unknown := [name for name in model.built_in_features if name not in built_in_features(True)]:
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
