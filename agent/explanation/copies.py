"""Copies of the user's bars in which some moves are mirrored, so that nothing foretells their signs.

A move keeps its size and its place, so volatility still clusters. Instruments are mirrored together, so they
keep their links. Each keeps its total return, by night and by day, and every column but its prices.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from agent.dataset.bars import Bars, Floats, Ints, Mask
from agent.dataset.benchmark import benchmark_returns
from agent.dataset.dataset import Dataset
from agent.dataset.fills import FillRule, same_but_for_close
from agent.dataset.steps import extremes
from agent.dataset.universe import Universe
from agent.study.study_data import StudyData


def bar_of_row(dataset: Dataset) -> Ints:
    """For each row, the number of its bar. Closes that are hours apart share their news, and so a bar."""
    return dataset.bar_numbers[dataset.time_index]


def random_signs(dataset: Dataset, seed: tuple[int, ...]) -> Floats:
    """For each row: -1 where the move into that bar is to be mirrored, else 1."""
    bars = bar_of_row(dataset)
    return np.random.default_rng(seed).choice([-1.0, 1.0], bars.max() + 1)[bars]


def benchmark_drift(dataset: Dataset, benchmark: str | None, signs: Floats) -> Floats:
    """For each row, the log return that gives back the benchmark's part of a move that was mirrored.

    A benchmark that is a file is not mirrored, so only the moves against it may be.
    """
    if not benchmark or benchmark in dataset.symbols:
        return np.zeros(len(signs))
    returns = np.log1p(np.nan_to_num(benchmark_returns(dataset, benchmark, dataset.time, dataset.time[0])))
    level = np.cumsum(returns - returns.mean())[dataset.time_index]
    return (1 - signs) * np.where(dataset.age > 0, np.diff(level, prepend=0.0), 0.0)


def copy_of(data: StudyData, signs: Floats, drift: Floats | None = None) -> Universe:
    """The bars with these signs. drift: for each row, a log return to add to the move into that bar."""
    ends, drift = data.dataset.starts[1:-1], np.zeros(len(signs)) if drift is None else drift
    each = zip(data.universe.instruments, np.split(signs, ends), np.split(drift, ends), strict=True)
    return Universe(tuple(_rebuilt(bars, data.execution.fill_of(bars.symbol), *own) for bars, *own in each))


def moves(bars: Bars, rule: FillRule) -> tuple[Floats, Floats]:
    """The log returns into each bar's open and from there to its close, with dividends and splits undone.

    Both are 0 where a copy must leave the move alone: a bar that cannot be traded is known by its shape.
    """
    whole = bars.adjusted()
    total, body = np.diff(np.log(whole.close), prepend=np.log(whole.close[0])), np.log(bars.close / bars.open)
    copied = (bars.open == np.roll(bars.close, 1)) | (not bars.has_open)
    still = rule.no_trade(bars) | rule.no_open(bars) | (copied & (bars.open == bars.close))
    still[0] = True
    return np.where(still | copied, 0.0, total - body), np.where(still, 0.0, np.where(copied, total, body))


def _rebuilt(bars: Bars, rule: FillRule, signs: Floats, drift: Floats) -> Bars:
    gap, body = moves(bars, rule)
    # Where the close stands for all four prices, the whole move is the gap.
    more_gap = _mirroring(gap, signs) + drift * ((gap != 0) & (body == 0))
    more_body = _mirroring(body, signs) + drift * (body != 0)
    factor = np.exp(np.cumsum(more_gap + more_body))
    close = bars.close * factor
    opening = np.where(
        bars.open == bars.close, close, bars.open * np.append(1.0, factor[:-1]) * np.exp(more_gap)
    )

    high, low = extremes(bars)
    wicks = np.array([high / np.maximum(bars.open, bars.close), np.minimum(bars.open, bars.close) / low])
    upper, lower = np.where((signs < 0) & ((gap != 0) | (body != 0)), wicks[::-1], wicks)
    high, low = np.maximum(opening, close) * upper, np.minimum(opening, close) / lower
    own = np.maximum.accumulate(np.arange(len(bars)) * ~_repeats(bars, rule))
    prices: dict[str, Any] = {"open": opening[own], "high": high[own], "low": low[own], "close": close}
    for name in ("dividend", "price"):
        prices[name] = None if getattr(bars, name) is None else getattr(bars, name) * factor
    return replace(bars, **prices)


def _mirroring(move: Floats, signs: Floats) -> Floats:
    """What to add to these moves to mirror them about their mean. It adds up to 0, and leaves a 0 alone."""
    moving, change = move != 0, np.zeros(len(move))
    if moving.any():
        mirrored = (signs[moving] - 1) * (move[moving] - move[moving].mean())
        change[moving] = mirrored - mirrored.mean()
    return change


def _repeats(bars: Bars, rule: FillRule) -> Mask:
    """The filled-in bars, which have all four prices of the one before."""
    return np.append(False, same_but_for_close(bars) & (bars.close[1:] == bars.close[:-1]) & rule.repeats)
