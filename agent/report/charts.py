"""Small SVG charts. A series of any length is thinned to the pixels that show it, keeping its extremes.

A series' `style` is a class in chart.css: one of `STYLES`, or faint, loss or gain. On a page, a chart's marks
stretch to the window's width while its text keeps its size.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray

from agent.dataset.bars import Floats
from agent.io.storage import write_text
from agent.report.axes import Axis, Scale
from agent.report.page import render

WIDE, HALF, THIRD = 1000, 490, 320
_COLOURS = ("main", "third", "fourth", "fifth", "sixth", "second")
STYLES = (*_COLOURS, *(f"{colour} dashed" for colour in _COLOURS))
_MARGINS, _TOP, _BOTTOM, _TITLE = 72, 10, 24, 16
_PHONE, _LETTER, _MAP_HEIGHT = 260, 7, 400  # pixels
_SHADES, _FAINTEST = 4, 0.2  # a value under this share of a shade is left blank
_LOG_SCALE_FROM = 4.0  # the highest value over the first


@dataclass(frozen=True, eq=False)
class Series:
    """Without `x`, values stand at 0, 1, 2, ... A series with a name appears in the legend."""

    y: ArrayLike
    x: ArrayLike | None = None
    name: str = ""
    style: str = "main"

    def points(self) -> tuple[Floats, Floats]:
        y = np.asarray(self.y, np.float64)
        return np.arange(len(y), dtype=np.float64) if self.x is None else np.asarray(self.x, np.float64), y

    def heights(self) -> Floats:
        """The values that the y axis must reach."""
        return self.points()[1]

    def path(self, across: Scale, up: Scale) -> str:
        raise NotImplementedError


class Line(Series):
    """Points joined in order of `x`, which must ascend."""

    def path(self, across: Scale, up: Scale) -> str:
        x, y = _finite(*self.points())
        starts = _columns(x, across)
        if len(x) > 2 * len(starts):
            low, high = np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)
            rising = y[starts] <= y[np.append(starts[1:], len(y)) - 1]
            inner = np.column_stack((np.where(rising, low, high), np.where(rising, high, low))).ravel()
            x, y = np.r_[x[0], np.repeat(x[starts], 2), x[-1]], np.r_[y[0], inner, y[-1]]
        return _polyline(across(x), up(y)) + ("h0" if len(x) == 1 else "")


class Dots(Series):
    """A dot at each point."""

    def path(self, across: Scale, up: Scale) -> str:
        x, y = _finite(*self.points())
        pixels = np.unique(np.column_stack((across(x), up(y))).round(), axis=0)
        return "".join(f"M{left:g} {top:g}h0" for left, top in pixels.tolist())


@dataclass(frozen=True, eq=False)
class Band(Series):
    """The area between `y` and `base`, which is a number or another series. `x` must ascend."""

    base: ArrayLike = 0.0

    def heights(self) -> Floats:
        return np.append(self.points()[1], np.asarray(self.base, np.float64))

    def path(self, across: Scale, up: Scale) -> str:
        x, y = self.points()
        x, y, base = _finite(x, y, np.broadcast_to(np.asarray(self.base, np.float64), y.shape))
        if not len(x):
            return ""
        starts = _columns(x, across)
        top = up(np.maximum.reduceat(np.maximum(y, base), starts))
        bottom = up(np.minimum.reduceat(np.minimum(y, base), starts))
        left = across(x[starts])
        return _polyline(np.r_[left, left[::-1]], np.r_[top, bottom[::-1]]) + "Z"


@dataclass(frozen=True)
class Region:
    """A labelled stretch of the x axis, such as a fold. Its style is plain, shaded or excluded."""

    start: float
    end: float
    label: str = ""
    style: str = "plain"


@dataclass(frozen=True, eq=False)
class Chart:
    """Series over two axes. levels: dashed horizontal lines, each (value, label)."""

    series: Sequence[Series]
    title: str = ""
    x: Axis = field(default_factory=Axis)
    y: Axis = field(default_factory=Axis)
    regions: Sequence[Region] = ()
    levels: Sequence[tuple[float, str]] = ()
    width: int = WIDE
    height: int = 260

    def __html__(self) -> Markup:
        return render("chart.html.j2", **self._layout())

    def picture(self) -> "Picture":
        return Picture(str(render("picture.svg.j2", **self._layout())))

    def _layout(self) -> dict[str, Any]:
        bottom = self.height - _BOTTOM - (_TITLE if self.x.title else 0)
        top = _TOP + (_TITLE if any(region.label for region in self.regions) else 0)
        xs = np.concatenate([[], *(series.points()[0] for series in self.series)])
        ys = np.concatenate([[value for value, _ in self.levels], *(s.heights() for s in self.series)])
        across, up = Scale(self.x, xs, 0, self.width - _MARGINS), Scale(self.y, ys, bottom, top)
        return {
            "chart": self,
            "across": across,
            "up": up,
            "x_ticks": _x_ticks(across, self.width),
            "y_ticks": up.ticks(max(3, (bottom - top) // 32)),
            "marks": [(type(s).__name__.lower(), s, s.path(across, up)) for s in self.series],
        }


@dataclass(frozen=True, repr=False)
class Picture:
    """A chart as an SVG document. A notebook shows it."""

    svg: str

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(Path(path).expanduser(), self.svg)

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return "<A chart. A notebook shows it, and .save('chart.svg') writes it.>"


@dataclass(frozen=True, eq=False)
class Heatmap:
    """values: [rows, columns], from -1 to 1. The columns span `x` evenly. keys: what each sign means."""

    values: Floats
    labels: Sequence[str]
    title: str
    x: Axis
    keys: tuple[str, str]
    detail: str = ""

    def __html__(self) -> Markup:
        shades = np.sign(self.values) * np.ceil(np.abs(self.values).clip(0, 1) * _SHADES - _FAINTEST)
        marks = [
            ("gain" if shade > 0 else "loss", abs(shade) / _SHADES, _runs(shades == shade))
            for shade in np.unique(shades[shades != 0]).tolist()
        ]
        across = Scale(self.x, np.zeros(0), 0, WIDE)
        row = min(max(_MAP_HEIGHT // len(self.labels), 12), 26)
        return render("heatmap.html.j2", map=self, marks=marks, row=row, x_ticks=_x_ticks(across, WIDE))


@dataclass(frozen=True)
class Ranking:
    """Horizontal bars. Each row is (label, length, the text beside the bar). A negative one points left."""

    rows: Sequence[tuple[str, float, str]]
    title: str = ""

    def __html__(self) -> Markup:
        lengths = [0.0, *(length for _, length, _ in self.rows)]
        return render("ranking.html.j2", ranking=self, low=min(lengths), span=np.ptp(lengths) or 1.0)


def growth_axis(values: Floats) -> Axis:
    """For prices or equity: logarithmic once a linear scale would flatten the start."""
    title = "log scale" if values.all() else "log scale, with 0 at its foot"
    return Axis(title, log=True) if values.max() > _LOG_SCALE_FROM * values[0] else Axis()


def _x_ticks(across: Scale, width: int) -> list[tuple[float, str, bool]]:
    """(percent of the way across, label, whether a phone has room for it)."""
    ticks = [(at / across.end, label) for at, label in across.ticks(width // 80)]
    room = (max((len(label) for _, label in ticks), default=0) + 3) * _LETTER / _PHONE
    closest = np.diff([share for share, _ in ticks]).min(initial=np.inf)
    every = 1 if width <= THIRD else max(math.ceil(room / closest), 1)  # so that they stay evenly spaced
    return [(100 * share, label, k % every == 0) for k, (share, label) in enumerate(ticks)]


def _runs(cells: NDArray[np.bool_]) -> str:
    """A path along each row's runs of true cells, to be stroked one cell wide."""
    rows, edges = np.nonzero(np.diff(cells, axis=1, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    moves = (starts - np.append(0, ends[:-1]), np.diff(rows[::2], prepend=0), ends - starts)
    return "M0 .5" + "".join(f"m{x} {y}h{length}" for x, y, length in zip(*moves, strict=True))


def _finite(*columns: Floats) -> tuple[Floats, ...]:
    known = np.logical_and.reduce([np.isfinite(column) for column in columns])
    return columns if known.all() else tuple(column[known] for column in columns)


def _columns(x: Floats, across: Scale) -> NDArray[np.intp]:
    """The index of the first point in each column of pixels."""
    return np.flatnonzero(np.diff(across(x).astype(np.int32), prepend=-1))


def _polyline(x: Floats, y: Floats) -> str:
    points = " ".join(f"{left:.1f},{top:.1f}" for left, top in zip(x.tolist(), y.tolist(), strict=True))
    return f"M{points}" if points else ""
