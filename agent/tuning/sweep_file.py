"""A sweep file, in W&B's YAML format, read and checked in full before anything trains."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.config.sections import canonical, checked
from agent.config.sources import split_flags
from agent.config.yaml_file import is_empty, load_yaml
from agent.errors import SettingsError
from agent.tuning.space import Choice, Interval, Parameter, parse_parameter

METHODS = ("grid", "random", "bayes")
_USED = ("method", "metric", "parameters", "command")
_FOR_WANDB = ("program", "name", "description", "project", "entity", "run_cap", "early_terminate")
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
            nearest = difflib.get_close_matches(key[:100], (*_USED, *_FOR_WANDB), n=1)
            hint = f"Did you mean `{nearest[0]}`?" if nearest else "Settings go under `parameters`."
            raise SettingsError(f"Unknown key `{key[:100]}`. {hint}")
    content = {key: value for key, value in content.items() if not is_empty(value)}
    method = content.get("method")
    if method not in METHODS:
        raise SettingsError("`method` must be grid, random or bayes.")
    _check_metric(content.get("metric") or {})
    varied, single = _parameters(content.get("parameters"))
    if method == "grid":
        _check_grid(varied)
    flags, warnings = _command(content.get("command") or [])
    if "early_terminate" in content:
        warnings.append("early_terminate has no effect: a trial has no objective until it has finished.")
    return SweepFile(method, varied, flags | single, warnings)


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


def _command(command: object) -> tuple[dict[str, Any], list[str]]:
    """The settings that `wandb agent` would pass to every trial, so that both ways run the same study."""
    if not (isinstance(command, list) and all(isinstance(word, str) for word in command)):
        raise SettingsError("`command` must be a list of arguments.")
    rest, flags = split_flags(command)
    settings = {key: value for key, value in checked(flags).items() if not key.startswith(_PER_PROCESS)}
    after_train = " ".join(rest[rest.index("train") + 1 :]) if "train" in rest else ""
    if unused := re.sub(r"--out[= ]\S+|\$\{args\w*\}", "", after_train).strip():
        return settings, [f"`{unused}` in the sweep file's command is for wandb agent, and is not used here."]
    return settings, []
