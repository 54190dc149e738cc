"""The demo's market, and how a simulated path of returns becomes bars with a known best policy.

The best policy knows the true model and sees only past bars. It holds a full position on the side of the
expected return, and changes side only once that expectation has crossed a no-trade band. It aims at the
highest expected return within an exposure of 1, so a policy that sizes down on weak signals can pass its
Sharpe ratio. Returns, drifts and costs are in standard deviations of the noise.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from agent.constants import BASIS_POINT
from agent.dataset.bars import NS_PER_SECOND, Bars, Floats, Ints

VOLATILITY, DAILY_VOLATILITY = 1e-3, 1e-2  # of a five-minute bar's simple return, and of a daily bar's
GAP_SHARE = 0.01  # of a bar's variance and drift, between the last close and its open
FIRST_TIMESTAMP = np.datetime64("2020-01-01", "ns").astype(np.int64)
FIRST_DAY = np.datetime64("1980-01-01")
BAR_NS = 300 * NS_PER_SECOND
BAND_BARS = 40_000  # of the separate path on which the no-trade band is chosen
BANDS = 31  # tried, from 0 to the nearer of these two:
WIDEST_IN_COSTS, WIDEST_IN_FORECASTS = 1.5, 3.0  # the second is in standard deviations of the forecast


@dataclass(frozen=True, eq=False)
class ReturnPath:
    """Simulated close-to-close simple returns.

    drift[t]: the expectation of moves[t], given the true model and all that was known one bar before.
    scale: the standard deviation of each move around its drift. extra: the user's columns.
    """

    moves: Floats
    drift: Floats
    scale: Floats | float = 1.0
    extra: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Planted:
    """A market, its own costs as ISV settings, and the best policy's target exposure at each close."""

    bars: Bars
    settings: dict[str, float]
    best_targets: Floats


def demo_market() -> Planted:
    return plant(partial(hidden_trend, memory=50), 200_000, 0.05, generator("demo", 0))


def hidden_trend(rng: Generator, bars: int, memory: float) -> ReturnPath:
    """Gaussian noise plus a hidden AR(1) drift, which fades over `memory` bars, and its Kalman filter."""
    persistence, spread = 1 - 1 / memory, 0.15
    moves = spread * ar1(rng.standard_normal(bars), persistence) + rng.standard_normal(bars)
    return ReturnPath(moves, kalman(moves, persistence, spread))


def plant(
    simulate: Callable[[Generator, int], ReturnPath],
    bars: int,
    cost: float,
    rng: Generator,
    band_bars: int = BAND_BARS,
    daily: bool = False,
) -> Planted:
    """A market along a simulated path."""
    # The band comes from another path of the same model, so the best policy owes nothing to hindsight.
    band = best_band(simulate(rng, band_bars).drift, cost)
    path = simulate(rng, bars)
    forecast = np.append(path.drift[1:], 0.0)  # at each close, for the bar after it
    settings = cost_settings(cost * (DAILY_VOLATILITY if daily else VOLATILITY))
    return Planted(to_bars(path, rng, daily), settings, banded(forecast, band))


def generator(name: str, seed: int) -> Generator:
    """Each market has its own stream of random numbers for each seed."""
    return np.random.default_rng([zlib.crc32(name.encode()), seed % 2**64])


def ar1(shocks: Floats, persistence: float) -> Floats:
    """An AR(1) process with the variance of the shocks, whose value at t is made of shocks before t."""
    return lfilter([0.0, np.sqrt(1 - persistence**2)], [1.0, -persistence], shocks)


def kalman(moves: Floats, persistence: float, spread: float) -> Floats:
    """Each move's forecast from earlier ones. spread: the hidden AR(1) drift's standard deviation."""
    renewal = spread**2 * (1 - persistence**2)
    half = (1 - persistence**2 - renewal) / 2
    error = math.sqrt(half**2 + renewal) - half  # the steady root of the Riccati equation
    gain = error / (error + 1)
    return lfilter([0.0, persistence * gain], [1.0, -persistence * (1 - gain)], moves)


def banded(forecast: Floats, band: float) -> Floats:
    """The side of the latest forecast outside the band; 0 until there is one."""
    side = np.where(np.abs(forecast) > band, np.sign(forecast), 0.0)
    return side[np.maximum.accumulate(np.arange(len(side)) * (side != 0))]


def best_band(forecast: Floats, cost: float) -> float:
    """The no-trade band with the highest expected return after costs."""

    def expected(band: float) -> float:
        targets = banded(forecast, band)
        return float((targets * forecast).sum() - cost * np.abs(np.diff(targets)).sum())

    widest = min(WIDEST_IN_COSTS * cost, WIDEST_IN_FORECASTS * float(forecast.std()))
    return float(max(np.linspace(0, widest, BANDS), key=expected))


def cost_settings(cost: float) -> dict[str, float]:
    """The ISV's settings for a cost that is given as a share of the value traded."""
    return {"fee_bps": round(cost / BASIS_POINT, 4), "slippage_bps": 0.0}


def weekdays(bars: int) -> Ints:
    """Plain dates, Monday to Friday."""
    return np.busday_offset(FIRST_DAY, np.arange(bars)).astype("datetime64[ns]").astype(np.int64)


def to_bars(path: ReturnPath, rng: Generator, daily: bool = False) -> Bars:
    """Five-minute bars along the path, or daily ones.

    Open, high and low are drawn from a Brownian bridge between the closes, and volume from the
    size of the move, so they tell nothing about the future that the closes do not.
    """
    n, unit = len(path.moves), DAILY_VOLATILITY if daily else VOLATILITY
    move, volatility = unit * path.moves, unit * path.scale
    close = 100 * np.cumprod(1 + move)
    gap = GAP_SHARE * move + np.sqrt(GAP_SHARE * (1 - GAP_SHARE)) * volatility * rng.standard_normal(n)
    opening = close / (1 + move) * (1 + gap)
    body = np.abs(np.log(close / opening))
    wicks = (np.sqrt(body**2 + 2 * volatility**2 * rng.standard_exponential((2, n))) - body) / 2
    return Bars(
        time=weekdays(n) if daily else FIRST_TIMESTAMP + BAR_NS * np.arange(n),
        open=opening,
        high=np.maximum(opening, close) * np.exp(wicks[0]),
        low=np.minimum(opening, close) * np.exp(-wicks[1]),
        close=close,
        volume=np.ceil(500 * (path.scale + np.abs(path.moves)) * rng.lognormal(0, 0.4, n)),
        utc=not daily,
        extra=path.extra,
    )
