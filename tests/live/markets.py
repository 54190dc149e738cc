"""Small generated markets."""

from dataclasses import replace

import pandas as pd

from agent.dataset.terms import InstrumentSpec
from tests.evaluation.scripted import gapped_bars

START, HOUR = pd.Timestamp("2021-01-04").value, 3600 * 10**9
DAY = 24 * HOUR
PRICES = ["open", "high", "low", "close"]


def on_calendar(timestamps, seed=2, vol=0.01, symbol=""):
    bars = gapped_bars(len(timestamps), seed, vol)
    return replace(bars, time=timestamps.as_unit("ns").asi8, utc=timestamps.tz is not None, symbol=symbol)


TERMS = {
    "A": InstrumentSpec(group="x", fee_bps=2, carry_long=0.03),
    "B": InstrumentSpec(group="x", slippage_bps=7, funded=False),
    "C": InstrumentSpec(group="y", fee_per_unit=0.02, multiplier=5),
    "D": InstrumentSpec(group="y", carry_short=0.2),
    "E": InstrumentSpec(),
}
