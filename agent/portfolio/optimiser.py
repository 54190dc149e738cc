"""Solves the `Problem` of one decision.

Given a dual variable for each factor and each limit, every weight has a closed form. A group's own two duals
are found by bracketed searches over its members, and the rest by Newton's method with a line search. So the
work grows in line with the instruments, however many groups they form.

A limit's dual is capped, which makes the limit an exact penalty: it holds wherever it can, and otherwise
comes as near as the instruments' bounds allow. The bounds themselves always hold.
"""

import math
from typing import Any

import numpy as np

from agent.dataset.bars import Floats
from agent.jit import in_place, jit
from agent.portfolio.duals import aim_of, is_tight, move_dual, residual_of, room_for, search_step
from agent.portfolio.problem import BINDING, BROKEN, GROSS, GROUP, NET, NEUTRAL, SLACK, Problem, Records

# The penalties, by row, over the largest marginal gain of any weight. Where limits conflict, neutrality
# gives way first, then the net, then the groups, and the gross last.
_PENALTIES = (4e4, 64e4, 16e4, 1e4)
_TOLERANCE = 1e-12  # of a group's sums. Net, gross and the factors rest on those, and get 100 times as much
_ROUGH_STEPS, _NEWTON_STEPS, _SEARCH_STEPS = 8, 100, 120


@in_place(shared=True)
def solve(problem: Problem, aversion: float) -> int:
    """Write each asset's `weight`, and each limit's `value` and `status`. Returns the Newton steps taken."""
    assets, starts, limits = problem.assets, problem.starts, problem.limits
    tolerance, reach = _start(problem, aversion)
    _solve_groups(assets, starts, limits, tolerance, reach)
    steps = 0
    if len(problem.duals) or residual_of(limits[NET]) != 0 or residual_of(limits[GROSS]) != 0:
        steps = _newton(problem, aversion, tolerance, reach)
    broken = False
    for limit in limits:
        limit.status = BINDING if limit.dual != 0 else SLACK
        if not limit.low - 1e3 * tolerance <= limit.value <= limit.high + 1e3 * tolerance:
            limit.status, broken = BROKEN, True
    if broken:  # duals at their caps would be a poor start
        for limit in limits:
            limit.dual = 0.0
    return steps


@in_place
def _start(problem: Problem, aversion: float) -> tuple[float, float]:
    """Set the penalties, and each asset's prices: its forecast less carry and less what the duals charge.

    From here on a price moves by each dual's step, and is never summed afresh. Large duals that cancel then
    cost no precision. Returns the tolerance, and the first step of a search that has no slope to go by.
    """
    assets, starts, loadings, _, limits, duals = problem
    size = 0.0
    for asset in assets:
        size += max(abs(asset.held), asset.low, -asset.high)
    size = max(size, 1.0, limits[NET].low, -limits[NET].high)
    for limit in limits:
        if math.isinf(limit.high if limit.dual > 0 else limit.low):
            limit.dual = 0.0
    gain, rounding = 0.0, 0.0
    for group in range(len(starts) - 1):
        shift, tilt = limits[NET].dual + limits[GROUP + 2 * group].dual, limits[NEUTRAL + 2 * group].dual
        for i in range(starts[group], starts[group + 1]):
            asset, charge, variance = assets[i], 0.0, assets[i].variance
            for k in range(len(duals)):
                charge += loadings[k, i] * duals[k]
                variance += loadings[k, i] ** 2
            # Carry that paid both sides would make the problem non-convex: only their difference counts then.
            spread = max(asset.long_carry + asset.short_carry, 0.0) / 2
            forecast = asset.forecast - (asset.long_carry - asset.short_carry) / 2
            price = forecast - charge - shift - tilt * asset.risk
            asset.long_price = price - spread - limits[GROSS].dual
            asset.short_price = price + spread + limits[GROSS].dual
            asset.curvature = aversion * asset.variance
            # The marginal cost of a weight just above 0, or twice `cost` less if that is toward `held`.
            asset.opening = asset.cost - math.copysign(
                1.5 * asset.impact * math.sqrt(abs(asset.held)), asset.held
            )
            if asset.low < asset.high:
                linear = abs(forecast) + spread + asset.cost + 1.5 * asset.impact * math.sqrt(size)
                gain = max(gain, linear + aversion * variance * size)
                rounding += 1e-15 * (asset.cost / asset.curvature + abs(asset.held))
    gain = gain if gain > 0 else 1.0
    for row in range(len(limits)):
        limits[row].penalty = gain * _PENALTIES[row if row < GROUP else GROUP + row % 2]
    return max(_TOLERANCE * size, rounding), gain / 64


