"""What the optimiser remembers, and how it takes in each time's bars."""

import math
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_YEAR, Floats, Ints, Mask
from agent.jit import in_place
from agent.portfolio.risk_model import (
    FACTORS,
    RiskState,
    end_bar,
    fit_loadings,
    observe,
    skip_bar,
)
from agent.portfolio.sizing import no_averages, note_outcome

# The rows of `OptimiserState.latest`. BAR is the number of the instrument's latest bar, and WEIGHT its weight
# as last ordered. The duals are those of its group.
VOLATILITY, COST, HOLDING_COST, BAR, WEIGHT, GROUP_DUAL, NEUTRAL_DUAL = range(7)
# The places in `OptimiserState.totals`. NUMBER is the current bar's, from 1, and DECIDED that of the latest
# with a decision. VARIANCE is the portfolio's, and _OUTCOME its return in this bar so far.
NUMBER, DECIDED, VARIANCE, NET_DUAL, GROSS_DUAL, _OUTCOME = range(6)
# Weighted sums over about a year; then the benchmark's return in this bar, and the sums for its volatility.
_BARS, _YEARS, _BENCHMARK_MOVE, _BENCHMARK_SEEN, _BENCHMARK_SQUARES, _BENCHMARK_BARS = range(6, 12)


class WindowBars(NamedTuple):
    """What the optimiser reads of a window. `time`, `rows` and `has_bar` are the `Window`'s.

    By row, known at that bar's close: returns, since the instrument's previous bar; volatility, a bar, or 0
    if it is not yet known; cost, of an order; holding_cost, a year, that a long and a short both pay.
    benchmark: by time, its return since the time before, or NaN. tracks: there is a benchmark.
    """

    time: Ints
    rows: Ints
    has_bar: Mask
    returns: Floats
    volatility: Floats
    cost: Floats
    holding_cost: Floats
    benchmark: Floats
    tracks: bool
    bar_ns: int
    max_silence: int


class OptimiserState(NamedTuple):
    """The first five are a `RiskState`. latest: [7, instruments]. averages: see `sizing`.

    By instrument: full, the exposure of a full position; last_time, its latest timestamp.
    duals: the factors'. time: [1], the latest.
    """

    sketch: Floats
    moments: Floats
    recent: Floats
    benchmark: Floats
    bars: Floats
    latest: Floats
    full: Floats
    last_time: Ints
    totals: Floats
    averages: Floats
    duals: Floats
    time: Ints

    @classmethod
    def start(cls, instruments: int, earlier: "OptimiserState | None" = None) -> "OptimiserState":
        """A copy of `earlier` to work on. Instruments that have joined since come last."""
        state = cls(
            *RiskState.start(instruments),
            latest=np.zeros((7, instruments)),
            full=np.zeros(instruments),
            last_time=np.zeros(instruments, np.int64),
            totals=np.zeros(12),
            averages=no_averages(),
            duals=np.zeros(1 + FACTORS),
            time=np.zeros(1, np.int64),
        )
        for new, old in zip(state, earlier or (), strict=False):
            new[..., : old.shape[-1]] = old
        return state


class Memory(NamedTuple):
    """The parts of an `OptimiserState` that `learn` writes, and the risk model as it stands.

    loadings, specific, factors ([1], and 0 until the first `learn`): see `fit_loadings`.
    sums: room for three values a factor.
    """

    risk: RiskState
    latest: Floats
    last_time: Ints
    totals: Floats
    averages: Floats
    time: Ints
    loadings: Floats
    specific: Floats
    factors: Ints
    sums: Floats

    @classmethod
    def of(cls, state: OptimiserState) -> "Memory":
        own = state.latest, state.last_time, state.totals, state.averages, state.time
        model = np.zeros((len(state.full), 1 + FACTORS)), np.zeros(len(state.full)), np.zeros(1, np.int64)
        return cls(RiskState(*state[:5]), *own, *model, np.zeros((3, 1 + FACTORS)))


@in_place
def learn_all(history: WindowBars, memory: Memory) -> None:
    for t in range(len(history.time)):
        learn(history, t, memory)


