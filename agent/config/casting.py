"""Turns a setting's value into its declared type, exactly or not at all.

Values come as text (flags, YAML, and W&B, which writes 1000000.0, False, None and ['a', 'b'])
or as Python objects.
"""

import datetime
import math
import numbers
import os
import reprlib
import typing
from collections.abc import Callable
from decimal import Decimal, DecimalException
from typing import Any

from agent.errors import SettingsError

TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
NOTHING = ("", "none", "null", "~")
SYMBOL_KEYS = ("data.symbol", "data.symbols")  # where NULL and None are names, and only null is nothing
MULTIPLES = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}
MAX_DIGITS = 30


def cast(key: str, value: object, kind: Any) -> Any:
    """`value` as `kind`: bool, int, float, str, a tuple of str, or one of those or None."""
    options = typing.get_args(kind)
    if key in SYMBOL_KEYS and isinstance(value, str) and _is_nothing(value) and value != value.lower():
        return (value.strip(),) if Ellipsis in options else value.strip()
    if type(None) in options:
        return None if _is_nothing(value) else cast(key, value, options[0])
    convert, wanted = _KINDS[typing.get_origin(kind) or kind]
    try:
        return convert(value)
    except (ValueError, KeyError, OverflowError, DecimalException):
        raise SettingsError(f"{key} must be {wanted}, not {_shown(value)}.") from None


def _shown(value: object) -> str:
    huge = isinstance(value, int) and abs(value) >= 10**MAX_DIGITS  # repr itself refuses the longest
    return "so large a number" if huge else reprlib.repr(value)


def _is_nothing(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in NOTHING)


def _bool(value: object) -> bool:
    return TRUTH[str(value).strip().lower()]


def _decimal(value: object) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise ValueError
    text = str(value).strip()
    number = Decimal(text[:-1]) * MULTIPLES[text[-1]] if text[-1:] in MULTIPLES else Decimal(text)
    if not number.is_finite():
        raise ValueError
    return number


def _int(value: object) -> int:
    number = _decimal(value)
    if abs(number.adjusted()) >= MAX_DIGITS or number != number.to_integral_value():
        raise ValueError
    return int(number)


def _float(value: object) -> float:
    number = float(_decimal(value))
    if not math.isfinite(number):
        raise ValueError
    return number


def _text(value: object) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bool) or not isinstance(value, str | numbers.Integral):
        raise ValueError
    text = str(value)
    text.encode()  # bytes that are no text reach argv as lone surrogates, which no file can store
    return text


def _names(value: object) -> tuple[str, ...]:
    if isinstance(value, list | tuple):
        return tuple(_text(name) for name in value)
    if _is_nothing(value):
        return ()
    if isinstance(value, os.PathLike):
        return (_text(value),)
    text = _text(value).strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return tuple(filter(None, (name.strip().strip("'\"") for name in text.split(","))))


_KINDS: dict[type, tuple[Callable[[object], Any], str]] = {
    bool: (_bool, "true or false"),
    int: (_int, "a whole number"),
    float: (_float, "a finite number"),
    str: (_text, "text"),
    tuple: (_names, "names with commas between them"),
}
