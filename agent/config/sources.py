"""Where settings come from: a YAML file, `--section.key=value` flags, or a Python mapping."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from agent.config.casting import TRUTH
from agent.config.sections import SECTIONS, SETTINGS, Config, canonical, checked, nested
from agent.errors import SettingsError

FORMAT = 1
MAX_FILE_BYTES = 1 << 18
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
    return Config.of({**stored, **checked(flatten(overrides or {}))})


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
        for key, value in _entries(_compose(path)):
            if key in values:
                raise SettingsError(f"{key} is given twice.")
            values[key] = value
        _check_format(values.pop("format", str(FORMAT)))
        return checked(values)
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from None


def _compose(path: Path) -> yaml.Node | None:
    """The file as untyped nodes: YAML's own typing reads 1e-5 as text, NO as false and 0700 as 448."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise SettingsError(f"A settings file may hold at most {MAX_FILE_BYTES:,} bytes.")
        return yaml.compose(text, yaml.BaseLoader)
    except OSError as error:
        raise SettingsError(f"Cannot read the settings: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise SettingsError(f"Not valid YAML: {' '.join(str(error).split())[:300]}") from None


def _entries(node: yaml.Node | None, section: str = "") -> Iterator[tuple[str, object]]:
    if node is None or (isinstance(node, yaml.ScalarNode) and node.value in ("", "null", "~")):
        return
    if not isinstance(node, yaml.MappingNode):
        raise SettingsError(f"Line {node.start_mark.line + 1}: expected `key: value` lines in sections.")
    for name, value in node.value:
        key = f"{section}{_scalar(name)}"
        if not section and (key in _SECTION_NAMES or isinstance(value, yaml.MappingNode)):
            yield from _entries(value, f"{key}.")
        elif isinstance(value, yaml.SequenceNode):
            yield key, [_scalar(item) for item in value.value]
        else:
            yield key, _scalar(value)


def _scalar(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise SettingsError(f"Line {node.start_mark.line + 1}: expected a single value.")
    return node.value


def _check_format(written: object) -> None:
    if written != str(FORMAT):
        raise SettingsError(
            f"It is in format {written}, and this isv-agent reads format {FORMAT}. Upgrade isv-agent."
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
    if SETTINGS[canonical(key)].kind in (bool, bool | None) and following.lower() not in TRUTH:
        return "true"
    if following.startswith("--"):
        raise SettingsError(f"--{key} needs a value: --{key}=VALUE.")
    return pending.pop()
