"""The order rule for a calibrated forecast: the optimiser's problem at one time, and its orders."""

import math
from typing import NamedTuple

from agent.dataset.bars import Floats, Mask
from agent.forecast.model import Calibration
from agent.jit import jit
from agent.portfolio.history import (
    BAR,
    COST,
    DECIDED,
    GROSS_DUAL,
    GROUP_DUAL,
    HOLDING_COST,
    NET_DUAL,
    NUMBER,
    VARIANCE,
    VOLATILITY,
    WEIGHT,
    Factors,
    History,
    OptimiserState,
    bars_per_year,
    benchmark_volatility,
    specific_share,
)
from agent.portfolio.limits import Book, Limits, Workspace, binding, place_within, set_up
from agent.portfolio.optimiser import solve
from agent.portfolio.problem import BROKEN, GROSS, GROUP, NET, NEUTRAL, Problem
from agent.portfolio.risk_model import LEAST_SPECIFIC
from agent.portfolio.sizing import FULL_AT, aversion_for, cost_share, fading, note_decision, risk_error

FORECAST_CLIP = 4.0  # root mean squares
EXIT_AT = 2.0  # a position is cut once the forecast is against it by this many of its root mean square
NO_SYMBOL = -1


class Objective(NamedTuple):
    """What the optimiser aims at.

    target_volatility: a year; against a benchmark, the tracking error. With 0, a forecast of `FULL_AT` takes
    a gross exposure of `max_exposure`. min_order: in full positions. impact: `market.impact`.
    carry_long, carry_short: a year. decisions: a year; infinite for every bar.
    benchmark: the instrument that it is, or `NO_SYMBOL`.
    """

    calibration: Calibration
    limits: Limits
    target_volatility: float
    max_exposure: float
    max_risk_scale: float
    neutral: bool
    min_order: float
    impact: float
    carry_long: float
    carry_short: float
    decisions: float
    benchmark: int


class Optimiser(NamedTuple):
    """All that the rule needs over a window. It moves `state` on, time by time, as the ledger calls it.

    forecast: [times, instruments]. The fields after `factors` are room to work in.
    """

    objective: Objective
    history: History
    forecast: Floats
    state: OptimiserState
    factors: Factors
    work: Workspace
    spare: Workspace
    loadings: Floats
    benchmark: Floats
    free: Mask
    wanted: Floats
    least: Floats


@jit(_nrt=False)
def rebalance(own: Optimiser, t: int, book: Book) -> tuple[float, float, int, int]:
    """Set the book's targets, once the bars of time t have been learnt.

    Returns the forecast of their variance a bar, the factors' part of it, and the `LimitFlag`s of the limits
    that bound and that could not hold.
    """
    objective, history, state, members = own.objective, own.history, own.state, own.work.members
    latest, decides, closes = state.latest, False, False
    for k in range(len(book.held)):
        # One that closes at another hour is planned for now, and sends its order then.
        recent = latest[BAR, k] >= state.totals[NUMBER] - 1
        waits = recent and (history.time[t] - state.last_time[k]) % history.bar_ns != 0
        own.free[k], own.wanted[k] = book.open_[k] or waits, book.held[k]
        book.flat[k] |= not latest[VOLATILITY, k] > 0
        decides |= book.open_[k] and not book.flat[k]
        closes |= book.open_[k] and book.flat[k] and (book.held[k] != 0 or book.target[k] != 0)
    problem, bound, passed = set_up(objective.limits, book, own.free, own.work), 0, 0
    yearly = bars_per_year(history, state.totals)
    if decides:
        _optimise(own, _with_risk(own, problem), own.forecast[t], book, yearly)
        bound = binding(objective.limits, book, problem, members)
        for row in range(NEUTRAL, len(problem.limits), 2):
            passed |= (problem.limits[row].status == BROKEN) << NEUTRAL
    if decides or closes:
        passed |= decides * place_within(objective.limits, book, own.wanted, own.least, own.work)[1]

    for k in range(len(book.held)):
        latest[WEIGHT, k] = book.target[k]
    for i in range(len(problem.assets)):
        problem.assets[i].weight = book.target[members[i]]
    specific, common = _variances(own, problem, True)
    state.totals[VARIANCE] = specific + common
    error = risk_error(state.averages, objective.target_volatility / math.sqrt(yearly))
    return error * (specific + common), error * common, bound, passed


