"""The value that an instrument's bars usually trade, by which impact and participation are measured."""

import re

import numpy as np

from agent.dataset.bars import NS_PER_DAY, Bars, Floats, Ints
from agent.dataset.panel import Panel
from agent.dataset.terms import InstrumentSpec
from agent.jit import jit

USUAL_DAYS, FEWEST_BARS = 20, 20  # the span of the average: whole days even out the time of day
_CURRENCY = "USD|EUR|JPY|GBP|CHF|AUD|NZD|CAD|SEK|NOK|DKK|CNH|CNY|HKD|SGD|MXN|ZAR|TRY|PLN|HUF|CZK|XAU|XAG"
_PAIR = re.compile(rf"({_CURRENCY})\W?({_CURRENCY})(?![A-Z])", re.IGNORECASE)


def volume_in_ticks(bars: Bars, terms: InstrumentSpec) -> bool:
    """Whether the volume cannot be in the units that the price is for.

    That is so of a currency pair, and of whatever else trades round the clock on weekdays alone: a CFD, or a
    future whose multiplier is not given.
    """
    if terms.multiplier or not bars.volume.any():
        return False
    days, hours = np.divmod(bars.time[-50_000:] // (NS_PER_DAY // 24), 24)
    weekends = np.isin((days + 3) % 7, (5, 6)).mean()
    return bool(
        _PAIR.match(bars.symbol.replace("_", "/"))
        or (len(np.unique(hours)) >= 22 and weekends < 0.1 and np.ptp(days) > 14)
    )


def usual_liquidity(panel: Panel, multipliers: Floats, age: Ints, bar_ns: int, before: Floats) -> Floats:
    """For each row, an exponential average of the value traded. before: each instrument's, until then."""
    traded = panel.bars.volume * panel.bars.traded_close * multipliers[panel.instrument]
    if panel.bars.fx is not None:
        traded *= panel.bars.fx
    _average(traded, panel.starts, age, 2 / max(USUAL_DAYS * NS_PER_DAY / bar_ns, FEWEST_BARS), before)
    return traded


@jit
def _average(values: Floats, starts: Ints, age: Ints, rate: float, before: Floats) -> None:
    for k in range(len(before)):
        mean = before[k]
        for row in range(starts[k], starts[k + 1]):
            value = values[row] if np.isfinite(values[row]) else mean
            mean = values[row] = mean + (value - mean) * (max(rate, 1 / (age[row] + 1)) if mean > 0 else 1.0)
