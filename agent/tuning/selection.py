"""How much of the winner's lead is the luck of many tries, and which settings moved the objective."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtr, ndtri

from agent.dataset.bars import Floats

MAX_BINS, TRIALS_A_BIN = 5, 3
RESOLUTION = 1e-6  # a smaller sum of squared ranks is only rounding
RANK_NOISE = 1 / 12  # the variance of rounding to whole ranks: a few trials can fit exactly by chance
FALSE_ALARMS = 0.05  # over all the swept settings together


def shape_of(returns: Floats) -> dict[str, float]:
    """Skewness and kurtosis (3 for a Gaussian). Returns that never vary count as Gaussian."""
    centred = returns - returns.mean()
    squares = centred * centred
    variance = float(squares.mean())
    if variance**2 == 0:
        return {"skewness": 0.0, "kurtosis": 3.0}
    return {
        "skewness": float((squares * centred).mean()) / variance**1.5,
        "kurtosis": float((squares * squares).mean()) / variance**2,
    }


def expected_best(sharpes: Sequence[float]) -> float:
    """The highest Sharpe ratio to expect from so many trials, with this spread, if none has any skill."""
    count = len(sharpes)
    if count < 2:
        return 0.0
    gamma = np.euler_gamma
    expected = (1 - gamma) * ndtri(1 - 1 / count) + gamma * ndtri(1 - 1 / (count * math.e))
    return float(np.std(sharpes, ddof=1) * expected)


def deflated_sharpe(winner: Mapping[str, float], sharpes: Sequence[float]) -> float:
    """The confidence, 0 to 1, that the winner's true Sharpe ratio is above `expected_best`.

    After Bailey and López de Prado (2014). Ratios are per bar; `sharpes` has every trial's, the winner's too.
    """
    sharpe, returns = winner["sharpe_per_bar"], winner["test_bars"] - 1
    variance = 1 - winner["skewness"] * sharpe + (winner["kurtosis"] - 1) / 4 * sharpe**2
    return float(ndtr((sharpe - expected_best(sharpes)) * math.sqrt((returns - 1) / max(variance, 1e-12))))


def importance(trials: pd.DataFrame, settings: Sequence[str]) -> list[dict[str, Any]]:
    """For each setting, the share of the variance of the objective's ranks that it alone explains.

    An analysis of variance over bins of each setting's values, so that a peak counts like a slope. All are
    fitted together, so one that only moves with another gets no credit. The share is net of what chance
    gives so many bins. Settings that only matter in combination are missed. The largest comes first.
    """
    scored = trials[trials["objective"].notna()]
    ranks = scored["objective"].rank().to_numpy()
    bins = min(max(1 + len(scored) // (TRIALS_A_BIN * max(len(settings), 1)), 2), MAX_BINS)
    columns = {key: _indicators(scored[key], bins) for key in settings}
    total, (left, free) = _unexplained(ranks, [])[0], _unexplained(ranks, list(columns.values()))
    rows: list[dict[str, Any]] = []
    for key in settings:
        without, freed = _unexplained(ranks, [block for name, block in columns.items() if name != key])
        gained, used, share, p_value = max(without - left, 0.0), freed - free, 0.0, 1.0
        if used > 0 and free > 0 and total > RESOLUTION:
            noise = max(left / free, RANK_NOISE)
            share = max(gained - used * noise, 0.0) / total
            p_value = float(fdtrc(used, free, gained / used / noise))
        mattered = p_value < FALSE_ALARMS / len(settings)
        rows.append({"setting": key, "share": share, "p_value": p_value, "mattered": mattered})
    return sorted(rows, key=lambda row: -row["share"])


def _indicators(values: pd.Series, bins: int) -> Floats:
    """[trials, bins] of 0 and 1. Many distinct numbers are put in quantiles; any other value has its own."""
    labels = pd.factorize(values)[0]
    if pd.api.types.is_numeric_dtype(values) and labels.max() >= bins:
        labels = np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)
    return np.eye(labels.max() + 1)[labels]


def _unexplained(ranks: Floats, blocks: list[Floats]) -> tuple[float, int]:
    """The sum of squares that a least-squares fit leaves, and its degrees of freedom."""
    design = np.column_stack([np.ones(len(ranks)), *blocks])
    weights, _, fitted, _ = np.linalg.lstsq(design, ranks, rcond=1e-9)
    return float(np.sum((ranks - design @ weights) ** 2)), len(ranks) - int(fitted)
