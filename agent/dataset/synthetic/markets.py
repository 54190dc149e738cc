"""The synthetic markets by name."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from agent.dataset.bars import Bars
from agent.dataset.synthetic import signals
from agent.dataset.synthetic.best import Planted, banded, best_band, cost_settings
from agent.dataset.synthetic.paths import (
    DAILY_DEVIATION,
    DEVIATION,
    Path,
    clustered_noise,
    generator,
    require_known,
    student,
    to_bars,
)

COSTS = (0.03, 0.05)  # in deviations; each seed draws one between them
REHEARSAL_BARS = 40_000
RISE = 0.03  # a rising null market's drift, in deviations


def _noise(rng: Generator, bars: int, _time_scale: float) -> Path:
    return Path(student(rng, bars, signals.DEGREES), np.zeros(bars))


# Each signal, and the range in bars from which a seed draws its time scale.
_SIGNALS: dict[str, tuple[Callable[[Generator, int, float], Path], float, float]] = {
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


def demo_market() -> Planted:
    """Unit noise plus a hidden AR(1) drift (0.98, deviation 0.15), at a cost of 0.05 of a deviation."""
    return plant(partial(signals.hidden_trend, memory=50), 200_000, 0.05, generator("demo", 0))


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
        return to_bars(Path(drift + rng.standard_normal(bars), drift), rng)
    noise, scale = clustered_noise(rng, bars, rng.uniform(20, 200), spread=0.5)
    return to_bars(Path(drift + scale * noise, drift, scale), rng)


def plant(
    simulate: Callable[[Generator, int], Path],
    bars: int,
    cost: float,
    rng: Generator,
    rehearsal: int = REHEARSAL_BARS,
    daily: bool = False,
) -> Planted:
    """A market along a simulated path, at a cost in deviations."""
    # The band comes from another path of the same model, so the best policy owes nothing to hindsight.
    band = best_band(simulate(rng, rehearsal).drift, cost)
    path = simulate(rng, bars)
    forecast = np.append(path.drift[1:], 0.0)  # at each close, for the bar after it
    settings = cost_settings(cost * (DAILY_DEVIATION if daily else DEVIATION))
    return Planted(to_bars(path, rng, daily), settings, banded(forecast, band))
