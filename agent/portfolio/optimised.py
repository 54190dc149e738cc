"""Sets the optimiser up for a window: its objective, and what it reads of the dataset."""

import math
import threading
from weakref import WeakKeyDictionary

import numpy as np

from agent.config.sections import DECISIONS_A_YEAR
from agent.dataset.benchmark import benchmark_returns, require_benchmark
from agent.dataset.dataset import Dataset
from agent.dataset.folds import WARM_UP
from agent.dataset.window import Window
from agent.features.compute import Features
from agent.forecast.model import Calibration, Forecast
from agent.portfolio.constraints import Constraints
from agent.portfolio.history import NUMBER, Memory, OptimiserState, WindowBars, learn_all
from agent.portfolio.limits import Limits, Workspace
from agent.portfolio.rebalance import NO_SYMBOL, Objective, Optimiser

_CELLS_AT_ONCE = 1_000_000  # times by instruments
_LEARNT: WeakKeyDictionary[Dataset, dict[tuple[str | None, int], OptimiserState]] = WeakKeyDictionary()
_LEARNING = threading.Lock()


def optimiser_for(
    window: Window,
    features: Features,
    forecast: Forecast,
    constraints: Constraints,
    state: OptimiserState | None,
) -> tuple[Optimiser, OptimiserState]:
    """The rule, and the copy of `state` that it moves on. With none, it has learnt from the earlier bars."""
    dataset, count, benchmark = window.dataset, window.shape[1], constraints.benchmark
    if state is None and benchmark:
        require_benchmark(dataset, benchmark, range(0))
    state = OptimiserState.start(count, state or _learnt(dataset, features, benchmark, window.span.start))
    optimiser = Optimiser(
        objective=_objective(dataset, forecast, constraints),
        history=_history(window, features, benchmark, state),
        memory=Memory.of(state),
        forecast=np.require(forecast.position, float, ["C", "W"]),
        full=state.full,
        duals=state.duals,
        work=Workspace.of(dataset.groups),
        spare=Workspace.of(dataset.groups),
        loadings=np.zeros(count * len(state.duals)),
        vectors=np.zeros((2, count)),
        free=np.zeros(count, bool),
    )
    return optimiser, state


def _objective(dataset: Dataset, forecast: Forecast, constraints: Constraints) -> Objective:
    assert forecast.calibration
    limits, most, symbols = Limits.of(constraints), float(constraints.max_exposure), dataset.symbols
    if not constraints.target_volatility and dataset.execution.several:
        limits = limits._replace(max_gross=min(limits.max_gross, most))
    elif not constraints.target_volatility and most < limits.max_weight:
        limits = limits._replace(
            max_weight=most, drift=min(float(constraints.drift_limit), limits.max_weight / most)
        )
    return Objective(
        calibration=Calibration._make(map(float, forecast.calibration)),
        limits=limits,
        target_volatility=float(constraints.target_volatility),
        max_exposure=most,
        max_risk_scale=float(constraints.max_risk_scale),
        neutral=constraints.neutral,
        min_order=float(constraints.min_order),
        impact=float(constraints.impact),
        carry_long=float(dataset.costs.carry_long),
        carry_short=float(dataset.costs.carry_short),
        decisions=DECISIONS_A_YEAR[constraints.rebalance] if constraints.rebalance else math.inf,
        benchmark=symbols.index(constraints.benchmark) if constraints.benchmark in symbols else NO_SYMBOL,
    )


def _history(window: Window, features: Features, benchmark: str | None, state: OptimiserState) -> WindowBars:
    dataset, returns = window.dataset, np.full(len(window.span), np.nan)
    if benchmark:
        since = state.time[0] if state.totals[NUMBER] else window.time[0]
        returns = benchmark_returns(dataset, benchmark, window.time, since)
    return WindowBars(
        time=np.require(window.time, None, ["C", "W"]),
        rows=window.rows,
        has_bar=window.has_bar,
        returns=dataset.returns,
        volatility=np.where(dataset.age >= WARM_UP, features.risk, 0.0),
        cost=dataset.exit_costs + dataset.costs.rate,
        holding_cost=dataset.holding_costs,
        benchmark=returns,
        tracks=bool(benchmark),
        bar_ns=dataset.bar_ns,
        max_silence=dataset.max_silence,
    )


def _learnt(dataset: Dataset, features: Features, benchmark: str | None, stop: int) -> OptimiserState:
    """The state after the dataset's times before `stop`. A study's many accounts share the work."""
    count = len(dataset.symbols)
    with _LEARNING:
        known = _LEARNT.setdefault(dataset, {})
        start = max((time for name, time in known if name == benchmark and time <= stop), default=0)
        state, times = OptimiserState.start(count, known.get((benchmark, start))), range(start, stop)
        step = max(_CELLS_AT_ONCE // count, 1)
        for first in range(0, len(times), step):
            window = Window.of(dataset, times[first : first + step])
            learn_all(_history(window, features, benchmark, state), Memory.of(state))
        known[benchmark, stop] = state
    return state
