"""Where settings come from: a YAML file, `--section.key=value` flags, or a Python mapping."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from agent.config.casting import TRUTH
from agent.config.config import Config, nested
from agent.config.formulas import FORMULAS
from agent.config.sections import SECTIONS
from agent.config.table import SETTINGS, canonical, checked
from agent.config.yaml_file import Block, is_empty, load_yaml
from agent.errors import SettingsError

FORMAT = 1
_SECTION_NAMES = (*SECTIONS, "isv")
_FLAG = re.compile(r"--([^=]+)(?:=(.*))?", re.DOTALL)
_BARE_NAMES = {key.partition(".")[2] for key in SETTINGS}  # taken for settings, so as to get a suggestion


def resolve(
    file: str | os.PathLike[str] | None = None, overrides: Mapping[str, object] | None = None
) -> Config:
    """The defaults, then the file, then the overrides: `{"train.steps": 5}` or `{"train": {"steps": 5}}`."""
    if not isinstance(file, str | os.PathLike | None):
        raise SettingsError("config is the path of a YAML file. Give a mapping as `settings`.")
    stored = {} if file is None else read_file(Path(os.path.expanduser(file)))
    given = checked(flatten(overrides or {}))
    values = stored | given
    if given.get("isv.max_exposure") == SETTINGS["isv.max_exposure"].default and not values.get(
        "account.max_weight"
    ):
        values["account.max_weight"] = given[
            "isv.max_exposure"
        ]  # stored settings could not show that it was set
    return Config.of(values)


def flatten(settings: Mapping[str, object]) -> dict[str, object]:
    """Settings by `section.key`, whether they came so or by section."""
    if not isinstance(settings, Mapping):
        raise SettingsError(
            f"Settings are a mapping such as {{'train.steps': 500000}}, not {type(settings)}."
        )
    flat: dict[str, object] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            flat[str(key)] = value
    return flat


def to_yaml(values: Mapping[str, Any]) -> str:
    """`section.key` values, such as `Config.flat()`, as a `--config` file."""
    return yaml.safe_dump({"format": FORMAT, **nested(values)}, sort_keys=False, allow_unicode=True)


def read_file(path: Path) -> dict[str, Any]:
    """The settings in a YAML file, by `section.key`."""
    try:
        values: dict[str, object] = {}
        for key, value in _entries(load_yaml(path, "settings file")):
            if key in values:
                raise SettingsError(f"{key} is given twice.")
            values[key] = value
        _check_format(values.pop("format", str(FORMAT)))
        return checked(values)
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from None


def _entries(block: object, section: str = "", line: int = 1) -> Iterator[tuple[str, object]]:
    if is_empty(block):
        return
    if not isinstance(block, Block):
        raise SettingsError(f"Line {line}: expected `key: value` lines in sections.")
    for name, value in block.items():
        key, line = f"{section}{name}", block.lines[name]
        if (not section and key in _SECTION_NAMES) or (
            isinstance(value, Block) and (not section or key == FORMULAS)
        ):
            yield from _entries(value, f"{key}.", line)
        elif all(isinstance(item, str) for item in (value if isinstance(value, list) else [value])):
            yield key, value
        else:
            raise SettingsError(f"Line {line}: expected a single value, or a list of them.")


def _check_format(written: object) -> None:
    if written not in [str(number) for number in range(1, FORMAT + 1)]:
        raise SettingsError(
            f"It is in format {written!s:.20}, and this isv-agent reads up to format {FORMAT}. "
            "Upgrade isv-agent."
        )


def split_flags(arguments: Sequence[str]) -> tuple[list[str], dict[str, object]]:
    """A command line's other arguments, and its `--section.key=value` or `--section.key value` flags.

    Of two flags with one name the later wins, so that a wrapper's flags can be overridden.
    """
    rest: list[str] = []
    flags: dict[str, object] = {}
    pending = list(reversed(arguments))
    while pending and pending[-1] != "--":
        argument = pending.pop()
        match = _FLAG.fullmatch(argument)
        if match and ("." in match[1] or match[1].replace("-", "_") in _BARE_NAMES):
            key, value = match.groups()
            flags[key] = _following_value(key, pending) if value is None else value
        else:
            rest.append(argument)
    return rest + pending[::-1], flags


def _following_value(key: str, pending: list[str]) -> str:
    following = pending[-1] if pending else "--"
    kind = str if key.startswith(f"{FORMULAS}.") else SETTINGS[canonical(key)].kind
    if kind in (bool, bool | None) and following.lower() not in TRUTH:
        return "true"
    if following.startswith("--"):
        raise SettingsError(f"--{key} needs a value: --{key}=VALUE.")
    return pending.pop()
