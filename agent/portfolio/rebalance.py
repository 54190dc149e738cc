"""The order rule for a calibrated forecast: the optimiser's problem at one time, and its orders."""

import math
from typing import NamedTuple

from agent.dataset.bars import Floats, Ints, Mask
from agent.forecast.model import Calibration
from agent.jit import in_place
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
    Memory,
    WindowBars,
    bars_per_year,
    benchmark_volatility,
    learn,
)
from agent.portfolio.limits import Book, Limits, Workspace, binding, bounded_problem, place_within
from agent.portfolio.optimiser import solve
from agent.portfolio.problem import GROUP, NET, NEUTRAL, Problem, Records
from agent.portfolio.risk_model import LEAST_SPECIFIC
from agent.portfolio.sizing import FULL_AT, aversion_for, cost_share, fading, note_decision, risk_error

FORECAST_CLIP = 4.0  # root mean squares
EXIT_AT = 2.0  # a position is cut once the forecast is against it by this many of its root mean square
THIN = (
    0.01  # of a bar's volume: a larger position is built by small orders, which `min_order` must let through
)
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
    """All that the rule needs over a window. It moves its state on, time by time, as the ledger calls it.

    forecast: [times, instruments]. full, duals: the state's. The fields after them are room to work in.
    """

    objective: Objective
    history: WindowBars
    memory: Memory
    forecast: Floats
    full: Floats
    duals: Floats
    work: Workspace
    spare: Workspace
    loadings: Floats
    vectors: Floats
    free: Mask


class _Risk(NamedTuple):
    """The risk model at one time. members: the instrument behind each asset.

    specific: each one's share of specific variance. exposures: room for those to the factors.
    index_volatility: the benchmark's, or 0. benchmark: the instrument that it is, or `NO_SYMBOL`.
    """

    members: Ints
    volatility: Floats
    loadings: Floats
    specific: Floats
    exposures: Floats
    factors: int
    index_volatility: float
    benchmark: int


@in_place(shared=True)
def rebalance(optimiser: Optimiser, t: int, book: Book) -> tuple[float, float, float, int, int]:
    """Learn from the bars of time t, and set the book's targets.

    Returns what the factors earned up to t, the forecast of the targets' variance a bar, the factors' part of
    it, and the `LimitFlag`s of the limits that bound and that could not hold.
    """
    objective, history, memory, forecast, full, duals, work, spare, room, vectors, free = optimiser
    _, latest, last_time, totals, averages, time, loadings, shares, factors, sums = memory
    held, target, open_, flat, _, liquidity, _, _ = book
    earned, bar_ns, members = learn(history, t, memory), history.bar_ns, work.members
    wanted, least, decides, closes = vectors[0], vectors[1], False, False
    for k in range(len(held)):
        # One that closes at another hour is planned for now, and sends its order then.
        waits = latest[BAR, k] >= totals[NUMBER] - 1 and (time[0] - last_time[k]) % bar_ns != 0
        free[k], wanted[k], flat[k] = open_[k] or waits, held[k], flat[k] or not latest[VOLATILITY, k] > 0
        decides |= open_[k] and not flat[k]
        closes |= open_[k] and flat[k] and (held[k] != 0 or target[k] != 0)
    limits, index, yearly, bound, passed = (
        objective.limits,
        objective.benchmark,
        bars_per_year(totals, bar_ns),
        0,
        0,
    )
    index_volatility = benchmark_volatility(totals) if index == NO_SYMBOL else latest[VOLATILITY, index]
    risk = _Risk(members, latest[VOLATILITY], loadings, shares, sums[0], factors[0], index_volatility, index)
    aim, problem = objective.target_volatility / math.sqrt(yearly), bounded_problem(limits, book, free, work)
    assets = problem.assets

    if decides:
        first = 0 if history.tracks else 1
        problem = _with_risk(problem, risk, objective.calibration.shrinkage, first, room, sums[1], duals)
        count, gross = _add_forecast(problem, risk, forecast[t], flat, objective.neutral)
        ideal, unit = 0.0, FULL_AT * gross / objective.max_exposure  # the aversion for a forecast of size 1
        if aim > 0:
            ideal = _ideal_variance(problem, risk, flat, limits.allow_short or not first, spare, sums[2])
            unit = aversion_for(averages, ideal, count, aim, objective.max_risk_scale)
        bars = max(yearly / objective.decisions, 1.0)
        aversion = _add_costs(assets, objective, members, latest, liquidity, unit, bars, yearly)
        sums[1, 0] = index_volatility  # the benchmark's loading on its own factor
        _exchange_duals(problem, members, latest, totals, False)
        solve(problem, aversion)
        _exchange_duals(problem, members, latest, totals, True)
        bound, passed = binding(limits, book, problem, members)
        for i in range(len(assets)):
            k = members[i]
            full[k] = FULL_AT / (unit * latest[VOLATILITY, k]) if latest[VOLATILITY, k] > 0 else 0.0
            wanted[k], least[k] = assets[i].weight, objective.min_order * min(full[k], THIN * liquidity[k])
        if aim > 0 and totals[DECIDED] < totals[NUMBER]:
            specific, common = _variances(assets, risk, True)
            note_decision(averages, ideal, unit**2 * (specific + common), count, objective.calibration, bars)
            totals[DECIDED] = totals[NUMBER]
    if decides or closes:
        passed |= decides * place_within(limits, book, wanted, least, work)[1]

    for k in range(len(held)):
        latest[WEIGHT, k] = target[k]
    for i in range(len(assets)):
        assets[i].weight = target[members[i]]
    specific, common = _variances(assets, risk, True)
    totals[VARIANCE], error = specific + common, risk_error(averages, aim)
    return earned, error * (specific + common), error * common, bound, passed


