"""On a first run, other processes compile what a study will need while this one reads and trains.

numba compiles one function at a time in a process. The others only fill the cache that all read, by running
each stage on a few bars, so no result depends on them. This process waits for a function that one of them is
compiling, and compiles any other itself.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from agent.core.layout import Layout
from agent.core.members import Policies
from agent.dataset.bars import NS_PER_SECOND, Bars
from agent.dataset.costs import Costs
from agent.dataset.dataset import build_dataset
from agent.dataset.execution import ExecutionRules
from agent.dataset.fills import FillRule
from agent.dataset.panel import Panel
from agent.dataset.universe import Universe
from agent.dataset.window import Window
from agent.features import engine
from agent.features.compute import Features, compute_features
from agent.features.feature_set import FeatureSet, built_in_features
from agent.forecast import policy
from agent.forecast.model import Calibration, Forecast
from agent.io.memory import free_memory
from agent.io.threads import cores
from agent.isv.slots import ISV_SIZE
from agent.jit.cache import is_uncompiled
from agent.ledger import account
from agent.ledger.backtest import BacktestSpec, backtest
from agent.portfolio.constraints import Constraints
from agent.portfolio.history import learn_all
from agent.portfolio.limits import Book, Limits, place_within
from agent.portfolio.optimiser import solve
from agent.portfolio.problem import Problem
from agent.portfolio.rebalance import rebalance
from agent.portfolio.risk_model import end_bar, fit_loadings

MOST_PROCESSES = 10  # one for each task
BYTES_A_PROCESS = 1e9  # of free memory. One takes a third of that
_BARS = 8


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Start a process for each spare core, if there is anything to compile. They are stopped on leaving."""
    wanted = os.environ.get("OMP_NUM_THREADS") != "1" and any(map(is_uncompiled, (engine, policy, account)))
    count = min(cores() - 1, int(free_memory() / BYTES_A_PROCESS), MOST_PROCESSES) if wanted else 0
    with ExitStack() as stack:
        for first in range(count):
            process = subprocess.Popen(
                # `multiprocessing` would run the user's script again
                [sys.executable, "-P", "-m", __name__, str(first), str(count)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        yield


def tasks() -> list[Callable[[], object]]:
    """Each compiles what it calls. The last six are parts of the first, which is by far the longest."""
    spec, row = _example(), np.zeros(1)
    dataset, optimiser = spec.window.dataset, spec.targets()[0].optimiser
    assert optimiser
    book, work, memory = Book.of(row, row, dataset.groups), optimiser.work, optimiser.memory
    problem = Problem(work.assets, work.starts, work.no_loadings, row, work.limits, row)
    return [
        partial(backtest, [spec]),
        partial(compute_features, dataset, FeatureSet(built_in_features(False))),
        partial(_policy(dataset.costs).forecast, spec.window, spec.features),
        partial(backtest, [replace(spec, forecast=replace(spec.forecast, calibration=None))]),
        partial(learn_all, optimiser.history, memory),
        partial(solve.compile_for_callers, problem, 1.0),
        partial(place_within.compile_for_callers, Limits(), book, row, row, work),
        partial(rebalance.compile_for_callers, optimiser, 0, book),
        partial(end_bar.compile_for_callers, memory.risk, 0.0),
        partial(fit_loadings.compile_for_callers, memory.risk, memory.loadings, row),
    ]


def _example() -> BacktestSpec:
    """A few bars with one feature, and a calibrated forecast. Only the types of their arrays matter."""
    ones = np.ones(_BARS)
    bars = Bars(NS_PER_SECOND * np.arange(_BARS), ones, ones, ones, ones, ones)
    execution = ExecutionRules(Costs(0.0, 0.0, 0.0, 0.0), 1.0, {bars.symbol: FillRule()})
    window = Window.of(build_dataset(Panel.of(Universe((bars,))), execution)[0])
    features = Features(np.zeros((_BARS, 1), np.float32), ("feature",), ones, ones)
    forecast = Forecast(np.zeros(window.shape), window.has_bar, calibration=Calibration(1.0, 1.0, 1.0))
    return BacktestSpec(window, features, forecast, Constraints())


def _policy(costs: Costs) -> policy.Policy:
    layout = Layout(features=1, hidden=64)
    widths = layout.critic_size, layout.actor_size, ISV_SIZE, layout.features, layout.features
    policies = Policies(*(np.ones((1, width), np.float32) for width in widths))
    return policy.Policy(policies, [policy.EnsembleMember(seed=0, share=1.0)], costs, None)


if __name__ == "__main__":
    gc.disable()  # the process is short-lived
    first, count = map(int, sys.argv[1:])
    for task in tasks()[first::count]:
        task()
