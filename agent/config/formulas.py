"""The ways to write `data.formulas`. It is kept as a list of `name = expression`."""

import ast
import re
import reprlib
from collections.abc import Iterator, Mapping
from numbers import Real

from agent.config.casting import NOTHING, cast
from agent.errors import SettingsError

FORMULAS = "data.formulas"
MAX_FORMULAS, MAX_TEXT = 256, 200_000
_NAMED = re.compile(r"\s*([^\W\d]\w*)\s*=(?!=)(.*)", re.DOTALL)
_PUNCTUATION = re.compile(r""" "[^"]*" | '[^']*' | [(),;] """, re.VERBOSE)


def named_formula(text: str) -> tuple[str, str]:
    """A formula's name and expression. One without a name is called by its expression."""
    match = _NAMED.fullmatch(text)
    return (match[1], match[2].strip()) if match else (text, text)


def gathered(values: Mapping[str, object]) -> dict[str, object]:
    """Settings, with every `data.formulas.NAME` among them taken into `data.formulas`."""
    prefix = f"{FORMULAS}."
    named = {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}
    rest = {key: value for key, value in values.items() if not key.startswith(prefix)}
    return rest | {FORMULAS: formula_texts(rest.get(FORMULAS)) + formula_texts(named)} if named else rest


def formula_texts(value: object) -> tuple[str, ...]:
    """From a mapping of names to expressions, a list, or text with semicolons or commas between formulas."""
    if isinstance(value, str):
        value = _from_text(value.strip())
    if isinstance(value, Mapping):
        if bad := [name for name in value if not re.fullmatch(r"[^\W\d]\w*", str(name))]:
            raise SettingsError(
                f"{FORMULAS}: a name has only letters, digits and _, and starts with no digit: not "
                f"{reprlib.repr(bad[0])}."
            )
        value = [f"{name} = {_expression(f'{FORMULAS}.{name}', text)}" for name, text in value.items()]
    if not isinstance(value, list | tuple | None):
        raise SettingsError(f"{FORMULAS} must be names with expressions, not {reprlib.repr(value)}.")
    if len(value or ()) > MAX_FORMULAS:
        raise SettingsError(f"{FORMULAS} may have at most {MAX_FORMULAS} formulas.")
    pairs = (named_formula(_expression(FORMULAS, text)) for text in value or ())
    return tuple(
        name if name == text and not name.isidentifier() else f"{name} = {text}" for name, text in pairs
    )


def _expression(key: str, value: object) -> str:
    return cast(key, repr(cast(key, value, float)) if isinstance(value, Real) else value, str).strip()


def _from_text(text: str) -> object:
    if len(text) > MAX_TEXT:
        raise SettingsError(f"{FORMULAS} has {len(text):,} characters, and the limit is {MAX_TEXT:,}.")
    if text.lower() in NOTHING:
        return None
    if not text.startswith(("{", "[")):
        return [part for part in _split(text) if part.strip()]
    try:
        return ast.literal_eval(text)  # JSON, or a mapping or a list as W&B writes it
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise SettingsError(
            f"{FORMULAS}: put each name and expression in quotes, or write a=...; b=..."
        ) from None


def _split(text: str) -> Iterator[str]:
    """At each semicolon, and at each comma outside brackets."""
    start = depth = 0
    for mark in _PUNCTUATION.finditer(text):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if mark[0] == ";" or (mark[0] == "," and depth == 0):
            yield text[start : mark.start()]
            start, depth = mark.end(), 0
    yield text[start:]
