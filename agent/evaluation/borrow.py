"""Whether a profit rests on shorts that paid no borrow fee, and the fee that would undo it.

A stock that is hard to borrow tends to fall by about its fee, which looks like an edge without the fee.
"""

import numpy as np

from agent.dataset.bars import NS_PER_YEAR
from agent.evaluation.findings import FreeShorts
from agent.evaluation.statistics import newey_west_t
from agent.evaluation.stress import break_even
from agent.evaluation.verdict import survives
from agent.ledger.backtest import Backtest

LEAST_T = 1.0  # below it there is no profit to speak of
HIGHEST_RATE = 2.0  # a year. No lender asks more for long, so a higher figure says nothing


def free_shorts(backtest: Backtest, judged: range) -> FreeShorts | None:
    """Futures borrow nothing, and a short that pays carry, funding or borrow has its cost stated."""
    dataset, rows = backtest.dataset, slice(judged.start - backtest.span.start, None)
    curve = backtest.curve[rows]
    stated = dataset.bars.funding is not None or dataset.bars.borrow is not None
    if stated or not judged or not newey_west_t(curve.bar_excess) >= LEAST_T:
        return None
    unpaid = [
        not dataset.costs.on(dataset.execution.terms_of(symbol)).carry_short for symbol in dataset.symbols
    ]
    held = backtest.holdings.filled[rows][:-1]
    short = (held < 0) & unpaid & dataset.instruments.funded
    without = curve.by_bar(curve.excess - (backtest.holdings.net[rows][:-1] * short).sum(1))
    # A neutral account could not hold its longs without its shorts, even if those lost in a rising market.
    if survives(curve.bar_excess, without) and not backtest.constraints.neutral:
        return None
    years = np.diff(backtest.time[rows]) / NS_PER_YEAR
    rate = break_even(curve, -(held * short).sum(1) * years)
    return FreeShorts(rate) if 0 < rate < HIGHEST_RATE else None
