"""The order rule for a calibrated forecast: at each time, learn from the new bars and optimise the weights."""

import math
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import NS_PER_YEAR, Floats, Ints, Mask
from agent.jit import jit
from agent.portfolio.limits import Book, Limits, Workspace, binding, place_within, set_up
from agent.portfolio.optimiser import BROKEN, GROSS, GROUP, NET, NEUTRAL, Problem, dot, solve
from agent.portfolio.risk_model import FACTORS, LEAST_SPECIFIC, RiskState, end_bar, fit_loadings, observe
from agent.portfolio.sizing import (
    FULL_AT,
    Calibration,
    aversion_for,
    cost_share,
    fading,
    no_averages,
    note_decision,
    note_outcome,
    risk_error,
)

FORECAST_CLIP = 4.0  # root mean squares
EXIT_AT = 2.0  # a position is cut once the forecast is against it by this many of its root mean square
NO_SYMBOL = -1


class Objective(NamedTuple):
    """What the optimiser aims at.

    target_volatility: a year; against a benchmark, the tracking error. With 0, a forecast of `FULL_AT` takes
    a gross exposure of `max_exposure`. min_order: in full positions. impact: `market.impact`.
    carry_long, carry_short: a year. decisions: a year; infinite for every bar.
    tracks: there is a benchmark. benchmark: the instrument that it is, or `NO_SYMBOL`.
    """

    calibration: Calibration
    limits: Limits
    target_volatility: float = 0.0
    max_exposure: float = 1.0
    max_risk_scale: float = 2.5
    neutral: bool = False
    min_order: float = 0.0
    impact: float = 0.0
    carry_long: float = 0.0
    carry_short: float = 0.0
    decisions: float = math.inf
    tracks: bool = False
    benchmark: int = NO_SYMBOL


class MarketHistory(NamedTuple):
    """What the optimiser reads of a window. `rows` and `has_bar` are the `Window`'s.

    By row, known at that bar's close: returns, since the instrument's previous bar; volatility, a bar, or 0
    if it is not yet known; cost, of an order; holding_cost, a year, that a long and a short both pay.
    benchmark: by time, its return since the time before. max_silence: a longer gap is a hole in the calendar.
    """

    time: Ints
    rows: Ints
    has_bar: Mask
    returns: Floats
    volatility: Floats
    cost: Floats
    holding_cost: Floats
    benchmark: Floats
    bar_ns: int
    max_silence: int


# The rows of `OptimiserState.latest`. _BAR is the number of the instrument's latest bar, counted from 1, and
# _WEIGHT its weight as last decided. The duals are those of its group.
_VOLATILITY, _COST, _HOLDING_COST, _BAR, _WEIGHT, _GROUP_DUAL, _NEUTRAL_DUAL = range(7)
# The places in `OptimiserState.totals`. _BARS and _YEARS are sums over about a year, and _SPAN is the sum of
# the weights in _BENCHMARK_SQUARES. _VARIANCE is the portfolio's, and _OUTCOME its return in this bar so far.
_BARS, _YEARS, _BENCHMARK_MOVE, _BENCHMARK_SQUARES, _SPAN, _VARIANCE, _OUTCOME, _NET_DUAL, _GROSS_DUAL = range(9)
# The columns of the record of each time. Variances are a bar's, of the weights as ordered. The aversion's
# unit is that of returns. The last two hold `LimitFlag`s.
VARIANCE, FACTOR_VARIANCE, FACTOR_RETURN, BOUND, PASSED = range(5)


class OptimiserState(NamedTuple):
    """The first five are a `RiskState`. latest: [7, instruments]. last_time: each one's latest timestamp.

    averages: see `sizing`. duals: the factors'. clock: the latest time, and that of the latest decision's bar.
    """

    sketch: Floats
    moments: Floats
    recent: Floats
    benchmark: Floats
    bars: Floats
    latest: Floats
    last_time: Ints
    totals: Floats
    averages: Floats
    duals: Floats
    clock: Ints

    @classmethod
    def start(cls, instruments: int, earlier: "OptimiserState | None" = None) -> "OptimiserState":
        """A copy of `earlier` to work on. Instruments that have joined since come last."""
        state = cls(
            *RiskState.start(instruments),
            latest=np.zeros((7, instruments)),
            last_time=np.zeros(instruments, np.int64),
            totals=np.zeros(9),
            averages=no_averages(),
            duals=np.zeros(1 + FACTORS),
            clock=np.zeros(2, np.int64),
        )
        for new, old in zip(state, earlier or (), strict=False):
            new[..., : old.shape[-1]] = old
        return state


