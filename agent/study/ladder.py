"""The ladder of intervals: which rung each seed takes, and when it decides.

A policy that decides on every bar cannot see, through one bar's noise, a gain that takes hundreds of bars
to repay its cost. So seeds decide at several intervals, and validation shows which of them earn.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from agent.config import Config
from agent.dataset.bars import Ints
from agent.dataset.steps import Step
from agent.forecast.ensemble import Schedule
from agent.isv.slots import INTERVAL
from agent.study.probe import Probe
from agent.study.study_data import StudyData, cached_with_data

# Rungs from the first, in the order taken: its neighbours, then one for a signal too faint for those to see.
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


def rungs(cost: float, bars: int, config: Config) -> list[int]:
    """The intervals for a cost in volatilities and a training window of so many bars, as seeds take them.

    The critic looks a fixed number of steps ahead, so the cost that it can see repaid grows in line with the
    interval. The first rung is the shortest that can; a longer one would miss more of a quick signal.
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
    return [ladder[rung] for rung in order if 0 <= rung < len(ladder)][: int(isv["ladder_rungs"])]


def suited(ladder: Sequence[int], t: Mapping[int, float], config: Config) -> list[int]:
    """The rungs that suit the signal, if a plain rule finds one. t: that rule's, also on the rung below.

    A quick signal is gone before a long step ends, and seeds that share a better rung average out their
    errors. No rung is dropped for being short: the rule may only be blind to what is there.
    """
    isv, (first, second, *_) = config.isv, ladder
    # Below the ladder the critic can hardly see its cost repaid, so that rung must be clearly better.
    tried = list(t) if t[min(ladder)] < isv["ladder_keep"] * t[min(t)] else ladder
    best = max((rung for rung in tried if rung <= first), key=t.__getitem__)
    if t[best] < isv["ladder_evidence"]:
        return list(ladder)
    kept = [rung for rung in tried if rung < best or t[rung] >= isv["ladder_keep"] * t[best]][: len(ladder)]
    if len(kept) < 2:
        return [best, min(rung for rung in tried if rung > best)]
    if first > 1 and kept[:2] == [first, second] and t[second] >= isv["ladder_tie"] * t[first]:
        return [max(first, second), min(first, second), *kept[2:]]  # a longer step repays its cost sooner
    return kept


def seed_intervals(data: StudyData, training: Sequence[range], probe: Probe, config: Config) -> list[int]:
    """Each seed's interval. Seeds take the rungs in turn, so adding a seed changes no other's."""
    cost = cost_in_volatilities(data, training, data.dataset.costs.rate)
    ladder = rungs(cost, max(map(len, training)), config)
    if len(ladder) > 1:
        below = max(min(ladder) // int(config.isv["ladder_ratio"]), 1)
        ladder = suited(ladder, probe.t(data, tuple(dict.fromkeys([*ladder, below]))), config)
    return [ladder[seed % len(ladder)] for seed in range(config.train.seeds)]


def schedules(data: StudyData, training: Sequence[range], intervals: Sequence[int]) -> list[Schedule]:
    """When each seed decides. Seeds on one rung are spread evenly over its span."""
    rows, on_rung, placed = max(training, key=len), Counter(intervals), Counter[int]()
    found = []
    for interval in intervals:
        span, bar_ns = _span_bars(data, rows, interval), data.dataset.bar_ns
        found.append(Schedule(span * bar_ns, span * placed[interval] // on_rung[interval] * bar_ns))
        placed[interval] += 1
    return found


@cached_with_data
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
