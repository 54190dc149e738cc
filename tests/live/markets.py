"""Small generated markets."""

from dataclasses import replace

import numpy as np
import pandas as pd

from agent.dataset.bars import Bars
from agent.dataset.terms import InstrumentSpec

START, HOUR = pd.Timestamp("2021-01-04").value, 3600 * 10**9
DAY = 24 * HOUR
PRICES = ["open", "high", "low", "close"]


def random_bars(count, seed, vol=0.01):
    """Hourly bars whose opens lie well away from the closes before them."""
    random = np.random.default_rng(seed)
    gaps, bodies = vol * random.standard_normal((2, count)) * [[0.5], [1.0]]
    close = 100 * np.exp(np.cumsum(gaps + bodies))
    opens, (above, below) = close / np.exp(bodies), np.exp(vol * random.random((2, count)))
    high, low = np.maximum(opens, close) * above, np.minimum(opens, close) / below
    return Bars(START + HOUR * np.arange(count), opens, high, low, close, random.gamma(2, 50, count))


def on_calendar(timestamps, seed=2, vol=0.01, symbol=""):
    bars = random_bars(len(timestamps), seed, vol)
    return replace(bars, time=timestamps.as_unit("ns").asi8, utc=timestamps.tz is not None, symbol=symbol)


def ragged_universe(days=420, seed=0):
    """Daily bars. B closes later and keeps other holidays, C lists late, and D delists."""
    random, instruments = np.random.default_rng(seed), []
    for k, symbol in enumerate("ABCDE"):
        bars = random_bars(days, [seed, k], vol=0.004 * (k + 1))
        bars = replace(bars, symbol=symbol, time=START + DAY * np.arange(days) + 5 * HOUR * (symbol == "B"))
        open_on = random.random(days) > (0.1 if symbol in "BE" else 0)
        open_on[: days // 2] &= symbol != "C"
        open_on[days * 4 // 5 :] &= symbol != "D"
        instruments.append(bars[open_on])
    return instruments


TERMS = {
    "A": InstrumentSpec(group="x", fee_bps=2, carry_long=0.03),
    "B": InstrumentSpec(group="x", slippage_bps=7, funded=False),
    "C": InstrumentSpec(group="y", fee_per_unit=0.02, multiplier=5),
    "D": InstrumentSpec(group="y", carry_short=0.2),
    "E": InstrumentSpec(),
}
