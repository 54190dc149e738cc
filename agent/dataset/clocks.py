"""Finds instruments whose stamps are on different clocks.

One vendor stamps a bar at its start and another at its end, or each in its own time zone. One instrument's
bar then holds news that the others show only under a later stamp, and the cross features pass it on. Real
markets lead one another too, but by far less once an order has had time to fill.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Bars, Floats, Ints
from agent.dataset.doubts.doubt import BLOCKS, Doubt
from agent.dataset.fills import FillRule
from agent.dataset.phrases import plural
from agent.dataset.universe import Universe

HONEST, STANDARD_ERRORS = 0.3, 6.0  # a correlation must stand out from those at other leads by both
ONE_WAY_ERRORS = 5.0  # for a remedy that costs little
MIN_BARS, MAX_BARS = 64, 20_000  # the latest ones: a fault this plain needs no more
LEAST_LEADS, DAY_SECONDS = 5, 86_400  # no two time zones are much more than a day apart
CLIP = 3.0  # mean absolute returns
_ADVICE = (
    "Give all instruments' timestamps alike: in one time zone, and all at the start of their bars or all at "
    "the end. If those fills could really be had, set --data.trust=leak."
)


class Returns(NamedTuple):
    """For each of an instrument's bars: its own return, and what an order that is placed on it earns."""

    time: Ints
    shown: Floats
    earned: Floats

    @classmethod
    def of(cls, bars: Bars, rule: FillRule, lagged: bool) -> "Returns":
        """lagged: the order is the next bar's, since only that one sees the other instruments' news."""
        prices, wait = bars.adjusted(), (rule.fill != "close") + lagged
        fills = np.log(prices.open if rule.fill == "next_open" else prices.close)
        earned = np.append(np.diff(fills), 0.0) * ~(rule.no_trade(bars) | rule.no_open(bars))
        shown = np.diff(np.log(prices.close), prepend=np.log(prices.close[0]))
        return cls(bars.time, bounded(shown), bounded(np.append(earned, np.zeros(wait))[wait:]))


class Echo(NamedTuple):
    """How some returns foretell others, at each lead from 1 bar.

    excess: the size of a correlation, less what a lasting drift lends to all leads alike.
    error: that of one correlation. spread: the deviation of the later returns over the earlier ones'.
    """

    correlations: Floats
    excess: Floats
    error: float
    spread: float

    @classmethod
    def of(cls, early: Floats, late: Floats, leads: int) -> "Echo":
        error = max(min(int(np.count_nonzero(values)) for values in (early, late)), 1) ** -0.5
        early, late, size = early - early.mean(), late - late.mean(), 1 << (len(early) + leads).bit_length()
        products = np.fft.irfft(np.fft.rfft(early, size).conj() * np.fft.rfft(late, size))
        before, after = (max(float(np.linalg.norm(values)), 1e-12) for values in (early, late))
        correlations = products[: min(leads, len(early) // 4)] / (before * after)
        excess = np.minimum(np.abs(correlations - np.median(correlations)), np.abs(correlations))
        return cls(correlations, excess, error, after / before)


def clock_doubts(universe: Universe, fills: Mapping[str, FillRule], lagged: bool) -> list[Doubt]:
    """One for each instrument that foretells the others' returns, or whose own they foretell."""
    doubts = []
    for symbol, follows, leads in _echoes(universe, fills, lagged):
        # The mean of many varies less than one of them, which would flatter a faint lead over each.
        for echo, scale, early, late in (
            (follows, 1.0, "The other instruments' returns", "its own"),
            (leads, min(leads.spread, 1.0), "Its returns", "a typical other instrument's"),
        ):
            lead = int(echo.excess.argmax())
            if echo.excess[lead] > max(HONEST / scale, STANDARD_ERRORS * echo.error):
                sentence = (
                    f"{early} have a correlation of {scale * echo.correlations[lead]:+.2f} with {late} "
                    f"{plural(lead + 1, 'bar')} later, in time for an order to earn it. Their stamps look to "
                    "be on different clocks."
                )
                doubts.append(Doubt("leak", sentence, _ADVICE, BLOCKS, symbol))
                break
    return doubts


def opens_are_behind(universe: Universe, fills: Mapping[str, FillRule]) -> bool:
    """Whether some instrument's next open still lacks news that the others' closes have.

    An index opens on stale quotes, and a night session before other markets shut. That echo runs one way,
    where a pair that reverts has one each way.
    """
    for _, *echoes in _echoes(universe, fills, False):
        weak, strong = sorted(echo.excess[0] / echo.error for echo in echoes)
        if strong > max(ONE_WAY_ERRORS, 2 * weak):
            return True
    return False


def _echoes(
    universe: Universe, fills: Mapping[str, FillRule], lagged: bool
) -> Iterator[tuple[str, Echo, Echo]]:
    """For each symbol: from the others' mean return to what it earns, and from its return to their mean."""
    judged = [bars[-MAX_BARS:] for bars in universe.instruments if len(bars) >= MIN_BARS]
    if len(judged) < 2:
        return
    returns = [Returns.of(bars, fills[bars.symbol], lagged) for bars in judged]
    places = [np.searchsorted(universe.time, one.time) for one in returns]
    shown, earned, count = (
        _running(places, columns, len(universe))
        for columns in zip(*((*one[1:], np.ones(len(one.time))) for one in returns), strict=True)
    )
    leads = max(round(DAY_SECONDS / universe.bar_seconds), LEAST_LEADS)
    for bars, own, at in zip(judged, returns, places, strict=True):
        # What the others showed up to each of its bars, and what their orders earned from then to its next.
        news, orders = _mean(shown, count, at + 1, own.shown[1:]), _mean(earned, count, at, own.earned[:-1])
        yield bars.symbol, Echo.of(news, own.earned[1:], leads), Echo.of(own.shown[:-1], orders, leads)


def _running(places: Sequence[Ints], columns: Sequence[Floats], moments: int) -> Floats:
    """The sum over all instruments of the values before each moment, and at last of all."""
    return np.append(0.0, np.bincount(np.concatenate(places), np.concatenate(columns), moments).cumsum())


def _mean(running: Floats, count: Floats, edges: Ints, own: Floats) -> Floats:
    """That of the other instruments' values between each edge and the next."""
    others = np.diff(count[edges]) - 1
    return (np.diff(running[edges]) - own) * (others > 0) / np.maximum(others, 1)


def bounded(values: Floats) -> Floats:
    """In their usual sizes, so that neither one instrument nor one crash decides a correlation."""
    return np.clip(values * np.count_nonzero(values) / max(np.abs(values).sum(), 1e-12), -CLIP, CLIP)