class Scratch(NamedTuple):
    """What is worked out again from a state. correlations, factors: those of `fit_loadings`."""

    correlations: Floats
    factors: Ints
    work: Workspace
    spare: Workspace
    loadings: Floats
    benchmark: Floats
    duals: Floats
    free: Mask
    wanted: Floats
    least: Floats

    @classmethod
    def of(cls, state: OptimiserState, groups: Ints) -> "Scratch":
        count, width = len(groups), 1 + FACTORS
        correlations = np.zeros((count, width))
        factors = np.array([fit_loadings(RiskState(*state[:5]), correlations)])
        vectors = (*np.zeros((2, width)), np.zeros(count, bool), *np.zeros((2, count)))
        return cls(correlations, factors, Workspace.of(groups), Workspace.of(groups), np.zeros(count * width), *vectors)


@jit(_nrt=False)
def learn_all(objective: Objective, market: MarketHistory, state: OptimiserState, scratch: Scratch) -> None:
    """Go through bars on which nothing is traded."""
    for t in range(len(market.time)):
        learn(objective, market, t, state, scratch)


@jit(_nrt=False)
def learn(objective: Objective, market: MarketHistory, t: int, state: OptimiserState, scratch: Scratch) -> None:
    """Take in the bars of time t. Closes that are hours apart are one bar, until some instrument's next."""
    latest, totals, risk = state.latest, state.totals, RiskState(*state[:5])
    count, repeats = len(state.last_time), False
    for k in range(count):
        repeats |= market.has_bar[t, k] and latest[_BAR, k] == state.bars[0] + 1
    if repeats:
        _end_bar(objective, market, state, scratch)
    gap = market.time[t] - state.clock[0]
    if state.clock[0] != 0 and gap <= market.max_silence:
        kept = 1 / (1 + gap / NS_PER_YEAR)
        totals[_BARS], totals[_YEARS] = kept * totals[_BARS] + repeats, kept * totals[_YEARS] + gap / NS_PER_YEAR
    state.clock[0] = market.time[t]

    for k in range(count):
        if market.has_bar[t, k]:
            row = market.rows[t, k]
            if latest[_VOLATILITY, k] > 0:
                observe(risk, k, market.returns[row] / latest[_VOLATILITY, k])
            totals[_OUTCOME] += latest[_WEIGHT, k] * market.returns[row]
            latest[_VOLATILITY, k], latest[_BAR, k] = market.volatility[row], state.bars[0] + 1
            latest[_COST, k], latest[_HOLDING_COST, k] = market.cost[row], market.holding_cost[row]
            state.last_time[k] = market.time[t]
    if objective.tracks:
        totals[_BENCHMARK_MOVE] += market.benchmark[t]
        totals[_OUTCOME] -= market.benchmark[t]


@jit(_nrt=False)
def _end_bar(objective: Objective, market: MarketHistory, state: OptimiserState, scratch: Scratch) -> None:
    totals, risk, yearly = state.totals, RiskState(*state[:5]), _bars_per_year(market, state.totals)
    note_outcome(state.averages, totals[_VARIANCE], totals[_OUTCOME], yearly)
    move = totals[_BENCHMARK_MOVE]
    if move != 0:  # it follows the instruments' own volatility: about 35 days, within 64 to 1,024 bars
        kept = 1 - 2 / min(max(35 / 365 * yearly, 64.0), 1024.0)
        totals[_BENCHMARK_SQUARES], totals[_SPAN] = kept * totals[_BENCHMARK_SQUARES], kept * totals[_SPAN]
        observe(risk, -1, move / math.sqrt(totals[_BENCHMARK_SQUARES] / totals[_SPAN]) if totals[_SPAN] > 4 else 0.0)
        totals[_BENCHMARK_SQUARES], totals[_SPAN] = totals[_BENCHMARK_SQUARES] + move**2, totals[_SPAN] + 1
    totals[_BENCHMARK_MOVE] = totals[_OUTCOME] = 0.0
    if end_bar(risk):
        scratch.factors[0] = fit_loadings(risk, scratch.correlations)


@jit(_nrt=False)
def _bars_per_year(market: MarketHistory, totals: Floats) -> float:
    return (totals[_BARS] + 1) / (totals[_YEARS] + market.bar_ns / NS_PER_YEAR)


