"""The model file: all that `predict`, `backtest`, `orders` and `export` need from a run."""

import hashlib
import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from agent.config import Config
from agent.core.members import Policies
from agent.dataset.execution import ExecutionRules
from agent.dataset.fills import FillRule
from agent.dataset.panel import Panel
from agent.dataset.terms import InstrumentSpec, terms_from_json, terms_to_json
from agent.errors import RunError
from agent.features.built_in import FEATURES
from agent.features.feature_set import FeatureSet
from agent.forecast.model import Model
from agent.forecast.policy import ALWAYS, Policy
from agent.io.folder import RECORD, SUMMARY, occupants
from agent.io.storage import Arrays, read_arrays, write_arrays
from agent.pipeline import PipelineState, Strategy
from agent.portfolio.constraints import Constraints
from agent.portfolio.targets import RiskScale
from agent.study import upgrade
from agent.study.examine import execution_rules
from agent.study.profile import Profile
from agent.study.run_verdict import RunVerdict
from agent.study.stored_models import model_from_stored, model_to_stored
from agent.study.stored_state import state_from_arrays, state_to_arrays
from agent.study.upgrade.guards import with_profile_and_verdict

FILE = "model.safetensors"
FORMAT = 3
_STATE = "state/"


@dataclass(frozen=True, eq=False)
class StoredModel:
    """The last fold's model, and what it was trained on.

    config: the run's settings. fills, terms: by symbol. scale: that of its volatility target, if it has one.
    first_time, last_time: the first and last bar that training or validation saw, in nanoseconds.
    profile: of its training data, for the guards. verdict: of its run's test.
    succeeds: the fingerprint of the model that it was retrained from.
    last_state: its state at its last bar, and `history` a checksum of all that led to that. See `resume`.
    stored_as: the fingerprint of the file that it came from, which a later release's slots do not change.
    """

    model: Model
    feature_set: FeatureSet
    fills: Mapping[str, FillRule]
    terms: Mapping[str, InstrumentSpec]
    bar_seconds: float
    first_time: int
    last_time: int
    utc: bool
    config: Config
    profile: Profile
    verdict: RunVerdict = RunVerdict()  # noqa: RUF009 (it is immutable)
    scale: RiskScale = RiskScale()  # noqa: RUF009 (it is immutable)
    succeeds: str = ""
    last_state: Arrays = field(default_factory=dict)
    history: str = ""
    stored_as: str = ""

    @property
    def several(self) -> bool:
        """Whether it is a universe's."""
        return self.feature_set.several

    @cached_property
    def execution(self) -> ExecutionRules:
        return execution_rules(self.config, self.bar_seconds, self.fills, self.terms, self.several)

    @cached_property
    def strategy(self) -> Strategy:
        constraints, model = Constraints.of(self.config, self.several), self.model
        if isinstance(
            model, Policy
        ):  # on bars that it has seen, its seeds' sizes and shares stay as they are
            model = replace(
                model,
                costs=self.execution.costs,
                max_exposure=None if constraints.by_risk else constraints.max_exposure,
                learns_after=self.last_time if self.config.train.learn_to_end else ALWAYS,
            )
        return Strategy(self.execution, self.feature_set, model, constraints, self.scale)

    @property
    def fingerprint(self) -> str:
        """A SHA-256 of the features' names and the weights."""
        return self.stored_as or _fingerprint(self.feature_set.names, model_to_stored(self.model)[0])

    def with_state(self, state: PipelineState, panel: Panel) -> "StoredModel":
        """state: that after `panel`, the bars that it was trained on."""
        return replace(self, last_state=state_to_arrays(state, self.strategy), history=self._history(panel))

    def resume(self, panel: Panel) -> tuple[Panel, PipelineState | None]:
        """What is left to run of these bars, and the state to run it from. There may be no rows left.

        That is its own last state, if they begin with exactly the bars of training, under the same settings.
        """
        if not self.last_state or not (earlier := panel.bars.time <= self.last_time).any():
            return panel, None
        seen = panel.where(earlier).ordered(())
        if self._history(seen) != self.history:
            return panel, None
        return panel.where(~earlier), state_from_arrays(self.last_state, seen.symbols, self.strategy)

    def _history(self, panel: Panel) -> str:
        strategy, execution, checksum = self.strategy, self.execution, 0
        instruments = [
            (symbol * self.several, execution.fill_of(symbol).to_json(), vars(execution.terms_of(symbol)))
            for symbol, count in zip(panel.symbols, panel.counts, strict=True)
            if count > execution.settling_bars  # the rule of one that has not traded yet is settled later
        ]
        rules = [vars(part) for part in (strategy.constraints, strategy.feature_set, execution.costs)]
        checksum = zlib.crc32(json.dumps([instruments, rules, execution.flat_at, panel.utc]).encode())
        columns = [column for column in vars(panel.bars).values() if isinstance(column, np.ndarray)]
        for column in (panel.starts, *columns, *panel.bars.extra.values()):
            checksum = zlib.crc32(np.ascontiguousarray(column).data, checksum)
        return f"{checksum:08x}"

    def save(self, run: Path) -> None:
        facts = {name: value for name, value in vars(self).items() if name in _PLAIN_FACTS}
        facts |= {
            "config": self.config.flat(),
            "slots": upgrade.slot_table(),
            "feature_set": vars(self.feature_set),
            "fills": {symbol: rule.to_json() for symbol, rule in self.fills.items()},
            "terms": terms_to_json(self.terms),
            "profile": self.profile.to_json(),
            "verdict": self.verdict.to_json(),
        }
        state = {_STATE + name: array for name, array in self.last_state.items()}
        weights, described = model_to_stored(self.model)
        write_arrays(run / FILE, FORMAT, weights | state, facts | described)

    @classmethod
    def load(cls, run: str | os.PathLike[str], estimator: Any = None) -> "StoredModel":
        """estimator: the user's own, fitted, if the run's model is one."""
        path = Path(run) / FILE
        if not os.path.isfile(path):
            raise RunError(f"{os.fspath(run)} holds no model. {_why_none(Path(run))}")
        arrays, facts = read_arrays(path, FORMAT)
        state = {
            name.removeprefix(_STATE): arrays.pop(name) for name in list(arrays) if name.startswith(_STATE)
        }
        config = upgrade.stored_config(facts["config"])
        weights = upgrade.todays_slots(arrays, facts, config)
        if "feature_set" not in facts:
            facts = upgrade.model_facts(facts, len(weights["isv"]), config)
            facts = with_profile_and_verdict(facts, Policies(**weights), Path(run))
        feature_set = FeatureSet(**{name: _frozen(value) for name, value in facts["feature_set"].items()})
        if unknown := [name for name in feature_set.built_in if name not in FEATURES]:
            raise RunError(f"{path} uses the feature {unknown[0]}, which this isv-agent lacks. Upgrade it.")
        parts: dict[str, Any] = {name: facts[name] for name in _PLAIN_FACTS if name in facts}
        parts["scale"] = RiskScale(*facts["scale"])
        return cls(
            model=model_from_stored(weights, facts, config, estimator),
            feature_set=feature_set,
            fills={symbol: FillRule.from_json(rule) for symbol, rule in facts["fills"].items()},
            terms=terms_from_json(facts["terms"]),
            config=config,
            profile=Profile.from_json(facts["profile"]),
            verdict=RunVerdict.from_json(facts["verdict"]),
            last_state=state,
            stored_as=_fingerprint(feature_set.names, arrays),
            **parts,
        )


_PLAIN_FACTS = (
    "bar_seconds",
    "first_time",
    "last_time",
    "utc",
    "scale",
    "succeeds",
    "history",
)


def _frozen(value: Any) -> Any:
    """JSON's lists as tuples."""
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _fingerprint(features: tuple[str, ...], weights: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(features).encode())
    for name in Policies.__match_args__ if "isv" in weights else sorted(weights):
        digest.update(weights[name].tobytes())
    return digest.hexdigest()


def _why_none(run: Path) -> str:
    if not occupants(run, [RECORD]):
        return "Give the folder that `train` wrote."
    if not occupants(run, [SUMMARY]):
        return "The run is unfinished: go on with `train --resume`."
    return f"Either {FILE} was deleted, or every member of the last fold diverged."
