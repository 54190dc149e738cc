"""The guards that judge each bar by the bars around it: one compiled loop, for a file and a live bar alike.

A doubtful price waits for the instrument's next bars. If they return to the last good close, it was a bad
print and is left out. If they do not, it is taken: as a split if it looks like one, or as a real move.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.jit import jit
from agent.study.calendar import DAY, HOUR
from agent.study.profile import MOST_PHASES

WILD_PRICE, OFF_GRID, LONG_GAP, REPEATED_BAR = 1, 2, 4, 8  # bits
TAKEN, LEFT_OUT, PENDING = 0, 1, 2

WILD_VOLS = 25.0  # a day of +50% is 10 to 20 of a coin's volatilities
LEAST_WILD, ALWAYS_WILD = 0.05, math.log(3)  # log moves
MOST_SHARED_RISE = math.log(1.8)  # whole markets have halved in a day, but not doubled
CONFIRMING_BARS = 3
UNDONE = 0.3  # of a jump, left over after the jump back
SPLIT_RATIOS = (1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 10.0, 12.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 100.0)
SPLIT_VOLS, CALM_VOLS, CALM_VOLUME = 8.0, 4.0, 3.0
SPLIT_TOLERANCE, SMALL_SPLIT_TOLERANCE = 0.07, 0.03  # log moves; real prices often fall by about a third
SESSION, LONG_WEEKEND = 8 * HOUR, 5 * DAY
SETTLED_BARS = 32  # before so many, the volatility is unknown
FAST_SPAN, SLOW_SPAN, VOLUME_SPAN = 64, 1024, 256

# What is remembered of an instrument: its number of bars, the last one as it came, and the last good one.
MEMORY = np.dtype(
    [
        *((name, np.int64) for name in ("count", "time", "good_time")),
        *((name, np.float64) for name in ("high", "low", "close", "volume", "good_close")),
        *((name, np.float64) for name in ("fast_variance", "slow_variance", "usual_volume")),
    ]
)
# What training showed of it. See `InstrumentProfile`; `phases` are padded with -1.
TOLERANCE = np.dtype(
    [("shortest", np.int64), ("lag", np.int64), ("on_grid", np.bool_), ("phases", np.int64, MOST_PHASES)]
)
# What is found of a row. move: its close over the last good one, as a logarithm. extreme: the same for its
# farthest price. split: the ratio that it is taken to be, or 0.
FINDING = np.dtype(
    [
        *((name, np.int8) for name in ("faults", "outcome")),
        *((name, np.float64) for name in ("move", "extreme", "vol", "split")),
        *((name, np.int64) for name in ("pause", "number")),
    ]
)


class ScreenedRows(NamedTuple):
    """A panel's columns. growth: what splits and dividends make of a unit. accepted: the guards' bits.

    Where an open copies a close that was left out or split, the loop mends `open`, `high` and `low`.
    """

    time: Ints
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats
    growth: Floats
    accepted: Ints
    instrument: Ints


@jit
def judge_rows(
    rows: ScreenedRows,
    order: Ints,
    previous: int,
    deadlines: Ints,
    bar_ns: int,
    tolerances: Any,
    memory: Any,
    found: Any,
) -> None:
    """Fill in `found` for the rows of `order`, which runs by time, and bring `memory` up to their end.

    previous: the feed's timestamp before them. deadlines: by row, until when later bars are waited for. Its
    last item is the feed's last timestamp, and later rows are not looked at.
    """
    waiting, start = np.zeros(len(memory), np.bool_), 0
    while start < len(order):
        time, stop = rows.time[order[start]], start
        while stop < len(order) and rows.time[order[stop]] == time:
            _measure(rows, order[stop], memory[rows.instrument[order[stop]]], found[order[stop]])
            stop += 1
        for row in order[start:stop]:
            k, finding = rows.instrument[row], found[row]
            finding.faults = _timing_faults(rows, row, previous, bar_ns, tolerances[k], memory[k], finding)
            scale = finding.vol * math.sqrt(_trading_span(time - memory[k].good_time, bar_ns) / bar_ns)
            split = _split_ratio(rows, row, memory[k], finding, scale, bar_ns)
            if (split or _is_wild(finding, scale)) and not _is_shared(found, order[start:stop], finding):
                finding.faults |= WILD_PRICE
            finding.faults &= ~rows.accepted[row]
            if waiting[k]:
                finding.faults |= WILD_PRICE
                finding.outcome = PENDING
            elif finding.faults & (WILD_PRICE | OFF_GRID):
                _settle(rows, row, deadlines, memory[k].good_close, finding, split, scale)
            if finding.split and rows.open[row] == memory[k].close:
                _reopen(rows, row, rows.open[row] / finding.split)
            waiting[k] = finding.outcome == PENDING
            _remember(rows, row, memory[k], finding)
        previous, start = time, stop


@jit
def _measure(rows: ScreenedRows, row: int, memory: Any, finding: Any) -> None:
    before = memory.good_close / rows.growth[row] if memory.count else rows.close[row]
    if memory.good_time != memory.time and rows.open[row] == memory.close:
        _reopen(rows, row, before)
    highest = math.log(max(rows.high[row], rows.open[row], rows.close[row]) / before)
    lowest = math.log(min(rows.low[row], rows.open[row], rows.close[row]) / before)
    finding.move = math.log(rows.close[row] / before)
    finding.extreme = (highest if highest > -lowest else lowest) if memory.count else 0.0
    finding.vol = math.sqrt(max(memory.fast_variance, memory.slow_variance / 16))
    finding.pause, finding.number = rows.time[row] - memory.time, memory.count


@jit
def _reopen(rows: ScreenedRows, row: int, price: float) -> None:
    """Replace an open that only copies the close before, and the high or the low that it set."""
    if rows.high[row] == max(rows.open[row], rows.close[row]):
        rows.high[row] = max(price, rows.close[row])
    if rows.low[row] == min(rows.open[row], rows.close[row]):
        rows.low[row] = min(price, rows.close[row])
    rows.open[row] = price


@jit
def _timing_faults(
    rows: ScreenedRows, row: int, previous: int, bar_ns: int, tolerance: Any, memory: Any, finding: Any
) -> int:
    if not memory.count:
        return 0
    grid, pause = min(bar_ns, DAY), finding.pause
    # The clocks may have changed by an hour.
    shifted = (
        tolerance.on_grid and pause % grid != 0 and (pause + HOUR) % grid != 0 and (pause - HOUR) % grid != 0
    )
    for phase in tolerance.phases:
        shifted = shifted and rows.time[row] % grid != phase
    early = bar_ns > DAY and pause < 0.8 * (tolerance.shortest or bar_ns)
    gap = previous - memory.time > tolerance.lag + bar_ns // 2
    repeated = rows.close[row] == memory.close and rows.volume[row] == memory.volume > 0
    repeated = repeated and memory.high == rows.high[row] > rows.low[row] == memory.low
    return OFF_GRID * (shifted or early) + LONG_GAP * gap + REPEATED_BAR * repeated


@jit
def _trading_span(pause: int, bar_ns: int) -> int:
    """Splits come overnight, and would hide there if a shut market were allowed to move like an open one."""
    return pause if pause > LONG_WEEKEND else min(pause, max(bar_ns, SESSION))


@jit
def _is_wild(finding: Any, scale: float) -> bool:
    """scale: the volatility over the time since the last good close."""
    limit, reach = max(WILD_VOLS * scale, LEAST_WILD), abs(finding.extreme)
    settled = finding.number > SETTLED_BARS
    return reach > ALWAYS_WILD or (settled and (abs(finding.move) > limit or reach > 3 * limit))


@jit
def _split_ratio(rows: ScreenedRows, row: int, memory: Any, finding: Any, scale: float, bar_ns: int) -> float:
    """New units for each old one, if the price jumped by a usual ratio between two calm bars; else 0."""
    if finding.number <= SETTLED_BARS or abs(finding.move) < SPLIT_VOLS * scale:
        return 0.0
    opened, close, high, low = rows.open[row], rows.close[row], rows.high[row], rows.low[row]
    jump = finding.move
    if not (opened == memory.close and high == max(opened, close) and low == min(opened, close)):
        if math.log(high / low) > CALM_VOLS * scale:  # it has prices of its own, beside the close
            return 0.0
        jump += math.log(opened / close)
    daily = bar_ns >= DAY  # within a day, the first bar always trades most
    if daily and rows.volume[row] > CALM_VOLUME * max(math.exp(-jump), 1.0) * memory.usual_volume > 0:
        return 0.0  # news brings trade
    for ratio in SPLIT_RATIOS:
        tolerance = min(
            max(CALM_VOLS * scale, 0.01), SPLIT_TOLERANCE if ratio >= 2 else SMALL_SPLIT_TOLERANCE
        )
        if abs(abs(jump) - math.log(ratio)) < tolerance and (jump < 0 or ratio >= 2):
            return ratio if jump < 0 else 1 / ratio
    return 0.0


@jit
def _is_shared(found: Any, simultaneous: Ints, finding: Any) -> bool:
    """Whether half of the instruments, and at least three, went a third as far the same way."""
    sharing = 0
    for row in simultaneous:
        sharing += found[row].extreme / finding.extreme > 1 / 3
    return -ALWAYS_WILD < finding.move < MOST_SHARED_RISE and sharing >= max(3, len(simultaneous) / 2)


@jit
def _settle(
    rows: ScreenedRows, row: int, deadlines: Ints, good_close: float, finding: Any, split: float, scale: float
) -> None:
    """Let the instrument's later bars decide. Any one of them shows that a bar off the grid has closed."""
    wild, end = finding.faults & WILD_PRICE, min(deadlines[row], deadlines[-1])
    growth, calm = 1.0, True
    for later in range(row + 1, row + 1 + (CONFIRMING_BARS if wild else 1)):
        if (
            later == len(rows.time)
            or rows.instrument[later] != rows.instrument[row]
            or rows.time[later] > end
        ):
            finding.outcome = PENDING if deadlines[-1] < deadlines[row] else TAKEN
            return
        growth *= rows.growth[later]
        if wild and abs(math.log(rows.close[later] * growth / good_close)) < UNDONE * abs(finding.extreme):
            finding.outcome = LEFT_OUT
            return
        step = math.log(rows.close[later] * rows.growth[later] / rows.close[later - 1])
        calm = calm and abs(step) < CALM_VOLS * scale
    if wild and calm:
        finding.split = split


@jit
def _remember(rows: ScreenedRows, row: int, memory: Any, finding: Any) -> None:
    if finding.outcome == TAKEN or not memory.count:
        square = (finding.move + (math.log(finding.split) if finding.split else 0.0)) ** 2
        even = 1 / max(memory.count, 1)  # the weight in a plain mean, which starts the exponential ones
        memory.fast_variance += max(2 / (FAST_SPAN + 1), even) * (square - memory.fast_variance)
        memory.slow_variance += max(2 / (SLOW_SPAN + 1), even) * (square - memory.slow_variance)
        memory.usual_volume += max(2 / (VOLUME_SPAN + 1), even) * (rows.volume[row] - memory.usual_volume)
        memory.good_time, memory.good_close = rows.time[row], rows.close[row]
    memory.count, memory.time = memory.count + 1, rows.time[row]
    memory.high, memory.low = rows.high[row], rows.low[row]
    memory.close, memory.volume = rows.close[row], rows.volume[row]
