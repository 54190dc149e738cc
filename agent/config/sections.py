"""The sections of the settings: a dataclass for each, with its help and its own checks."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agent.config.formulas import named_formula
from agent.config.model_kinds import ModelSettings
from agent.core.members import MAX_MEMBERS
from agent.dataset.fills import FILLS
from agent.dataset.reader import ReadOptions
from agent.errors import SettingsError
from agent.features.feature_set import FeatureSet
from agent.isv import slots

MAX_STEPS = 10**12
DECISIONS_A_YEAR = {"day": 365.25, "week": 365.25 / 7, "month": 12.0, "quarter": 4.0}
WANDB_MODES = ("online", "offline", "disabled")


def _setting(default: Any, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class TrainSettings:
    steps: int | None = _setting(
        None, "How long the agent trains, such as 500k or 3M steps. Unset, from the data's size."
    )
    folds: int = _setting(4, "Test periods. Each gets a model that learnt only from the bars before it.")
    seeds: int = _setting(4, "Agents trained for each fold. Their forecasts are combined.")
    test_share: float = _setting(0.4, "The share of all bars that is tested on, split among the folds.")
    test_start: str | None = _setting(None, "The first date or time that is tested, in place of test_share.")
    learn_to_end: bool = _setting(True, "The model learns up to the last bar. false validates it as a fold.")
    trial: bool = _setting(False, "A sweep's trial: seal the last fifth, log objective, use a new subfolder.")
    tries: str | None = _setting(
        "auto", "Where other tries lie: a folder, auto for the run's parent, or none."
    )
    seed: int = _setting(0, "Every member's seed derives from this, its fold and its number.")
    device: str = _setting("auto", "auto, cpu, cuda or cuda:N.")

    def __post_init__(self) -> None:
        for name in ("steps", "folds", "seeds"):
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise SettingsError(f"train.{name} must be at least 1, not {getattr(self, name)}.")
        if self.steps is not None and self.steps > MAX_STEPS:
            raise SettingsError(f"train.steps must be at most {MAX_STEPS:,}, not {self.steps:,}.")
        if not 0.001 <= self.test_share <= 0.999:
            raise SettingsError(
                f"train.test_share must lie between 0.001 and 0.999, not {self.test_share:g}."
            )
        if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,3})?", self.device):
            raise SettingsError(f"train.device must be auto, cpu, cuda or cuda:N, not {self.device!r}.")
        if self.tries not in (None, "auto"):  # in full, so that the settings name it from any folder
            object.__setattr__(self, "tries", os.path.abspath(os.path.expanduser(self.tries or "")))
        if self.members > MAX_MEMBERS:
            raise SettingsError(
                f"(train.folds + 1) x train.seeds is {self.members:,} members; the limit is {MAX_MEMBERS:,}."
            )

    @property
    def members(self) -> int:
        return (self.folds + 1) * self.seeds


@dataclass(frozen=True)
class MarketSettings:
    """The ISV's cost slots, and where orders fill."""

    fee_bps: float = slots.FEE_BPS.default
    slippage_bps: float = slots.SLIPPAGE_BPS.default
    carry_long: float = slots.CARRY_LONG.default
    carry_short: float = slots.CARRY_SHORT.default
    impact: float = slots.IMPACT.default
    price_limit: float | None = None
    spread_column: str | None = _setting(
        "auto",
        "Each bar's ask less bid, in the price's units. auto takes it from bid and ask; none does not.",
    )
    funding_column: str | None = _setting(None, "The share of its value that a long pays on each bar.")
    funding_at_open: bool = _setting(True, "An intraday row's funding is paid at its open, before a fill.")
    hold_through_halts: bool = _setting(True, "false sells a long-silent instrument at its last price.")
    default_lot: float = _setting(
        0.0, "With account.capital, the lot where terms give none. 0 is fractional."
    )
    borrow_column: str | None = _setting(None, "The yearly cost of a short, bar by bar.")
    fx: str | None = _setting(None, "A file of exchange rates, for instruments in other currencies.")
    fill: str = _setting("auto", "Where orders fill: next_open, next_close or close. auto judges the bars.")
    terms: str | None = _setting(None, "A CSV by symbol, of each one's own costs, group, multiplier and lot.")

    def __post_init__(self) -> None:
        if self.fill not in ("auto", *FILLS):
            raise SettingsError(f"market.fill must be auto, {', '.join(FILLS)}; not {self.fill!r}.")
        if not 0 <= self.default_lot <= 1e12:
            raise SettingsError(f"market.default_lot must lie between 0 and 1e12, not {self.default_lot:g}.")
        for name in ("terms", "fx"):  # in full, so that a run's settings name the same file from any folder
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, os.path.abspath(os.path.expanduser(path)))

    @property
    def cost_columns(self) -> tuple[str | None, str | None, str | None]:
        """As `read_universe` takes them."""
        return self.spread_column, self.funding_column, self.borrow_column


