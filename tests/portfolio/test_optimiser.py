"""The solver of one decision, against hand-worked values and cvxpy."""

import numpy as np
import pytest

from agent.portfolio.optimiser import solve
from agent.portfolio.problem import ASSET, BINDING, BROKEN, GROSS, GROUP, NET, SLACK, Problem, no_limits
from tests.portfolio.problems import cvxpy_weights, excess, least_excess, random_problem

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def plain(forecast, **fields):
    """One group of uncorrelated assets with a variance of 1."""
    assets = np.zeros(len(forecast), ASSET)
    for name, value in (
        {"forecast": forecast, "variance": 1, "low": -np.inf, "high": np.inf} | fields
    ).items():
        assets[name] = value
    count = len(assets)
    return Problem(assets, np.array([0, count]), np.zeros((0, count)), np.zeros(0), no_limits(1), np.zeros(0))


@pytest.mark.parametrize(
    ("forecast", "fields", "weight"),
    [
        (1.0, {}, 0.5),
        (1.0, {"cost": 0.4}, 0.3),
        (1.0, {"cost": 0.4, "held": 0.65}, 0.65),  # within the band
        (1.0, {"cost": 0.4, "held": 2}, 0.7),
        (2.0, {"impact": 2}, 0.25),  # 2 = 2 * 0.25 + 1.5 * 2 * 0.5
        (1.0, {"long_carry": 0.2, "short_carry": 3}, 0.4),
        (-1.0, {"long_carry": 0.2, "short_carry": 3}, 0.0),
        (-4.0, {"long_carry": 0.2, "short_carry": 3}, -0.5),
        (-1.0, {"low": 0}, 0.0),
        (1.0, {"low": -3, "high": -3, "held": -3}, -3.0),
    ],
)
def test_one_instrument_follows_its_forecast_within_a_band(forecast, fields, weight):
    problem = plain([forecast], **fields)
    solve(problem, 2.0)
    assert problem.assets["weight"][0] == pytest.approx(weight, abs=1e-14)


@pytest.mark.parametrize("seed", range(40))
def test_the_weights_are_cvxpys(seed):
    problem, aversion = random_problem(seed)
    solve(problem, aversion)
    np.testing.assert_allclose(problem.assets["weight"], cvxpy_weights(problem, aversion), atol=1e-5, rtol=0)


def test_it_ends_within_the_limits_from_any_start():
    random = np.random.default_rng(0)
    for seed in range(600):
        problem, aversion = random_problem(seed)
        assets, limits = problem.assets, problem.limits
        solve(problem, aversion)
        cold = assets["weight"].copy()
        problem.duals[:], limits["dual"] = (random.normal(0, 1, len(one)) for one in (problem.duals, limits))
        assert solve(problem, aversion) < 50
        assert ((assets["low"] <= assets["weight"]) & (assets["weight"] <= assets["high"])).all()
        assert excess(problem, assets["weight"]).max() < 1e-9
        assert (limits["status"] != BROKEN).all()
        np.testing.assert_allclose(assets["weight"], cold, atol=1e-7)
        assert solve(problem, aversion) <= 1  # from its own duals


@pytest.mark.parametrize("seed", range(20))
def test_limits_that_cannot_hold_are_named_and_come_as_near_as_they_can(seed):
    problem, aversion = random_problem(seed, feasible=False)
    solve(problem, aversion)
    passed, penalties = excess(problem, problem.assets["weight"]), problem.limits["penalty"]
    penalties = penalties / penalties.min()
    assert passed @ penalties == pytest.approx(least_excess(problem, penalties), abs=1e-5)
    assert list(problem.limits["status"] == BROKEN) == list(passed > 1e-8)


def test_the_gross_limit_outlasts_the_net():
    problem = plain([0, 1, -1], held=[0.6, 0, 0], low=[0.6, -9, -9], high=[0.6, 9, 9])
    problem.limits["high"][[NET, GROSS]] = 0, 0.8
    solve(problem, 1.0)
    np.testing.assert_allclose(problem.assets["weight"], [0.6, 0, -0.2], atol=1e-10)
    assert list(problem.limits["status"][[NET, GROSS, GROUP]]) == [BROKEN, BINDING, SLACK]


@pytest.mark.parametrize("seed", range(10))
def test_the_order_of_the_assets_and_groups_changes_nothing(seed):
    (problem, aversion), (other, _) = random_problem(seed, names=30), random_problem(seed, names=30)
    rows = np.r_[:GROUP, np.arange(GROUP, len(other.limits)).reshape(-1, 2)[::-1].ravel()]
    reverse = other._replace(
        assets=other.assets[::-1].copy(),
        starts=30 - other.starts[::-1],
        loadings=other.loadings[:, ::-1].copy(),
        limits=other.limits[rows],
    )
    solve(problem, aversion), solve(reverse, aversion)
    np.testing.assert_allclose(reverse.assets["weight"][::-1], problem.assets["weight"], atol=1e-8)
