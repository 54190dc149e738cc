"""The ladder of intervals: which rung each seed takes, when it decides, and its share of the capital.

A policy that decides on every bar cannot see, through one bar's noise, a gain that takes hundreds of bars
to repay its cost. So seeds decide at several intervals, and validation shows which of them earn.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

import numpy as np

from agent.account.desk import Desk
from agent.account.team import Clock
from agent.config import Config
from agent.data.bars import Floats, Ints
from agent.data.steps import Step
from agent.isv.slots import INTERVAL

_SAMPLE = 4096  # bars of an instrument: enough for its typical cost
_SPANS = 2000  # of the clock: enough to count the bars in one
_CLOSE_ENOUGH = 1.1  # of the decisions wanted


def cost_in_volatilities(desk: Desk, training: Sequence[range], rate: float) -> float:
    """What an order costs over one bar's deviation, on the median instrument's training bars."""
    ratios = []
    for rows in filter(None, training):
        step = Step(*desk.training_market.steps[rows.start : rows.stop : len(rows) // _SAMPLE + 1].T)
        ratios.append((rate + step.cost.mean()) / np.median(step.vol))
    return float(np.median(ratios)) if ratios else 0.0


def rungs(cost: float, bars: int, config: Config) -> list[int]:
    """The intervals for a cost in volatilities and a training window of so many bars, from the shortest."""
    isv = config.isv
    if isv["interval"]:
        return [int(isv["interval"])]
    longest = min(bars / max(isv["ladder_steps"], 2 * config.model.horizon), INTERVAL.high)
    ladder = [1]
    while ladder[-1] * isv["ladder_ratio"] <= longest:
        ladder.append(ladder[-1] * int(isv["ladder_ratio"]))
    affordable = [interval for interval in ladder if cost / interval**0.5 <= isv["ladder_cost"]]
    return affordable[: int(isv["ladder_rungs"])] or ladder[-1:]


def seed_intervals(desk: Desk, training: Sequence[range], config: Config) -> list[int]:
    """Each seed's interval. Seeds take the rungs in turn, so adding a seed changes no other's."""
    cost = cost_in_volatilities(desk, training, desk.costs.rate)
    ladder = rungs(cost, max(map(len, training)), config)
    return [ladder[seed % len(ladder)] for seed in range(config.train.seeds)]


def clocks(desk: Desk, training: Sequence[range], intervals: Sequence[int]) -> list[Clock]:
    """When each seed decides. Seeds on one rung are spread evenly over its span."""
    rows, on_rung, placed = max(training, key=len), Counter(intervals), Counter[int]()
    found = []
    for interval in intervals:
        key = "span", rows, interval
        if key not in desk.memo:
            desk.memo[key] = span_bars(desk.market.time[rows.start : rows.stop], desk.bar_ns, interval)
        span = desk.memo[key]
        found.append(Clock(span * desk.bar_ns, span * placed[interval] // on_rung[interval] * desk.bar_ns))
        placed[interval] += 1
    return found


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


def rung_scores(intervals: Sequence[int], t: Floats) -> dict[int, float]:
    """Each rung's t on its validation window: the mean of its seeds'."""
    return {k: float(t[np.equal(intervals, k)].mean()) for k in sorted(set(intervals))}


def rung_weights(scores: dict[int, float], softness: float) -> dict[int, float]:
    """In proportion to `exp(max(t, 0) ** 2 / softness)`."""
    logs = np.fmax(list(scores.values()), 0) ** 2 / softness
    weights = np.exp(logs - logs.max(initial=0))
    return dict(zip(scores, (weights / weights.sum()).tolist(), strict=True))


def seed_shares(intervals: Sequence[int], weights: dict[int, float]) -> list[float]:
    """Seeds on one rung share its weight equally."""
    shares = np.array([weights.get(k, 0.0) / intervals.count(k) for k in intervals])
    return (shares / shares.sum() if shares.sum() else np.ones(len(shares)) / len(shares)).tolist()
