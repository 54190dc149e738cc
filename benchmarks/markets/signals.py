"""The planted signals. Each takes a random generator, a number of bars and a time scale in bars.

Each path's drift is the exact expectation of the next move: either the signal is a function of
earlier moves, or it is hidden and the filter is the optimal one for its noise.
"""

import math
from itertools import accumulate

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq, fsolve
from scipy.signal import lfilter

from agent.dataset.bars import Floats
from agent.dataset.synthetic import ReturnPath, ar1, kalman
from benchmarks.markets.noise import clustered_noise, student

DEGREES = 5  # of the Student-t noise


def slow_drift(rng: Generator, bars: int, persistence: float, spread: float) -> ReturnPath:
    """Student-t noise plus a hidden AR(1) drift, for which the Kalman filter is the best linear one."""
    moves = spread * ar1(rng.standard_normal(bars), persistence) + student(rng, bars, DEGREES)
    return ReturnPath(moves, kalman(moves, persistence, spread))


def trend(rng: Generator, bars: int, memory: float, strength: float = 0.125) -> ReturnPath:
    """Each shock leaves a drift in its own direction, which fades over `memory` bars."""
    noise = student(rng, bars, DEGREES)
    drift = strength * ar1(noise, 1 - 1 / memory)
    return ReturnPath(drift + noise, drift)


def weak_trend(rng: Generator, bars: int, memory: float) -> ReturnPath:
    return trend(rng, bars, memory, strength=0.035)


def clustered(rng: Generator, bars: int, memory: float) -> ReturnPath:
    """A trend in proportion to a volatility that clusters, with fatter tails."""
    noise, scale = clustered_noise(rng, bars, 2 * memory, spread=0.4)
    drift = 0.135 * scale * ar1(noise, 1 - 1 / memory)
    return ReturnPath(drift + scale * noise, drift, scale)


def reversion(rng: Generator, bars: int, window: float) -> ReturnPath:
    """The price is pulled toward its simple moving average over `window` bars."""
    weights = np.arange(round(window), 0, -1.0)  # of earlier moves, in the distance from that average
    pull = 0.185 * weights / np.linalg.norm(weights)
    noise = student(rng, bars, DEGREES)
    moves = lfilter([1.0], [1.0, *pull], noise)
    return ReturnPath(moves, moves - noise)


def regimes(rng: Generator, bars: int, duration: float) -> ReturnPath:
    """A hidden drift that flips between up and down about every `duration` bars, and its Bayes filter."""
    strength, keep = 0.43 * duration**-0.2, 1 - 2 / duration
    side = np.cumprod(np.where(rng.random(bars) < 1 / duration, -1.0, 1.0))
    moves = strength * side + student(rng, bars, DEGREES)
    up, down = ((DEGREES - 2 + (moves - mean) ** 2) ** (-(DEGREES + 1) / 2) for mean in (strength, -strength))
    evidence = ((up - down) / (up + down))[:-1].tolist()
    # With belief and evidence both written as P(up) - P(down), Bayes' rule is (b + e) / (1 + b e).
    beliefs = accumulate(evidence, lambda b, e: keep * (b + e) / (1 + b * e), initial=0.0)
    return ReturnPath(moves, strength * np.fromiter(beliefs, np.float64, bars))


def follow_fade(rng: Generator, bars: int, span: float) -> ReturnPath:
    """Small recent moves carry on and large ones turn back. The two cancel in any linear fit."""

    def response(turn: float) -> Floats:
        return 0.185 * np.tanh(3 * _GRID) * np.tanh(3 * (turn - np.abs(_GRID)))

    turn = brentq(lambda turn: _settled(response(turn), span) @ (response(turn) * _GRID), 0.1, 3)
    return _responding(student(rng, bars, DEGREES), span, response(turn))


def unrest(rng: Generator, bars: int, span: float) -> ReturnPath:
    """The price rises after a large move in either direction, and sinks after a quiet spell."""

    def response(left: float, right: float) -> Floats:
        return 0.145 * np.tanh(3 * np.maximum(left - _GRID, _GRID - right))

    def bias(edges: Floats) -> list[float]:
        weighted = _settled(response(*edges), span) * response(*edges)
        return [weighted.sum(), (weighted * _GRID).sum()]

    return _responding(student(rng, bars, DEGREES), span, response(*fsolve(bias, [-0.7, 0.7])))


def volatility_flip(rng: Generator, bars: int, span: float) -> ReturnPath:
    """The recent move carries on while the market is calm, and turns back while it is turbulent."""
    spread = 0.35
    noise, scale = clustered_noise(rng, bars, 200, spread)
    turbulence = lfilter([1 / 20], [1.0, 1 / 20 - 1], np.log(scale) + spread**2)  # 0 at the median
    calm = -np.tanh(8 * turbulence)
    path = _responding(noise, span, 0.2 * np.tanh(1.5 * _GRID), calm)
    return ReturnPath(scale * path.moves, scale * path.drift, scale)


def user_column(rng: Generator, bars: int, strength: float) -> ReturnPath:
    """A column of white noise that tilts the next move. The moves alone are independent of each other."""
    column = rng.standard_normal(bars)
    drift = strength * np.concatenate(([0.0], column[:-1]))
    return ReturnPath(drift + student(rng, bars, DEGREES), drift, extra={"signal": column})


# A response gives the drift for each value of the recent move: an exponential average of the moves,
# scaled to the variance 1 that it would have on noise.
_REACH, _STEP = 8.0, 0.01
_GRID = np.arange(-_REACH, _REACH + _STEP / 2, _STEP)


def _settled(response: Floats, span: float) -> Floats:
    """The recent move's stationary distribution on the grid, in the diffusion limit."""
    density = np.exp(np.cumsum(math.sqrt(span) * response - _GRID) * _STEP)
    return density / density.sum()


def _responding(noise: Floats, span: float, response: Floats, weight: Floats | None = None) -> ReturnPath:
    """Moves whose drift is `weight` times the response to the moves before them."""
    alpha = 2 / (span + 1)
    decay, gain = 1 - alpha, alpha * math.sqrt(span) / _STEP
    table, centre, last = response.tolist(), len(response) / 2, len(response) - 1
    weights = [1.0] * len(noise) if weight is None else weight.tolist()
    recent, drifts = 0.0, []
    for shock, factor in zip(noise.tolist(), weights, strict=True):  # feedback: it cannot be vectorised
        cell = int(recent + centre)
        drift = factor * table[0 if cell < 0 else last if cell > last else cell]
        drifts.append(drift)
        recent = decay * recent + gain * (drift + shock)
    return ReturnPath(noise + drifts, np.array(drifts))
