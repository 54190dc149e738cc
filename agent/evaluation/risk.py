"""An account's risk: against its benchmark, against the optimiser's forecast, and against its limits."""

import math
from typing import Any

import numpy as np

from agent.dataset.bars import Floats
from agent.evaluation.statistics import bars_per_year, information_ratio, whole_bars_per_year
from agent.ledger.backtest import Backtest
from agent.portfolio.limits import LimitFlag


def benchmark_figures(account: Backtest, first: int) -> dict[str, float] | None:
    """The summary's `benchmark`, from the time index `first` on. The excess is a yearly mean."""
    if not account.constraints.benchmark:
        return None
    rows = slice(first - account.span.start, None)
    curve, time = account.curve[rows], account.time[rows]
    yearly, excess = whole_bars_per_year(curve, time), curve.bar_relative
    own, index = curve.by_bar(curve.net[:-1]), curve.by_bar(curve.benchmark[:-1])
    return {
        "excess_return": math.nan if curve.ruined.any() else excess.mean() * yearly,
        "tracking_error": excess.std(ddof=1) * math.sqrt(yearly),
        "information_ratio": information_ratio(curve, time),
        "beta": np.cov(own, index)[0, 1] / index.var(ddof=1) if index.var() > 0 else math.nan,
        "total_return": np.prod(1 + curve.benchmark[:-1]) - 1,
    }


def risk_figures(account: Backtest, first: int) -> dict[str, float] | None:
    """The summary's `risk`: yearly, and relative to any benchmark. None unless the optimiser held something.

    The factors' return and that of selection add up to the return before trading costs.
    """
    rows = slice(first - account.span.start, None)
    holdings, curve, time = account.holdings, account.curve[rows], account.time[rows]
    if not (variance := holdings.variance[rows][:-1]).any():
        return None
    yearly, years = whole_bars_per_year(curve, time), (len(time) - 1) / bars_per_year(time)
    factors = holdings.factor_net[rows][:-1].sum() / years
    return {
        "forecast_volatility": math.sqrt(variance.mean() * yearly),
        "realised_volatility": curve.bar_relative.std(ddof=1) * math.sqrt(yearly),
        "factor_share": holdings.factor_variance[rows][:-1].sum() / variance.sum(),
        "factor_return": factors,
        "selection_return": (curve.relative + curve.cost[:-1]).sum() / years - factors,
    }


def limit_figures(account: Backtest, first: int) -> dict[str, Any]:
    """The share of the decisions in which each limit held the orders back, and in which it could not hold."""
    rows, holdings = slice(first - account.span.start, None), account.holdings
    decisions = len(holdings.bound[rows])
    if account.constraints.rebalance:
        ordered = (holdings.target != holdings.exposure).any(1) | (holdings.bound | holdings.passed > 0)
        decisions = int(ordered[rows].sum())

    def shares(flags: Any) -> dict[str, float]:
        counted = {str(limit.name).lower(): np.count_nonzero(flags & limit.value) for limit in LimitFlag}
        return {name: count / decisions for name, count in counted.items() if count}

    return {"bound": shares(holdings.bound[rows]), "broken": shares(holdings.passed[rows])}


def rolling_volatilities(account: Backtest, bars: int) -> tuple[Floats, Floats]:
    """For each time, the forecast and the realised yearly volatility over the last so many bars."""
    curve = account.curve
    yearly, starts = whole_bars_per_year(curve, account.time), curve.bar_starts
    place = starts.searchsorted(np.arange(len(curve)), "right") - 1

    def rolling(squares: Floats) -> Floats:
        sums = np.append(0, squares.cumsum())
        means = np.append(np.full(bars - 1, np.nan), (sums[bars:] - sums[:-bars]) / bars)
        return np.sqrt(yearly * means.clip(0))[place]

    return rolling(account.holdings.variance[starts]), rolling(curve.bar_relative**2)