@in_place
def _trade(asset: Any, price: float) -> tuple[float, float]:
    """The best weight at this price, were there no bounds, and its derivative by the price."""
    gap = price - asset.curvature * asset.held
    excess = abs(gap) - asset.cost
    if excess <= 0:
        return asset.held, 0.0
    if asset.impact == 0:
        return asset.held + math.copysign(excess / asset.curvature, gap), 1 / asset.curvature
    # curvature * trade + 1.5 * impact * sqrt(trade) = excess is a quadratic in the trade's root.
    half = 0.75 * asset.impact
    middle = math.sqrt(half**2 + asset.curvature * excess)
    root = excess / (half + middle)
    return asset.held + math.copysign(root**2, gap), root / middle


@in_place
def _respond(members: Records, shift: float, tilt: float) -> tuple[float, float, float, float, float, float]:
    """Lower each price by `shift + tilt * risk`, and set the weights.

    Returns the net, the net risk and the gross, then the sums of slope times 1, risk and risk squared.
    """
    net = risk = gross = slopes = cross = square = 0.0
    for asset in members:
        asset.long_price -= shift + tilt * asset.risk
        asset.short_price -= shift + tilt * asset.risk
        weight, slope = 0.0, 0.0
        if asset.long_price > asset.opening - asset.cost * (asset.held > 0) * 2:
            weight, slope = _trade(asset, asset.long_price)
        elif asset.low < 0 and asset.short_price < asset.opening - asset.cost * (asset.held >= 0) * 2:
            weight, slope = _trade(asset, asset.short_price)
        if not asset.low < weight < asset.high:
            weight, slope = min(max(weight, asset.low), asset.high), 0.0
        asset.weight, asset.slope = weight, slope
        net, risk, gross = net + weight, risk + asset.risk * weight, gross + abs(weight)
        slopes, cross, square = slopes + slope, cross + slope * asset.risk, square + slope * asset.risk**2
    return net, risk, gross, slopes, cross, square


@in_place
def _neutralise(
    members: Records, neutral: Any, shift: float, tilt: float, tolerance: float, reach: float
) -> tuple[float, float, float, float]:
    """Shift a group's prices, and find its dual of neutrality, starting with a step of `tilt`.

    Returns its net, its gross, and the derivatives by the shift of the net (negated) and of that dual.
    """
    left, right = -math.inf, math.inf
    tilt = move_dual(neutral, tilt) if tilt != 0 else 0.0
    for count in range(_SEARCH_STEPS):
        net, neutral.value, gross, slopes, cross, square = _respond(members, shift, tilt)
        residual = residual_of(neutral)
        if not abs(residual) > tolerance or count == _SEARCH_STEPS - 1:
            break
        tilt, left, right = search_step(residual, square, left, right, reach, count)
        shift, tilt = 0.0, move_dual(neutral, tilt)
        left, right = left - tilt, right - tilt
    follows = -cross / square if square > 0 and is_tight(neutral) else 0.0
    return net, gross, slopes + cross * follows, follows


@in_place
def _solve_groups(assets: Records, starts: Any, limits: Records, tolerance: float, reach: float) -> None:
    """Find each group's two duals, given all the others."""
    limits[NET].value = limits[GROSS].value = 0.0
    for group in range(len(starts) - 1):
        members = assets[starts[group] : starts[group + 1]]
        limit, neutral = limits[GROUP + 2 * group], limits[NEUTRAL + 2 * group]
        left, right, shift, follows = -math.inf, math.inf, 0.0, 0.0
        for count in range(_SEARCH_STEPS):
            limit.value, gross, slope, follows = _neutralise(
                members, neutral, shift, shift * follows, tolerance, reach
            )
            residual = residual_of(limit)
            if not abs(residual) > 10 * tolerance or count == _SEARCH_STEPS - 1:
                break
            shift, left, right = search_step(residual, slope, left, right, reach, count)
            shift = move_dual(limit, shift)
            left, right = left - shift, right - shift
        limits[NET].value += limit.value
        limits[GROSS].value += gross


