"""Market sense: what is readable, and yet probably not what the user means to trade on."""

from dataclasses import dataclass

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, Bars, Ints, iso_timestamps
from agent.dataset.phrases import duration, plural
from agent.dataset.reader.dates import DAY
from agent.dataset.reader.inference import opening_evidence
from agent.dataset.reader.rows import Rows
from agent.dataset.reader.table import Log
from agent.errors import DataError

_ROUNDING = 1e-6  # a price this little outside its bar is counted, but draws no warning


@dataclass(frozen=True)
class Gaps:
    """count: spacings of more than one and a half bars. long: those that no usual closure explains."""

    count: int
    long: int
    longest_seconds: float
    longest_after: str | None


def _timestamp(bars: Bars, row: int) -> str:
    return str(iso_timestamps(bars.time[row : row + 1], bars.utc)[0])


def check_ranges(rows: Rows, log: Log) -> int:
    """Counts the bars whose high and low, as written, do not contain their open and close."""
    if not {"high", "low"} <= rows.values.keys():
        return 0
    high, low, close = (rows.values[role] for role in ("high", "low", "close"))
    opening = rows.values.get("open", close)
    if 2 * (high < low).sum() > len(high):
        where, labels = log.where(rows.origins[(high < low).argmax()]), rows.labels
        raise DataError(
            f"{where}: the high ({labels['high']}) is below the low ({labels['low']}), here and in most "
            "rows. Correct the header, or set --data.high_column, --data.low_column and the like."
        )
    top, bottom = np.maximum(opening, close), np.minimum(opening, close)
    outside = (top > high * (1 + _ROUNDING)) | (bottom < low * (1 - _ROUNDING))
    if outside.any():
        text = (
            f"In {plural(int(outside.sum()), 'bar')} the high and low do not contain the open and close, "
            f"first at {log.where(rows.origins[outside.argmax()])}. The range is widened to contain them."
        )
        if outside.mean() > 0.2 and len(outside) > 10:
            text += (
                " So many suggest that only the close is adjusted, which makes fills wrong. To use the close "
                "alone, set --data.open_column, --data.high_column and --data.low_column to 0."
            )
        log.warn(text)
    return int(((top > high) | (bottom < low)).sum())


def check_direction(bars: Bars, log: Log) -> None:
    """Warns of an open and a close that have changed places."""
    recent = bars[-5000:]
    evidence = opening_evidence(np.log(recent.open), np.log(recent.close))
    if evidence < -max(4.0, 0.5 * len(recent) ** 0.5):
        log.warn(
            "Bars close near the previous open, where they should open near the previous close. The open and "
            "close are probably swapped: see --data.open_column and --data.close_column."
        )


def check_spacing(bars: Bars, log: Log) -> Gaps:
    """Counts the gaps, and warns of long ones and of a bar size that changes."""
    steps = np.diff(bars.time)
    usual = bars.bar_seconds * NS_PER_SECOND
    gaps = int((steps > 1.5 * usual).sum())
    if not gaps:
        return Gaps(0, 0, 0.0, None)
    row = int(steps.argmax())
    long = int((steps > _long_gap(bars.time, steps, usual)).sum())
    found = Gaps(gaps, long, float(steps[row]) / NS_PER_SECOND, _timestamp(bars, row))
    if long:
        log.warn(
            f"Found {plural(long, 'long gap')}; the longest is {duration(found.longest_seconds)}, after "
            f"{found.longest_after}. A position is held across a gap as across one bar."
        )
    if len(steps) >= 200:
        tenths = steps[len(steps) % 10 :].reshape(10, -1)
        sizes = np.partition(tenths, lowest := tenths.shape[1] // 10)[:, lowest] / NS_PER_SECOND
        if max(sizes) >= 4 * min(sizes):
            log.warn(
                f"The bar size changes, between {duration(min(sizes))} and {duration(max(sizes))}. "
                "Keep a stretch of one size with --data.start or --data.end."
            )
    return found


def _long_gap(time: Ints, steps: Ints, usual: float) -> float:
    """Well beyond the longest pause of a typical week, which is the weekend where there is one."""
    weeks = np.flatnonzero(np.diff(time[:-1] // (7 * DAY), prepend=-(1 << 40)))
    pause = np.median(np.maximum.reduceat(steps, weeks)) if len(weeks) >= 4 else 2 * DAY
    return max(2.5 * min(float(pause), 3 * DAY), 5 * usual, DAY / 4)
