"""Synthetic markets: some with a planted signal and a known best policy, some with nothing to find."""

from agent.data.synthetic.best import Planted
from agent.data.synthetic.markets import NULL_KINDS, PLANTED, column_market, demo_market, null_market, planted

__all__ = ["NULL_KINDS", "PLANTED", "Planted", "column_market", "demo_market", "null_market", "planted"]