@dataclass(frozen=True)
class AccountSettings:
    """The numbers are slots of the ISV, where one that is unset holds 0."""

    netting: bool = _setting(True, "The seeds share one account. false gives each an account of its own.")
    target_volatility: float | None = None
    max_leverage: float | None = None
    min_order: float = slots.MIN_ORDER.default
    capital: float | None = None
    cash_rate: float = slots.CASH_RATE.default
    flat_at: str | None = _setting(None, "A time of day, such as 15:45, from which nothing is held that day.")
    currency: str | None = _setting(
        None, "The account's own, such as USD. Others are converted by market.fx."
    )
    neutral: bool = _setting(False, "Trade instruments against each other, within their group.")
    allow_short: int = 1
    max_weight: float | None = None
    max_group_weight: float | None = None
    min_net: float | None = None
    max_net: float | None = None
    max_participation: float = slots.MAX_PARTICIPATION.default
    rebalance: str | None = _setting(None, "day, week, month or quarter: decide on the first bar of each.")
    benchmark: str | None = _setting(
        None, "A symbol or a file of bars. Risk and the verdict are relative to it."
    )

    def __post_init__(self) -> None:
        _ = self.flat_seconds
        if self.rebalance not in (None, *DECISIONS_A_YEAR):
            raise SettingsError(
                f"account.rebalance must be day, week, month or quarter, not {self.rebalance!r}."
            )
        if self.min_net is not None and self.max_net is not None and self.min_net > self.max_net:
            raise SettingsError(
                f"account.min_net ({self.min_net:g}) is above account.max_net ({self.max_net:g})."
            )
        if self.benchmark is not None and os.path.isfile(path := os.path.expanduser(self.benchmark)):
            object.__setattr__(self, "benchmark", os.path.abspath(path))

    @property
    def flat_seconds(self) -> int | None:
        """`flat_at`, from midnight."""
        if self.flat_at is None:
            return None
        match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", self.flat_at.strip())
        if not match:
            raise SettingsError(f"account.flat_at must be a time of day such as 21:00, not {self.flat_at!r}.")
        return 3600 * int(match[1]) + 60 * int(match[2]) + int(match[3] or 0)


@dataclass(frozen=True)
class DataSettings(ReadOptions):
    """How the data is read, and the user's own features. model_column: `model.column`, which is read too."""

    formulas: tuple[str, ...] = _setting((), "Features of your own, such as 'a = rank(volume); b = ...'.")
    model_column: str | None = field(default=None, metadata={"derived": True})

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.columns

    @property
    def named_formulas(self) -> tuple[tuple[str, str], ...]:
        """Each formula's name and expression."""
        return tuple(map(named_formula, self.formulas))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of `features`, then those that only `formulas` or the model read."""
        return FeatureSet(
            (), self.features, self.named_formulas, model_column=self.model_column
        ).extra_columns


@dataclass(frozen=True)
class WandbSettings:
    mode: str | None = _setting(
        None, "online, offline or disabled. Unset, only wandb agent's runs are logged."
    )
    project: str | None = _setting(None, "The W&B project.")
    entity: str | None = _setting(None, "The W&B user or team.")
    name: str | None = _setting(None, "The run's name in W&B.")

    def __post_init__(self) -> None:
        if self.mode not in (None, *WANDB_MODES):
            raise SettingsError(f"wandb.mode must be online, offline or disabled, not {self.mode!r}.")


@dataclass(frozen=True)
class TunedSettings:
    """What a sweep saw. It writes this into best.yaml."""

    fingerprint: str | None = _setting(None, "The fingerprint of the bars that a sweep tuned on.")
    last_bar: str | None = _setting(None, "The last bar tuned on. The verdict rests on later bars only.")

    def __post_init__(self) -> None:
        try:
            _ = self.last_time
        except ValueError:
            raise SettingsError(
                f"tuned.last_bar must be a stamp in ISO 8601, not {self.last_bar!r}."
            ) from None

    @property
    def last_time(self) -> int | None:
        """`last_bar` in nanoseconds, as `Bars.time` counts them."""
        if self.last_bar is None:
            return None
        if not re.fullmatch(r"(1[7-9]|2[01])\d\d-\d\d-\d\d([T ][\d:]+(\.\d{1,9})?Z?)?", self.last_bar):
            raise ValueError
        return int(np.datetime64(self.last_bar.removesuffix("Z"), "ns").astype(np.int64))


SECTIONS: dict[str, type] = {
    "train": TrainSettings,
    "market": MarketSettings,
    "account": AccountSettings,
    "data": DataSettings,
    "model": ModelSettings,
    "wandb": WandbSettings,
    "tuned": TunedSettings,
}
