"""The bars of any number of instruments as one long table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from agent.dataset.bars import Bars, Ints, Mask, iso_timestamps
from agent.dataset.universe import Universe


@dataclass(frozen=True, eq=False)
class Panel:
    """Instrument k has the rows of `bars` from `starts[k]` to `starts[k + 1]`, oldest first, or none."""

    bars: Bars
    starts: Ints
    symbols: tuple[str, ...]

    @staticmethod
    def of(universe: Universe) -> "Panel":
        starts = np.cumsum([0, *map(len, universe.instruments)])
        return Panel(Bars.concatenate(universe.instruments), starts, tuple(universe.symbols))

    @cached_property
    def time(self) -> Ints:
        """The calendar: every timestamp at which some instrument has a bar."""
        return self.bars.time if len(self.symbols) == 1 else np.unique(self.bars.time)

    @cached_property
    def time_index(self) -> Ints:
        """Each row's place in the calendar."""
        return np.arange(len(self.bars)) if len(self.symbols) == 1 else self.time.searchsorted(self.bars.time)

    @cached_property
    def counts(self) -> Ints:
        """Each instrument's number of rows."""
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def instrument(self) -> Ints:
        """Each row's instrument."""
        return np.arange(len(self.symbols)).repeat(self.counts)

    @property
    def utc(self) -> bool:
        return self.bars.utc

    def timestamp(self, time_index: int) -> str:
        """One time of the calendar, in ISO 8601."""
        return str(iso_timestamps(self.time[[time_index]], self.utc)[0])

    def bars_of(self, instrument: int) -> Bars:
        own = self.bars[self.starts[instrument] : self.starts[instrument + 1]]
        return replace(own, symbol=self.symbols[instrument])

    def rows_from(self, time_index: int) -> Ints:
        """Each instrument's first row at that time or later; if it has none, the row after its last."""
        if time_index <= 0 or time_index >= len(self.time):
            return self.starts[:-1] if time_index <= 0 else self.starts[1:]
        return self._keys.searchsorted(np.arange(len(self.symbols)) * len(self.time) + time_index)

    def rows(self, span: range) -> list[range]:
        """Each instrument's rows within a span of the calendar."""
        return list(map(range, self.rows_from(span.start).tolist(), self.rows_from(span.stop).tolist()))

    def own_rows(self, span: range) -> Ints:
        """The same as numbers, one instrument after another."""
        first = self.rows_from(span.start)
        return consecutive(first, self.rows_from(span.stop) - first)

    def where(self, rows: Mask) -> "Panel":
        """Only these rows. Every instrument keeps its place."""
        return Panel(self.bars[rows], np.append(0, rows.cumsum())[self.starts], self.symbols)

    def after(self, timestamp: int) -> "Panel":
        return self.where(self.bars.time > timestamp)

    def ordered(self, symbols: Sequence[str]) -> "Panel":
        """With these symbols first, whether or not they have rows, and then any others that have."""
        if tuple(symbols) == self.symbols:
            return self
        places = {self.symbols[k]: k for k in np.flatnonzero(self.counts).tolist()}
        symbols = tuple(dict.fromkeys((*symbols, *places)))
        if symbols == self.symbols:
            return self
        old = np.array([places.get(symbol, -1) for symbol in symbols])
        counts = np.where(old >= 0, self.counts[old], 0)
        return Panel(self.bars[consecutive(self.starts[old], counts)], np.append(0, counts.cumsum()), symbols)

    @cached_property
    def _keys(self) -> Ints:
        """Rises from row to row, so that one search finds a time in every instrument."""
        return self.instrument * len(self.time) + self.time_index


def consecutive(first: Ints, counts: Ints) -> Ints:
    """`counts[k]` numbers from `first[k]` on, for each k in turn."""
    return np.arange(counts.sum()) + (first - counts.cumsum() + counts).repeat(counts)
