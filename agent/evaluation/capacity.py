"""Capacity: the same strategy on accounts of several sizes, with impact and a limit on participation."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from agent.evaluation.statistics import information_ratio, sharpe
from agent.io.threads import in_threads
from agent.ledger.backtest import Backtest, backtest

_POWERS = range(-2, 2)  # of ten, around the size at which impact alone would take half the return
_FURTHER = 3  # powers of ten, tried in turn until half the ratio is gone


def capacity(account: Backtest, first: int) -> dict[str, Any] | None:
    """The summary's `capacity`, from the time index `first` on. None without volume or without impact.

    half_size: the capital at which half the Sharpe ratio is gone, or against a benchmark half the information
    ratio. None if there is none to lose, or it lasts beyond the largest size.
    """
    constraints, rows = account.constraints, slice(first - account.span.start, None)
    if not (constraints.impact and account.dataset.liquidity.any()):
        return None
    key = "information_ratio" if constraints.benchmark else "sharpe"

    def figures(capital: float) -> dict[str, float]:
        sized = replace(constraints, capital=capital, whole_lots=False)
        same = sized.capital == constraints.capital == 0
        own = account if same else backtest([replace(spec, constraints=sized) for spec in account.specs])
        curve, time = own.curve[rows], own.time[rows]
        relative = {key: information_ratio(curve, time)} if constraints.benchmark else {}
        return {"capital": capital, "sharpe": sharpe(curve, time), **relative}

    if (middle := _middle_power(account, rows)) is None:
        return None
    sizes = in_threads(figures, [0.0, *(10.0 ** (middle + power) for power in _POWERS)])
    half = sizes[0][key] / 2
    for _ in range(_FURTHER):
        if sizes[-1][key] > half > 0:
            sizes.append(figures(10 * sizes[-1]["capital"]))
    return {"sizes": sizes, "half_size": _crossing(sizes, key, half) if half > 0 else None}


def _middle_power(account: Backtest, rows: slice) -> int | None:
    """None for an account that never traded where there is volume."""
    dataset, spec, latest = account.dataset, account.specs[0], account.rows[rows]
    turnover = account.holdings.turnover[rows]
    traded = latest[turnover > 0]
    liquidity = np.where(dataset.liquidity[traded] > 0, dataset.liquidity[traded], np.inf)
    # What impact would take from these very orders on a capital of 1. It grows with the capital's root.
    impact = (spec.features.volatility[traded] * turnover[turnover > 0] ** 1.5 / liquidity**0.5).sum()
    returns = account.curve[rows].relative
    gain = max(returns.sum(), returns.std() * len(returns) ** 0.5)
    if not impact > 0 < gain:
        return None
    return min(max(round(2 * math.log10(gain / 2 / (account.constraints.impact * impact))), 2), 12)


def _crossing(sizes: list[Any], key: str, level: float) -> float | None:
    """Between two sizes the ratio is taken to fall with the root of the capital, as impact grows."""
    for small, large in pairwise(sizes):
        if not large[key] > level:
            fall = small[key] - large[key]
            share = (small[key] - level) / fall if fall > 0 else 0.0  # a ruined account has no ratio
            return ((1 - share) * small["capital"] ** 0.5 + share * large["capital"] ** 0.5) ** 2
    return None