@jit(_nrt=False)
def rebalance(
    objective: Objective,
    market: MarketHistory,
    forecast: Floats,
    book: Book,
    state: OptimiserState,
    scratch: Scratch,
    record: Floats,
) -> None:
    """Set the book's targets for this forecast, which is by instrument, and fill in the time's record."""
    latest, members, decides = state.latest, scratch.work.members, False
    for k in range(len(forecast)):
        # One that closes at another hour is planned for now, and sends its order then.
        waits = latest[_BAR, k] >= state.bars[0] and (state.clock[0] - state.last_time[k]) % market.bar_ns != 0
        scratch.free[k], scratch.wanted[k] = book.open_[k] or waits, book.target[k]
        decides |= book.open_[k] and not (book.flat[k] and book.held[k] == 0 and book.target[k] == 0)
    problem = _with_risk(objective, set_up(objective.limits, book, scratch.free, scratch.work), state, scratch)
    yearly = _bars_per_year(market, state.totals)
    target = objective.target_volatility / math.sqrt(yearly)
    if decides:
        aversion = _optimise(objective, problem, forecast, book, state, scratch, yearly)
        record[BOUND] = binding(objective.limits, book, problem, members)
        passed = 0
        for row in range(NEUTRAL, len(problem.limits), 2):
            passed |= (problem.limits[row].status == BROKEN) << NEUTRAL
        for i in range(len(problem.assets)):
            asset, k = problem.assets[i], members[i]
            full = FULL_AT * objective.calibration.size * latest[_VOLATILITY, k] / (aversion * asset.variance)
            scratch.wanted[k], scratch.least[k] = asset.weight, objective.min_order * full
        record[PASSED] = passed | place_within(objective.limits, book, scratch.wanted, scratch.least, scratch.work)

    for k in range(len(forecast)):
        latest[_WEIGHT, k] = book.target[k]
    for i in range(len(problem.assets)):
        problem.assets[i].weight = book.target[members[i]]
    specific, common = _variances(objective, problem, state, scratch, True)
    state.totals[_VARIANCE], error = specific + common, risk_error(state.averages, target)
    record[VARIANCE], record[FACTOR_VARIANCE] = error * (specific + common), error * common


@jit(_nrt=False)
def _with_risk(objective: Objective, problem: Problem, state: OptimiserState, scratch: Scratch) -> Problem:
    """The problem with the risk model, shrunk toward its diagonal. The benchmark's factor is not shrunk."""
    assets, trust = problem.assets, math.sqrt(1 - objective.calibration.shrinkage)
    first, stop = 0 if objective.tracks else 1, scratch.factors[0] if trust > 0 else 1
    loadings = scratch.loadings[: (stop - first) * len(assets)].reshape((stop - first, len(assets)))
    largest = 1e-300
    for i in range(len(assets)):
        k = scratch.work.members[i]
        volatility, specific = state.latest[_VOLATILITY, k], 1.0
        for factor in range(first, stop):
            loading = scratch.correlations[k, factor] * (trust if factor else 1.0)
            loadings[factor - first, i], specific = volatility * loading, specific - loading**2
        # One whose volatility is unknown can only be closed, and any variance will do.
        assets[i].variance = max(specific, LEAST_SPECIFIC) * volatility**2 if volatility > 0 else 1.0
        assets[i].risk, largest = volatility, max(largest, volatility)
    for asset in assets:
        asset.risk /= largest
    benchmark, duals = scratch.benchmark[first:stop], state.duals[first:stop]
    return Problem(assets, problem.starts, loadings, benchmark, problem.limits, duals)


@jit(_nrt=False)
def _benchmark_volatility(objective: Objective, state: OptimiserState) -> float:
    if objective.benchmark != NO_SYMBOL:
        return state.latest[_VOLATILITY, objective.benchmark]
    return math.sqrt(state.totals[_BENCHMARK_SQUARES] / max(state.totals[_SPAN], 1.0))


@jit(_nrt=False)
def _variances(
    objective: Objective, problem: Problem, state: OptimiserState, scratch: Scratch, relative: bool
) -> tuple[float, float]:
    """The specific and the factor variance of the assets' weights, by the whole risk model."""
    exposures, factors, specific = scratch.duals, scratch.factors[0], 0.0
    for factor in range(factors):
        exposures[factor] = 0.0
    exposures[0] -= _benchmark_volatility(objective, state) * relative
    for i in range(len(problem.assets)):
        k, weight, own = scratch.work.members[i], problem.assets[i].weight, 1.0
        volatility = state.latest[_VOLATILITY, k]
        for factor in range(factors):
            exposures[factor] += weight * volatility * scratch.correlations[k, factor]
            own -= scratch.correlations[k, factor] ** 2
        specific += max(own, LEAST_SPECIFIC) * ((weight - (relative and k == objective.benchmark)) * volatility) ** 2
    return specific, dot(exposures[:factors], exposures[:factors])


