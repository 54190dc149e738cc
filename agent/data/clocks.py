"""Finds instruments whose stamps are on different clocks.

One vendor stamps a bar at its start and another at its end, or each in its own time zone. One instrument's
bar then holds news that the others show only under a later stamp, and the cross features pass it on. Real
markets lead one another too, but by far less once an order has had time to fill.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agent.data.bars import Bars, Floats, Ints
from agent.data.doubts.doubt import BLOCKS, Doubt
from agent.data.fills import FillRule
from agent.data.phrases import plural
from agent.data.universe import Universe

HONEST, STANDARD_ERRORS = 0.3, 6.0  # a correlation must stand out from those at other leads by both
MIN_BARS, MAX_BARS = 64, 20_000  # the latest ones: a fault this plain needs no more
LEAST_LEADS, DAY_SECONDS = 5, 86_400  # no two time zones are much more than a day apart
CLIP = 3.0  # mean absolute returns
_REMEDY = (
    "The run cannot find an edge with these stamps. Stamp all instruments alike: in one time zone, and all "
    "at the start of their bars or all at the end. If those fills could really be had, set --data.trust=leak."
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
        return cls(bars.time, _bounded(shown), _bounded(np.append(earned, np.zeros(wait))[wait:]))


def clock_doubts(universe: Universe, fills: Mapping[str, FillRule], lagged: bool) -> list[Doubt]:
    """One for each instrument that foretells the others' returns, or whose own they foretell."""
    judged = [bars[-MAX_BARS:] for bars in universe.instruments if len(bars) >= MIN_BARS]
    if len(judged) < 2:
        return []
    returns = [Returns.of(bars, fills[bars.symbol], lagged) for bars in judged]
    places = [np.searchsorted(universe.time, one.time) for one in returns]
    shown, earned, count = (
        _running(places, columns, len(universe))
        for columns in zip(*((*one[1:], np.ones(len(one.time))) for one in returns), strict=True)
    )
    leads, doubts = max(round(DAY_SECONDS / universe.bar_seconds), LEAST_LEADS), []
    for bars, own, at in zip(judged, returns, places, strict=True):
        # What the others showed up to each of its bars, and what their orders earned from then to its next.
        news, orders = _mean(shown, count, at + 1, own.shown[1:]), _mean(earned, count, at, own.earned[:-1])
        found = {
            "The other instruments' returns": (*_lead(_bounded(news), own.earned[1:], leads), "its own"),
            "Its returns": (*_lead(own.shown[:-1], orders, leads), "a typical other instrument's"),
        }
        early, (correlation, lead, late) = max(found.items(), key=lambda item: abs(item[1][0]))
        if correlation:
            sentence = (
                f"{early} have a correlation of {correlation:+.2f} with {late} {plural(lead, 'bar')} later, "
                "in time for an order to earn it. Their stamps look to be on different clocks."
            )
            doubts.append(Doubt("leak", sentence, _REMEDY, BLOCKS, bars.symbol))
    return doubts


def _running(places: Sequence[Ints], columns: Sequence[Floats], moments: int) -> Floats:
    """The sum over all instruments of the values before each moment, and at last of all."""
    return np.append(0.0, np.bincount(np.concatenate(places), np.concatenate(columns), moments).cumsum())


def _mean(running: Floats, count: Floats, edges: Ints, own: Floats) -> Floats:
    """That of the other instruments' values between each edge and the next."""
    others = np.diff(count[edges]) - 1
    return (np.diff(running[edges]) - own) * (others > 0) / np.maximum(others, 1)


def _lead(early: Floats, late: Floats, leads: int) -> tuple[float, int]:
    """The correlation that stands out, else 0, and its lead from 1. A lasting drift lifts all leads alike."""
    count, size = max(min(map(np.count_nonzero, (early, late))), 1), 1 << (len(early) + leads).bit_length()
    early, late = early - early.mean(), late - late.mean()
    products = np.fft.irfft(np.fft.rfft(early, size).conj() * np.fft.rfft(late, size))
    scale = max(early @ early, late @ late, 1e-12)  # a mean of many varies less, and would flatter it
    correlations = products[: min(leads, len(early) // 4)] / scale
    excess = np.minimum(np.abs(correlations - np.median(correlations)), np.abs(correlations))
    lead = int(excess.argmax())
    return float(correlations[lead]) * (excess[lead] > max(HONEST, STANDARD_ERRORS / count**0.5)), lead + 1


def _bounded(values: Floats) -> Floats:
    """In their usual sizes, so that neither one instrument nor one crash decides a correlation."""
    return np.clip(values * np.count_nonzero(values) / max(np.abs(values).sum(), 1e-12), -CLIP, CLIP)
