"""The engine's statistics of one window or one cross-section.

A window is the first n rows of column k of `state`, in any order, and may have missing values.
A cross-section is `values[first:end]`, and has none.
"""

import math

import numpy as np

from agent.dataset.bars import Floats, Ints
from agent.jit import in_place


@in_place(forceinline=True)
def window_sum(state: Floats, k: int, n: int) -> tuple[float, int]:
    """The sum of the values, and their count."""
    total, count = 0.0, 0
    for place in range(n):
        if math.isfinite(state[place, k]):
            total, count = total + state[place, k], count + 1
    return total, count


@in_place(forceinline=True)
def window_extreme(state: Floats, k: int, n: int, sign: float) -> float:
    """The highest value if `sign` is 1, and the lowest if it is -1."""
    best = -np.inf
    for place in range(n):
        value = sign * state[place, k]
        best = value if (value > best) & (value < np.inf) else best
    return sign * best if best > -np.inf else np.nan


@in_place(forceinline=True)
def window_rank(state: Floats, k: int, n: int, value: float) -> float:
    """The mean rank of one of the values, over their count."""
    below, tied, count = 0, 0, 0
    for place in range(n):
        if math.isfinite(state[place, k]):
            below, tied, count = (
                below + (state[place, k] < value),
                tied + (state[place, k] == value),
                count + 1,
            )
    return (below + (tied + 1) / 2) / count if math.isfinite(value) else np.nan


@in_place(forceinline=True)
def window_comoments(state: Floats, k: int, n: int) -> tuple[float, float, float, float]:
    """Of x and of y, the n rows after it: the centred sums of xx, yy and xy, and their degrees of freedom.

    Values are taken from one of the pairs, so that prices do not cancel and a constant gives exactly 0.
    """
    count = x0 = y0 = sx = sy = xx = yy = xy = 0.0
    for place in range(n):
        x, y = state[place, k], state[n + place, k]
        if math.isfinite(x) and math.isfinite(y):
            if count == 0:
                x0, y0 = x, y
            x, y = x - x0, y - y0
            count, sx, sy, xx, yy, xy = count + 1, sx + x, sy + y, xx + x * x, yy + y * y, xy + x * y
    return xx - sx * sx / count, yy - sy * sy / count, xy - sx * sy / count, count - 1


@in_place(forceinline=True)
def mean(values: Floats, first: int, end: int) -> float:
    total = 0.0
    for place in range(first, end):
        total += values[place]
    return total / (end - first)


@in_place(forceinline=True)
def standard_deviation(values: Floats, first: int, end: int) -> float:
    """Of a sample. Values are taken from the first, so that equal ones give exactly 0."""
    total = squares = 0.0
    for place in range(first, end):
        offset = values[place] - values[first]
        total, squares = total + offset, squares + offset * offset
    count = end - first
    return math.sqrt((squares - total * total / count) / (count - 1)) if count > 1 else np.nan


@in_place(forceinline=True)
def counted_rank(values: Floats, first: int, end: int, value: float) -> float:
    """The rank, from 1, of one of the values. Ties share their mean."""
    below = not_above = 0
    for place in range(np.uint64(first), np.uint64(end)):  # unsigned, so that the loop is vectorised
        below += values[place] < value
        not_above += values[place] <= value
    return (below + 1 + not_above) / 2


@in_place
def rank_all(values: Floats, first: int, end: int, spare: Floats, bucket: Ints, edges: Ints) -> None:
    """Replaces each value with its `counted_rank`. The last three are room to work in.

    Some of the values cut the rest into buckets, and each is then counted only within its own.
    """
    step = int(math.sqrt(end - first)) + 1
    cuts = (end - first) // step
    for cut in range(cuts):
        spare[cut] = values[first + cut * step]
    for number in range(cuts + 2):
        edges[number] = 0
    for place in range(first, end):
        bucket[place] = int(counted_rank(spare, 0, cuts, values[place]))
        edges[bucket[place]] += 1
    for number in range(cuts + 1):  # each bucket's end, which becomes its start as it is filled
        edges[number + 1] += edges[number]
    for place in range(first, end):
        edges[bucket[place]] -= 1
        spare[edges[bucket[place]]] = values[place]
    for place in range(first, end):
        start, stop = edges[bucket[place]], edges[bucket[place] + 1]
        values[place] = start + counted_rank(spare, start, stop, values[place])


@in_place
def normal_quantile(p: float) -> float:
    """Acklam's rational approximation, good to a relative 1.2e-9. numba cannot cache a call to scipy's."""
    tail = min(p, 1 - p)
    if tail < 0.02425:
        q = math.sqrt(-2 * math.log(tail))
        top = ((-7.784894002430293e-3 * q - 0.3223964580411365) * q - 2.400758277161838) * q
        top = ((top - 2.549732539343734) * q + 4.374664141464968) * q + 2.938163982698783
        bottom = ((7.784695709041462e-3 * q + 0.3224671290700398) * q + 2.445134137142996) * q
        return math.copysign(top / ((bottom + 3.754408661907416) * q + 1), p - 0.5)
    r = (p - 0.5) * (p - 0.5)
    top = ((-39.69683028665376 * r + 220.9460984245205) * r - 275.9285104469687) * r
    top = ((top + 138.3577518672690) * r - 30.66479806614716) * r + 2.506628277459239
    bottom = ((-54.47609879822406 * r + 161.5858368580409) * r - 155.6989798598866) * r
    return (p - 0.5) * top / (((bottom + 66.80131188771972) * r - 13.28068155288572) * r + 1)