@jit(_nrt=False)
def _optimise(
    objective: Objective,
    problem: Problem,
    forecast: Floats,
    book: Book,
    state: OptimiserState,
    scratch: Scratch,
    yearly: float,
) -> float:
    """Solve for the weights, and return the aversion."""
    assets, starts, _, _, limits, _ = problem
    own, latest, totals, members = objective.calibration, state.latest, state.totals, scratch.work.members
    bars = max(yearly / objective.decisions, 1.0)
    earned, decay = fading(max(own.decay, 1e-6), bars)
    count, exposure = 0, 0.0
    for i in range(len(assets)):
        asset, k = assets[i], members[i]
        asset.forecast = min(max(forecast[k], -FORECAST_CLIP), FORECAST_CLIP) * latest[_VOLATILITY, k]
        count += not book.flat[k]
        exposure += 0.0 if book.flat[k] else latest[_VOLATILITY, k] / asset.variance
    for row in range(NEUTRAL, len(limits) * objective.neutral, 2):
        limits[row].low = limits[row].high = 0.0

    ideal, unit = 0.0, FULL_AT * max(exposure, 1.0) / objective.max_exposure
    if objective.target_volatility > 0:
        ideal = _ideal_variance(objective, problem, book, state, scratch)
        target = objective.target_volatility / math.sqrt(yearly)
        unit = aversion_for(state.averages, ideal, max(count, 1), target, objective.max_risk_scale)
    aversion, trusted = unit * own.size * earned, own.size * earned * own.confidence

    for i in range(len(assets)):
        asset, k = assets[i], members[i]
        size = trusted * latest[_VOLATILITY, k]
        impact = objective.impact * latest[_VOLATILITY, k] / math.sqrt(book.liquidity[k]) / bars
        impact, cost = impact if impact < math.inf else 0.0, max(latest[_COST, k], 0.0) / bars
        usual_trade = size * math.sqrt(decay) / (aversion * asset.variance)
        share = cost_share(cost + 1.5 * impact * math.sqrt(usual_trade), size, decay)
        # A position must be closed some day. Were that charged in full, one that a weak forecast has
        # inherited would stay for ever: so selling is cheaper than buying, by `relief`.
        relief = max(share * cost - EXIT_AT * size, 0.0)
        asset.forecast = trusted * asset.forecast + aversion * asset.variance * (k == objective.benchmark)
        asset.cost, asset.impact = share * cost - relief / 2, share * impact
        asset.long_carry = (objective.carry_long + latest[_HOLDING_COST, k]) / yearly + relief / 2
        asset.short_carry = (objective.carry_short + latest[_HOLDING_COST, k]) / yearly + relief / 2

    if objective.tracks:
        problem.benchmark[0] = _benchmark_volatility(objective, state)
    limits[NET].dual, limits[GROSS].dual = totals[_NET_DUAL], totals[_GROSS_DUAL]
    for row in range(GROUP, len(limits)):
        limits[row].dual = latest[_GROUP_DUAL + row % 2, members[starts[row // 2 - 1]]]
    solve(problem, aversion)
    totals[_NET_DUAL], totals[_GROSS_DUAL] = limits[NET].dual, limits[GROSS].dual
    for row in range(GROUP, len(limits)):
        latest[_GROUP_DUAL + row % 2, members[starts[row // 2 - 1]]] = limits[row].dual

    if objective.target_volatility > 0 and count and state.clock[1] <= state.bars[0]:  # once a bar
        specific, common = _variances(objective, problem, state, scratch, True)
        note_decision(state.averages, ideal, unit**2 * (specific + common), count, own, bars)
        state.clock[1] = state.bars[0] + 1
    return aversion


@jit(_nrt=False)
def _ideal_variance(objective: Objective, problem: Problem, book: Book, state: OptimiserState, scratch: Scratch) -> float:
    """That of the weights which the assets' forecasts would take at an aversion of 1, were trading free.

    Only the limits that do not depend on their scale apply: neutrality, and long only without a benchmark.
    """
    spare, factors = scratch.spare, len(problem.duals)
    assets, limits = spare.assets[: len(problem.assets)], spare.limits[: len(problem.limits)]
    lowest = -math.inf if objective.limits.allow_short or objective.tracks else 0.0
    for i in range(len(assets)):
        asset, given = assets[i], problem.assets[i]
        asset.forecast, asset.variance, asset.risk = given.forecast, given.variance, given.risk
        asset.low, asset.high = (0.0, 0.0) if book.flat[scratch.work.members[i]] else (lowest, math.inf)
    for row in range(NEUTRAL, len(limits), 2):
        limits[row].low, limits[row].high, limits[row].dual = problem.limits[row].low, problem.limits[row].high, 0.0
    for factor in range(factors):
        scratch.duals[factor] = problem.benchmark[factor] = 0.0
    free = Problem(assets, problem.starts, problem.loadings, problem.benchmark, limits, scratch.duals[:factors])
    solve(free, 1.0)
    specific, common = _variances(objective, free, state, scratch, False)
    return specific + common
