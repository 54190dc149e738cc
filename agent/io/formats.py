"""Numbers as people read them. A figure that is undefined reads as a dash."""

import math

from agent.dataset.phrases import period as period
from agent.dataset.phrases import plural as plural

MISSING = "\N{EN DASH}"


def number(value: float | None, digits: int = 2) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    return f"{value:z,.{digits}f}" if abs(value) < 1e9 else f"{value:.2e}"


def count(value: float | None) -> str:
    return number(value, 0)


def percent(value: float | None, signed: bool = False) -> str:
    """One decimal; two below 1%, and none from 1,000%."""
    if value is None or not math.isfinite(value):
        return MISSING
    sign = "+" if signed and value > 0 else ""
    digits = 2 if 0 < abs(value) < 0.01 else 1 if abs(value) < 10 else 0
    return f"{sign}{number(100 * value, digits)}%"


def gain(value: float | None) -> str:
    return percent(value, signed=True)


def probability(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def p_value(value: float) -> str:
    return f"p {'' if value < 0.001 else '= '}{probability(value)}"


def basis_points(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    return f"{value:z.3g} bp" if abs(value) < 999 else f"{count(value)} bp"


def setting(value: object) -> str:
    """A setting's value as it would be typed. One that is unset is empty."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return ",".join(map(setting, value))
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def compact(value: float) -> str:
    """For axes: 1.5M, 20k, 0.003."""
    for size, suffix in ((1e12, None), (1e9, "B"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):.6g}{suffix}" if suffix else f"{value:.3g}"
    return f"{value:z,.6g}"
