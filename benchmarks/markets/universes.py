"""Daily universes whose instruments share a factor: some with a planted rule, some with nothing to find."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq

from agent.dataset.bars import NS_PER_SECOND, Bars, Floats
from agent.dataset.synthetic import (
    DAILY_VOLATILITY,
    ReturnPath,
    ar1,
    banded,
    best_band,
    cost_settings,
    generator,
    kalman,
    to_bars,
)
from benchmarks.markets.named import RISE
from benchmarks.markets.noise import clustered_noise, require_known, student
from benchmarks.markets.signals import DEGREES

COST = 0.02  # in standard deviations of the typical instrument
COMMON = 0.3  # the factor's share of each instrument's variance
WIDEST_SCALE = 1.6  # an instrument's volatility is within this factor of the typical one
LATE, DELISTED, HOLIDAYS = 0.2, 0.1, 0.03  # shares: of the instruments, of the instruments, of the days
CLOSING_HOURS = (6, 14, 22)

# Moves, and the forecast of each from earlier ones. [instruments, bars], in standard deviations.
MovesAndDrifts = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class PlantedUniverse:
    """best_targets: the side of the true forecast, with its best band, at each close of each instrument.

    settings: its costs, as ISV settings. neutral: whether the rule is one for `account.neutral`.
    """

    instruments: tuple[Bars, ...]
    settings: dict[str, float]
    best_targets: tuple[Floats, ...]
    neutral: bool


def _shocks(rng: Generator, shape: tuple[int, int], common: float = COMMON) -> Floats:
    return common**0.5 * student(rng, shape[1], DEGREES) + (1 - common) ** 0.5 * student(rng, shape, DEGREES)


def _faint(rng: Generator, shape: tuple[int, int]) -> MovesAndDrifts:
    """Each shock leaves a drift in its own direction, too faint to learn from one instrument's bars."""
    shocks = _shocks(rng, shape, COMMON / 2)
    drift = 0.04 * ar1(shocks, 0.98)
    return drift + shocks, drift


def _crowded(rng: Generator, shape: tuple[int, int]) -> MovesAndDrifts:
    """Each has a hidden drift of its own. The true forecast sees through the factor, and so is hedged."""
    persistence, spread = 0.98, 0.07
    moves = spread * ar1(rng.standard_normal(shape), persistence) + _shocks(rng, shape)
    # The mean move and the differences from it are independent, so each has its own filter.
    mean = moves.mean(0)
    apart = kalman(moves - mean, persistence, spread / (1 - COMMON) ** 0.5)
    return moves, apart + kalman(mean, persistence, spread / (1 + (shape[0] - 1) * COMMON) ** 0.5)


def _relative(rng: Generator, shape: tuple[int, int]) -> MovesAndDrifts:
    """What an instrument did apart from the others turns back, under a factor that is most of its moves."""
    shocks = _shocks(rng, shape, 2 * COMMON)
    drift = -0.036 * ar1(shocks - shocks.mean(0), 0.95)
    return drift + shocks, drift


def _nonlinear(rng: Generator, shape: tuple[int, int]) -> MovesAndDrifts:
    """Small recent moves carry on and large ones turn back. The two cancel in any linear fit."""

    def response(recent: Floats, turn: float) -> Floats:
        return 0.08 * np.tanh(3 * recent) * np.tanh(3 * (turn - np.abs(recent)))

    grid, shocks = np.linspace(-6, 6, 1201), _shocks(rng, shape, COMMON / 2)
    turn = brentq(lambda turn: response(grid, turn) @ (grid * np.exp(-(grid**2) / 2)), 0.1, 3)
    drift = response(ar1(shocks, 0.9), turn)
    return drift + shocks, drift


_RULES: dict[str, Callable[[Generator, tuple[int, int]], MovesAndDrifts]] = {
    "faint": _faint,
    "relative": _relative,
    "nonlinear": _nonlinear,
    "crowded": _crowded,
}
PLANTED_UNIVERSES = tuple(_RULES)
NULL_UNIVERSES = ("together", "rising", "apart_closes", "apart_copied_opens", "apart_stamps")


