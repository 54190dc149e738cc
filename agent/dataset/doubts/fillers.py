"""Rows on which nothing traded, and rows that were made from a later bar."""

from collections.abc import Sequence

import numpy as np

from agent.dataset.bars import Bars, Ints, Mask
from agent.dataset.delays import DAY
from agent.dataset.doubts.doubt import (
    BLOCKS,
    DAILY_SECONDS,
    MENDED,
    ROWS,
    Doubt,
    bar_name,
    bar_names,
)
from agent.dataset.doubts.sample import SURE, WHOLE_UP_TO, PriceSample
from agent.dataset.fills import LIMIT_TOLERANCE, FillRule, same_but_for_close
from agent.dataset.phrases import plural

REMOVE = "Remove the rows that were filled in: gaps do no harm."
STILL_SHARE = 0.002  # fewer bars of one price are not worth a word, though no order fills on them
LINE_TOLERANCES = (1e-4, 0.003, 0.03, 0.15)  # of a step: the coarser, the more rounding it allows for
MUCH_LATER = 23  # moves
FEW_LINES = 0.01  # of the bars
FORETOLD = 0.5  # how much more often than not a move's side is repeated, or reversed
TOWARD = 0.3  # the same, where a row without a trade moves the price
MIN_WEEKENDS = 8
_DAYS = [f"{day}days" for day in ("Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur", "Sun")]
_HOURS = [f"{hour:02}:00" for hour in range(24)]


def repeats_rows(bars: Bars) -> bool:
    """Whether whole bars repeat more often than coarse ticks explain, which would vary the close as well.

    Barring a bar that repeats by chance would spare an order a move that came after its fill.
    """
    bars = bars[-WHOLE_UP_TO:]
    alike = np.flatnonzero(same_but_for_close(bars))
    same = int((bars.close[alike + 1] == bars.close[alike]).sum())
    return same > 2 + 3 * (len(alike) - same)


def no_trade(bars: Bars, rule: FillRule, idle: Mask) -> list[Doubt]:
    count = int(idle.sum())
    if not count:
        return []
    signs = []
    if rule.zero_volume and bars.volume.min() <= 0:
        signs.append("no volume")
    if rule.repeats:
        signs.append("a repeat of the bar before")
    if _too_still(bars[-WHOLE_UP_TO:], rule):
        signs.append("an unchanged close" if rule.same_close else "only one price")
    if not signs:
        return []
    sentence = (
        f"No trade shows in {plural(count, 'bar')} of {len(bars):,} ({', or '.join(signs)}), first at "
        f"{bar_name(bars, int(idle.argmax()))}. Those may be halts, quiet spells or rows that were filled in."
    )
    advice = "Longer bars have fewer of them."
    return [Doubt("no_trade", sentence, advice, MENDED, rule=FillRule(repeats=rule.repeats))]


def _too_still(bars: Bars, rule: FillRule) -> bool:
    """Whether the price stands still more often than it moves by its smallest step, as rounding would not."""
    steps = np.abs(np.diff(bars.close)) if rule.same_close else bars.high - bars.low
    still = int((steps == 0).sum())
    if not max(5, STILL_SHARE * len(steps)) < still < len(steps):
        return still == len(steps)
    smallest = int((steps < 1.5 * steps[steps > 0].min()).sum()) - still
    return still > smallest + 3 * smallest**0.5


def backfilled(bars: Bars, idle: Mask, caution: float) -> list[Doubt]:
    """Rows that show a later bar: its copy on the weekend before, or its prices where nothing traded."""
    if not idle.any():
        return []
    edges = np.flatnonzero(idle[1:] != idle[:-1])[int(idle[0]) :]
    before, last = edges[:-1:2], edges[1::2]  # each idle run's last bar, and the traded bar before the run
    copies = bars.close[last] == bars.close[before]
    from_sunday = (_weekday(bars.time[last - 1]) == 6) & (_weekday(bars.time[last]) == 0)
    early = before[copies & from_sunday]
    if (
        len(early) >= MIN_WEEKENDS
        and 2 * len(early) > copies.sum()
        and bars[:100].bar_seconds > DAILY_SECONDS
    ):
        sentence = (
            f"Weekends are filled with the bar that follows them, {len(early):,} times: "
            f"{bar_names(bars, early)}. Monday's prices stand on an earlier row."
        )
        return [Doubt("backfilled", sentence, REMOVE, BLOCKS)]
    shown = np.sign(bars.close[last] - bars.close[before])
    same = shown * np.sign(bars.close[last + 1] - bars.open[last + 1])
    same = np.where(shown * (bars.close[last + 1] - bars.close[last]) == 0, np.abs(shown), same)
    count = np.count_nonzero(same)
    if not count or same.sum() < max(TOWARD * count, 4 * caution * count**0.5):
        return []
    ties = (bars.close[1:] == bars.close[:-1])[~idle[1:] & ~idle[:-1]]  # as coarse ticks make them anywhere
    if same.sum() < min(TOWARD + 2 * ties.sum() / max(len(ties), 1), 0.9) * count:
        return []
    sentence = (
        f"Rows without a trade move the price toward the next traded bar, {int((same > 0).sum()):,} times in "
        f"{count:,}: {bar_names(bars, last[same > 0])}. They were filled in from that later bar."
    )
    return [Doubt("backfilled", sentence, REMOVE, BLOCKS)]


