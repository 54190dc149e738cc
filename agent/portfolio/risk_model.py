"""A factor model of how the instruments' returns move together, learnt bar by bar.

It models the correlations of returns in units of each instrument's volatility. The factors are the principal
components of an exponentially weighted history, of which only a low-rank sketch is kept (incremental SVD):
the latest bars are folded into it at every `REFIT_BARS`. A benchmark is a factor of its own, and the others
are those of what it leaves unexplained.
"""

import math
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Floats
from agent.jit import in_place, jit

FACTORS, REFIT_BARS = 15, 10
HALF_LIFE = 250.0  # bars
ECHO = 0.5  # each return is added to the next at this weight, so that closes hours apart share their news
CLIP = 4.0  # volatilities
PRIOR_BARS = 20.0  # a new instrument starts from the mean loadings, as though it had shown them for so long
LEAST_SPECIFIC = 0.05  # share of an instrument's variance that no hedge is trusted to remove

# The rows of `RiskState.moments`: weighted sums over the bars that an instrument had.
_BARS, _SQUARES, _CROSS, _BENCHMARK_SQUARES, _RESIDUAL_SQUARES, _ECHOED, _BENCHMARK_ECHOED = range(7)


class RiskState(NamedTuple):
    """sketch: [FACTORS, instruments], orthogonal rows, the largest first. moments: [7, instruments].

    recent: [REFIT_BARS, instruments], the returns since the last refit, and NaN where there was no bar.
    benchmark: [REFIT_BARS], the same of the benchmark. bars: [1], the number of bars that have ended.
    """

    sketch: Floats
    moments: Floats
    recent: Floats
    benchmark: Floats
    bars: Floats

    @classmethod
    def start(cls, instruments: int, earlier: "RiskState | None" = None) -> "RiskState":
        """A copy of `earlier` to work on. Instruments that have joined since come last."""
        state = cls(
            sketch=np.zeros((FACTORS, instruments)),
            moments=np.zeros((7, instruments)),
            recent=np.full((REFIT_BARS, instruments), np.nan),
            benchmark=np.zeros(REFIT_BARS),
            bars=np.zeros(1),
        )
        for new, old in zip(state, earlier or (), strict=False):
            new[..., : old.shape[-1]] = old
        return state


@in_place
def observe(state: RiskState, instrument: int, move: float) -> None:
    """Note an instrument's return in the current bar, over its volatility."""
    state.recent[int(state.bars[0]) % REFIT_BARS, instrument] = move


@in_place
def skip_bar(state: RiskState) -> None:
    """Forget what was observed of the current bar."""
    for instrument in range(state.recent.shape[1]):
        observe(state, instrument, np.nan)


@in_place(shared=True)
def end_bar(state: RiskState, benchmark: float) -> bool:
    """benchmark: its return over its volatility, or 0. Returns whether the loadings have changed."""
    state.benchmark[int(state.bars[0]) % REFIT_BARS] = benchmark
    state.bars[0] += 1
    if state.bars[0] % REFIT_BARS:
        return False
    _refit(state)
    return True


@jit
def _refit(state: RiskState) -> None:
    sketch, moments, recent, benchmark, _ = state
    size, kept = FACTORS + REFIT_BARS, 0.5 ** (REFIT_BARS / HALF_LIFE)
    stacked, gram, column = np.empty((size, sketch.shape[1])), np.zeros((size, size)), np.empty(size)
    listed = 0
    for i in range(sketch.shape[1]):
        own = moments[:, i]
        for k in range(FACTORS):
            column[k] = math.sqrt(kept) * sketch[k, i]
        for k in range(_ECHOED):
            own[k] *= kept
        for bar in range(REFIT_BARS):
            column[FACTORS + bar] = 0.0
            if not math.isnan(recent[bar, i]):
                move = own[_ECHOED] = ECHO * own[_ECHOED] + min(max(recent[bar, i], -CLIP), CLIP)
                index = ECHO * own[_BENCHMARK_ECHOED] + min(max(benchmark[bar], -CLIP), CLIP)
                own[_BENCHMARK_ECHOED] = index
                own[_BARS] += 1
                own[_SQUARES] += move**2
                own[_CROSS] += move * index
                own[_BENCHMARK_SQUARES] += index**2
                column[FACTORS + bar] = move - index * own[_CROSS] / max(own[_BENCHMARK_SQUARES], 1e-12)
                own[_RESIDUAL_SQUARES] += column[FACTORS + bar] ** 2
            recent[bar, i] = np.nan
        listed += own[_BARS] > 0
        # Summed one instrument after another, so that those yet to list change no bit.
        for j in range(size):
            value = stacked[j, i] = column[j]
            for k in range(size if value != 0 else 0):
                gram[j, k] += value * column[k]
    if listed < 2:  # one instrument has no factors, and this is most of the work
        return
    vectors = np.linalg.eigh(gram)[1]
    for k in range(FACTORS):
        for i in range(sketch.shape[1]):
            sketch[k, i] = 0.0
        for j in range(size):
            share = vectors[j, size - 1 - k]
            for i in range(sketch.shape[1]):
                sketch[k, i] += share * stacked[j, i]


