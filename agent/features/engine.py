"""Runs a program over a block of rows: one instruction at a time, each over all of the block's rows.

The rows are in order of time, and a block holds all the rows of each of its times. `owner` is each row's
instrument. An operation that remembers gets `state`, [rows, instruments], which starts at its own first row.
One compiled interpreter serves every formula, so a new formula costs no compile time.
"""

import math
from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Floats, Ints, Mask
from agent.features import statistics
from agent.jit import in_place, jit

BUCKETS_FROM = 64  # rows of one time and group. Below that, counting is quicker without buckets


class Op(IntEnum):
    """The operations, named as in the language or in numpy. Those of one kind stand together."""

    CONSTANT = auto()
    ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATIVE = auto(), auto(), auto(), auto(), auto()
    FLOOR_DIVIDE, MOD, POWER = auto(), auto(), auto()
    LESS, LESS_EQUAL, GREATER, GREATER_EQUAL = auto(), auto(), auto(), auto()
    EQUAL, NOT_EQUAL, LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT = auto(), auto(), auto(), auto(), auto()
    LOG, LOG1P, EXP, SQRT, SIN, COS, TANH = auto(), auto(), auto(), auto(), auto(), auto(), auto()
    ABS, SIGN, FLOOR, ISFINITE, FLOAT32 = auto(), auto(), auto(), auto(), auto()
    MINIMUM, MAXIMUM, CLIP, WHERE, FILLNA = auto(), auto(), auto(), auto(), auto()
    # One number of state.
    DECAY, CUMPROD, FFILL = auto(), auto(), auto()
    # A window of bars.
    LAG, SUM, MEAN, TS_MIN, TS_MAX, TS_RANK = auto(), auto(), auto(), auto(), auto(), auto()
    COV, CORR, BETA = auto(), auto(), auto()
    # Exponentially weighted moments.
    EMA_COV, EMA_CORR, EMA_BETA = auto(), auto(), auto()
    # Across all instruments, then the same within groups.
    MEAN_OF_ALL, STD_OF_ALL, RANK, NORMAL_SCORE = auto(), auto(), auto(), auto()
    MEAN_OF_GROUP, STD_OF_GROUP, RANK_IN_GROUP, NORMAL_SCORE_IN_GROUP = auto(), auto(), auto(), auto()


@jit
def run_block(
    instructions: Ints,
    numbers: Floats,
    registers: Floats,
    state: Floats,
    last_time: Ints,
    owner: Ints,
    time: Ints,
    eligible: Mask,
    groups: Ints | None,
    max_silence: int,
) -> None:
    """Fill `registers`, [registers, rows], from the inputs in them, and advance `state` and `last_time`.

    groups: None for a program with no cross-sectional operation. Those are then not compiled.
    """
    for k in range(len(instructions)):
        op, number = instructions[k, 0], numbers[k]
        out, x, y = (
            registers[instructions[k, 1]],
            registers[instructions[k, 2]],
            registers[instructions[k, 3]],
        )
        if op < Op.DECAY:
            _row_wise(op, out, x, y, registers[instructions[k, 4]], number)
            continue
        own = state[instructions[k, 5] :]
        if op < Op.LAG:
            _recursive(op, out, x, number, own, owner)
        elif op < Op.EMA_COV:
            _rolling(op, out, x, y, int(number), own, owner)
        elif op < Op.MEAN_OF_ALL:
            _exponential_moments(op, out, x, y, number, own, owner)
        elif groups is not None:
            _cross_sectional(op, out, x, own[0], last_time.copy(), owner, time, eligible, groups, max_silence)
    for row in range(len(owner)):
        last_time[owner[row]] = time[row]


@in_place
def write_rows(
    registers: Floats,
    outputs: Ints,
    rows: Ints,
    values: NDArray[np.float32],
    volatility: Floats,
    risk: Floats,
) -> None:
    """Copy a block's results to their `rows` of the whole."""
    features = len(outputs) - 2
    for row in range(len(rows)):
        for column in range(features):
            values[rows[row], column] = registers[outputs[column], row]
        volatility[rows[row]] = registers[outputs[features], row]
        risk[rows[row]] = registers[outputs[features + 1], row]