def planted_universe(name: str, instruments: int, bars: int, seed: int) -> PlantedUniverse:
    """One of `PLANTED_UNIVERSES`. All instruments follow one rule, each at its own volatility."""
    require_known(name, PLANTED_UNIVERSES)
    rng = generator(f"{name} universe", seed)
    other_path = _RULES[name](rng, (instruments, bars))[1].ravel()
    moves, drifts = _RULES[name](rng, (instruments, bars))
    band, listed, targets = best_band(other_path, COST), [], []
    for k, (move, drift) in enumerate(zip(moves, drifts, strict=True)):
        listed.append(_instrument(k, ReturnPath(move, drift), rng))
        targets.append(banded(np.append(drift[1:], 0.0), band))
    return PlantedUniverse(
        tuple(listed), cost_settings(COST * DAILY_VOLATILITY), tuple(targets), name == "relative"
    )


def null_universe(kind: str, instruments: int, bars: int, seed: int) -> tuple[Bars, ...]:
    """One of `NULL_UNIVERSES`, with clustered volatility, late listings, delistings and holidays.

    In those named `apart`, a day ends at one of `CLOSING_HOURS`. A late close then holds news that an early
    one shows only the next day, which looks like a forecast unless the timestamps give the hours.
    """
    require_known(kind, NULL_UNIVERSES)
    rng, zones = generator(f"{kind} universe", seed), len(CLOSING_HOURS)
    noise, scale = clustered_noise(rng, zones * (bars + 1), zones * rng.uniform(20, 60), spread=0.4)
    factor = np.convolve(scale * noise, np.ones(zones) / zones**0.5, "valid")  # over the day to each close
    drift, listed = np.full(bars, RISE if kind == "rising" else 0.0), []
    for k in range(instruments):
        zone = k % zones if kind.startswith("apart") else 0
        noise, scale = clustered_noise(rng, bars, rng.uniform(20, 60), spread=0.4)
        moves = drift + COMMON**0.5 * factor[zone::zones][:bars] + (1 - COMMON) ** 0.5 * scale * noise
        whole = _instrument(k, ReturnPath(moves, drift, (COMMON + (1 - COMMON) * scale**2) ** 0.5), rng)
        listed.append(_as_exported(_ragged(whole, rng, always=k == 0), kind, CLOSING_HOURS[zone]))
    return tuple(listed)


def _instrument(number: int, path: ReturnPath, rng: Generator) -> Bars:
    size = WIDEST_SCALE ** rng.uniform(-1, 1)
    bars = to_bars(ReturnPath(size * path.moves, size * path.drift, size * path.scale), rng, daily=True)
    return replace(bars, symbol=f"S{number:03d}")


def _ragged(bars: Bars, rng: Generator, always: bool) -> Bars:
    """Without its holidays and, unless it is `always` listed, perhaps its first or last days."""
    kept = rng.random(len(bars)) >= HOLIDAYS
    if not always and rng.random() < LATE:
        kept[: int(len(bars) * rng.uniform(0.1, 0.6))] = False
    if not always and rng.random() < DELISTED:
        kept[int(len(bars) * rng.uniform(0.7, 0.95)) :] = False
    return bars[kept]


def _as_exported(bars: Bars, kind: str, hour: int) -> Bars:
    if kind == "apart_stamps":
        return replace(bars, time=bars.time + hour * 3600 * NS_PER_SECOND, utc=True)
    if not kind.startswith("apart"):
        return bars
    before = np.append(bars.open[0], bars.close[:-1])
    if kind == "apart_copied_opens":
        return replace(
            bars, open=before, high=np.maximum(bars.high, before), low=np.minimum(bars.low, before)
        )
    high, low = np.maximum(before, bars.close), np.minimum(before, bars.close)
    return replace(bars, open=before, high=high, low=low, volume=np.zeros(len(bars)), has_open=False)
