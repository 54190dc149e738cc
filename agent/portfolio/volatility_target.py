"""Fits the scale of a volatility target, on bars before those that it sizes."""

import math

import numpy as np

from agent.dataset.bars import Floats
from agent.dataset.steps import STEP
from agent.dataset.window import Window
from agent.features.built_in import RETURN_CLIP
from agent.features.compute import Features
from agent.forecast.model import Forecast
from agent.portfolio.constraints import Constraints
from agent.portfolio.targets import RiskScale, allowed, measured_risk, risk_budgets


def fit_scale(window: Window, features: Features, forecast: Forecast, constraints: Constraints) -> RiskScale:
    """The scale at which this forecast would have had a yearly volatility of 1.

    One that is mostly flat is not levered up without bound: whatever it lacks of `1 / max_risk_scale` of a
    full position is counted as though it had been held. Variances here are sums of squares over the window.
    """
    dataset, groups = window.dataset, window.dataset.groups
    budget = risk_budgets(window.tradable, groups)
    # A hole in the calendar has time but no bars, and would pass for calm.
    used = np.flatnonzero(budget[:-1].any(1) & (np.diff(window.time) <= dataset.max_silence))
    if not len(used):
        return RiskScale()
    budget, bars = budget[used], window.next_bar_numbers[used]
    position = allowed(forecast.position, window.flat, groups, constraints.neutral)[used]
    returns = window.upcoming(dataset.step_table[STEP.move] + dataset.step_table[STEP.income])
    risk = measured_risk(window, window.latest(features.risk, np.zeros(len(groups))))
    moves = np.clip(returns[used] / risk[used], -RETURN_CLIP, RETURN_CLIP)

    def variance(held: Floats | float) -> float:
        """That of a portfolio which holds so many full positions of each instrument."""
        return float((np.bincount(bars - bars[0], (held * budget * moves).sum(1)) ** 2).sum())

    # What a full position in everything would risk, were the instruments independent, and at the most.
    if constraints.neutral:  # which halves the positions
        independent = invested = float(((budget * allowed(moves, budget == 0, groups, True)) ** 2).sum())
        mean_square = float((budget * (2 * position) ** 2).sum(1).mean())
    else:
        independent = float(((budget * moves) ** 2).sum())
        invested = max(variance(1.0), independent)
        mean_square = float((budget * position**2).sum(1).mean())
    least = constraints.max_risk_scale**-2
    total = variance(position) + max(least - mean_square, 0) * invested
    total = max(total, least * independent / 2)  # positions may have cancelled by luck
    years, breadth = float(window.years[used].sum()), 1 / float((budget**2).sum(1).mean())
    return RiskScale(math.sqrt(years / total) if total else 0.0, breadth)