@jit(_nrt=False)
def _with_risk(own: Optimiser, problem: Problem) -> Problem:
    """The problem with the risk model, shrunk toward its diagonal. The benchmark's factor is not shrunk."""
    assets, trust = problem.assets, math.sqrt(1 - own.objective.calibration.shrinkage)
    first, stop = 0 if own.history.tracks else 1, own.factors.number[0] if trust > 0 else 1
    loadings, largest = own.loadings[: (stop - first) * len(assets)].reshape((stop - first, len(assets))), 0.0
    for i in range(len(assets)):
        k = own.work.members[i]
        volatility, specific = own.state.latest[VOLATILITY, k], 1.0
        for factor in range(first, stop):
            loading = own.factors.loadings[k, factor] * (trust if factor else 1.0)
            loadings[factor - first, i], specific = volatility * loading, specific - loading**2
        # One whose volatility is unknown can only be closed, and any variance will do.
        assets[i].variance = max(specific, LEAST_SPECIFIC) * volatility**2 if volatility > 0 else 1.0
        assets[i].risk, largest = volatility, max(largest, volatility)
    for asset in assets:
        asset.risk /= largest
    benchmark, duals = own.benchmark[first:stop], own.state.duals[first:stop]
    return Problem(assets, problem.starts, loadings, benchmark, problem.limits, duals)


@jit(_nrt=False)
def _benchmark_volatility(own: Optimiser) -> float:
    k = own.objective.benchmark
    return benchmark_volatility(own.state.totals) if k == NO_SYMBOL else own.state.latest[VOLATILITY, k]


@jit(_nrt=False)
def _variances(own: Optimiser, problem: Problem, relative: bool) -> tuple[float, float]:
    """The specific and the factor variance of the assets' weights, by the risk model before it is shrunk."""
    factors, exposures, specific, common = own.factors, own.factors.sums[0], 0.0, 0.0
    for factor in range(factors.number[0]):
        exposures[factor] = 0.0
    exposures[0] -= _benchmark_volatility(own) * relative
    for i in range(len(problem.assets)):
        k, weight = own.work.members[i], problem.assets[i].weight
        volatility, active = (
            own.state.latest[VOLATILITY, k],
            weight - (relative and k == own.objective.benchmark),
        )
        for factor in range(factors.number[0]):
            exposures[factor] += weight * volatility * factors.loadings[k, factor]
        specific += specific_share(factors, k) * (active * volatility) ** 2
    for factor in range(factors.number[0]):
        common += exposures[factor] ** 2
    return specific, common


@jit(_nrt=False)
def _optimise(own: Optimiser, problem: Problem, forecast: Floats, book: Book, yearly: float) -> None:
    """Solve for the weights, and note them in `wanted`. yearly: the bars in a year."""
    objective, state, members, assets = own.objective, own.state, own.work.members, problem.assets
    calibration, target = objective.calibration, objective.target_volatility / math.sqrt(yearly)
    count, gross = 0, 0.0
    for i in range(len(assets)):
        k, volatility = members[i], state.latest[VOLATILITY, members[i]]
        score = 0.0 if math.isnan(forecast[k]) else min(max(forecast[k], -FORECAST_CLIP), FORECAST_CLIP)
        assets[i].forecast = score * volatility
        if not book.flat[k]:
            count, gross = count + 1, gross + volatility / assets[i].variance
    for row in range(NEUTRAL, len(problem.limits) if objective.neutral else 0, 2):
        problem.limits[row].low = problem.limits[row].high = 0.0

    # `unit` is the aversion for a forecast of size 1.
    ideal, unit = 0.0, FULL_AT * gross / objective.max_exposure
    if target > 0:
        ideal = _ideal_variance(own, problem, book)
        unit = aversion_for(state.averages, ideal, count, target, objective.max_risk_scale)
    bars = max(yearly / objective.decisions, 1.0)
    _solve(own, problem, _add_costs(own, problem, book, unit, bars, yearly))

    for i in range(len(assets)):
        k = members[i]
        state.full[k] = FULL_AT * state.latest[VOLATILITY, k] / (unit * assets[i].variance)
        own.wanted[k], own.least[k] = assets[i].weight, objective.min_order * state.full[k]
    if target > 0 and state.totals[DECIDED] < state.totals[NUMBER]:
        specific, common = _variances(own, problem, True)
        note_decision(state.averages, ideal, unit**2 * (specific + common), count, calibration, bars)
        state.totals[DECIDED] = state.totals[NUMBER]


