"""The line behind a column: an average, a pivot or a zigzag, which users give as a ratio to the price.

The ratio moves with every close, and that hides when and how the line itself moves.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Mask

TRIED = 2000  # of the latest bars
SMOOTH = 0.3  # of the price's own bends, at most
# Rounding leaves a line that stands still a little noise. A step is this many times as large, and most are
# far larger, which the tail of a smooth line's moves is not.
NOISE, STEP, CLEAR_STEP = 1e-10, 10.0, 30.0

_FORMS: tuple[Callable[[Floats, Floats], Floats], ...] = (
    lambda value, close: value,
    lambda value, close: close * value,
    lambda value, close: close / value,
    lambda value, close: close + value,
    lambda value, close: close * (1 + value),
    lambda value, close: close / (1 + value),
    lambda value, close: close * np.exp(value),
)
_UNITS = (1.0, -1.0, 0.01, -0.01)


class PriceLine(NamedTuple):
    """One of the last three is given: the first of `level` and `slope` that changes seldom, else `bends`."""

    values: Floats | None = None
    level: Floats | None = None
    slope: Floats | None = None
    bends: Floats | None = None


def line_behind(values: Floats, close: Floats) -> PriceLine:
    """Each of its figures uses no later row of the column, so an honest column gives an honest line."""
    if (line := _smoothest(values, close)) is None:
        return PriceLine()
    if (level := _in_steps(line, line)) is not None:
        return PriceLine(line, level=level)
    slope = np.diff(line, prepend=line[0])
    if (steady := _in_steps(slope, line)) is not None:
        return PriceLine(line, slope=steady)
    return PriceLine(line, bends=np.diff(slope, prepend=0.0))


def _smoothest(values: Floats, close: Floats) -> Floats | None:
    """The smoothest line that the column could be made of, if it is far smoother than the price."""
    latest = values[-TRIED:], close[-TRIED:]
    moved = np.diff(latest[1])[1:] != 0
    if not moved.any():
        return None
    with np.errstate(all="ignore"):
        tried = [(form, unit) for form in _FORMS for unit in _UNITS]
        bends = [_bend(form(unit * latest[0], latest[1]), moved) for form, unit in tried]
        form, unit = tried[int(np.argmin(bends))]
        line = form(unit * values, close)
    if min(bends) >= SMOOTH * _bend(latest[1], moved) or not (known := np.isfinite(line)).any():
        return None
    return line[np.maximum.accumulate(np.where(known, np.arange(len(line)), known.argmax()))]


def _in_steps(values: Floats, scale: Floats) -> Floats | None:
    """`values` without the noise of rounding, if they mostly stand still. That noise goes with `scale`."""
    moves = np.abs(np.diff(values)) / np.maximum(np.abs(scale[1:]), NOISE)
    noise = max(float(np.median(moves)), NOISE)
    steps = moves > STEP * noise
    if not steps.any() or np.median(moves[steps]) < CLEAR_STEP * noise:
        return None
    return values[np.maximum.accumulate(np.append(0, np.where(steps, np.arange(1, len(values)), 0)))]


def _bend(line: Floats, moved: Mask) -> float:
    """Its usual change of slope, as a share of itself."""
    bends = np.abs(np.diff(line, 2) / line[2:])[moved]
    return max(float(np.median(np.where(np.isfinite(bends), bends, np.inf))), NOISE)
