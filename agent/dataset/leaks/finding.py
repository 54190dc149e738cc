"""Every test for a leak, on each of the user's columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agent.dataset.bars import Bars
from agent.dataset.leaks.future import Future, pooled_foresight
from agent.dataset.leaks.levels import PriceLine, line_behind
from agent.dataset.leaks.marks import marks_in, turning_points
from agent.dataset.leaks.measures import MIN_BARS
from agent.dataset.leaks.slow import (
    changes_in,
    coming_price,
    drawn_ahead,
    early_average,
    merged_early,
    periods_in,
)
from agent.dataset.leaks.whole_file import group_mean_returns, scaled_on_the_file, scaled_on_the_table

WINDOW, WINDOWS = 20_000, 4  # bars, spread over a longer file: a leak this strong needs no more
CERTAIN = 0.5  # from here on, a leak draws a warning even where the user trusts the column


@dataclass(frozen=True)
class Leak:
    """A column that seems to know the future. certain: no signal, however good, is as strong.

    fitted: it shows the exact identity of a fit on the whole file, which chance too gives once in a while.
    """

    column: str
    evidence: str
    certain: bool
    fitted: bool = False

    @property
    def sentence(self) -> str:
        return (
            f"The feature {self.column!r} looks as though it leaks the future: {self.evidence}. A feature "
            "may use only what is known at its bar's close; if this one uses more, every result is false."
        )


def find_leaks(bars: Bars) -> list[Leak]:
    """One for each of `bars.extra` that looks as though it leaks."""
    if not bars.extra or len(bars) < MIN_BARS:
        return []
    written, bars = bars, bars.adjusted()
    starts = np.linspace(max(len(bars) - WINDOW, 0), 0, min(-(-len(bars) // WINDOW), WINDOWS)).astype(int)
    windows = [slice(start, start + WINDOW) for start in starts]
    futures, periods = [Future(np.log(bars.close[rows])) for rows in windows], list(periods_in(bars.time))
    leaks = []
    for name in bars.extra:
        values = np.nan_to_num(bars.extra[name])  # a formula's column is missing until it begins
        line = PriceLine() if len(changes_in(values)) else line_behind(values, written.close)
        columns = [column for column in (values, line.level, line.slope) if column is not None]
        findings, seen = list[tuple[float, str]](), drawn_ahead(written, line)
        for column in columns:
            changes = changes_in(column)
            if column is not line.level:  # the nearest round price looks early while two take turns
                findings += merged_early(bars, column, changes)
            findings += early_average(written, column, changes)
            seen = seen or coming_price(written, column, changes)
        for rows, future in zip(windows, futures, strict=True):
            findings += future.known_to(values[rows], bars.close[rows])
            findings += () if line.bends is None else future.correlations(line.bends[rows], CERTAIN)
            for marks in (marks for column in columns for marks in marks_in(column[rows])):
                seen = seen or turning_points(bars[rows], marks) or future.never_wrong(marks)
        for period, changes in periods:
            findings += merged_early(bars, values, changes, period)
        correlation, what = max(findings, key=lambda finding: round(abs(finding[0]), 2), default=(0.0, ""))
        if seen or findings:
            evidence = seen or f"it has a correlation of {correlation:+.2f} with {what}"
            leaks.append(Leak(name, evidence, bool(seen) or abs(correlation) > CERTAIN))
        elif fitted := group_mean_returns([values], [written]) or scaled_on_the_file(values, written.close):
            leaks.append(Leak(name, fitted, False, fitted=True))
    return leaks


def find_pooled_leaks(instruments: Sequence[Bars]) -> list[Leak]:
    """Those that only all instruments together show: in short histories, or fitted on the whole table."""
    instruments = [bars for bars in instruments if len(bars) > 2]
    if len(instruments) < 2:
        return []
    time, leaks = np.concatenate([bars.time for bars in instruments]), []
    for name in instruments[0].extra:
        columns = [np.nan_to_num(bars.extra[name]) for bars in instruments]
        seen = group_mean_returns(columns, instruments) or pooled_foresight(columns, instruments, time)
        if seen := seen or scaled_on_the_table(columns, instruments, time):
            leaks.append(Leak(name, f"in all instruments together, {seen}", False))
    return leaks
