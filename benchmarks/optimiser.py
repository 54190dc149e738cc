"""Is the optimiser right, and how fast is it beside cvxpy with Clarabel?

Times are CPU time for one decision, from duals of 0, with 15 factors and every kind of cost and limit.
Clarabel's are at its default tolerances, and leave out the time that cvxpy takes to compile the problem.

    python -m benchmarks.optimiser
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial

import cvxpy as cp
import numpy as np

from agent.ledger.backtest import backtest
from agent.portfolio.optimiser import solve
from agent.portfolio.problem import GROSS, GROUP, NET, Problem
from benchmarks.arena import print_table
from tests.portfolio.markets import spec
from tests.portfolio.problems import cvxpy_weights, excess, in_cvxpy, random_problem

SIZES = ((300, 1), (300, 11), (1000, 11), (2000, 11), (2000, 70))  # instruments and groups
TOLERANCE, GOAL, TIMED = 1e-5, 100, 8


def seconds(work: Callable[[], object], repeats: int) -> float:
    work()
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


def solve_afresh(problem: Problem, aversion: float) -> int:
    problem.duals[:] = problem.limits["dual"] = 0
    return solve(problem, aversion)


def with_everything(names: int, groups: int) -> list[tuple[Problem, float]]:
    """The first random problems that have impact, and limits on the net, the gross and the groups."""
    found, seed = [], 0
    while len(found) < TIMED:
        problem, aversion = random_problem(seed := seed + 1, names, 15, groups)
        if problem.assets["impact"].any() and np.isfinite(problem.limits["high"][[NET, GROSS, GROUP]]).all():
            found.append((problem, aversion))
    return found


def times(problem: Problem, aversion: float) -> tuple[float, ...]:
    """Our Newton steps and seconds, and the seconds of Clarabel alone."""
    program, ours = in_cvxpy(problem, aversion)[0], partial(solve_afresh, problem, aversion)
    data, chain, _ = program.get_problem_data(cp.CLARABEL)
    return ours(), seconds(ours, 20), seconds(lambda: chain.solve_via_data(program, data), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=1000)
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    checks = []
    for seed in range(parser.parse_args().problems):
        problem, aversion = random_problem(seed)
        steps, weights = solve(problem, aversion), problem.assets["weight"]
        checks.append(
            (np.abs(weights - cvxpy_weights(problem, aversion)).max(), excess(problem, weights).max(), steps)
        )
    gap, passed, steps = np.max(checks, 0)
    print(f"{len(checks):,} problems: at most {gap:.1e} off, {passed:.1e} past a limit, {steps:.0f} steps")

    means = {size: np.mean([times(*one) for one in with_everything(*size)], 0) for size in SIZES}
    rows = [
        [*map(str, size), f"{steps:.1f}", f"{1e3 * ours:.3g}", f"{1e3 * theirs:.3g}", f"{theirs / ours:.0f}"]
        for size, (steps, ours, theirs) in means.items()
    ]
    print_table(("instruments", "groups", "Newton steps", "ours, ms", "Clarabel, ms", "times faster"), rows)
    one = spec(count=1, days=20_000)
    a_bar = seconds(lambda: backtest([one]), 5) / len(one.window.span)
    print(f"One instrument, with its ledger: {1e6 * a_bar:.1f} us a bar")
    if gap > TOLERANCE or any(own[2] < GOAL * own[1] for (names, _), own in means.items() if names == 300):
        raise SystemExit(
            f"Further than {TOLERANCE} from cvxpy, or under {GOAL} times as fast on 300 instruments."
        )


if __name__ == "__main__":
    main()
