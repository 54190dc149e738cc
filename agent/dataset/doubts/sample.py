"""The traded bars that the statistical checks read, and the spans of them that each check tries."""

import math
from functools import cache, cached_property

import numpy as np

from agent.dataset.bars import Bars, Floats, Ints, Mask
from agent.dataset.doubts.doubt import bar_name

MIN_BARS = 40
WHOLE_UP_TO = 1_000_000  # bars. A longer file is judged by windows spread evenly over it
WINDOWS, WINDOW = 48, 8192
CHUNKS, MIN_CHUNK = 16, 60
SCALE_BARS, CLIP = 64, 4.0  # a move counts in mean moves of the bars around it, and for no more than this
SURE = 5.0  # standard errors: what most checks ask of one instrument


def caution(tested: int) -> float:
    """The factor on standard errors at which `tested` instruments raise as few false alarms as one does.

    That is Bonferroni's correction, since a normal tail falls about as exp(-z^2 / 2).
    """
    return math.sqrt(1 + 2 * math.log(tested) / SURE**2)


class PriceSample:
    """Log moves from one traded bar to the next: move = gap + body, each in units of the local scale.

    rows: each one's place in `bars`. A span is a run of them. Span 0 is all, and the rest find a flaw
    that covers only a part of the file. tested: the number of instruments that the checks allow for.
    """

    def __init__(self, bars: Bars, traded: Mask, tested: int = 1) -> None:
        self.bars, self.caution = bars, caution(tested)
        if len(bars) <= WHOLE_UP_TO:
            windows = [np.flatnonzero(traded)]
        else:
            starts = np.linspace(0, len(bars) - WINDOW, WINDOWS).astype(np.int64)
            windows = [start + np.flatnonzero(traded[start : start + WINDOW]) for start in starts]
        self.rows: Ints = np.concatenate([rows[1:] for rows in windows])
        self.before: Ints = np.concatenate([rows[:-1] for rows in windows])
        if len(self) < MIN_BARS:
            return
        self.open, self.close = bars.open[self.rows], bars.close[self.rows]
        self.last_close = bars.close[self.before]
        move, gap = np.log(self.close / self.last_close), np.log(self.open / self.last_close)
        blocks = _edges(len(self), max(len(self) // SCALE_BARS, 1))
        sizes = blocks[1:] - blocks[:-1]
        scale = np.add.reduceat(np.abs(move), blocks[:-1]) / sizes
        unit = np.repeat(1 / np.maximum(scale, 1e-12), sizes)
        self.move, self.gap, self.body = ((x * unit).clip(-CLIP, CLIP) for x in (move, gap, move - gap))
        self._chunks = _edges(len(self), min(max(len(self) // MIN_CHUNK, 1), CHUNKS))
        self._first, self._last, self._covers = _spans(len(self._chunks) - 1)
        self.sizes = self._chunks[self._last] - self._chunks[self._first]
        self.is_part = np.arange(len(self.sizes)) > 0
        self.shortness = (1 - self.sizes / len(self)) ** 3  # near 1 only for the shortest spans

    def __len__(self) -> int:
        return len(self.rows)

    def is_coarse(self, ticks: float) -> bool:
        """Whether the usual move is under so many of the smallest."""
        sizes = np.abs(self.close - self.last_close)
        return bool(np.median(sizes) < ticks * sizes.min(where=sizes > 0, initial=np.inf))

    def sums(self, values: Floats | Mask) -> Floats:
        """[..., spans], over the last axis of `values`, which may be a few short at the end."""
        return np.add.reduceat(values, self._chunks[:-1], axis=-1, dtype=np.float64) @ self._covers

    def correlation(self, first: Floats, second: Floats, lag: int = 0) -> tuple[Floats, Floats]:
        """[spans]: that of `first` with `second` `lag` bars later, and its standard error (White's)."""
        terms = np.empty((2, 3, len(self) - lag))
        terms[0, 0], terms[0, 1] = first[: len(self) - lag], second[lag:]
        np.multiply(terms[0, 0], terms[0, 1], out=terms[0, 2])
        np.square(terms[0], out=terms[1])
        totals, squares = self.sums(terms)
        variations = squares[:2] - totals[:2] ** 2 / self.sizes
        spread = variations[0] * variations[1]
        spread = np.sqrt(np.where(spread > 1e-6, spread, np.inf))
        together = totals[2] - totals[0] * totals[1] / self.sizes
        return together / spread, self.caution * np.maximum(np.sqrt(squares[2]) / spread, self.sizes**-0.5)

    @cached_property
    def move_autocorrelation(self) -> tuple[Floats, Floats]:
        return self.correlation(self.move, self.move, 1)

    @cached_property
    def gap_autocorrelation(self) -> tuple[Floats, Floats]:
        return self.correlation(self.gap, self.gap, 1)

    def clearest(self, found: Mask, evidence: Floats) -> int | None:
        """The whole if it is `found`, and else the part that is found with the most `evidence`."""
        if found[0]:
            return 0
        return int(np.where(found, evidence, -np.inf).argmax()) if found.any() else None

    def where(self, span: int) -> str:
        """Such as `over all 3,000 bars`, or `from ... to ...`."""
        if span == 0:
            return f"over all {len(self.bars):,} bars"
        first, last = self.rows[
            [self._chunks[self._first[span]], self._chunks[self._last[span]] - 1]
        ].tolist()
        return f"from about {bar_name(self.bars, first)} to {bar_name(self.bars, last)}"


def _edges(count: int, parts: int) -> Ints:
    return np.arange(parts + 1) * count // parts


@cache
def _spans(chunks: int) -> tuple[Ints, Ints, Floats]:
    """The first chunk of each span, the one after its last, and [chunks, spans] with 1 for those between."""
    widths = [chunks, *(width for width in (12, 8, 6, 4, 2, 1) if width < chunks)]
    first, last = np.array([(k, k + width) for width in widths for k in range(chunks - width + 1)]).T
    chunk = np.arange(chunks)[:, None]
    return first, last, 1.0 * ((first <= chunk) & (chunk < last))
