"""Whether a profit rests on delisted longs being worth their last price."""

import numpy as np

from agent.evaluation.findings import T_NEEDED
from agent.evaluation.statistics import newey_west_t
from agent.ledger.backtest import Backtest

DELISTING_LOSS = 0.3  # the mean for delistings by poor performance (Shumway, 1997)


def rests_on_delistings(backtest: Backtest, first: int) -> bool:
    """Whether the profit from time index `first` on is insignificant once delisted longs are marked down.

    That is done where the data states no delisting return, and not to futures, which only expire.
    """
    dataset, judged = backtest.dataset, slice(first - backtest.span.start, None)
    unstated = np.isnan(dataset.bars.column("delisting")[dataset.starts[1:] - 1])
    delisted = np.concatenate([spec.window.delisted for spec in backtest.specs])
    longs = backtest.holdings.exposure.clip(0) * (delisted & unstated & dataset.instruments.funded)
    curve, loss = backtest.curve[judged], DELISTING_LOSS * longs[judged].sum(1)[:-1]
    return bool(loss.any()) and not newey_west_t(curve.bar_relative - curve.by_bar(loss)) >= T_NEEDED
