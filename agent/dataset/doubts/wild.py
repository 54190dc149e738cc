"""Prices that belong to no market: rows of another listing, a split or new units, a wild high or low.

One instrument's real crash can look the same, so these block the verdict only if the profit rests on them.
A move that many instruments share is real, and so is one that comes with the trading that news brings.
"""

from functools import cache

import numpy as np

from agent.dataset.bars import Bars, Floats, Ints, Mask, iso_timestamps
from agent.dataset.delays import DAY
from agent.dataset.doubts.doubt import BLOCKS, ROWS, Doubt, bar_name, bar_names
from agent.dataset.doubts.peers import NEW_UNITS, SharedMoves, median_move
from agent.dataset.doubts.sample import MIN_BARS, PriceSample
from agent.dataset.phrases import plural

# In usual moves, which are medians: about 0.6 of a standard deviation.
JUMP, UNDONE_AT_ONCE, UNDONE_LATER, WICK = 6.0, 16.0, 40.0, 25.0
LATER = 60  # bars
MISMATCH = 0.3  # of a jump, left over after the jump back
SPLITS = ((3, 2), (5, 2), *((new, 1) for new in (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50)))
SPLIT_TOLERANCE = 0.06  # the market moves on the day of a split too
NEWS_VOLUME = 3.0  # times the usual. The S&P 500's real gaps of a split's size came with 4 to 35
LARGE_STEP, UNUSUAL_STEP = np.log(1.4), 8  # a warning takes both; the second is in usual moves
NAMED = 3  # of the steps
MIN_WICK = 0.02
SCATTERED = 0.45  # of a month's first days, that move further than nine in ten of its last
CALENDAR_DAYS = 146_097  # after which the calendar repeats
NEIGHBOURS = np.arange(-20, 21)
MAX_SUSPECTS, TOO_MANY = 20_000, 2000
ADVICE = "Check those rows against another source, and correct any that are wrong. Keep a move that was real."


def wild_prices(bars: Bars, shared: SharedMoves) -> list[Doubt]:
    if len(bars) <= len(NEIGHBOURS):
        return []
    close = bars.close
    rows, size = _outliers(close[1:] / close[:-1], JUMP)
    jump = np.log(close[rows] / close[rows - 1])
    away, back = _undone(rows, jump, size)
    if not len(away) and bars.has_open:
        away, back = _undone_gaps(bars)
    # A split comes overnight. Closes alone cannot show that, and real prices do double in a day.
    overnight = np.abs(np.log(bars.open[rows] / close[rows])) < MISMATCH * np.abs(jump)
    splits = (size > UNDONE_AT_ONCE) & (overnight if bars.has_open else jump < 0)
    splits[splits] = [_split_like(step) is not None for step in jump[splits]]
    splits[splits] = ~_came_with_news(bars, rows[splits])
    units = rows[(np.abs(jump) > NEW_UNITS) | splits]
    highs, lows = _wicks(bars)
    if not any(map(len, (away, units, highs, lows))):
        return []
    units = np.setdiff1d(units, (away, back))

    def alone(rows: Ints, price: Floats) -> Mask:
        return ~shared.explain(bars.time[rows], np.log(price[rows] / close[rows - 1]))

    away, back = (ends[alone(away, close)] for ends in (away, back))
    units, highs, lows = (
        units[alone(units, close)],
        highs[alone(highs, bars.high)],
        lows[alone(lows, bars.low)],
    )
    seen = []
    if len(away):
        seen.append(
            f"The price jumps and jumps back, as if rows came from another listing: {bar_names(bars, away)}."
        )
    for row in units[:NAMED].tolist():
        factor = close[row] / close[row - 1]
        cause = "a split that the prices do not allow for" if _split_like(np.log(factor)) else "new units"
        seen.append(
            f"The price becomes {factor:,.3g} times the last at {bar_name(bars, row)}, as in {cause}."
        )
    for name, found in (("high", highs), ("low", lows)):
        if len(found):
            seen.append(f"The {name} lies far beyond the bars around it at {bar_names(bars, found)}.")
    if not seen:
        return []
    if len(away) > TOO_MANY:  # and some may have gone unlisted
        return [Doubt("wild_price", " ".join(seen), ADVICE, BLOCKS)]
    doubted = np.unique(np.concatenate((away, back, units, highs, lows)))
    return [Doubt("wild_price", " ".join(seen), ADVICE, ROWS, rows=tuple(doubted.tolist()))]


def jump_warnings(bars: Bars, shared: SharedMoves) -> list[str]:
    """Steps from a close to the next open that are far beyond the usual moves, whatever their size."""
    moves, gaps = np.log(bars.close[1:] / bars.close[:-1]), np.log(bars.open[1:] / bars.close[:-1])
    steps = gaps if bars.has_open and (np.abs(gaps) > 1e-12).any() else moves  # opens may copy the closes
    rows = np.flatnonzero(np.abs(steps) > LARGE_STEP)
    if len(rows) and len(moves) > 10:
        rows = rows[np.abs(steps[rows]) > UNUSUAL_STEP * np.median(np.abs(moves))]
    rows = rows[:MAX_SUSPECTS]
    rows = rows[(np.abs(steps[rows]) > NEW_UNITS) | ~_came_with_news(bars, rows + 1)]
    rows, warnings = rows[~shared.explain(bars.time[rows + 1], steps[rows])], []
    for row in rows[:NAMED].tolist():
        split, time = _split_like(steps[row]), iso_timestamps(bars.time[[row + 1]], bars.utc)[0]
        cause = f"an unadjusted {split} split" if split else "a bad tick, a split or a change of units"
        warnings.append(
            f"The price jumps by {np.expm1(steps[row]):+,.0%} at {time}, which may be {cause}. It counts as "
            "a real return: if it was none, use adjusted prices."
        )
    more = f"The price makes {plural(len(rows) - NAMED, 'more jump')} of that kind."
    return warnings + [more] * (len(rows) > NAMED)


