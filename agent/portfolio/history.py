"""What the optimiser remembers, and how it takes in each time's bars."""

import math
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_YEAR, Floats, Ints, Mask
from agent.jit import jit
from agent.portfolio.risk_model import (
    FACTORS,
    LEAST_SPECIFIC,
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


class History(NamedTuple):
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
    """The first five are a `RiskState`. latest: [7, instruments]. averages: see `sizing`. duals: the factors'.

    By instrument: full, the exposure of a full position; last_time, its latest timestamp. time: [1], the latest.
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


class Factors(NamedTuple):
    """The risk model as it stands. loadings, number ([1]): see `fit_loadings`. sums: room for 3 values a factor."""

    loadings: Floats
    number: Ints
    sums: Floats

    @classmethod
    def of(cls, state: OptimiserState) -> "Factors":
        loadings = np.zeros((len(state.full), 1 + FACTORS))
        return cls(
            loadings, np.array([fit_loadings(RiskState(*state[:5]), loadings)]), np.zeros((3, 1 + FACTORS))
        )


@jit(_nrt=False)
def learn_all(history: History, state: OptimiserState, factors: Factors) -> None:
    """Go through bars on which nothing is traded."""
    for t in range(len(history.time)):
        learn(history, t, state, factors)


@jit(_nrt=False)
def learn(history: History, t: int, state: OptimiserState, factors: Factors) -> float:
    """Take in the bars of time t. Returns what the portfolio earned on them from its exposure to the factors.

    Closes that are hours apart make one bar, which ends when some instrument has its next.
    """
    latest, totals, risk = state.latest, state.totals, RiskState(*state[:5])
    repeats, gap = False, history.time[t] - state.time[0]
    for k in range(len(state.full)):
        repeats |= history.has_bar[t, k] and latest[BAR, k] == totals[NUMBER]
    if totals[NUMBER] > 0 and gap <= history.max_silence:  # a hole in the calendar would pass for few bars
        kept = 1 / (1 + gap / NS_PER_YEAR)
        totals[_BARS], totals[_YEARS] = (
            kept * totals[_BARS] + repeats,
            kept * totals[_YEARS] + gap / NS_PER_YEAR,
        )
    if repeats:
        _end_bar(history, state, factors)
    state.time[0] = history.time[t]

    earned = _factor_return(history, t, state, factors) if totals[VARIANCE] > 0 else 0.0
    for k in range(len(state.full)):
        if history.has_bar[t, k]:
            row = history.rows[t, k]
            if latest[VOLATILITY, k] > 0:
                observe(risk, k, history.returns[row] / latest[VOLATILITY, k])
            totals[_OUTCOME] += latest[WEIGHT, k] * history.returns[row]
            latest[VOLATILITY, k], latest[BAR, k] = history.volatility[row], totals[NUMBER]
            latest[COST, k], latest[HOLDING_COST, k] = history.cost[row], history.holding_cost[row]
            state.last_time[k] = history.time[t]
    if history.tracks and not math.isnan(history.benchmark[t]):
        totals[_BENCHMARK_MOVE] += history.benchmark[t]
        totals[_BENCHMARK_SEEN] = 1.0
    return earned


@jit(_nrt=False)
def _end_bar(history: History, state: OptimiserState, factors: Factors) -> None:
    """A bar without the benchmark teaches nothing: the risk model then stays as it is."""
    totals, risk, yearly = state.totals, RiskState(*state[:5]), bars_per_year(history, state.totals)
    move, volatility = totals[_BENCHMARK_MOVE], benchmark_volatility(totals)
    if totals[_BENCHMARK_SEEN] > 0:  # as the instruments' volatility: about 35 days, within 64 to 1,024 bars
        kept = 1 - 2 / min(max(35 / 365 * yearly, 64.0), 1024.0)
        totals[_BENCHMARK_SQUARES] = kept * totals[_BENCHMARK_SQUARES] + move**2
        totals[_BENCHMARK_BARS] = kept * totals[_BENCHMARK_BARS] + 1
    if history.tracks and not totals[_BENCHMARK_SEEN] * volatility > 0:
        skip_bar(risk)
    else:
        note_outcome(state.averages, totals[VARIANCE], totals[_OUTCOME] - move, yearly)
        if end_bar(risk, move / volatility if history.tracks else 0.0):
            factors.number[0] = fit_loadings(risk, factors.loadings)
    totals[_BENCHMARK_MOVE] = totals[_BENCHMARK_SEEN] = totals[_OUTCOME] = 0.0
    totals[NUMBER] += 1


@jit(_nrt=False)
def _factor_return(history: History, t: int, state: OptimiserState, factors: Factors) -> float:
    """Each factor's return is regressed from the instruments', weighted by their specific variance."""
    sums, loadings, number = factors.sums, factors.loadings, factors.number[0]
    for factor in range(number):
        sums[0, factor], sums[1, factor], sums[2, factor] = 0.0, 0.0, 1.0
    benchmark = 0.0 if math.isnan(history.benchmark[t]) else history.benchmark[t]
    index = benchmark / benchmark_volatility(state.totals) if benchmark_volatility(state.totals) > 0 else 0.0
    for k in range(len(state.full)):
        volatility = state.latest[VOLATILITY, k]
        if history.has_bar[t, k] and volatility > 0:
            move = history.returns[history.rows[t, k]] / volatility - loadings[k, 0] * index
            precision = 1 / specific_share(factors, k)
            for factor in range(number):
                sums[0, factor] += state.latest[WEIGHT, k] * volatility * loadings[k, factor]
                sums[1, factor] += precision * loadings[k, factor] * move
                sums[2, factor] += precision * loadings[k, factor] ** 2
    earned = sums[0, 0] * index - benchmark
    for factor in range(1, number):
        earned += sums[0, factor] * sums[1, factor] / sums[2, factor]
    return earned


@jit(_nrt=False)
def specific_share(factors: Factors, k: int) -> float:
    """The share of an instrument's variance that is its own."""
    share = 1.0
    for factor in range(factors.number[0]):
        share -= factors.loadings[k, factor] ** 2
    return max(share, LEAST_SPECIFIC)


@jit(_nrt=False)
def bars_per_year(history: History, totals: Floats) -> float:
    return (totals[_BARS] + 1) / (totals[_YEARS] + history.bar_ns / NS_PER_YEAR)


@jit(_nrt=False)
def benchmark_volatility(totals: Floats) -> float:
    """A bar's; 0 until there have been some to measure."""
    return (
        math.sqrt(totals[_BENCHMARK_SQUARES] / totals[_BENCHMARK_BARS])
        if totals[_BENCHMARK_BARS] > 8
        else 0.0
    )
