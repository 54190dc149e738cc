"""The noise that goes into a simulated path."""

from collections.abc import Collection

import numpy as np
from numpy.random import Generator

from agent.dataset.bars import Floats
from agent.dataset.synthetic import ar1
from agent.errors import SettingsError

NOISE_LIMIT = 30.0  # in standard deviations, on both sides alike: no draw can take a price below 0


def require_known(name: str, known: Collection[str]) -> None:
    if name not in known:
        raise SettingsError(f"Unknown synthetic market {name!r}. Choose from {', '.join(known)}.")


def student(rng: Generator, bars: int | tuple[int, int], degrees: float) -> Floats:
    """Student-t noise of unit variance."""
    noise = rng.standard_t(degrees, bars) * np.sqrt(1 - 2 / degrees)
    return np.clip(noise, -NOISE_LIMIT, NOISE_LIMIT)


def clustered_noise(rng: Generator, bars: int, memory: float, spread: float) -> tuple[Floats, Floats]:
    """Student-t noise with 4 degrees of freedom, and a volatility of mean square 1 to multiply it by.

    As in EGARCH, the volatility rises after large shocks and fades over `memory` bars.
    `spread` is the standard deviation of its logarithm.
    """
    noise = student(rng, bars, 4)
    surprise = (np.minimum(np.abs(noise), 3.0) - 0.69199) / 0.61672  # its mean and spread, integrated
    return noise, np.exp(spread * ar1(surprise, 1 - 1 / memory) - spread**2)
