"""Reads the YAML that users write, configs and sweep files alike, with every value left as text.

YAML's own typing takes 1e-5 for text, NO for false, 010 for 8 and 21:00 for 1260. A setting's declared
type is the better judge, so `casting` decides.
"""

from pathlib import Path

import yaml

from agent.errors import SettingsError

MAX_FILE_BYTES = 1 << 18
_MERGE = "<<"


class Block(dict[str, object]):
    """A YAML mapping of text, lists and blocks. lines: where each key stands, counted from 1."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, int] = {}


def is_empty(value: object) -> bool:
    """Whether it is one of YAML's ways to write nothing."""
    return value in (None, "", "~", "null", "Null", "NULL")


def load_yaml(path: Path, what: str) -> object:
    """The file as text, a list or a `Block`. `what` names its kind in messages, as in "sweep file"."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise SettingsError(f"A {what} may hold at most {MAX_FILE_BYTES:,} bytes. Is this DATA?")
        root = yaml.compose(text, yaml.BaseLoader)
        return "" if root is None else _Expansion().value(root, "")
    except OSError as error:
        raise SettingsError(f"Cannot read the {what}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise SettingsError(f"Not valid YAML: {' '.join(str(error).split())[:300]}") from None


class _Expansion:
    """Writes aliases out, within the room that a file has. Ten lines of them can stand for gigabytes."""

    def __init__(self) -> None:
        self._room = MAX_FILE_BYTES
        self._open: set[yaml.Node] = set()

    def value(self, node: yaml.Node, prefix: str) -> object:
        self._room -= max(len(node.value), 1) if isinstance(node, yaml.ScalarNode) else 1
        if self._room < 0:
            raise SettingsError(f"Its aliases stand for more than {MAX_FILE_BYTES:,} bytes.")
        if isinstance(node, yaml.ScalarNode):
            return node.value
        if node in self._open:
            raise SettingsError(f"Line {_line(node)}: an alias stands inside the value that it names.")
        self._open.add(node)
        listed = isinstance(node, yaml.SequenceNode)
        result = [self.value(item, prefix) for item in node.value] if listed else self._block(node, prefix)
        self._open.remove(node)
        return result

    def _block(self, node: yaml.Node, prefix: str) -> Block:
        own = Block()
        for name, item in node.value:
            key = self.value(name, prefix)
            if not isinstance(key, str):
                raise SettingsError(f"Line {_line(name)}: expected a name before the colon.")
            if key in own:
                raise SettingsError(f"Line {_line(name)}: {prefix}{key[:100]} is given twice.")
            own[key], own.lines[key] = self.value(item, f"{prefix}{key[:100]}."), _line(name)
        return _merged(own) if _MERGE in own else own


def _merged(own: Block) -> Block:
    """YAML's `<<: *alias`. A block's own keys win, and then those of the alias that is named first."""
    named, result = own.pop(_MERGE), Block()
    for block in (*reversed(named if isinstance(named, list) else [named]), own):
        if not isinstance(block, Block):
            raise SettingsError(f"Line {own.lines[_MERGE]}: `{_MERGE}` takes `key: value` lines.")
        result.update(block)
        result.lines.update(block.lines)
    return result


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1