def _split_like(log_step: float) -> str | None:
    """The split that would make this step, as `3-for-2`."""
    for new, old in SPLITS:
        if abs(abs(log_step) - np.log(new / old)) < SPLIT_TOLERANCE:
            return f"{new}-for-{old}" if log_step < 0 else f"{old}-for-{new}"
    return None


def _came_with_news(bars: Bars, rows: Ints) -> Mask:
    """Whether far more than usual traded on each of these bars, even counted in a split's new units."""
    usual = np.array([np.median(bars.volume[max(row + NEIGHBOURS[0], 0) : row]) for row in rows.tolist()])
    new_units = np.maximum(bars.close[rows - 1] / bars.close[rows], 1)
    return (usual > 0) & (bars.volume[rows] > NEWS_VOLUME * new_units * usual)


def swapped_dates(sample: PriceSample) -> list[Doubt]:
    """A program that takes 02/03 for 2 March, and 02/13 for 13 February, scatters each month's first days."""
    date, before = (sample.bars.time[rows] // DAY for rows in (sample.rows, sample.before))
    turns = np.flatnonzero(date != before)
    if len(turns) < 2 * MIN_BARS:
        return []
    day = _days_of_the_month()[date[turns] % CALENDAR_DAYS]
    size = np.abs(np.log(sample.close[turns] / sample.last_close[turns]))
    early, late = size[(day > 1) & (day <= 12)], np.sort(size[day > 13])
    if min(len(early), len(late)) < MIN_BARS or (early > late[9 * len(late) // 10]).mean() < SCATTERED:
        return []
    sentence = (
        f"Day and month seem to have changed places where both are 12 or less: the price moves "
        f"{early.mean() / max(late.mean(), 1e-12):,.0f} times as far into those days as into the others."
    )
    advice = "Export the dates again as YYYY-MM-DD, or read the vendor's own file."
    return [Doubt("wild_price", sentence, advice, BLOCKS)]


@cache
def _days_of_the_month() -> Ints:
    days = np.arange(CALENDAR_DAYS).astype("datetime64[D]")
    return (days - days.astype("datetime64[M]")).astype(np.int64) + 1


def _outliers(ratios: Floats, least: float) -> tuple[Ints, Floats]:
    """The rows whose ratio is `least` usual sizes from 1, and how many it is. ratios: from row 1 on.

    The usual size is the larger of the file's and the neighbours', so that a stormy month is no outlier.
    """
    usual = median_move(np.log(ratios[:: max((len(ratios) + 1) // 5000, 1)]))
    bound = np.exp(min(least * usual, 700.0))
    rows = np.flatnonzero((ratios > bound) | (ratios < 1 / bound))
    size = np.abs(np.log(ratios[rows]))
    if not len(rows):
        return rows, size
    if len(rows) > MAX_SUSPECTS:
        largest = np.sort(np.argpartition(size, -MAX_SUSPECTS)[-MAX_SUSPECTS:])
        rows, size = rows[largest], size[largest]
    around = rows.clip(-NEIGHBOURS[0], len(ratios) - 1 - NEIGHBOURS[-1])[:, None] + NEIGHBOURS
    local = np.sort(np.abs(np.log(ratios[around])), axis=1)[:, len(NEIGHBOURS) // 2]
    size = size / np.maximum(local, usual)
    return rows[size > least] + 1, size[size > least]


def _undone(rows: Ints, jump: Floats, size: Floats) -> tuple[Ints, Ints]:
    """The rows at which the price jumps away, and those at which it jumps back.

    One huge pair is enough. Smaller ones count if jumps are undone far more often than they are repeated.
    """
    apart, smaller = rows[1:] - rows[:-1], np.minimum(size[1:], size[:-1])
    undone, often = _matches(jump)
    pairs = undone & (apart == 1) & (smaller > UNDONE_AT_ONCE)
    pairs |= undone & (apart <= LATER) & (smaller > UNDONE_LATER)
    pairs |= undone & often
    return rows[:-1][pairs], rows[1:][pairs]


def _undone_gaps(bars: Bars) -> tuple[Ints, Ints]:
    """`_undone` for a listing whose price is so near that it stands out only among the gaps to the open."""
    rows, _ = _outliers(bars.open[1:] / bars.close[:-1], JUMP)
    undone, often = _matches(np.log(bars.open[rows] / bars.close[rows - 1]))
    return rows[:-1][undone & often], rows[1:][undone & often]


def _matches(jump: Floats) -> tuple[Mask, bool]:
    """Whether the next jump undoes each, and whether that happens far more often than it repeats one."""
    leeway = MISMATCH * np.maximum(np.abs(jump[1:]), np.abs(jump[:-1]))
    undone = np.abs(jump[1:] + jump[:-1]) < leeway
    count, by_chance = int(undone.sum()), int((np.abs(jump[1:] - jump[:-1]) < leeway).sum())
    return undone, count > 3 * by_chance and count - by_chance > 3.5 * (count + by_chance) ** 0.5


def _wicks(bars: Bars) -> tuple[Ints, Ints]:
    """The rows with a wild high, and those with a wild low."""
    rows, size = _outliers(bars.high[1:] / bars.low[1:], WICK)
    ends = np.array([bars.open[rows], bars.close[rows]])
    wicks = np.log([bars.high[rows] / ends.max(0), ends.min(0) / bars.low[rows]])
    share = wicks / np.log(bars.high[rows] / bars.low[rows])
    wild = (wicks > MIN_WICK) & (share * size > WICK)
    return rows[wild[0]], rows[wild[1]]
