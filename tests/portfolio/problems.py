"""Random problems for the optimiser, and cvxpy's answers to them."""

import cvxpy as cp
import numpy as np

from agent.portfolio.problem import ASSET, GROSS, GROUP, NET, NEUTRAL, Problem, no_limits


def random_problem(seed, names=None, factors=None, groups=None, feasible=True):
    """A problem and its aversion. Each kind of cost and limit is in about half of them.

    The limits of a feasible one are drawn around a portfolio that is within the bounds.
    """
    rng = np.random.default_rng(seed)

    def maybe(chance=0.5):
        return rng.random() < chance

    count = names or int(rng.choice([1, 2, 3, 5, 10, 30, 80]))
    factors = int(rng.integers(0, min(count, 8) + 1)) if factors is None else factors
    groups = groups or int(rng.integers(1, min(count, 8) + 1))
    starts = np.r_[0, np.sort(rng.choice(np.arange(1, count), groups - 1, replace=False)), count]
    volatility, usual = 0.015 * np.exp(rng.normal(0, rng.choice([0.3, 0.8]), count)), 2 / count
    loadings = rng.normal(0, 0.2, (factors, count))
    loadings[:1] += 0.5
    assets = np.zeros(count, ASSET)
    assets["variance"] = volatility**2 * rng.uniform(0.1, 0.8, count)
    assets["forecast"] = volatility * rng.normal(rng.normal(0, 0.02), 0.04, count)
    assets["risk"] = volatility / volatility.max()
    assets["cost"] = maybe(0.8) * rng.uniform(0, rng.choice([3e-4, 3e-3]), count)
    assets["impact"] = maybe() * rng.uniform(0, 3e-3, count) / usual**0.5 * (rng.random(count) < 0.9)
    assets["long_carry"] = maybe() * rng.normal(0, 2e-4, count)
    assets["short_carry"] = maybe() * rng.uniform(0, 4e-4, count) - assets["long_carry"]
    long_only, cap = maybe(0.3), usual * rng.uniform(0.5, 3) if maybe(0.7) else np.inf
    held = np.clip(rng.normal(0, usual, count) * (rng.random(count) < 0.8), -cap, cap) * maybe(0.9)
    assets["held"] = held = (abs(held) if long_only else held) * rng.uniform(0.9, 1.1, count)
    order = usual * rng.uniform(0, 2, count) if maybe(0.4) else np.full(count, np.inf)
    order[rng.random(count) < rng.choice([0, 0.1, 0.5])] = 0
    assets["low"] = np.clip(0 if long_only else -cap, held - order, held + order)
    assets["high"] = np.clip(cap, held - order, held + order)

    inside = np.clip(rng.normal(0, usual / 2, count), assets["low"], assets["high"])
    if not feasible:
        inside = rng.normal(0, usual / 2, count)
    limits, nets = no_limits(groups), np.add.reduceat(inside, starts[:-1])
    if maybe():
        limits["low"][NET], limits["high"][NET] = inside.sum() + maybe() * rng.uniform(0, 0.2, 2) * [-1, 1]
    if maybe():
        limits["high"][GROSS] = abs(inside).sum() * rng.uniform(1, 1.3)
    if maybe():
        limits["high"][GROUP::2] = abs(nets) + rng.uniform(0, usual / 2, groups)
        limits["low"][GROUP::2] = -limits["high"][GROUP::2]
    if maybe(0.4):
        risks = np.add.reduceat(inside * assets["risk"], starts[:-1])
        limits["low"][NEUTRAL::2] = limits["high"][NEUTRAL::2] = risks * feasible
    benchmark = maybe(0.3) * 0.015 * loadings.mean(1)
    aversion = count * 10 ** rng.uniform(-1, 1)
    return Problem(assets, starts, loadings * volatility, benchmark, limits, np.zeros(factors)), aversion


def sums(problem, weights, gross):
    """What each row of the limits applies to, for an array or for cvxpy's variable."""
    rows = [weights.sum(), gross]
    for start, stop in zip(problem.starts[:-1], problem.starts[1:], strict=True):
        rows += [weights[start:stop].sum(), problem.assets["risk"][start:stop] @ weights[start:stop]]
    return rows


def excess(problem, weights):
    """By how much the weights pass each limit."""
    values = np.array(sums(problem, weights, abs(weights).sum()))
    return np.maximum(np.maximum(values - problem.limits["high"], problem.limits["low"] - values), 0)


def in_cvxpy(problem, aversion):
    """The same problem for cvxpy, and its variable."""
    assets, weights = problem.assets, cp.Variable(len(problem.assets))
    trade = cp.abs(weights - assets["held"])
    risk = cp.sum_squares(cp.multiply(assets["variance"] ** 0.5 * 100, weights))
    if len(problem.loadings):
        risk += cp.sum_squares(100 * (problem.loadings @ weights - problem.benchmark))
    spread = np.maximum(assets["long_carry"] + assets["short_carry"], 0)
    gain = assets["forecast"] @ weights - assets["long_carry"] @ weights
    if spread.any():
        gain -= spread @ cp.neg(weights)
    if assets["cost"].any():
        gain -= assets["cost"] @ trade
    if (some := assets["impact"] > 0).any():
        scale = len(assets)  # Clarabel is inaccurate on cones whose values are far from 1
        gain -= assets["impact"][some] / scale**1.5 @ cp.power(scale * trade[some], 1.5)
    constraints = _bounds(assets, weights)
    for limit, value in zip(problem.limits, sums(problem, weights, cp.norm1(weights)), strict=True):
        if limit["low"] == limit["high"]:
            constraints.append(value == limit["low"])
        else:
            constraints += [value <= limit["high"]] if limit["high"] < np.inf else []
            constraints += [value >= limit["low"]] if limit["low"] > -np.inf else []
    return cp.Problem(cp.Maximize(1e4 * gain - aversion / 2 * risk), constraints), weights


def cvxpy_weights(problem, aversion):
    program, weights = in_cvxpy(problem, aversion)
    program.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    return weights.value


def least_excess(problem, penalties):
    """The least that any weights within the bounds can pass the limits by, in all, at these penalties."""
    weights, total = cp.Variable(len(problem.assets)), cp.Constant(0)
    values = sums(problem, weights, cp.norm1(weights))
    for limit, value, penalty in zip(problem.limits, values, penalties, strict=True):
        total += penalty * cp.pos(value - limit["high"]) if limit["high"] < np.inf else 0
        total += penalty * cp.pos(limit["low"] - value) if limit["low"] > -np.inf else 0
    return cp.Problem(cp.Minimize(total + 0 * weights.sum()), _bounds(problem.assets, weights)).solve(
        cp.CLARABEL
    )


def _bounds(assets, weights):
    low, high = assets["low"], assets["high"]
    fixed, floored, capped = low == high, np.isfinite(low) & (low < high), np.isfinite(high) & (low < high)
    return [
        *([weights[fixed] == low[fixed]] if fixed.any() else []),
        *([weights[floored] >= low[floored]] if floored.any() else []),
        *([weights[capped] <= high[capped]] if capped.any() else []),
    ]
