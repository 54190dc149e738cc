"""A span of a dataset as tables of time by instrument."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import NS_PER_YEAR, Floats, Ints, Mask
from agent.dataset.dataset import Dataset
from agent.dataset.panel import consecutive
from agent.dataset.steps import STEP

NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class Window:
    """span: time indexes of the dataset. ends_flat: every position is closed by the last of them.

    own_rows: the dataset's rows in the span, one instrument after another.
    last_order: [instruments], the row whose order closes the position, or `NEVER`.

    The rest are [times, instruments]:
    rows: the instrument's latest row. If it has none yet, a negative one: see `Dataset.with_before`.
    has_bar: it has a bar at that very time. tradable: it is eligible, and has not fallen silent.
    flat: its target must be 0. written_off: with no bar to fill on, it is closed at its last price,
    unless it is `halted`.
    """

    dataset: Dataset
    span: range
    ends_flat: bool
    own_rows: Ints
    last_order: Ints
    rows: Ints
    has_bar: Mask
    tradable: Mask
    flat: Mask
    written_off: Mask

    @classmethod
    def of(cls, dataset: Dataset, span: range | None = None, ends_flat: bool = False) -> "Window":
        """By default, all of the dataset."""
        span, count = range(len(dataset.time)) if span is None else span, len(dataset.symbols)
        first, stop = dataset.rows_from(span.start), dataset.rows_from(span.stop)
        own_rows, rows = consecutive(first, stop - first), np.empty((len(span), count), np.int64)
        rows[:] = np.where(first > dataset.starts[:-1], first - 1, np.arange(-count, 0))
        rows[dataset.time_index[own_rows] - span.start, dataset.instrument[own_rows]] = own_rows
        np.maximum.accumulate(rows, out=rows)

        silence = dataset.time[span.start : span.stop, None] - dataset.with_before("time")[rows]
        has_bar, written_off = (silence == 0) & (rows >= 0), silence > dataset.max_silence
        tradable = dataset.with_before("eligible")[rows] & ~written_off
        flat, last_order = dataset.with_before("flat")[rows] | ~tradable, np.full(count, NEVER)
        if ends_flat:
            last_order = _last_orders(dataset, first, stop, dataset.time[span[-1]])
            written_off[-2:, last_order == NEVER] = True
            flat |= (rows >= last_order) | written_off
        return cls(dataset, span, ends_flat, own_rows, last_order, rows, has_bar, tradable, flat, written_off)

    @classmethod
    def joined(cls, windows: Sequence["Window"]) -> "Window":
        """Consecutive windows as one. Only the last may end flat."""
        first, last = windows[0], windows[-1]
        if len(windows) == 1:
            return first
        tables: dict[str, Any] = {
            name: np.concatenate([vars(window)[name] for window in windows])
            for name, value in vars(last).items()
            if name in cls.__match_args__ and getattr(value, "ndim", 0) == 2
        }
        own_rows = np.sort(np.concatenate([window.own_rows for window in windows]))
        return replace(last, span=range(first.span.start, last.span.stop), own_rows=own_rows, **tables)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    @property
    def time(self) -> Ints:
        return self.dataset.time[self.span.start : self.span.stop]

    @cached_property
    def years(self) -> Floats:
        """From each time to the next."""
        return np.append(np.diff(self.time), 0) / NS_PER_YEAR

    @property
    def next_bar_numbers(self) -> Ints:
        """For each time, the bar in which its step ends."""
        numbers = self.dataset.bar_numbers
        return np.append(numbers[self.span.start + 1 : self.span.stop + 1], numbers[-1] + 1)[: len(self.span)]

    @cached_property
    def silent(self) -> Mask:
        """Where the instrument has had no bar for so long that it has left the risk budget."""
        return np.asarray(
            self.time[:, None] - self.dataset.with_before("time")[self.rows] > self.dataset.max_silence
        )

    @property
    def halted(self) -> Mask:
        """Where a holding in a `silent` instrument stays, in case it reopens. It takes no order."""
        return self.silent & self.dataset.execution.holds_through_halts

    @cached_property
    def delisted(self) -> Mask:
        """Where a `silent` instrument has no later bar. That is hindsight: for reports, never for orders."""
        counts, last_rows = self.dataset.counts, self.dataset.starts[1:] - 1
        return self.silent & ((self.rows == last_rows) | (counts == 0))

    @cached_property
    def has_next_bar(self) -> Mask:
        """Where the instrument has a bar at the next time."""
        return np.vstack((self.has_bar[1:], np.zeros(self.shape[1], bool)))

    def latest(self, values: NDArray[Any], before: NDArray[Any]) -> NDArray[Any]:
        """A value for each of the dataset's rows, as of each time. before: each instrument's until then."""
        return np.concatenate((values, before))[self.rows]

    def upcoming(self, values: Floats) -> Floats:
        """A value for each of the dataset's rows, at the time before its bar, and 0 at other times."""
        return np.where(self.has_next_bar, values[np.roll(self.rows, -1, axis=0)], 0.0)

    def carried(self, values: NDArray[Any], before: NDArray[Any]) -> NDArray[Any]:
        """As `latest`, for values of `own_rows` alone."""
        return np.concatenate((values, before))[self.latest_own]

    @cached_property
    def latest_own(self) -> Ints:
        """As `rows`, but places in `own_rows`."""
        seen = self.has_bar.cumsum(0)
        return np.where(seen > 0, seen[-1].cumsum() - seen[-1] + seen - 1, np.arange(-self.shape[1], 0))


def _last_orders(dataset: Dataset, first: Ints, stop: Ints, end: int) -> Ints:
    """The last of each instrument's rows whose order fills before `stop`, if it trades until `end`."""
    time, fillable = dataset.bars.time, np.flatnonzero(dataset.step_table[STEP.blocked, :-1] == 0)
    fills_on = fillable[(fillable.searchsorted(stop) - 1).clip(0)]
    goes_on = end - time[dataset.starts[1:] - 1] < dataset.bar_ns
    found = (first < fills_on) & (fills_on < stop) & goes_on & (end - time[fills_on] <= dataset.max_silence)
    return np.where(found, fills_on - 1, NEVER)
