"""How much of the winner's lead is the luck of many tries, and which settings moved the objective."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri
from scipy.stats import kruskal

Floats = NDArray[np.float64]

MAX_BINS, TRIALS_A_BIN = 5, 4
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
    """The highest Sharpe ratio to expect from so many trials, so spread, if none has any skill."""
    count = len(sharpes)
    if count < 2:
        return 0.0
    gamma = np.euler_gamma
    deviations = (1 - gamma) * ndtri(1 - 1 / count) + gamma * ndtri(1 - 1 / (count * math.e))
    return float(np.std(sharpes, ddof=1) * deviations)


def deflated_sharpe(winner: Mapping[str, float], sharpes: Sequence[float]) -> float:
    """The confidence, 0 to 1, that the winner's true Sharpe ratio is above `expected_best`.

    After Bailey and López de Prado (2014). Ratios are per bar; `sharpes` has every trial's, the winner's too.
    """
    sharpe, returns = winner["sharpe_per_bar"], winner["test_bars"] - 1
    variance = 1 - winner["skewness"] * sharpe + (winner["kurtosis"] - 1) / 4 * sharpe**2
    return float(ndtr((sharpe - expected_best(sharpes)) * math.sqrt((returns - 1) / max(variance, 1e-12))))


def importance(trials: pd.DataFrame, settings: Sequence[str]) -> list[dict[str, Any]]:
    """For each setting, its share of the variance of the objective's ranks, largest first.

    Its values are cut into bins, which a Kruskal-Wallis test compares, so a peak counts like a slope.
    The share is net of what chance gives so many bins. Settings that only matter together are missed.
    """
    scored = trials[trials["objective"].notna()]
    rows = []
    for key in settings:
        share, p_value = _effect(scored[key].to_numpy(float), scored["objective"].to_numpy(float))
        mattered = p_value < FALSE_ALARMS / len(settings)
        rows.append({"setting": key, "share": share, "p_value": p_value, "mattered": mattered})
    return sorted(rows, key=lambda row: -row["share"])


def _effect(values: Floats, objectives: Floats) -> tuple[float, float]:
    bins = _bins(values)
    samples = [objectives[bins == label] for label in np.unique(bins)]
    if not 1 < len(samples) < len(values) or np.ptp(objectives) == 0:
        return 0.0, 1.0
    statistic, p_value = kruskal(*samples)
    share = (statistic - len(samples) + 1) / (len(values) - len(samples))
    return float(np.clip(share, 0, 1)), float(p_value)


def _bins(values: Floats) -> NDArray[np.int64]:
    """A label for each trial: its value's own if the values are few, else its quantile's."""
    distinct, labels = np.unique(values, return_inverse=True)
    count = min(max(len(values) // TRIALS_A_BIN, 2), MAX_BINS)
    if len(distinct) <= count:
        return labels
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
