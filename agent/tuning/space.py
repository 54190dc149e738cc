"""What a sweep may vary, and the values that each parameter of a sweep file can take."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from agent.config.casting import cast
from agent.config.config import Config
from agent.config.table import SETTINGS, checked
from agent.config.yaml_file import is_empty
from agent.core.shape import SHAPE_BOUNDS
from agent.errors import SettingsError

MAX_GRID_VALUES = 100_000
_WHOLE = re.compile(r"[-+]?[0-9][0-9_]*")  # as in W&B, 8.0 and 1e3 are written as fractions
_FREE = (
    *("isv.", "model.", "account.", "data.features", "data.formulas"),
    *("train.steps", "train.folds", "train.seed"),
)
_COSTS = "costs are facts, not choices, and the cheapest would always win"
_SAME_BARS = "every trial must be scored on the same bars"
_WHY_NOT = {
    "market.": _COSTS,
    "account.capital": f"it sets the impact of an order, and {_COSTS}",
    **dict.fromkeys(
        ("account.cash_rate", "account.benchmark", "account.currency"),
        "every trial's return must be measured against the same thing",
    ),
    "train.test_": _SAME_BARS,
    "data.": f"{_SAME_BARS}, with the same last fifth sealed",
}
# W&B's names. Each gives: is the draw logarithmic, and what turns a written bound into a value.
_RANGES: dict[str, tuple[bool, Callable[[float], float]]] = {
    "uniform": (False, float),
    "int_uniform": (False, float),
    "q_uniform": (False, float),
    "log_uniform_values": (True, float),
    "q_log_uniform_values": (True, float),
    "inv_log_uniform_values": (True, float),
    "log_uniform": (True, math.exp),
    "q_log_uniform": (True, math.exp),
    "inv_log_uniform": (True, lambda bound: math.exp(-bound)),
}


@dataclass(frozen=True)
class Choice:
    """One of a list of values."""

    values: tuple[Any, ...]

    def points(self) -> Sequence[Any]:
        return self.values

    def described(self) -> dict[str, Any]:
        return {"values": list(self.values)}


@dataclass(frozen=True)
class Interval:
    """A number drawn between two bounds, then rounded to a multiple of `step` if there is one."""

    low: float
    high: float
    log: bool = False
    step: float | None = None
    integers: bool = False  # each whole number is equally likely, the bounds included

    def value(self, drawn: float) -> float:
        rounded = round(drawn / self.step) * self.step if self.step else drawn
        return float(f"{rounded:.12g}")  # 3 x 0.1 is 0.3, and exp(log(10)) is 10

    def points(self) -> Sequence[float] | None:
        """Every value that it can give, for a grid; None if they are too many to list."""
        step = 1 if self.integers else self.step
        if not step or (self.high - self.low) / step > MAX_GRID_VALUES:
            return None
        return [self.value(k * step) for k in range(round(self.low / step), round(self.high / step) + 1)]

    def described(self) -> dict[str, Any]:
        return {"min": self.low, "max": self.high, "log": self.log, "q": self.step, "integers": self.integers}


Parameter = Choice | Interval


def check_sweepable(key: str) -> None:
    """Refuse to vary a setting that changes the tested bars or their costs, or that no test depends on."""
    if key in _WHY_NOT or not key.startswith(_FREE):
        reasons = (why for start, why in _WHY_NOT.items() if key.startswith(start))
        why = next(reasons, "a trial's result does not depend on it")
        raise SettingsError(f"A sweep over {key} is refused: {why}. Give it one value, as --{key}=VALUE.")


def parse_parameter(key: str, spec: object) -> Parameter:
    """One entry of `parameters`. Every value that it can give is checked against the setting's bounds."""
    if not isinstance(spec, Mapping):
        raise SettingsError(f"{key} needs `value`, `values`, or `min` and `max`.")
    spec = {name: value for name, value in spec.items() if name != "distribution" or not is_empty(value)}
    listed = "value" in spec or "values" in spec
    parameter = _choice(key, spec) if listed else _interval(key, spec)
    if not (isinstance(parameter, Choice) and len(parameter.values) == 1):
        check_sweepable(key)
    return parameter