@in_place(fastmath={"reassoc", "contract"})
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@in_place
def _hessian(problem: Problem, aversion: float, moving: Any, rows: Floats, hessian: Floats) -> None:
    """The dual's second derivatives by the factors, the net and the gross, with the groups' duals following.

    It is the Gram matrix of the constraints' rows over the weights that can move, less their projections on
    the groups' tight constraints, which are the first two of `rows`.
    """
    assets, starts, loadings, _, limits, duals = problem
    factors, count = len(duals), 0
    for group in range(len(starts) - 1):
        first = count
        for i in range(starts[group], starts[group + 1]):
            if assets[i].slope > 0:
                root = math.sqrt(assets[i].slope)
                rows[0, count], rows[1, count], rows[-2, count] = root * assets[i].risk, root, root
                rows[-1, count] = math.copysign(root, assets[i].weight)
                moving[count] = i
                count += 1
        for k in range(factors):
            for j in range(first, count):
                rows[2 + k, j] = loadings[k, moving[j]] * rows[1, j]
        for own in range(2):
            if count == first or not is_tight(limits[NEUTRAL + 2 * group - own]):
                continue
            basis = rows[own, first:count]
            square = dot(basis, basis)
            if square > 1e-20 * assets[moving[first]].slope:  # else it only repeats the other constraint
                for row in range(own + 1, len(rows)):
                    values = rows[row, first:count]
                    share = dot(values, basis) / square
                    for j in range(len(basis)):
                        values[j] -= share * basis[j]
    for j in range(factors + 2):
        for k in range(j + 1):
            hessian[j, k] = hessian[k, j] = dot(rows[2 + j, :count], rows[2 + k, :count])
        # Net and gross may have no curvature. Their step is then long, and the line search cuts it.
        hessian[j, j] += 1 / aversion if j < factors else 1e-11 * (hessian[j, j] + 1 / assets[0].curvature)


@in_place
def _direction(limits: Records, hessian: Floats, residuals: Floats, work: Floats, step: Floats) -> None:
    """Newton's step. A limit's dual stays where it is slack, or where it would go the wrong way."""
    size = len(step)
    for j in range(size):
        step[j] = residuals[j]
        for k in range(size):
            work[j, k] = hessian[j, k]
    for j in range(size - 2):  # eliminate the factors, which leaves two equations
        for k in range(j + 1, size):
            ratio = work[j, k] / work[j, j]
            step[k] -= ratio * step[j]
            for m in range(k, size):
                work[k, m] -= ratio * work[j, m]
    a, b, c, net, gross = work[-2, -2], work[-2, -1], work[-1, -1], step[-2], step[-1]
    rest = max(c - b * b / a, 1e-12 * c)
    both = (gross - b / a * net) / rest
    best, step[-2], step[-1] = 0.0, 0.0, 0.0
    for first, second in (((net - b * both) / a, both), (net / a, 0.0), (0.0, gross / c)):
        gain = first * net + second * gross
        if gain > best and _may_move(limits[NET], first) and _may_move(limits[GROSS], second):
            best, step[-2], step[-1] = gain, first, second
    for j in range(size - 3, -1, -1):
        step[j] = (step[j] - dot(work[j, j + 1 :], step[j + 1 :])) / work[j, j]


@in_place
def _may_move(limit: Any, step: float) -> bool:
    return step == 0 or is_tight(limit) or residual_of(limit) * step > 0


