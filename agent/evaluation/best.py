"""The score of a planted market's best policy."""

from typing import TYPE_CHECKING

import numpy as np

from agent.account.replay import replay_orders
from agent.data.steps import ledger_steps
from agent.evaluation.statistics import sharpe_per_bar
from agent.isv.bootstrap import starting_row

if TYPE_CHECKING:
    from agent.data.synthetic import Planted


def best_sharpe(planted: "Planted", window: range) -> float:
    """Its Sharpe ratio a bar, net of costs, tested as a member is: from flat to flat."""
    bars = planted.bars[window.start : window.stop]
    targets = planted.best_targets[window.start : window.stop].copy()
    targets[-2:] = 0
    steps = ledger_steps(bars, np.ones(len(bars)))
    return sharpe_per_bar(replay_orders(steps, targets, starting_row(planted.settings)).net[:-1])