@jit(_nrt=False)
def _ideal_variance(own: Optimiser, problem: Problem, book: Book) -> float:
    """That of the weights which the assets' forecasts would take at an aversion of 1, were trading free.

    Only the limits that do not depend on their scale apply: neutrality, and long only without a benchmark.
    """
    assets, limits = own.spare.assets[: len(problem.assets)], own.spare.limits[: len(problem.limits)]
    lowest = -math.inf if own.objective.limits.allow_short or own.history.tracks else 0.0
    for i in range(len(assets)):
        asset, given = assets[i], problem.assets[i]
        asset.forecast, asset.variance, asset.risk = given.forecast, given.variance, given.risk
        asset.low, asset.high = (0.0, 0.0) if book.flat[own.work.members[i]] else (lowest, math.inf)
    for row in range(NEUTRAL, len(limits), 2):
        limits[row].low, limits[row].high = problem.limits[row].low, problem.limits[row].high
        limits[row].dual = 0.0
    duals = own.factors.sums[1, : len(problem.duals)]
    for factor in range(len(duals)):
        duals[factor] = problem.benchmark[factor] = 0.0
    free = Problem(assets, problem.starts, problem.loadings, problem.benchmark, limits, duals)
    solve(free, 1.0)
    specific, common = _variances(own, free, False)
    return specific + common


@jit(_nrt=False)
def _add_costs(
    own: Optimiser, problem: Problem, book: Book, unit: float, bars: float, yearly: float
) -> float:
    """Turn the forecasts into expected returns a bar, and set the costs beside them. Returns the aversion.

    bars: until the next decision, over which the cost of an order is spread.
    """
    objective, latest, calibration = own.objective, own.state.latest, own.objective.calibration
    earned, decay = fading(max(calibration.decay, 1e-6), bars)
    slope = max(calibration.size, 1e-6) * earned
    aversion, trusted = unit * slope, slope * calibration.confidence
    for i in range(len(problem.assets)):
        asset, k = problem.assets[i], own.work.members[i]
        size, cost = trusted * latest[VOLATILITY, k], max(latest[COST, k], 0.0) / bars
        impact = objective.impact * latest[VOLATILITY, k] / math.sqrt(book.liquidity[k]) / bars
        usual_trade = size * math.sqrt(decay) / (aversion * asset.variance)
        share = cost_share(cost + 1.5 * impact * math.sqrt(usual_trade), size, decay)
        # A position must be closed some day. Were that charged in full, one that a weak forecast has
        # inherited would stay for ever. So to reduce a position costs less than to add to it, by `relief`.
        relief = max(share * cost - EXIT_AT * size, 0.0)
        asset.forecast = trusted * asset.forecast + aversion * asset.variance * (k == objective.benchmark)
        asset.cost, asset.impact = share * cost - relief / 2, share * impact
        asset.long_carry = (objective.carry_long + latest[HOLDING_COST, k]) / yearly + relief / 2
        asset.short_carry = (objective.carry_short + latest[HOLDING_COST, k]) / yearly + relief / 2
    return aversion


@jit(_nrt=False)
def _solve(own: Optimiser, problem: Problem, aversion: float) -> None:
    """From the duals of the last decision. A group's are kept with its first member."""
    limits, latest, totals = problem.limits, own.state.latest, own.state.totals
    if own.history.tracks:
        problem.benchmark[0] = _benchmark_volatility(own)
    limits[NET].dual, limits[GROSS].dual = totals[NET_DUAL], totals[GROSS_DUAL]
    for row in range(GROUP, len(limits)):
        limits[row].dual = latest[GROUP_DUAL + row % 2, own.work.members[problem.starts[row // 2 - 1]]]
    solve(problem, aversion)
    totals[NET_DUAL], totals[GROSS_DUAL] = limits[NET].dual, limits[GROSS].dual
    for row in range(GROUP, len(limits)):
        latest[GROUP_DUAL + row % 2, own.work.members[problem.starts[row // 2 - 1]]] = limits[row].dual