@in_place
def _row_wise(op: int, out: Floats, x: Floats, y: Floats, z: Floats, number: float) -> None:
    """The commonest operations have loops of their own, which the compiler vectorises."""
    if op == Op.CONSTANT:
        for row in range(len(out)):
            out[row] = number
    elif op == Op.MULTIPLY:
        for row in range(len(out)):
            out[row] = x[row] * y[row]
    elif op == Op.DIVIDE:
        for row in range(len(out)):
            out[row] = x[row] / y[row]
    else:
        for row in range(len(out)):
            out[row] = _scalar(op, x[row], y[row], z[row])


@in_place(forceinline=True)
def _scalar(op: int, x: float, y: float, z: float) -> float:
    if op == Op.ADD:
        return x + y
    if op == Op.SUBTRACT:
        return x - y
    if op == Op.NEGATIVE:
        return -x
    if op == Op.FLOOR_DIVIDE:
        return x // y
    if op == Op.MOD:
        return x % y
    if op == Op.POWER:
        return x**y
    if op == Op.LESS:
        return x < y
    if op == Op.LESS_EQUAL:
        return x <= y
    if op == Op.GREATER:
        return x > y
    if op == Op.GREATER_EQUAL:
        return x >= y
    if op == Op.EQUAL:
        return x == y
    if op == Op.NOT_EQUAL:
        return x != y
    if op == Op.LOGICAL_AND:
        return abs(x) > 0 and abs(y) > 0
    if op == Op.LOGICAL_OR:
        return abs(x) > 0 or abs(y) > 0
    if op == Op.LOGICAL_NOT:
        return not abs(x) > 0
    if op == Op.LOG:
        return math.log(x)
    if op == Op.LOG1P:
        return math.log1p(x)
    if op == Op.EXP:
        return math.exp(x)
    if op == Op.SQRT:
        return math.sqrt(x)
    if op == Op.SIN:
        return math.sin(x)
    if op == Op.COS:
        return math.cos(x)
    if op == Op.TANH:
        return math.tanh(x)
    if op == Op.ABS:
        return abs(x)
    if op == Op.SIGN:
        return 1.0 if x > 0 else -1.0 if x < 0 else x
    if op == Op.FLOOR:
        return np.floor(x)
    if op == Op.ISFINITE:
        return math.isfinite(x)
    if op == Op.FLOAT32:
        return np.float64(np.float32(x))
    if op == Op.MINIMUM:
        return x if x < y or math.isnan(x) else y
    if op == Op.MAXIMUM:
        return x if x > y or math.isnan(x) else y
    if op == Op.CLIP:
        floored = x if x > y or math.isnan(x) else y
        return floored if floored < z or math.isnan(floored) else z
    if op == Op.WHERE:
        return y if abs(x) > 0 else z
    return x if math.isfinite(x) else y


@in_place
def _recursive(op: int, out: Floats, x: Floats, span: float, state: Floats, owner: Ints) -> None:
    """The state is the last result, which a missing value leaves as it is."""
    alpha = 2 / (span + 1)
    for row in range(len(out)):
        result = state[0, owner[row]]
        if math.isfinite(x[row]):
            if op == Op.DECAY:
                result = (1 - alpha) * result + alpha * x[row]
            else:
                result = result * x[row] if op == Op.CUMPROD else x[row]
        out[row] = state[0, owner[row]] = result


@in_place
def _rolling(op: int, out: Floats, x: Floats, y: Floats, n: int, state: Floats, owner: Ints) -> None:
    """The state is a ring of the last n values of x, one of y if there is a y, and the oldest one's place.

    Each window is worked out afresh: a running sum would never forget the rounding of a huge value.
    """
    cursor = 2 * n if op >= Op.COV else n
    for row in range(len(out)):
        k = owner[row]
        place = int(state[cursor, k])
        oldest, state[place, k] = state[place, k], x[row]
        state[cursor, k] = place + 1 if place + 1 < n else 0
        if op == Op.LAG:
            out[row] = oldest
        elif op <= Op.MEAN:
            total, count = statistics.window_sum(state, k, n)
            out[row] = np.nan if not count else total if op == Op.SUM else total / count
        elif op <= Op.TS_MAX:
            out[row] = statistics.window_extreme(state, k, n, 1.0 if op == Op.TS_MAX else -1.0)
        elif op == Op.TS_RANK:
            out[row] = statistics.window_rank(state, k, n, x[row])
        else:
            state[n + place, k] = y[row]
            xx, yy, xy, freedom = statistics.window_comoments(state, k, n)
            out[row] = _relation(op - Op.COV, xx, yy, xy, freedom)