@in_place
def _with_risk(
    problem: Problem,
    risk: _Risk,
    shrinkage: float,
    first: int,
    room: Floats,
    benchmark: Floats,
    duals: Floats,
) -> Problem:
    """The problem with the factors from `first` on, shrunk toward the diagonal but for the benchmark's."""
    assets, starts, _, _, limits, _ = problem
    members, volatilities, correlations, _, _, factors, _, _ = risk
    trust, stop, largest = math.sqrt(1 - shrinkage), factors if shrinkage < 1 else 1, 0.0
    loadings = room[: (stop - first) * len(assets)].reshape((stop - first, len(assets)))
    for i in range(len(assets)):
        volatility, specific = volatilities[members[i]], 1.0
        for factor in range(first, stop):
            loading = correlations[members[i], factor] * (trust if factor else 1.0)
            loadings[factor - first, i], specific = volatility * loading, specific - loading**2
        # One whose volatility is unknown can only be closed, and any variance will do.
        assets[i].variance = max(specific, LEAST_SPECIFIC) * volatility**2 if volatility > 0 else 1.0
        assets[i].risk, largest = volatility, max(largest, volatility)
    for i in range(len(assets)):
        assets[i].risk /= largest
    for factor in range(stop):
        benchmark[factor] = 0.0
    return Problem(assets, starts, loadings, benchmark[first:stop], limits, duals[first:stop])


@in_place
def _add_forecast(
    problem: Problem, risk: _Risk, forecast: Floats, flat: Mask, neutral: bool
) -> tuple[int, float]:
    """Set the forecasts at a size of 1, and neutrality. Returns how many assets may be held, and the gross
    exposure that a forecast of 1 in each would take at an aversion of 1, were they independent.
    """
    assets, limits, members, volatility, count, gross = (
        problem.assets,
        problem.limits,
        risk.members,
        risk.volatility,
        0,
        0.0,
    )
    for i in range(len(assets)):
        k = members[i]
        score = 0.0 if math.isnan(forecast[k]) else min(max(forecast[k], -FORECAST_CLIP), FORECAST_CLIP)
        assets[i].forecast = score * volatility[k]
        if not flat[k]:
            count, gross = count + 1, gross + volatility[k] / assets[i].variance
    for row in range(NEUTRAL, len(limits) if neutral else 0, 2):
        limits[row].low = limits[row].high = 0.0
    return count, gross