@in_place(shared=True)
def learn(history: WindowBars, t: int, memory: Memory) -> float:
    """Take in the bars of time t. Returns what the portfolio earned from the factors since the time before.

    Closes that are hours apart make one bar, which ends when some instrument has its next.
    """
    times, rows, has_bar, returns, volatility, cost, holding_cost, benchmark, tracks, bar_ns, max_silence = (
        history
    )
    risk, latest, last_time, totals, averages, time, loadings, specific, factors, sums = memory
    repeats, gap = False, times[t] - time[0]
    for k in range(len(last_time)):
        repeats |= has_bar[t, k] and latest[BAR, k] == totals[NUMBER]
    if totals[NUMBER] > 0 and gap <= max_silence:  # a hole in the calendar would pass for few bars
        kept = 1 / (1 + gap / NS_PER_YEAR)
        totals[_BARS], totals[_YEARS] = (
            kept * totals[_BARS] + repeats,
            kept * totals[_YEARS] + gap / NS_PER_YEAR,
        )
    refitted = repeats and _end_bar(risk, totals, averages, tracks, bars_per_year(totals, bar_ns))
    if refitted or not factors[0]:
        factors[0] = fit_loadings(risk, loadings, specific)
    time[0], move = times[t], 0.0 if math.isnan(benchmark[t]) else benchmark[t]
    totals[_BENCHMARK_MOVE] += move
    totals[_BENCHMARK_SEEN] += not math.isnan(benchmark[t])
    index = move / benchmark_volatility(totals) if benchmark_volatility(totals) > 0 else 0.0

    # Each factor's return is regressed from the instruments', weighted by their specific variance.
    for factor in range(factors[0]):
        sums[0, factor], sums[1, factor], sums[2, factor] = 0.0, 0.0, 1.0
    for k in range(len(last_time)):
        if not has_bar[t, k]:
            continue
        row, before, weight = rows[t, k], latest[VOLATILITY, k], latest[WEIGHT, k]
        if before > 0:
            observe(risk, k, returns[row] / before)
            residual = returns[row] / before - loadings[k, 0] * index
            precision = 1 / specific[k]
            for factor in range(factors[0]):
                sums[0, factor] += weight * before * loadings[k, factor]
                sums[1, factor] += precision * loadings[k, factor] * residual
                sums[2, factor] += precision * loadings[k, factor] ** 2
        totals[_OUTCOME] += weight * returns[row]
        latest[VOLATILITY, k], latest[BAR, k], last_time[k] = volatility[row], totals[NUMBER], times[t]
        latest[COST, k], latest[HOLDING_COST, k] = cost[row], holding_cost[row]
    earned = sums[0, 0] * index - move
    for factor in range(1, factors[0]):
        earned += sums[0, factor] * sums[1, factor] / sums[2, factor]
    return earned


@in_place
def _end_bar(risk: RiskState, totals: Floats, averages: Floats, tracks: bool, yearly: float) -> bool:
    """Returns whether the loadings have changed. A bar without the benchmark teaches nothing."""
    move, volatility, refitted = totals[_BENCHMARK_MOVE], benchmark_volatility(totals), False
    if totals[_BENCHMARK_SEEN] > 0:  # as the instruments' volatility: about 35 days, within 64 to 1,024 bars
        kept = 1 - 2 / min(max(35 / 365 * yearly, 64.0), 1024.0)
        totals[_BENCHMARK_SQUARES] = kept * totals[_BENCHMARK_SQUARES] + move**2
        totals[_BENCHMARK_BARS] = kept * totals[_BENCHMARK_BARS] + 1
    if tracks and not totals[_BENCHMARK_SEEN] * volatility > 0:
        skip_bar(risk)
    else:
        note_outcome(averages, totals[VARIANCE], totals[_OUTCOME] - move, yearly)
        refitted = end_bar(risk, move / volatility if tracks else 0.0)
    totals[_BENCHMARK_MOVE] = totals[_BENCHMARK_SEEN] = totals[_OUTCOME] = 0.0
    totals[NUMBER] += 1
    return refitted


@in_place
def bars_per_year(totals: Floats, bar_ns: int) -> float:
    return (totals[_BARS] + 1) / (totals[_YEARS] + bar_ns / NS_PER_YEAR)


@in_place
def benchmark_volatility(totals: Floats) -> float:
    """A bar's; 0 until there have been some to measure."""
    return (
        math.sqrt(totals[_BENCHMARK_SQUARES] / totals[_BENCHMARK_BARS])
        if totals[_BENCHMARK_BARS] > 8
        else 0.0
    )