@in_place
def _exponential_moments(
    op: int, out: Floats, x: Floats, y: Floats, span: float, state: Floats, owner: Ints
) -> None:
    """West's weighted update (1979), which does not cancel at the scale of prices.

    The state is the sums of the weights and of their squares, the two means, and the three co-moments.
    """
    keep = 1 - 2 / (span + 1)
    for row in range(len(out)):
        k = owner[row]
        if math.isfinite(x[row]) and math.isfinite(y[row]):
            weight = state[0, k] = keep * state[0, k] + 1
            state[1, k] = keep * keep * state[1, k] + 1
            dx, dy, share = x[row] - state[2, k], y[row] - state[3, k], 1 / weight
            state[2, k] += dx * share
            state[3, k] += dy * share
            state[4, k] = keep * state[4, k] + (1 - share) * dx * dx
            state[5, k] = keep * state[5, k] + (1 - share) * dy * dy
            state[6, k] = keep * state[6, k] + (1 - share) * dx * dy
        freedom = state[0, k] - state[1, k] / state[0, k]
        out[row] = _relation(op - Op.EMA_COV, state[4, k], state[5, k], state[6, k], freedom)


@in_place
def _relation(kind: int, xx: float, yy: float, xy: float, freedom: float) -> float:
    """The covariance (0), correlation (1) or slope (2), from co-moments and their degrees of freedom."""
    if not freedom > 0:
        return np.nan
    return xy / (freedom if kind == 0 else math.sqrt(xx) * math.sqrt(yy) if kind == 1 else yy)


@jit
def _cross_sectional(
    op: int,
    out: Floats,
    x: Floats,
    latest: Floats,
    last_time: Ints,
    owner: Ints,
    time: Ints,
    eligible: Mask,
    groups: Ints,
    max_silence: int,
) -> None:
    """The state, `latest`, is each instrument's last value: missing if that bar was not eligible."""
    instruments, grouped = len(latest), op >= Op.MEAN_OF_GROUP
    if grouped:
        op -= Op.MEAN_OF_GROUP - Op.MEAN_OF_ALL
    # Group g's values of one time lie in `values`, from `first[g]` to `end[g]`; k's is at `place[k]`.
    count = 1
    for k in range(instruments):
        count = max(count, groups[k] * grouped + 1)
    first, end = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    for k in range(instruments):
        first[groups[k] * grouped + 1] += 1
    for g in range(count):
        first[g + 1] += first[g]
    values, spare, moment = np.empty(instruments), np.empty(instruments), np.empty(count)
    place, bucket = np.zeros(instruments, np.int64), np.zeros(instruments, np.int64)
    edges = np.zeros(instruments + 2, np.int64)

    start = 0
    while start < len(out):
        now, stop = time[start], start
        while stop < len(out) and time[stop] == now:
            latest[owner[stop]] = x[stop] if eligible[stop] else np.nan
            last_time[owner[stop]] = now
            stop += 1
        for g in range(count):
            end[g] = first[g]
        for k in range(instruments):
            if math.isfinite(latest[k]) and now - last_time[k] <= max_silence:
                place[k] = end[groups[k] * grouped]
                values[place[k]] = latest[k]
                end[groups[k] * grouped] += 1
        all_at_once = stop - start > BUCKETS_FROM * count
        for g in range(count):
            if op == Op.MEAN_OF_ALL:
                moment[g] = statistics.mean(values, first[g], end[g])
            elif op == Op.STD_OF_ALL:
                moment[g] = statistics.standard_deviation(values, first[g], end[g])
            elif all_at_once:
                statistics.rank_all(values, first[g], end[g], spare, bucket, edges)
        for row in range(start, stop):
            g = groups[owner[row]] * grouped
            if op <= Op.STD_OF_ALL:
                out[row] = moment[g]
            elif math.isfinite(latest[owner[row]]):
                if all_at_once:
                    rank = values[place[owner[row]]]
                else:
                    rank = statistics.counted_rank(values, first[g], end[g], x[row])
                size = end[g] - first[g]
                out[row] = rank / size if op == Op.RANK else statistics.normal_quantile((rank - 0.5) / size)
            else:
                out[row] = np.nan
        start = stop