@in_place
def _variances(assets: Records, risk: _Risk, relative: bool) -> tuple[float, float]:
    """The specific and the factor variance of the assets' weights, by the risk model before it is shrunk."""
    members, volatility, loadings, shares, exposures, factors, index_volatility, index = risk
    specific, common = 0.0, 0.0
    for factor in range(factors):
        exposures[factor] = 0.0
    exposures[0] -= index_volatility * relative
    for i in range(len(assets)):
        k, weight = members[i], assets[i].weight
        exposure = weight * volatility[k]
        for factor in range(factors if exposure != 0 else 0):
            exposures[factor] += exposure * loadings[k, factor]
        specific += shares[k] * ((weight - (relative and k == index)) * volatility[k]) ** 2
    for factor in range(factors):
        common += exposures[factor] ** 2
    return specific, common


@in_place
def _ideal_variance(
    problem: Problem, risk: _Risk, flat: Mask, short: bool, spare: Workspace, duals: Floats
) -> float:
    """That of the weights which the assets' forecasts would take at an aversion of 1, were trading free.

    Only the limits that do not depend on their scale apply: neutrality, and unless `short`, long only.
    """
    given, starts, loadings, benchmark, given_limits, _ = problem
    assets, limits, members = spare.assets[: len(given)], spare.limits[: len(given_limits)], risk.members
    for i in range(len(assets)):
        asset = assets[i]
        asset.forecast, asset.variance, asset.risk = given[i].forecast, given[i].variance, given[i].risk
        asset.low, asset.high = (0.0, 0.0) if flat[members[i]] else (-math.inf if short else 0.0, math.inf)
    for row in range(NEUTRAL, len(limits), 2):
        limits[row].low, limits[row].high, limits[row].dual = (
            given_limits[row].low,
            given_limits[row].high,
            0.0,
        )
    for factor in range(len(benchmark)):
        duals[factor] = 0.0
    solve(Problem(assets, starts, loadings, benchmark, limits, duals[: len(benchmark)]), 1.0)
    specific, common = _variances(assets, risk, False)
    return specific + common


@in_place
def _add_costs(
    assets: Records,
    objective: Objective,
    members: Ints,
    latest: Floats,
    liquidity: Floats,
    unit: float,
    bars: float,
    yearly: float,
) -> float:
    """Turn the forecasts into expected returns a bar, and set the costs beside them. Returns the aversion.

    bars: until the next decision, over which the cost of an order is spread. yearly: the bars in a year.
    """
    calibration = objective.calibration
    earned, decay = fading(max(calibration.decay, 1e-6), bars)
    slope = max(calibration.size, 1e-6) * earned
    aversion, trusted = unit * slope, slope * calibration.confidence
    for i in range(len(assets)):
        asset, k = assets[i], members[i]
        size, cost = trusted * latest[VOLATILITY, k], max(latest[COST, k], 0.0) / bars
        impact = objective.impact * latest[VOLATILITY, k] / math.sqrt(liquidity[k]) / bars
        usual_trade = size * math.sqrt(decay) / (aversion * asset.variance)
        share = (
            cost_share(cost + 1.5 * impact * math.sqrt(usual_trade), size, decay) * calibration.cost_multiple
        )
        # A position must be closed some day. Were that charged in full, one that a weak forecast has
        # inherited would stay for ever. So to reduce a position costs less than to add to it, by `relief`.
        relief = max(share * cost - EXIT_AT * size, 0.0)
        asset.forecast = trusted * asset.forecast + aversion * asset.variance * (k == objective.benchmark)
        asset.cost, asset.impact = share * cost - relief / 2, share * impact
        asset.long_carry = (objective.carry_long + latest[HOLDING_COST, k]) / yearly + relief / 2
        asset.short_carry = (objective.carry_short + latest[HOLDING_COST, k]) / yearly + relief / 2
    return aversion


@in_place
def _exchange_duals(problem: Problem, members: Ints, latest: Floats, totals: Floats, keep: bool) -> None:
    """Start the limits' duals from the last decision's, or `keep` them. A group's first member has them."""
    limits, starts = problem.limits, problem.starts
    for row in range(len(limits)):
        stored, place = totals, NET_DUAL if row == NET else GROSS_DUAL
        if row >= GROUP:
            stored, place = latest[GROUP_DUAL + row % 2], members[starts[row // 2 - 1]]
        if keep:
            stored[place] = limits[row].dual
        else:
            limits[row].dual = stored[place]
