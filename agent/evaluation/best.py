"""The score of a planted market's best policy."""

from typing import TYPE_CHECKING

import numpy as np

from agent.account.desk import Venue, built_in_features, open_desk
from agent.account.period import Brief, Stake
from agent.account.portfolio import run_accounts
from agent.account.rules import Rules
from agent.account.stretch import Stretch
from agent.account.team import Risk, View
from agent.backend import choose
from agent.config import Config
from agent.dataset.fills import FillRule
from agent.dataset.universe import Universe
from agent.evaluation.statistics import sharpe_per_bar

if TYPE_CHECKING:
    from agent.dataset.synthetic import Planted

HELD_WITHIN = 1.05  # a short drifts as the price moves, and is cut back to its size beyond this


def best_sharpe(planted: "Planted", window: range) -> float:
    """Its Sharpe ratio a bar, net of costs, tested as a member is: from flat to flat."""
    config = Config.of({f"isv.{name}": value for name, value in planted.settings.items()})
    bars, rows = planted.bars[window.start : window.stop], slice(window.start, window.stop)
    desk = open_desk(Universe((bars,)), Venue(built_in_features(False), {bars.symbol: FillRule()}), config)
    view = View.of(np.asarray(planted.best_targets[rows, None]))
    rules = Rules(desk.costs, drift_limit=HELD_WITHIN)
    brief = Brief(Stretch.of(desk, range(len(bars)), close=True), rules, Risk(), [Stake(view)])
    return sharpe_per_bar(run_accounts({"best": [brief]}, choose("cpu"))["best"].curve.excess)
