"""Statistics of per-bar net returns. A series that never varies has a Sharpe ratio and a t of 0."""

import math

import numpy as np
from numpy.typing import NDArray

from agent.core.track import Track
from agent.data.bars import NS_PER_YEAR, Floats

CONFIDENCE = 0.95
RESAMPLES = 1000
_DRAWS_AT_ONCE = 1_000_000


def bars_per_year(time: NDArray[np.int64]) -> float:
    """Returns over elapsed years. The median spacing would count nights and weekends as trading time."""
    return (len(time) - 1) * NS_PER_YEAR / (int(time[-1]) - int(time[0]))


def sharpe_per_bar(returns: Floats) -> float:
    """Mean over sample deviation, with a risk-free rate of 0."""
    deviation = returns.std(ddof=1) if len(returns) > 1 else 0.0
    return float(returns.mean() / deviation) if deviation > 0 else 0.0


def sharpe(track: Track, time: NDArray[np.int64]) -> float:
    """The annualised Sharpe ratio of a track whose rows have the stamps `time`."""
    return sharpe_per_bar(track.net[:-1]) * math.sqrt(bars_per_year(time))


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
    deviation = np.sqrt(np.maximum(moments.imag - moments.real**2, 0.0))
    ratios = np.divide(moments.real, deviation, out=np.zeros(RESAMPLES), where=deviation > 0)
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


def performance(track: Track, time: NDArray[np.int64]) -> dict[str, float]:
    """The figures that every result shares. A track of n rows has n - 1 returns."""
    if len(track) < 2:
        return dict.fromkeys(FIGURES, math.nan)
    returns, equity, yearly = track.net[:-1], track.equity, bars_per_year(time)
    with np.errstate(over="ignore"):  # a good hour, compounded over a year
        annual_return = float(equity[-1] ** (yearly / len(returns)) - 1)
    return {
        "total_return": float(equity[-1] - 1),
        "annual_return": annual_return,
        "annual_volatility": float(returns.std(ddof=1)) * math.sqrt(yearly) if len(returns) > 1 else 0.0,
        "sharpe": sharpe(track, time),
        "sharpe_per_bar": sharpe_per_bar(returns),
        "sortino": sortino_per_bar(returns) * math.sqrt(yearly),
        "max_drawdown": float(drawdown(equity).max()),
        "turnover": float(track.turnover[:-1].mean()) * yearly,
        "time_in_market": float(np.mean(track.target[:-1] != 0)),
        "mean_exposure": float(track.target[:-1].mean()),
    }


def performance_with_interval(track: Track, time: NDArray[np.int64]) -> dict[str, float]:
    """`performance`, and the ends of the annualised Sharpe ratio's interval."""
    low = high = math.nan
    if len(track) > 2:
        low, high = (end * math.sqrt(bars_per_year(time)) for end in sharpe_interval(track.net[:-1]))
    return performance(track, time) | {"sharpe_low": low, "sharpe_high": high}


FIGURES = (
    *("total_return", "annual_return", "annual_volatility", "sharpe", "sharpe_per_bar", "sortino"),
    *("max_drawdown", "turnover", "time_in_market", "mean_exposure"),
)
