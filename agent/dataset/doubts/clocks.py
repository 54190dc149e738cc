"""Finds instruments whose timestamps are on different clocks.

One vendor labels a bar at its start and another at its end, or each in its own time zone. One instrument's
bar then holds news that the others show only under a later time, and the cross features pass it on. Real
markets lead one another too, but by far less once an order has had time to fill.
"""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agent.dataset.bars import Bars, Floats, Ints
from agent.dataset.doubts.doubt import BLOCKS, Doubt
from agent.dataset.doubts.sample import caution
from agent.dataset.fills import FillRule
from agent.dataset.phrases import plural
from agent.dataset.universe import Universe

HONEST, STANDARD_ERRORS = 0.3, 6.0  # a correlation must stand out from those at other leads by both
ONE_WAY_ERRORS = 5.0  # for a remedy that costs little
FEW = 10  # instruments: what that threshold allows for already
REAL_LEADERS = 0.02  # of the instruments. Among the CSI 300's, the large banks do lead: 1 in 100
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


class Lead(NamedTuple):
    """How some returns foretell others, at each lead from 1 bar.

    excess: the size of a correlation, less what a lasting drift lends to all leads alike.
    error: that of one correlation. spread: the later returns' standard deviation over the earlier ones'.
    """

    correlations: Floats
    excess: Floats
    error: float
    spread: float

    @classmethod
    def of(cls, early: Floats, late: Floats, leads: int) -> "Lead":
        error = max(min(int(np.count_nonzero(values != 0)) for values in (early, late)), 1) ** -0.5
        early, late, leads = early - early.mean(), late - late.mean(), min(leads, len(early) // 4)
        products = np.correlate(np.append(late, np.zeros(leads - 1)), early)
        before, after = (max(float(values @ values) ** 0.5, 1e-12) for values in (early, late))
        correlations = products / (before * after)
        usual = statistics.median(correlations.tolist())
        return cls(
            correlations,
            np.minimum(np.abs(correlations - usual), np.abs(correlations)),
            error,
            after / before,
        )


class LeadAndLag(NamedTuple):
    """follows: from the others' mean return to what an instrument earns. leads: from its return to theirs."""

    symbol: str
    follows: Lead
    leads: Lead


def clock_doubts(measured: Sequence[LeadAndLag]) -> list[Doubt]:
    """One for each instrument that foretells the others' returns, or whose own they foretell."""
    doubts = []
    for symbol, follows, leads in measured:
        # The mean of many varies less than one of them, which would flatter a faint lead over each.
        for lead, scale, early, late in (
            (follows, 1.0, "The other instruments' returns", "its own"),
            (leads, min(leads.spread, 1.0), "Its returns", "a typical other instrument's"),
        ):
            k = int(lead.excess.argmax())
            if lead.excess[k] > max(HONEST / scale, STANDARD_ERRORS * lead.error):
                sentence = (
                    f"{early} have a correlation of {scale * lead.correlations[k]:+.2f} with {late} "
                    f"{plural(k + 1, 'bar')} later, in time for an order to earn it. Their timestamps look "
                    "to be on different clocks."
                )
                doubts.append(Doubt("leak", sentence, _ADVICE, BLOCKS, symbol))
                break
    return doubts


def opens_are_behind(measured: Sequence[LeadAndLag]) -> bool:
    """Whether some instruments' next opens still lack news that the others' closes have.

    An index opens on stale quotes, and a night session before other markets shut. That lead runs one way,
    where a pair that reverts has one each way.
    """
    needed, count = ONE_WAY_ERRORS * caution(max(len(measured) // FEW, 1)), 0
    for _, *both in measured:
        weak, strong = sorted(lead.excess[0] / lead.error for lead in both)
        count += strong > max(needed, 2 * weak)
    return count > REAL_LEADERS * len(measured)


def leads_and_lags(universe: Universe, fills: Mapping[str, FillRule], lagged: bool) -> list[LeadAndLag]:
    """One for each instrument with enough bars. lagged: whether the cross features wait a bar."""
    judged = [bars[-MAX_BARS:] for bars in universe.instruments if len(bars) >= MIN_BARS]
    if len(judged) < 2:
        return []
    returns = [Returns.of(bars, fills[bars.symbol], lagged) for bars in judged]
    places = [np.searchsorted(universe.time, one.time) for one in returns]
    shown, earned, count = totals = np.zeros((3, len(universe) + 1))  # over all instruments, before each time
    for own, at in zip(returns, places, strict=True):
        shown[at + 1] += own.shown
        earned[at + 1] += own.earned
        count[at + 1] += 1
    totals.cumsum(1, out=totals)
    leads, measured = max(round(DAY_SECONDS / universe.bar_seconds), LEAST_LEADS), []
    for bars, own, at in zip(judged, returns, places, strict=True):
        # What the others showed up to each of its bars, and what their orders earned from then to its next.
        news, orders = _mean(shown, count, at + 1, own.shown[1:]), _mean(earned, count, at, own.earned[:-1])
        both = Lead.of(news, own.earned[1:], leads), Lead.of(own.shown[:-1], orders, leads)
        measured.append(LeadAndLag(bars.symbol, *both))
    return measured


def _mean(running: Floats, count: Floats, edges: Ints, own: Floats) -> Floats:
    """That of the other instruments' values between each edge and the next."""
    others = np.diff(count[edges]) - 1
    return (np.diff(running[edges]) - own) * (others > 0) / np.maximum(others, 1)


def bounded(values: Floats) -> Floats:
    """In their usual sizes, so that neither one instrument nor one crash decides a correlation."""
    return np.clip(values * np.count_nonzero(values != 0) / max(np.abs(values).sum(), 1e-12), -CLIP, CLIP)
