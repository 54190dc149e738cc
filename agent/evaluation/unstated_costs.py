"""Two costs that the data may not state, and on whose absence a profit may rest."""

import numpy as np

from agent.dataset.bars import NS_PER_YEAR
from agent.evaluation.findings import T_NEEDED
from agent.evaluation.statistics import newey_west_t
from agent.ledger.backtest import Backtest

DELISTING_LOSS = 0.3  # the mean for delistings by poor performance (Shumway, 1997)
DEAREST_BORROW = 2.0  # a year; hardly any stock costs more


def rests_on_delistings(backtest: Backtest, first: int) -> bool:
    """Whether the profit from time index `first` on is insignificant once delisted longs are marked down.

    That is done where the data states no delisting return, and not to futures, which only expire.
    """
    dataset, judged = backtest.dataset, slice(first - backtest.span.start, None)
    unstated = np.isnan(dataset.bars.column("delisting")[dataset.starts[1:] - 1])
    delisted = np.concatenate([spec.window.delisted for spec in backtest.specs])
    longs = backtest.holdings.exposure.clip(0) * (delisted & unstated & dataset.instruments.funded)
    curve, loss = backtest.curve[judged], DELISTING_LOSS * longs[judged].sum(1)[:-1]
    return bool(loss.any()) and not newey_west_t(curve.by_bar(curve.excess - loss)) >= T_NEEDED


def break_even_borrow(backtest: Backtest, first: int) -> float | None:
    """The yearly rate that would undo the profit, if most of that came from shorts that paid nothing."""
    dataset, judged = backtest.dataset, slice(first - backtest.span.start, None)
    if dataset.bars.borrow is not None or dataset.bars.funding is not None:
        return None
    own = dataset.instruments
    free = own.funded & (dataset.costs.carry_short + own.carry_short == 0)
    shorts = (-backtest.holdings.filled[judged] * free).clip(0)[:-1]
    profit, earned = backtest.curve[judged].excess.sum(), backtest.holdings.net[judged][:-1][shorts > 0].sum()
    borrowed = shorts.sum(1) @ np.diff(backtest.time[judged]) / NS_PER_YEAR
    return float(profit / borrowed) if 0 < profit < min(2 * earned, DEAREST_BORROW * borrowed) else None