def _only(key: str, spec: Mapping[str, Any], *allowed: str) -> None:
    for name in spec:
        if name not in ("distribution", *allowed):
            raise SettingsError(f"{key}: `{name}` is not supported here; it takes {', '.join(allowed)}.")


def _choice(key: str, spec: Mapping[str, Any]) -> Choice:
    form = "values" if "values" in spec else "value"
    _only(key, spec, form)
    if spec.get("distribution") not in (None, "categorical", "constant"):
        raise SettingsError(f"{key}: distribution {spec['distribution']} takes min and max, not {form}.")
    values = spec["values"] if form == "values" else [spec["value"]]
    if not isinstance(values, list) or not values:
        raise SettingsError(f"{key}: `values` must be a list of at least one value.")
    return Choice(tuple(dict.fromkeys(_valid(key, value) for value in values)))


def _interval(key: str, spec: Mapping[str, Any]) -> Interval:
    check_sweepable(key)
    if not {int, float} & {SETTINGS[key].kind, *get_args(SETTINGS[key].kind)}:
        raise SettingsError(f"{key} is not a number, so it needs `value` or `values`.")
    integers = all(_WHOLE.fullmatch(str(spec.get(end))) for end in ("min", "max"))
    name = spec.get("distribution") or ("int_uniform" if integers else "uniform")
    if not isinstance(name, str) or name not in _RANGES:
        raise SettingsError(f"{key}: distribution {name} is not supported. Use {', '.join(_RANGES)}.")
    stepped, (log, to_value) = name.startswith("q_"), _RANGES[name]
    _only(key, spec, "min", "max", *(["q"] if stepped else []))
    if "min" not in spec or "max" not in spec:
        raise SettingsError(f"{key} needs `value`, `values`, or `min` and `max`.")
    kind = int if name == "int_uniform" else float
    first, last = (cast(f"{key}'s {end}", spec[end], kind) for end in ("min", "max"))
    step = cast(f"{key}'s q", spec.get("q", 1), float) if stepped else None
    if first >= last:
        raise SettingsError(f"{key}: min ({first:g}) must be below max ({last:g}).")
    if step is not None and step < 1e-12:
        raise SettingsError(f"{key}: q must be above 0.")
    try:
        low, high = sorted((to_value(first), to_value(last)))
        interval = Interval(low, high, log, step, name == "int_uniform")
        _check_interval(key, interval)
    except (SettingsError, OverflowError) as error:
        exponents = f" ({name} takes natural logarithms; the _values forms take the values)"
        hint = "" if to_value is float else exponents
        raise SettingsError(f"{key}: the range {first:g} to {last:g}{hint} is refused. {error}") from None
    return interval


def _check_interval(key: str, interval: Interval) -> None:
    if interval.log and interval.low <= 0:
        raise SettingsError("A logarithmic range must start above 0.")
    step = 1 if interval.integers else interval.step
    if SETTINGS[key].kind in (int, int | None) and not (step and step == int(step)):
        raise SettingsError("It takes whole numbers: use int_uniform, or a q_ distribution with a whole q.")
    low, high = interval.value(interval.low), interval.value(interval.high)
    # A cap may be 0 although the values next to 0 are out of its bounds, so look just inside each end too.
    inside = min(step or (high - low) * 1e-9, high - low)
    for value in (low, high, low + inside, high - inside):
        _valid(key, interval.value(value))


def _valid(key: str, written: object) -> Any:
    """The value as its setting's type. One that only clashes with another setting is left for its trial."""
    value = checked({key: written})[key]
    if key.startswith("model.") and key.removeprefix("model.") in SHAPE_BOUNDS:
        low, high = SHAPE_BOUNDS[key.removeprefix("model.")]
        if not low <= value <= high:
            raise SettingsError(f"{key} must lie between {low} and {high}, not {value}.")
    else:
        Config.of({"model.column": "any", key: value})
    return value
