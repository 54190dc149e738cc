"""The value that an instrument's bars usually trade, by which impact and participation are measured."""

import numpy as np

from agent.dataset.bars import NS_PER_DAY, Floats, Ints
from agent.dataset.panel import Panel
from agent.jit import jit

USUAL_DAYS, FEWEST_BARS = 20, 20  # the span of the average: whole days even out the time of day


def usual_liquidity(panel: Panel, multipliers: Floats, age: Ints, bar_ns: int, before: Floats) -> Floats:
    """For each row, an exponential average of volume times price. before: each instrument's, until these rows."""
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
