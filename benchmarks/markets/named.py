"""The synthetic markets by name."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from agent.dataset.bars import Bars
from agent.dataset.synthetic import (
    Planted,
    ReturnPath,
    generator,
    plant,
    to_bars,
)
from benchmarks.markets import signals
from benchmarks.markets.noise import clustered_noise, require_known, student

COSTS = (0.03, 0.05)  # in standard deviations; each seed draws one between them
RISE = 0.03  # a rising null market's drift, in standard deviations


def _noise(rng: Generator, bars: int, _time_scale: float) -> ReturnPath:
    return ReturnPath(student(rng, bars, signals.DEGREES), np.zeros(bars))


# Each signal, and the range in bars from which a seed draws its time scale.
_SIGNALS: dict[str, tuple[Callable[[Generator, int, float], ReturnPath], float, float]] = {
    "trend": (signals.trend, 12, 80),
    "reversion": (signals.reversion, 8, 40),
    "weak_trend": (signals.weak_trend, 25, 100),
    "regimes": (signals.regimes, 50, 300),
    "clustered": (signals.clustered, 12, 80),
    "follow_fade": (signals.follow_fade, 8, 30),
    "unrest": (signals.unrest, 12, 36),
    "volatility_flip": (signals.volatility_flip, 6, 24),
    "noise": (_noise, 1, 1),
}
PLANTED = tuple(_SIGNALS)
NULL_KINDS = ("random_walk", "rising", "clustered", "rising_clustered")


def planted(name: str, bars: int, seed: int) -> Planted:
    """One of `PLANTED`. The seed draws its time scale and its cost as well as its noise."""
    require_known(name, PLANTED)
    signal, shortest, longest = _SIGNALS[name]
    rng = generator(name, seed)
    time_scale = shortest * (longest / shortest) ** rng.random()
    return plant(lambda rng, bars: signal(rng, bars, time_scale), bars, rng.uniform(*COSTS), rng)


def column_market(bars: int, seed: int, strength: float = 0.12) -> Planted:
    """A market whose only signal is in the user's column `signal`.

    `strength` is about its correlation with the next return. Much above 0.15, it is taken for a leak.
    """
    return plant(partial(signals.user_column, strength=strength), bars, COSTS[0], generator("column", seed))


def null_market(kind: str, bars: int, seed: int) -> Bars:
    """One of `NULL_KINDS`: the expected simple return is the same on every bar, whatever came before."""
    require_known(kind, NULL_KINDS)
    rng = generator(kind, seed)
    drift = np.full(bars, RISE if kind.startswith("rising") else 0.0)
    if not kind.endswith("clustered"):
        return to_bars(ReturnPath(drift + rng.standard_normal(bars), drift), rng)
    noise, scale = clustered_noise(rng, bars, rng.uniform(20, 200), spread=0.5)
    return to_bars(ReturnPath(drift + scale * noise, drift, scale), rng)
