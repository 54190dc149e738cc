"""The ladder of intervals: which one each seed takes, and when it decides.

A policy that decides on every bar cannot see, through one bar's noise, a gain that takes hundreds of bars
to repay its cost. So seeds decide at several intervals, and validation shows which of them earn.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

import numpy as np

from agent.config import Config
from agent.dataset.bars import Ints
from agent.dataset.steps import Step
from agent.forecast.ensemble import Schedule
from agent.io.threads import cached_with_owner
from agent.isv.slots import INTERVAL
from agent.study.study_data import StudyData

# Steps along the ladder from the first interval, in the order taken: its neighbours,
# then one for a signal too faint for those to see.
_NEAREST = (0, 1, -1, 3, 2)
_SAMPLE = 4096  # bars of an instrument: enough for its typical cost
_SPANS = 2000  # of the clock: enough to count the bars in one
_CLOSE_ENOUGH = 1.1  # of the decisions wanted


def cost_in_volatilities(data: StudyData, training: Sequence[range], rate: float) -> float:
    """What an order costs over one bar's deviation, on the median instrument's training bars."""
    ratios = []
    for rows in filter(None, training):
        step = Step(*data.market.steps[rows.start : rows.stop : len(rows) // _SAMPLE + 1].T)
        ratios.append((rate + step.cost.mean()) / np.median(step.vol))
    return float(np.median(ratios)) if ratios else 0.0


def intervals_for(cost: float, bars: int, config: Config) -> list[int]:
    """The intervals for a cost in volatilities and a training window of so many bars, as seeds take them.

    The critic looks a fixed number of steps ahead, so the cost that it can see repaid grows in line with the
    interval. The first is the shortest that can; a longer one would miss more of a quick signal.
    """
    isv = config.isv
    if isv["interval"]:
        return [int(isv["interval"])]
    longest = min(bars / max(isv["ladder_steps"], 2 * config.model.horizon), INTERVAL.high)
    ladder = [1]
    while ladder[-1] * isv["ladder_ratio"] <= longest:
        ladder.append(ladder[-1] * int(isv["ladder_ratio"]))
    first = min(sum(cost > isv["ladder_cost"] * (interval - 0.5) for interval in ladder), len(ladder) - 1)
    order = [first + step for step in (*_NEAREST, *range(len(_NEAREST) - 1, len(ladder)))]
    return [ladder[place] for place in order if 0 <= place < len(ladder)][: int(isv["ladder_rungs"])]


def seed_intervals(data: StudyData, training: Sequence[range], config: Config) -> list[int]:
    """Each seed's interval. Seeds take the intervals in turn, so adding a seed changes no other's."""
    cost = cost_in_volatilities(data, training, data.dataset.costs.rate)
    ladder = intervals_for(cost, max(map(len, training)), config)
    return [ladder[seed % len(ladder)] for seed in range(config.train.seeds)]


def schedules(data: StudyData, training: Sequence[range], intervals: Sequence[int]) -> list[Schedule]:
    """When each seed decides. Seeds with one interval are spread evenly over its span."""
    rows, sharing, placed = max(training, key=len), Counter(intervals), Counter[int]()
    found = []
    for interval in intervals:
        span, bar_ns = _span_bars(data, rows, interval), data.dataset.bar_ns
        found.append(Schedule(span * bar_ns, span * placed[interval] // sharing[interval] * bar_ns))
        placed[interval] += 1
    return found


@cached_with_owner
def _span_bars(data: StudyData, rows: range, interval: int) -> int:
    return span_bars(data.market.time[rows.start : rows.stop], data.dataset.bar_ns, interval)


def span_bars(time: Ints, bar_ns: int, interval: int) -> int:
    """The span of the clock, in bar sizes, that holds about `interval` bars; 0 for every bar.

    Where the market is shut for part of a span, that is longer than `interval`.
    """
    if interval == 1:
        return 0
    time = time[-_SPANS * interval :]

    def few_enough(span: int) -> bool:
        return bool(
            np.count_nonzero(np.diff(time // (span * bar_ns))) <= _CLOSE_ENOUGH * len(time) / interval
        )

    if few_enough(interval):
        return interval
    sparseness = (int(time[-1]) - int(time[0])) // (bar_ns * len(time)) + 1
    return interval + bisect_left(range(interval, 2 * sparseness * interval), True, key=few_enough)
