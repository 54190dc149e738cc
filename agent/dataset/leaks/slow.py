"""Leaks in a column that changes seldom, or that runs in straight pieces."""

from collections.abc import Iterator

import numpy as np

from agent.dataset.bars import Bars, Floats, Ints, iso_timestamps
from agent.dataset.delays import DAY
from agent.dataset.leaks.levels import PriceLine
from agent.dataset.leaks.measures import SLOW, STANDARD_ERRORS, bound_for_sums, ranked, unit

MIN_CHANGES, MAX_CHANGES = 12, 5000
FEW_CHANGES = 40  # among fewer, ranks and a fit to the past would blur even a plain copy of the return
EARLY_AVERAGE = 0.95  # an average that is merged early has 1
MIN_PIECE = 3  # bars, for a line to count as straight
MIN_PERIOD = 12  # bars. A shorter timeframe that is merged early shows in the next bar's return
LATEST_BARS = 1_000_000  # among which the periods are looked for


def changes_in(values: Floats) -> Ints:
    """The latest rows at which a slow column changes; none if it is not slow."""
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return changes[-MAX_CHANGES:] if MIN_CHANGES < len(changes) < SLOW * len(values) else changes[:0]


def periods_in(time: Ints) -> Iterator[tuple[str, Ints]]:
    """The latest rows that begin each slower timeframe. Set against the price, its column changes on all."""
    time = time[(skipped := max(len(time) - LATEST_BARS, 0)) :]
    for name, number in (
        ("hour", time // (DAY // 24)),
        ("4 hours", time // (DAY // 6)),
        ("day", time // DAY),
        ("week", (time // DAY + 3) // 7),
        ("month", time.view("datetime64[ns]").astype("datetime64[M]")),
    ):
        starts = np.flatnonzero(number[1:] != number[:-1]) + 1
        if MIN_CHANGES < len(starts) <= len(time) / MIN_PERIOD:
            yield name, skipped + starts[-MAX_CHANGES:]


def coming_price(bars: Bars, values: Floats, changes: Ints) -> str:
    """What shows that a slow column is the high, low or close of bars still to come, if anything does."""
    if not len(changes):
        return ""
    start, span = changes[:-1], slice(changes[0], changes[-1])
    coming = {
        "high": np.maximum.reduceat(bars.high[span], start - start[0]),
        "low": np.minimum.reduceat(bars.low[span], start - start[0]),
        "close": bars.close[changes[1:] - 1],
    }
    for name, price in coming.items():
        same = np.abs(values[start] - price) < 0.03 * np.abs(price - getattr(bars, name)[start])
        if same.mean() > 0.4:
            first = iso_timestamps(bars.time[start[same][:1]], bars.utc)[0]
            return (
                f"where it changes, as at {first}, it is already the {name} of the bars until its next change"
            )
    return ""


def merged_early(bars: Bars, values: Floats, changes: Ints, period: str = "") -> Iterator[tuple[float, str]]:
    """The suspect correlations of a column with what follows, where it changes or a `period` begins.

    A return runs through the bar of the next change, and is not ranked. Otherwise an honest column that
    changes when the price turns, such as the side of an average, would seem to know that it had not yet.
    Past returns are allowed for, or a price that bounces would make any oscillator look early.
    """
    if not len(changes):
        return
    start, close, few = changes[:-1], bars.close, len(changes) < FEW_CHANGES
    by_chance = np.tanh((STANDARD_ERRORS - 0.5) / (len(start) - 3) ** 0.5)
    bound = max(min(bound_for_sums(len(start)), 0.85), by_chance)
    first = iso_timestamps(bars.time[start[:1]], bars.utc)[0]
    cause = f"as a slower timeframe has when it is merged at its start (it changes at {first}, and so on)"
    past = np.log(close[start, None] / close[np.array([start - 1, np.append(0, start[:-1])]).T])
    for end, what in (
        (
            changes[1:],
            f"the return of the {period} that begins" if period else "the return until its next change",
        ),
        (start + 1, "the next bar's return"),
    ):
        later = np.log(close[end] / close[start])
        reach = 6 * np.abs(later).mean()
        later = unit(np.clip(later, -reach, reach))
        if not few:
            later = unit(later - past @ np.linalg.lstsq(past, later, rcond=None)[0])
        for view in (values[start], values[start] - values[start - 1], values[start] / close[start]):
            if abs(correlation := float((unit if few else ranked)(view) @ later)) > bound:
                yield correlation, f"{what}, {cause}"


def early_average(bars: Bars, values: Floats, changes: Ints) -> Iterator[tuple[float, str]]:
    """The suspect correlation of a slow column's steps with the move until its next, if it is an average.

    Most of such a step is old: the move from the close that drops out, or from an exponential average itself.
    """
    if len(changes) < FEW_CHANGES or np.median(np.diff(changes[len(changes) // 2 :])) < 2:
        return
    start, ends = changes[:-1], bars.close[changes - 1]
    close, steps = bars.close[start], values[start] - values[start - 1]
    rises = np.mean(ends[1:] > close)
    if np.median(np.abs(values[start] / close - 1)) > 0.5 or not 0.15 < rises < 0.85:
        return  # it is no price; or the price only goes one way, which the calendar foretells
    echo = np.correlate(np.diff(steps, prepend=steps[0]) / close, np.diff(ends) / close, "full")[len(start) :]
    span = int(np.abs(echo[: len(echo) // 2]).argmax())
    late = slice(len(start) // 2, None)  # an average is another thing while it warms up
    for base in (np.roll(ends[:-1], span), values[start - 1]):
        old, step, move = (unit((x / close)[late]) for x in (close - base, steps, ends[1:] - close))
        step, move = step - (step @ old) * old, move - (move @ old) * old
        correlation = float(unit(step) @ unit(move))
        if min(abs(correlation), abs(float(ranked(step) @ ranked(move)))) > EARLY_AVERAGE:
            first = iso_timestamps(bars.time[changes[:1]], bars.utc)[0]
            what = (
                "the move until its next change, once past moves are allowed for, as a slower timeframe's "
                f"average has when it is merged at its start (it changes at {first}, and so on)"
            )
            yield correlation, what


def drawn_ahead(bars: Bars, line: PriceLine) -> str:
    """What shows that a line of straight pieces was drawn toward the prices at their ends."""
    if line.slope is None or (values := line.values) is None:
        return ""
    ends = changes_in(line.slope) - 1
    ends = ends[1:][np.diff(ends) >= MIN_PIECE]
    miss = np.min([np.abs(values[ends] - price[ends]) for price in (bars.high, bars.low, bars.close)], axis=0)
    near = miss < 0.03 * np.abs(bars.close[ends] - bars.close[ends - 1])
    hits = ends[near & (values[ends] != values[ends - 1])]
    if len(hits) <= max(MIN_CHANGES, 0.7 * len(ends)):
        return ""
    return (
        f"it follows a line that runs straight to a later bar's price, as to that of "
        f"{iso_timestamps(bars.time[hits[:1]], bars.utc)[0]}, which is how a zigzag or an "
        "interpolation is drawn"
    )