def interpolated(sample: PriceSample, limits: Sequence[float]) -> list[Doubt]:
    """Closes on the line between their neighbours.

    Coarse ticks repeat a step too, but undo one as often. Smoothing misses the line as often as it hits it.
    A price that accrues interest repeats a step, but as often much later. Moves at `limits` do not count.
    """
    close, middle = sample.bars.close, sample.rows[sample.rows > 1] - 1  # which may itself show no trade
    middle = middle[close[middle] != close[middle - 1]]
    for limit in limits:
        middle = middle[np.abs((close[middle] / close[middle - 1] - 1) / limit - 1) >= LIMIT_TOLERANCE]
    step = close[middle] - close[middle - 1]
    ratio, later = (
        (close[middle + 1] - close[middle]) / step,
        np.abs(step[MUCH_LATER:] / step[:-MUCH_LATER] - 1),
    )
    near = np.abs(np.abs(ratio) - 1) < 3 * LINE_TOLERANCES[-1]
    middle, ratio = middle[near], ratio[near]
    growth = close[middle - 1] / close[middle]  # the line may be drawn through the logarithms
    off = np.minimum(np.abs(np.abs(ratio) - 1), np.abs(np.abs(ratio) * growth - 1))
    best, rows = SURE * sample.caution, None
    for tolerance in LINE_TOLERANCES:
        on_line = (off < tolerance) & (ratio > 0)
        repeated, undone = int(on_line.sum()), int(((off < tolerance) & (ratio < 0)).sum())
        by_chance = max(undone, (int(((off < 3 * tolerance) & (ratio > 0)).sum()) - repeated) / 2)
        by_chance = max(by_chance, int((later < tolerance).sum()))
        evidence = (repeated - by_chance) / max(repeated + by_chance, 1) ** 0.5
        if repeated > 2.5 * by_chance and evidence > best:
            best, rows = evidence, middle[on_line]
    if rows is None:
        return []
    sentence = (
        f"Rows were filled in by interpolation: {len(rows):,} closes lie on the line between their "
        f"neighbours, at {bar_names(sample.bars, rows)}. Each gives away the bar after it."
    )
    if len(rows) > FEW_LINES * len(sample) or len(sample.bars) > WHOLE_UP_TO:
        return [Doubt("interpolated", sentence, REMOVE, BLOCKS)]
    return [Doubt("interpolated", sentence, REMOVE, ROWS, rows=tuple(rows.tolist()))]


def foretold(sample: PriceSample, next_close: bool) -> list[Doubt]:
    """A day of the week, or an hour, whose move gives away what an order placed on it would earn."""
    lag, earned = (2, sample.move) if next_close else (1, sample.body)
    same = np.sign(sample.move[:-lag] * earned[lag:])
    time = sample.bars.time[sample.rows[:-lag]]
    for group, names in ((_weekday(time), _DAYS), (time // (DAY // 24) % 24, _HOURS)):
        total, count = np.bincount(group, same), np.bincount(group, np.abs(same))
        found = np.abs(total) > np.maximum(FORETOLD * count, 5.5 * sample.caution * np.sqrt(count))
        if found.any() and abs(same.sum()) < FORETOLD * count.sum():
            k = int(found.argmax())
            sentence = (
                f"The bars of {names[k]} give away a later move: its side follows from theirs "
                f"{(1 + abs(total[k]) / count[k]) / 2:.0%} of the time, first at "
                f"{bar_name(sample.bars, int(sample.rows[(group == k).argmax()]))}. They look filled in."
            )
            return [Doubt("interpolated", sentence, REMOVE, BLOCKS)]
    return []


def _weekday(time: Ints) -> Ints:
    return (time // DAY + 3) % 7