@in_place
def _advance(problem: Problem, direction: Floats, length: float, change: Floats) -> None:
    """Move the duals of the factors, the net and the gross, and the prices with them."""
    assets, starts, loadings, _, limits, duals = problem
    net = move_dual(limits[NET], length * direction[-2]) if direction[-2] != 0 else 0.0
    gross = move_dual(limits[GROSS], length * direction[-1]) if direction[-1] != 0 else 0.0
    for i in range(len(assets)):
        change[i] = 0.0
    for k in range(len(duals)):
        step, row = length * direction[k], loadings[k]
        duals[k] += step
        for i in range(len(assets)):
            change[i] += step * row[i]
    for group in range(len(starts) - 1):
        # The group's own duals take the step that would keep its sums as they are, were all slopes constant.
        limit, neutral = limits[GROUP + 2 * group], limits[NEUTRAL + 2 * group]
        shift = tilt = slopes = cross = square = drop = risk_drop = 0.0
        if is_tight(limit) or is_tight(neutral):
            for i in range(starts[group], starts[group + 1]):
                slope, risk = assets[i].slope, assets[i].risk
                fall = slope * (change[i] + net + (gross if assets[i].weight > 0 else -gross))
                slopes, cross, square = slopes + slope, cross + slope * risk, square + slope * risk**2
                drop, risk_drop = drop + fall, risk_drop + fall * risk
        inverse = 1 / square if square > 0 and is_tight(neutral) else 0.0
        if is_tight(limit) and slopes - cross**2 * inverse > 1e-9 * slopes:
            shift = move_dual(limit, (cross * inverse * risk_drop - drop) / (slopes - cross**2 * inverse))
        if inverse > 0:
            tilt = move_dual(neutral, -(risk_drop + cross * shift) * inverse)
        for i in range(starts[group], starts[group + 1]):
            fall = change[i] + (net + shift) + tilt * assets[i].risk
            assets[i].long_price -= fall + gross
            assets[i].short_price -= fall - gross


@in_place
def _is_solved(
    problem: Problem, aversion: float, tolerance: float, weights: Floats, residuals: Floats
) -> bool:
    """Also writes the factors' residuals."""
    assets, _, loadings, benchmark, limits, duals = problem
    least = math.inf
    for i in range(len(assets)):
        weights[i], least = assets[i].weight, min(least, assets[i].variance)
    for k in range(len(duals)):
        residuals[k] = dot(loadings[k], weights) - benchmark[k] - duals[k] / aversion
    # No weight is further from its optimum than the factors' residual over its specific volatility.
    settled = dot(residuals[:-2], residuals[:-2]) <= (1e4 * tolerance) ** 2 * least
    return settled and max(abs(residual_of(limits[NET])), abs(residual_of(limits[GROSS]))) <= 100 * tolerance


@jit
def _newton(problem: Problem, aversion: float, tolerance: float, reach: float) -> int:
    """Find the duals of the factors, the net and the gross."""
    assets, starts, _, _, limits, duals = problem
    size, net, gross = len(duals) + 2, limits[NET], limits[GROSS]
    rows, moving = np.empty((size + 2, len(assets))), np.empty(len(assets), np.int64)
    hessian, work, vectors = np.empty((size, size)), np.empty((size, size)), np.empty((2, size))
    residuals, direction = vectors[0], vectors[1]
    if _is_solved(problem, aversion, tolerance, rows[0], residuals):
        return 0
    for steps in range(1, _NEWTON_STEPS + 1):
        net_aim, gross_aim = aim_of(net), aim_of(gross)
        residuals[-2], residuals[-1] = net.value - net_aim, gross.value - gross_aim
        _hessian(problem, aversion, moving, rows, hessian)
        _direction(limits, hessian, residuals, work, direction)
        # A rough line search is quickest, but may zigzag across a narrow valley. Later ones are all but exact
        # and never overshoot, so that each is sure to gain.
        first = descent = curvature = dot(residuals, direction)
        lowest, aim, highest = (-0.25, 0.0, 0.5) if steps <= _ROUGH_STEPS else (0.0, 1e-5, 2e-5)
        room = min(room_for(net, direction[-2]), room_for(gross, direction[-1]))
        left, right, longest = -math.inf, math.inf, reach / max(abs(direction[-2]), abs(direction[-1]))
        for count in range(_SEARCH_STEPS):
            length, left, right = search_step(descent - aim * first, curvature, left, right, longest, count)
            length = room if length > room * (1 - 1e-6) else length
            left, right, room = left - length, right - length, room - length
            _advance(problem, direction, length, rows[0])
            _solve_groups(assets, starts, limits, tolerance, reach)
            if _is_solved(problem, aversion, tolerance, rows[0], residuals):
                return steps
            residuals[-2], residuals[-1] = net.value - net_aim, gross.value - gross_aim
            descent = dot(residuals, direction)
            if math.isnan(descent):
                return _NEWTON_STEPS
            if descent >= lowest * first and (descent <= highest * first or room == 0):
                break
            _hessian(problem, aversion, moving, rows, hessian)
            curvature = 0.0
            for j in range(size):
                curvature += direction[j] * dot(hessian[j], direction)
    return _NEWTON_STEPS
