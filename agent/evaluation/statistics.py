"""Statistics of per-bar net returns. A series that never varies has a Sharpe ratio and a t of 0."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import NS_PER_YEAR, Floats, Ints
from agent.evaluation.findings import T_NEEDED
from agent.ledger.curve import Curve

CONFIDENCE = 0.95
RESAMPLES = 1000
_DRAWS_AT_ONCE = 1_000_000


def bars_per_year(time: NDArray[np.int64]) -> float:
    """Returns over elapsed years. The median spacing would count nights and weekends as trading time."""
    return (len(time) - 1) * NS_PER_YEAR / (int(time[-1]) - int(time[0]))


def whole_bars_per_year(curve: Curve, time: Ints) -> float:
    """What annualises `curve.bar_excess`."""
    return bars_per_year(time) * (len(curve.bar_starts) / (len(curve) - 1))


def sharpe_per_bar(returns: Floats) -> float:
    """Mean over sample standard deviation, with a risk-free rate of 0."""
    std = returns.std(ddof=1) if len(returns) > 1 else 0.0
    return float(returns.mean() / std) if std > 0 else 0.0


def sharpe(curve: Curve, time: Ints) -> float:
    """The annualised Sharpe ratio of a curve whose rows have the timestamps `time`. Ruin has none."""
    if curve.ruined.any():
        return math.nan
    return sharpe_per_bar(curve.bar_excess) * math.sqrt(whole_bars_per_year(curve, time))


def information_ratio(curve: Curve, time: Ints) -> float:
    """As `sharpe`, of the return over the benchmark."""
    return sharpe(replace(curve, cash=curve.benchmark), time)


def judged_ratio(summary: Mapping[str, Any]) -> str:
    """The name of the figure that the verdict is about, in a summary's `test`, `stress` and `baselines`."""
    return "information_ratio" if summary.get("benchmark") else "sharpe"


def smallest_sharpe(test: Mapping[str, float]) -> float:
    """The yearly Sharpe ratio whose t is just enough for an edge, on the bars of a summary's `test`."""
    return T_NEEDED * math.sqrt(test["bars_per_year"] / max(test["bars"] - 1, 1))


def sortino_per_bar(returns: Floats) -> float:
    """Mean over the root mean square of the losses, gains counting as 0. Infinite if it only gained."""
    downside, mean = math.sqrt(np.mean(np.minimum(returns, 0.0) ** 2)), float(returns.mean())
    if downside > 0:
        return mean / downside
    return math.inf if mean > 0 else 0.0


def drawdown(equity: Floats) -> Floats:
    """The share of its highest value so far that equity has lost."""
    return 1 - equity / np.maximum.accumulate(equity)


def block_length(bars: int) -> int:
    """The cube-root rule of Hall, Horowitz and Jing (1995)."""
    return math.ceil(bars ** (1 / 3))


def sharpe_interval(returns: Floats) -> tuple[float, float]:
    """A percentile interval for the per-bar Sharpe ratio, from a circular block bootstrap.

    A resample needs only its blocks' sums, so it costs a draw a block rather than a draw a bar.
    The seed is fixed: the same returns give the same interval.
    """
    length = block_length(len(returns))
    blocks = max(len(returns) // length, 1)
    wrapped = np.concatenate(([0.0], returns, returns[: length - 1]))
    running = np.cumsum(wrapped + 1j * wrapped**2)  # complex, so that one look-up fetches both sums
    sums = running[length:] - running[:-length]
    random = np.random.default_rng(0)
    batches = np.array_split(np.arange(RESAMPLES), -(-RESAMPLES * blocks // _DRAWS_AT_ONCE))
    totals = [sums[random.integers(len(sums), size=(len(batch), blocks))].sum(1) for batch in batches]
    moments = np.concatenate(totals) / (blocks * length)
    std = np.sqrt(np.maximum(moments.imag - moments.real**2, 0.0))
    ratios = np.divide(moments.real, std, out=np.zeros(RESAMPLES), where=std > 0)
    low, high = np.quantile(ratios, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def newey_west_t(values: Floats) -> float:
    """The t of the mean, with Bartlett weights over `floor(4 (n/100)^(2/9))` lags (Newey and West, 1994)."""
    n = len(values)
    if n < 2:
        return 0.0
    lags = min(math.floor(4 * (n / 100) ** (2 / 9)), n - 1)
    centred = values - values.mean()
    covariances = sum((1 - k / (lags + 1)) * (centred[k:] @ centred[:-k]) for k in range(1, lags + 1))
    variance = (centred @ centred + 2 * covariances) / n
    return float(values.mean() / math.sqrt(variance / n)) if variance > 0 else 0.0


def performance(curve: Curve, time: Ints) -> dict[str, float]:
    """The figures that every result shares. Ratios are of the return over that of cash.

    A ruined account has no ratios: its mean return may be positive, though nothing is left. One that outgrew
    any market has no total.
    """
    if len(curve) < 2:
        return dict.fromkeys(FIGURES, math.nan)
    excess, equity, yearly = curve.bar_excess, curve.equity, whole_bars_per_year(curve, time)
    final, ratio = math.nan if curve.outgrown else equity[-1], math.nan if curve.ruined.any() else 1.0
    with np.errstate(over="ignore"):  # a good hour, compounded over a year
        annual_return = float(np.power(final, yearly / len(excess)) - 1)
    return {
        "total_return": float(final - 1),
        "annual_return": annual_return,
        "annual_volatility": float(excess.std(ddof=1)) * math.sqrt(yearly) if len(excess) > 1 else 0.0,
        "sharpe": sharpe(curve, time),
        "sharpe_per_bar": ratio * sharpe_per_bar(excess) * math.sqrt(len(excess) / (len(curve) - 1)),
        "sortino": ratio * sortino_per_bar(excess) * math.sqrt(yearly),
        "max_drawdown": float(drawdown(equity).max()),
        "turnover": float(curve.turnover[:-1].mean()) * bars_per_year(time),
        "time_in_market": float(np.mean(curve.leverage[:-1] != 0)),
        "mean_exposure": float(curve.target[:-1].mean()),
    }


def performance_with_interval(curve: Curve, time: Ints) -> dict[str, float]:
    """`performance`, and the ends of the annualised Sharpe ratio's interval, if it ever held anything."""
    low = high = math.nan
    if len(curve.bar_starts) > 1 and curve.leverage.any() and not curve.ruined.any():
        scale = math.sqrt(whole_bars_per_year(curve, time))
        low, high = (end * scale for end in sharpe_interval(curve.bar_excess))
    return performance(curve, time) | {"sharpe_low": low, "sharpe_high": high}


FIGURES = (
    *("total_return", "annual_return", "annual_volatility", "sharpe", "sharpe_per_bar", "sortino"),
    *("max_drawdown", "turnover", "time_in_market", "mean_exposure"),
)
