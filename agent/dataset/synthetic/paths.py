"""A path of returns, the noise that goes into one, and the bars that come out of it."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from agent.dataset.bars import NS_PER_SECOND, Bars, Floats, Ints
from agent.errors import SettingsError

DEVIATION, DAILY_DEVIATION = 1e-3, 1e-2  # the simple return that one unit of a path stands for
GAP_SHARE = 0.01  # of a bar's variance and drift, between the last close and its open
NOISE_LIMIT = 30.0  # in deviations, on both sides alike: no draw can take a price below 0
FIRST_STAMP = np.datetime64("2020-01-01", "ns").astype(np.int64)
FIRST_DAY = np.datetime64("1980-01-01")
BAR_NS = 300 * NS_PER_SECOND


@dataclass(frozen=True, eq=False)
class Path:
    """Close-to-close simple returns, in deviations.

    drift[t] is the expectation of moves[t] given the true model and all that was known one bar before.
    scale is the deviation of each move around its drift.
    """

    moves: Floats
    drift: Floats
    scale: Floats | float = 1.0
    extra: dict[str, Floats] = field(default_factory=dict)


def generator(name: str, seed: int) -> Generator:
    """Each market has its own stream of random numbers for each seed."""
    return np.random.default_rng([zlib.crc32(name.encode()), seed % 2**64])


def require_known(name: str, known: Collection[str]) -> None:
    if name not in known:
        raise SettingsError(f"Unknown synthetic market {name!r}. Choose from {', '.join(known)}.")


def student(rng: Generator, bars: int | tuple[int, int], degrees: float) -> Floats:
    """Student-t noise of unit variance."""
    noise = rng.standard_t(degrees, bars) * np.sqrt(1 - 2 / degrees)
    return np.clip(noise, -NOISE_LIMIT, NOISE_LIMIT)


def echo(shocks: Floats, persistence: float) -> Floats:
    """An AR(1) process, as wide as the shocks, whose value at t is made of shocks before t."""
    return lfilter([0.0, np.sqrt(1 - persistence**2)], [1.0, -persistence], shocks)


def clustered_noise(rng: Generator, bars: int, memory: float, spread: float) -> tuple[Floats, Floats]:
    """Student-t noise with 4 degrees of freedom, and a volatility of mean square 1 to multiply it by.

    As in EGARCH, the volatility rises after large shocks and fades over `memory` bars.
    `spread` is the deviation of its logarithm.
    """
    noise = student(rng, bars, 4)
    surprise = (np.minimum(np.abs(noise), 3.0) - 0.69199) / 0.61672  # its mean and deviation, by integration
    return noise, np.exp(spread * echo(surprise, 1 - 1 / memory) - spread**2)


def weekdays(bars: int) -> Ints:
    """Plain dates, Monday to Friday."""
    return np.busday_offset(FIRST_DAY, np.arange(bars)).astype("datetime64[ns]").astype(np.int64)


def to_bars(path: Path, rng: Generator, daily: bool = False) -> Bars:
    """Five-minute bars along the path, or daily ones.

    Open, high and low are drawn from a Brownian bridge between the closes, and volume from the
    size of the move, so they tell nothing about the future that the closes do not.
    """
    n, unit = len(path.moves), DAILY_DEVIATION if daily else DEVIATION
    move, deviation = unit * path.moves, unit * path.scale
    close = 100 * np.cumprod(1 + move)
    gap = GAP_SHARE * move + np.sqrt(GAP_SHARE * (1 - GAP_SHARE)) * deviation * rng.standard_normal(n)
    opening = close / (1 + move) * (1 + gap)
    body = np.abs(np.log(close / opening))
    wicks = (np.sqrt(body**2 + 2 * deviation**2 * rng.standard_exponential((2, n))) - body) / 2
    return Bars(
        time=weekdays(n) if daily else FIRST_STAMP + BAR_NS * np.arange(n),
        open=opening,
        high=np.maximum(opening, close) * np.exp(wicks[0]),
        low=np.minimum(opening, close) * np.exp(-wicks[1]),
        close=close,
        volume=np.ceil(500 * (path.scale + np.abs(path.moves)) * rng.lognormal(0, 0.4, n)),
        utc=not daily,
        extra=path.extra,
    )
