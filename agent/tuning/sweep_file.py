"""A sweep file, in W&B's YAML format, read and checked in full before anything trains.

As under W&B, a flag of `command` after ${args} overrides a `value`, and one before it does not. Unlike there,
no flag overrides a setting that varies, and a grid over `q_uniform` includes its `max`.
"""

import difflib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from agent.config.sources import split_flags
from agent.config.table import canonical, checked
from agent.config.yaml_file import is_empty, load_yaml
from agent.errors import SettingsError
from agent.tuning.space import Choice, Interval, Parameter, parse_parameter

METHODS = ("grid", "random", "bayes")
_USED = ("method", "metric", "parameters", "command")
_NO_EFFECT = {
    "early_terminate": "a trial has no objective until it has finished",
    "run_cap": "--trials says how many trials to run",
    **dict.fromkeys(
        ("controller", "scheduler", "job", "image_uri"), "this command picks and runs the trials"
    ),
}
_FOR_WANDB = ("program", "name", "description", "project", "entity", "apiVersion", "kind", *_NO_EFFECT)
_ARGUMENTS = re.compile(r"\$\{args\w*\}")  # where `wandb agent` puts a trial's values
_VARIABLE = re.compile(r"\$\{envvar:([A-Z0-9_]*)\}")
_PER_PROCESS = ("train.trial", "wandb.")  # a command's flags that mean nothing to a group of trials


@dataclass(frozen=True)
class SweepFile:
    """parameters: those that vary. fixed: single values, and the settings among the command's flags."""

    method: str
    parameters: dict[str, Parameter]
    fixed: dict[str, Any]
    warnings: list[str]

    def described(self) -> dict[str, Any]:
        """The search as JSON data, which a change to comments or layout leaves alone."""
        return {"method": self.method} | {key: value.described() for key, value in self.parameters.items()}


def read_sweep_file(path: str | os.PathLike[str]) -> SweepFile:
    try:
        return _parse(load_yaml(Path(path), "sweep file"))
    except SettingsError as error:
        raise SettingsError(f"{os.fspath(path)}: {error}") from None


def _parse(content: object) -> SweepFile:
    if not isinstance(content, Mapping):
        raise SettingsError("A sweep file is a YAML mapping with `method` and `parameters`.")
    for key in content:
        if key not in (*_USED, *_FOR_WANDB):
            nearest = difflib.get_close_matches(key[:100], (*_USED, *_FOR_WANDB), n=1, cutoff=0.8)
            hint = f"Did you mean `{nearest[0]}`?" if nearest else "Settings go under `parameters`."
            raise SettingsError(f"Unknown key `{key[:100]}`. {hint}")
    content = {key: value for key, value in content.items() if not is_empty(value)}
    method = content.get("method")
    if method not in METHODS:
        raise SettingsError("`method` must be grid, random or bayes.")
    _check_metric(content.get("metric") or {})
    varied, single = _parameters(content.get("parameters"))
    command = _Command.of(content.get("command") or [])
    warnings = command.warnings + [
        f"{key} has no effect: {why}." for key, why in _NO_EFFECT.items() if key in content
    ]
    warnings += [
        f"{key} is varied here, but under wandb agent the flag after ${{args}} would fix it in every trial."
        for key in varied
        if key in command.after
    ]
    fixed_last = {key: value for key, value in command.after.items() if key not in varied}
    if "metric" in content and "goal" not in content["metric"]:
        warnings.append(
            "The objective is maximised here. W&B minimises it unless `metric` has goal: maximize."
        )
    if method == "grid":
        _check_grid(varied)
        warnings += _grid_differences(varied)
    return SweepFile(method, varied, command.before | single | fixed_last, warnings)


def _check_metric(metric: object) -> None:
    if not (
        isinstance(metric, Mapping)
        and metric.get("name", "objective") == "objective"
        and metric.get("goal", "maximize") == "maximize"
    ):
        raise SettingsError("`metric` must be {name: objective, goal: maximize}: it is a Sharpe ratio.")


def _parameters(specs: object) -> tuple[dict[str, Parameter], dict[str, Any]]:
    if not isinstance(specs, Mapping) or not specs:
        raise SettingsError("`parameters` must name at least one setting, such as isv.gamma.")
    parsed: dict[str, Parameter] = {}
    for written, spec in specs.items():
        if isinstance(spec, Mapping) and "parameters" in spec:
            raise SettingsError(f"Nested parameters are not supported: name each as {written}.NAME.")
        key = canonical(written)
        if key in parsed:
            raise SettingsError(f"{key} is given twice.")
        parsed[key] = parse_parameter(key, spec)
    single = {key: p.values[0] for key, p in parsed.items() if isinstance(p, Choice) and len(p.values) == 1}
    return {key: parameter for key, parameter in parsed.items() if key not in single}, single


def _check_grid(parameters: Mapping[str, Parameter]) -> None:
    for key, parameter in parameters.items():
        if isinstance(parameter, Interval) and parameter.points() is None:
            raise SettingsError(
                f"A grid needs separate values: give {key} `values`, int_uniform or q_uniform."
            )


def _grid_differences(parameters: Mapping[str, Parameter]) -> Iterator[str]:
    """W&B's grid steps from min and stops short of max. Ours has the values that a random draw can take."""
    for key, parameter in parameters.items():
        if isinstance(parameter, Interval) and parameter.step:
            ours = parameter.points() or []
            theirs = np.arange(parameter.low, parameter.high, parameter.step)
            if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=1e-9, atol=0):
                other = (
                    "refuses this distribution" if parameter.log else f"has {theirs[0]:g} to {theirs[-1]:g}"
                )
                yield (
                    f"The grid for {key} has the multiples of q from {ours[0]:g} to {ours[-1]:g}, where "
                    f"W&B's grid {other}. List `values` to get the same points in both."
                )


@dataclass(frozen=True)
class _Command:
    """The settings that `wandb agent` would pass to every trial, so that both ways run the same study.

    before, after: the flags on either side of ${args}. Of two flags with one name, the later wins.
    """

    before: dict[str, Any]
    after: dict[str, Any]
    warnings: list[str]

    @classmethod
    def of(cls, command: object) -> "_Command":
        if not (isinstance(command, list) and all(isinstance(word, str) for word in command)):
            raise SettingsError("`command` must be a list of arguments.")
        unset = dict.fromkeys(name for word in command for name in _VARIABLE.findall(word))
        warnings = [
            f"{name} is not set, so ${{envvar:{name}}} stands for the word {name}, as under wandb agent."
            for name in unset
            if name not in os.environ
        ]
        words = [_VARIABLE.sub(lambda match: os.environ.get(match[1], match[1]), word) for word in command]
        cut = max((k for k, word in enumerate(words) if _ARGUMENTS.fullmatch(word)), default=len(words))
        (first, before), (last, after) = split_flags(words[:cut]), split_flags(words[cut + 1 :])
        rest = first + last
        after_train = " ".join(rest[rest.index("train") + 1 :]) if "train" in rest else ""
        if unused := re.sub(rf"--out[= ]\S+|{_ARGUMENTS.pattern}", "", after_train).strip():
            warnings.append(
                f"`{unused}` in the sweep file's command is for wandb agent, and is not used here."
            )
        return cls(_settings(before), _settings(after), warnings)


def _settings(flags: Mapping[str, object]) -> dict[str, Any]:
    return {key: value for key, value in checked(flags).items() if not key.startswith(_PER_PROCESS)}