@jit(shared=True)
def fit_loadings(state: RiskState, loadings: Floats, specific: Floats) -> int:
    """Write the [instruments, 1 + FACTORS] loadings as of the last refit, and return how many factors count.

    The first is the benchmark, and is among those counted. What the squares of an instrument's loadings
    leave of 1 is its share of `specific` variance.
    """
    sketch, moments = state.sketch, state.moments
    kept, refits = 0.5 ** (REFIT_BARS / HALF_LIFE), state.bars[0] // REFIT_BARS
    bars = REFIT_BARS * (1 - kept**refits) / (1 - kept)
    samples = bars * (1 + kept) / (1 + kept**refits) * (1 - ECHO**2) / (1 + ECHO**2)  # as if independent
    history = variance = 0.0
    for i in range(sketch.shape[1]):
        history, variance = history + moments[_BARS, i], variance + moments[_RESIDUAL_SQUARES, i]
    breadth = history / max(bars, 1.0)

    # A component counts while it stands above all that noise would give (Marchenko and Pastur).
    values, factors = np.zeros(FACTORS), 0
    while factors < min(FACTORS, breadth - 1.1):
        for i in range(sketch.shape[1]):
            values[factors] += sketch[factors, i] ** 2
        if values[factors] <= variance / (breadth - factors) * (1 + math.sqrt(breadth / samples)) ** 2:
            break
        variance -= values[factors]
        factors += 1
    noise = max(variance / max(breadth - factors, 1.0), 1e-9 * values[0])

    for k in range(-1, factors):
        gain = _reliable_share(values[k] / noise, breadth / samples) if k >= 0 else 1.0
        mean = 0.0
        for i in range(sketch.shape[1]):
            own = moments[:, i]
            if k < 0:
                loading = own[_CROSS] / math.sqrt(max(own[_SQUARES] * own[_BENCHMARK_SQUARES], 1e-24))
            else:
                loading = sketch[k, i] * math.sqrt(gain * bars / max(own[_BARS] * own[_SQUARES], 1e-24))
            loadings[i, 1 + k] = loading
            mean += loading * own[_BARS] / max(history, 1.0)
        for i in range(sketch.shape[1]):
            # The prior stands in only for bars that the instrument has missed.
            prior = PRIOR_BARS * (1 - moments[_BARS, i] / max(bars, 1.0))
            loadings[i, 1 + k] += (mean - loadings[i, 1 + k]) * prior / (prior + moments[_BARS, i])
    for i in range(sketch.shape[1]):
        explained = 0.0
        for k in range(1, 1 + factors):
            explained += loadings[i, k] ** 2
        room = max(1 - LEAST_SPECIFIC - loadings[i, 0] ** 2, 0.0)
        scale, share = math.sqrt(room / max(explained, room, 1e-24)), 1 - loadings[i, 0] ** 2
        for k in range(1, 1 + FACTORS):
            loadings[i, k] = loadings[i, k] * scale if k <= factors else 0.0
            share -= loadings[i, k] ** 2
        specific[i] = max(share, LEAST_SPECIFIC)
    return 1 + factors


@in_place
def _reliable_share(value: float, ratio: float) -> float:
    """The share of a sample eigenvalue that is a factor's (Donoho, Gavish and Johnstone, 2018).

    value: over the noise's variance. ratio: instruments over independent samples.
    """
    middle = (value + 1 - ratio) / 2
    spike = middle + math.sqrt(max(middle**2 - value, 0.0)) - 1
    return max(spike**2 - ratio, 0.0) / (spike + ratio) / value
