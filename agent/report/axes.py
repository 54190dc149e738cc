"""Where a chart's values go, and where its ticks stand."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agent.io import formats

Tick = tuple[float, str]

_LOG_FLOOR = 1e-300
# Calendar steps, finest first: numpy's unit, how many of them, and the unit that a label shows.
_CALENDAR = (
    *(("s", count, "s") for count in (1, 5, 15, 30)),
    *(("m", count, "m") for count in (1, 5, 15, 30)),
    *(("h", count, "m") for count in (1, 3, 6, 12)),
    *(("D", count, "D") for count in (1, 2, 4, 7, 14)),
    *(("M", count, "M") for count in (1, 2, 3, 6)),
    *(("Y", count, "Y") for count in (1, 2, 5, 10, 25, 100)),
)


@dataclass(frozen=True)
class Axis:
    """Limits left as None follow the data. Without `ticks`, round values are labelled by `label`."""

    title: str = ""
    low: float | None = None
    high: float | None = None
    log: bool = False
    label: Callable[[float], str] = formats.compact
    ticks: Sequence[Tick] | None = None


class Scale:
    """An axis fitted to its data, and laid between two pixel positions."""

    def __init__(self, axis: Axis, data: NDArray[np.float64], start: float, end: float) -> None:
        self.axis, self.start, self.end = axis, start, end
        usable = self._warp(data[np.isfinite(data) & ((data > 0) | (not axis.log))])
        low, high = (float(usable.min()), float(usable.max())) if len(usable) else (0.0, 0.0)
        low = low if axis.low is None else float(self._warp(axis.low))
        high = high if axis.high is None else float(self._warp(axis.high))
        margin = 0.05 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0)
        self.low = low - margin if axis.low is None or high <= low else low
        self.high = high + margin if axis.high is None or high <= low else high

    def _warp(self, values: ArrayLike) -> NDArray[np.float64]:
        array = np.asarray(values, np.float64)
        return np.log10(np.maximum(array, _LOG_FLOOR)) if self.axis.log else array

    def __call__(self, values: ArrayLike) -> NDArray[np.float64]:
        """Pixel positions. Values beyond the limits rest on them."""
        share = np.clip((self._warp(values) - self.low) / (self.high - self.low), 0, 1)
        return self.start + share * (self.end - self.start)

    def ticks(self, most: int) -> list[Tick]:
        """(pixel position, label) pairs."""
        ticks = self.axis.ticks
        if ticks is None:
            values = (_log_values if self.axis.log else _round_values)(self.low, self.high, most)
            ticks = [(value, self.axis.label(value)) for value in values]
        return [(float(self(value)), label) for value, label in ticks]


def _round_values(low: float, high: float, most: int) -> list[float]:
    rough = (high - low) / most
    decade = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * decade for factor in (1, 2, 5, 10, 20) if factor * decade >= rough)
    return [k * step for k in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _log_values(low: float, high: float, most: int) -> list[float]:
    """`low` and `high` are exponents of ten."""
    if high - low < 1:
        return _round_values(10**low, 10**high, most)
    decades = range(math.floor(low), min(math.ceil(high), 307) + 1)
    for factors in ((1, 2, 5), (1, 3), (1,)):
        values = [
            f * 10.0**k for k in decades for f in factors if low - 1e-9 <= k + math.log10(f) <= high + 1e-9
        ]
        if len(values) <= most:
            break
    return values[:: math.ceil(len(values) / (most + 1))]


def bar_axis(time: NDArray[np.int64], most: int = 8) -> Axis:
    """An axis over bar numbers, so that closed hours take no room, with ticks where the calendar turns."""
    first, last = time[[0, -1]].astype("datetime64[ns]")
    for unit, count, shown in _CALENDAR:  # noqa: B007  (the step that fits is used below)
        begin, end = (one.astype(f"datetime64[{unit}]").astype(np.int64) for one in (first, last))
        if (end - begin) // count < most:
            break
    turns = np.arange((begin // count + 1) * count, end + 1, count).astype(f"datetime64[{unit}]")
    rows = np.searchsorted(time, turns.astype("datetime64[ns]").astype(np.int64))
    ticks: list[Tick] = []
    for row in rows if len(rows) else [0]:
        if not ticks or row - ticks[-1][0] >= len(time) / (1.5 * most):
            date = np.datetime64(int(time[row]), "ns").astype(f"datetime64[{shown}]")
            ticks.append((float(row), str(date).replace("T", " ")))
    return Axis(low=0, high=len(time) - 1, ticks=ticks)
