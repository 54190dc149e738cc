"""The settings' sections, and the one table of keys that flags, files, help and docs derive from."""

import difflib
import os
import re
import reprlib
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.config.casting import TRUTH, cast
from agent.config.formulas import FORMULAS, formula_texts, gathered, named_formula
from agent.config.model_kinds import POLICY_SETTINGS, TRAINED_KINDS, ModelSettings
from agent.core.members import MAX_MEMBERS
from agent.dataset.fills import FILLS
from agent.dataset.reader import ReadOptions
from agent.errors import SettingsError
from agent.features.feature_set import FeatureSet
from agent.isv import slots
from agent.isv.bootstrap import check_setting, setting_slot, starting_row

MAX_STEPS = 10**12
# Where `train.steps` is unset. Linear signals are learnt by 500k steps, and others still gain at 3M.
STEPS_A_BAR, LEAST_STEPS, MOST_STEPS = 20, 400_000, 3_000_000
# The critic's defaults where it learns ranked returns, whose signals are many, faint and quick. On three
# windows of stocks and two planted markets, the first four raised the rank IC by 0.003 to 0.012. On one of
# those windows, a lighter lasso added 0.003.
BROAD_UNIVERSE = {
    "isv.critic_lr": 5e-4,
    "isv.gamma": 0.5,
    "isv.mean_loss_weight": 30,
    "isv.lane_bars": 16,
    "isv.input_sparsity": 0.04,
}
DECISIONS_A_YEAR = {"day": 365.25, "week": 365.25 / 7, "month": 12.0, "quarter": 4.0}
CLOSE = 0.82  # a likeness of names: one letter in six may be wrong
WANDB_MODES = ("online", "offline", "disabled")
# Slots that go by another section than `isv`, under the names that a trader looks for.
SLOT_SECTIONS = {slot.name: "market" for slot in (*slots.COST_SLOTS, slots.IMPACT, slots.PRICE_LIMIT)}
SLOT_SECTIONS |= {slot.name: "account" for slot in slots.ACCOUNT_SLOTS}


def default_steps(bars: int) -> int:
    return min(max(round(STEPS_A_BAR * bars, -5), LEAST_STEPS), MOST_STEPS)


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
_SHAPE_HELP = {
    "lanes": "Accounts that a member trades side by side.",
    "horizon": "Bars that each lane moves in a tick.",
    "hidden": "Width of the critic's two hidden layers.",
    "batch": "Replay rows that the critic learns from in a tick.",
    "replay": "Rows in a member's replay ring.",
}


@dataclass(frozen=True)
class Setting:
    """One key. `slot` is set where its value lives in the ISV."""

    kind: Any
    default: Any
    help: str
    slot: slots.Slot | None = None


def _table() -> dict[str, Setting]:
    table = {}
    for section, kind in SECTIONS.items():
        for item in (item for item in fields(kind) if "derived" not in item.metadata):
            text = item.metadata.get("help") or _SHAPE_HELP.get(item.name, "")
            table[f"{section}.{item.name}"] = Setting(item.type, item.default, text)
    for name, slot in slots.SETTING_SLOTS.items():
        key, number = f"{SLOT_SECTIONS.get(name, 'isv')}.{name}", int if slot.whole else float
        plain = Setting(number, number(slot.default), "")
        own = table[key] if key in table and table[key].default is None else plain
        table[key] = replace(own, help=f"{slot.meaning[0].upper()}{slot.meaning[1:]}.", slot=slot)
    return table


SETTINGS = _table()


def canonical(key: str) -> str:
    """The table's name for a key, or an error that suggests the nearest. Some slots have two."""
    section, _, name = key.replace("-", "_").partition(".")
    known = f"{SLOT_SECTIONS.get(name, section) if section == 'isv' else section}.{name}"
    if known in SETTINGS:
        return known
    if section == "isv" and name in slots.SLOTS:
        setting_slot(name)  # refuses a slot that training writes
    nearest = _close_to(section, (name or section)[:100])
    hint = f"Did you mean {nearest}?" if nearest else "`isv-agent train --help-all` lists the settings."
    raise SettingsError(f"Unknown setting {key if len(key) < 100 else reprlib.repr(key)}. {hint}")


def _close_to(section: str, name: str) -> str | None:
    """The setting that was probably meant. Only the names are compared, since many share each section."""

    def closeness(key: str) -> tuple[float, bool]:
        own_section, _, own = key.partition(".")
        swapped = sorted(name) == sorted(own)
        shortened = own_section == section and name in (own.partition("_")[2], own.rpartition("_")[0])
        one_letter = len(name) == len(own) > 4 and sum(map(str.__ne__, name, own)) == 1
        ratio = difflib.SequenceMatcher(None, name, own).ratio()
        return max(
            ratio, CLOSE * (swapped or one_letter or (shortened and bool(name)))
        ), own_section == section

    best = max(SETTINGS, key=closeness)
    return best if closeness(best)[0] >= CLOSE else None


def _checked(key: str, value: object) -> Any:
    setting = SETTINGS[key]
    slot = setting.slot
    if key == FORMULAS:
        return formula_texts(value)
    if slot is None:
        return cast(key, value, setting.kind)
    if slot.whole and (slot.low, slot.high) == (0, 1) and isinstance(value, str | bool):
        value = {word: int(truth) for word, truth in TRUTH.items()}.get(str(value).lower(), value)
    number = cast(key, value, setting.kind)
    check_setting(slot.name, number or 0, key)
    return number


def checked(values: Mapping[str, object]) -> dict[str, Any]:
    """`section.key` values under the table's names, cast and within their bounds."""
    result: dict[str, Any] = {}
    for written, raw in gathered(values).items():
        if written.startswith("isv.") and (default := slots.RETIRED.get(written.removeprefix("isv."))):
            if raw != default:
                warnings.warn(f"{written} no longer has any effect.", stacklevel=2)
            continue
        key = canonical(written)
        value = _checked(key, raw)
        if result.setdefault(key, value) != value:
            raise SettingsError(f"{key} is given twice, as {result[key]} and (through {written}) as {value}.")
    return result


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
        broad = 0 < self.isv["ranked_returns_from"] <= instruments and "policy" not in self.kinds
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
