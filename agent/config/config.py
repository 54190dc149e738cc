"""One set of all the settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.config.model_kinds import POLICY_SETTINGS, TRAINED_KINDS, ModelSettings
from agent.config.sections import (
    SECTIONS,
    AccountSettings,
    DataSettings,
    MarketSettings,
    TrainSettings,
    TunedSettings,
    WandbSettings,
)
from agent.config.table import SETTINGS, SLOT_SECTIONS, checked
from agent.isv.bootstrap import starting_row

# Where `train.steps` is unset. Linear signals are learnt by 500k steps, and others still gain at 3M.
STEPS_A_BAR, LEAST_STEPS, MOST_STEPS = 20, 400_000, 3_000_000
# The critic's defaults where it learns residual returns, whose signals are many, faint and quick. With ranks
# as the target, on three windows of stocks and two planted markets, the first four raised the rank IC by
# 0.003 to 0.012. On one of those windows, a lighter lasso added 0.003.
BROAD_UNIVERSE = {
    "isv.critic_lr": 5e-4,
    "isv.gamma": 0.5,
    "isv.mean_loss_weight": 30,
    "isv.lane_bars": 16,
    "isv.input_sparsity": 0.04,
}


def default_steps(bars: int) -> int:
    return min(max(round(STEPS_A_BAR * bars, -5), LEAST_STEPS), MOST_STEPS)


@dataclass(frozen=True)
class Config:
    """Every setting. Build one with `resolve` or `Config.of`.

    isv: the setting slots that no other section has. given: the keys that were set, not left at defaults.
    """

    train: TrainSettings
    market: MarketSettings
    account: AccountSettings
    data: DataSettings
    model: ModelSettings
    wandb: WandbSettings
    tuned: TunedSettings
    isv: Mapping[str, float]
    given: Mapping[str, Any] = field(compare=False, repr=False)

    @classmethod
    def of(cls, values: Mapping[str, object]) -> "Config":
        """The defaults, changed by `section.key` values."""
        given = checked(values)
        parts = nested({key: given.get(key, setting.default) for key, setting in SETTINGS.items()})
        parts["data"]["model_column"] = parts["model"]["column"]
        sections = {name: kind(**parts[name]) for name, kind in SECTIONS.items()}
        return cls(**sections, isv=parts["isv"], given=given)

    def updated(self, values: Mapping[str, object]) -> "Config":
        """These settings, changed by `section.key` values."""
        return Config.of({**self.given, **checked(values)})

    def with_defaults(self, values: Mapping[str, object]) -> "Config":
        """These settings, with `values` wherever nothing was given."""
        return Config.of({**checked(values), **self.given})

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of model that are traded. Unset, the policy if one of its settings is at work."""
        if self.model.kind is not None:
            return self.model.named_kinds
        swept = self.train.trial and not self.given.keys().isdisjoint(POLICY_SETTINGS)
        return ("policy",) if swept or self.changed(POLICY_SETTINGS) else ("agent",)

    def changed(self, keys: Iterable[str]) -> list[str]:
        """Those of these settings that are not at their defaults."""
        return [key for key in keys if self.given.get(key, SETTINGS[key].default) != SETTINGS[key].default]

    @property
    def trains_agent(self) -> bool:
        return not TRAINED_KINDS.isdisjoint(self.kinds)

    @property
    def steps(self) -> int:
        """`train.steps`, once the settings are `settled`."""
        return self.train.steps or MOST_STEPS

    def settled(self, bars: int, instruments: int = 1) -> "Config":
        """With the kind of model, and the defaults that depend on the size of the study, written out."""
        steps = self.train.steps or default_steps(bars)
        broad = 0 < self.isv["residual_returns_from"] <= instruments and "policy" not in self.kinds
        config = self.with_defaults(BROAD_UNIVERSE if broad else {})
        return config.updated({"model.kind": ",".join(self.kinds), "train.steps": steps})

    def flat(self) -> dict[str, Any]:
        """Every setting, by `section.key`."""
        parts = {name: vars(getattr(self, name)) for name in SECTIONS} | {"isv": self.isv}
        flat = {f"{section}.{name}": value for section, part in parts.items() for name, value in part.items()}
        return {key: value for key, value in flat.items() if key in SETTINGS}

    def isv_row(self) -> NDArray[np.float32]:
        """The [512] row that each member starts from."""
        return starting_row(self.slot_values())

    def slot_values(self) -> dict[str, float]:
        """Every setting slot, by its name."""
        apart = {
            name: getattr(getattr(self, section), name) or 0.0 for name, section in SLOT_SECTIONS.items()
        }
        return {**apart, **self.isv}


def nested(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`."""
    parts: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        section, _, name = key.partition(".")
        parts.setdefault(section, {})[name] = value
    return parts
