"""The bars on which several results were all judged, and each one's equity there."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, Floats, Ints
from agent.dataset.phrases import duration
from agent.dataset.universe import bar_numbers
from agent.errors import RunError
from agent.evaluation.findings import MIN_JUDGED
from agent.io.formats import period, plural
from agent.io.tables import cash_returns, simple_returns
from agent.io.threads import in_threads
from agent.study.result import Result
from agent.study.source import OTHER_SIZE


@dataclass(frozen=True, eq=False)
class SharedBars:
    """By name. equity: at each timestamp, from 1. excess: the returns between them, less those of cash."""

    time: Ints
    utc: bool
    equity: dict[str, Floats]
    excess: dict[str, Floats]


def shared_bars(results: Mapping[str, Result]) -> SharedBars:
    """Where one has bars that another lacks, its returns are compounded over them."""
    for name, result in results.items():
        if not result.summary["test"]["bars"]:
            raise RunError(
                f"{name} was judged on no bars, as it had seen them all. Backtest it on later ones."
            )
    in_threads(lambda result: result.equity, results.values())
    judged = {name: one.equity.iloc[one.summary["test"]["bars_left_out"] :] for name, one in results.items()}
    times = {name: frame["timestamp"].array.asi8 for name, frame in judged.items()}
    utc = _one_zone({name: frame["timestamp"].dt.tz is not None for name, frame in judged.items()})
    # A universe's positions take long to read, so only one result of each calendar is asked for its bars.
    kinds = {
        (hash(times[name].tobytes()), *one.summary.get("instruments", ())): name
        for name, one in list(results.items())[::-1]
    }
    _check_sizes({name: _bar_seconds(results[name]) for name in kinds.values()})
    time = reduce(lambda one, other: np.intersect1d(one, other, assume_unique=True), times.values())
    for name in kinds.values():
        time = _whole_bars(time, results[name], times[name])
    if len(time) < MIN_JUDGED:
        tests = {name: result.summary["test"] for name, result in results.items()}
        spans = (
            f"{name} on {period(t['first_timestamp'], t['last_timestamp'])}" for name, t in tests.items()
        )
        raise RunError(
            f"These share {plural(len(time), 'judged bar') if len(time) else 'no judged bars'}, and "
            f"comparing needs {MIN_JUDGED} with the same timestamps. They were judged: {'; '.join(spans)}. "
            "Backtest each on the same later bars, and compare the backtests."
        )
    equity, excess = {}, {}
    for name, frame in judged.items():
        rows = np.searchsorted(times[name], time)
        own = frame["equity"].to_numpy(float)[rows]
        cash = np.append(0.0, np.cumsum(cash_returns(frame, results[name].summary)))
        equity[name] = own / (own[0] or 1.0)
        excess[name] = simple_returns(own) - np.diff(cash[rows])
    return SharedBars(time, utc, equity, excess)


def _whole_bars(time: Ints, result: Result, calendar: Ints) -> Ints:
    """The last of these timestamps in each bar. Closes that are hours apart have returns that overlap."""
    if len(result.summary.get("instruments", ())) < 2 or not len(time):
        return time
    by_symbol = result.positions.groupby("symbol", observed=True)["timestamp"]
    timestamps = [own[own >= calendar[0]] for own in (column.array.asi8 for _, column in by_symbol)]
    bars = bar_numbers(calendar, timestamps, round(_bar_seconds(result) * NS_PER_SECOND))
    last = np.diff(bars[np.searchsorted(calendar, time)], append=-1) != 0
    return time[last | (time == time[0])]


def _one_zone(utc: Mapping[str, bool]) -> bool:
    by_kind = {zoned: name for name, zoned in utc.items()}
    if len(by_kind) > 1:
        raise RunError(
            f"The timestamps of {by_kind[True]} have a time zone and those of {by_kind[False]} have none, so "
            f"their bars cannot be paired. Run {by_kind[False]} again with --data.timezone."
        )
    return True in by_kind


def _check_sizes(sizes: Mapping[str, float]) -> None:
    finest, coarsest = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    if sizes[coarsest] >= OTHER_SIZE * sizes[finest]:
        raise RunError(
            f"The bars of {finest} are {duration(sizes[finest])} apart and those of {coarsest} "
            f"{duration(sizes[coarsest])}, so one timestamp means a different close in each. "
            "Compare runs on bars of one size."
        )


def _bar_seconds(result: Result) -> float:
    """A universe's calendar is finer than its bars, where its instruments close at different hours."""
    if len(result.summary.get("instruments", ())) > 1:
        gaps = result.positions.groupby("symbol", observed=True)["timestamp"].diff()
    else:
        gaps = result.equity["timestamp"].diff()
    return gaps.quantile(0.25, interpolation="lower").value / NS_PER_SECOND
