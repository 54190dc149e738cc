"""Trained members trading their windows as one account each, in float64."""

from collections.abc import Sequence

import numpy as np
import torch

from agent.core.members import Policies
from agent.core.track import Track
from agent.data.features import Market
from agent.data.steps import STEP
from agent.reference.trader import Choice, Trader

BLOCK = 512  # bars whose choices are worked out together


def trade(
    market: Market, policies: Policies, windows: Sequence[range], close: bool, device: torch.device
) -> list[Track]:
    """Member i trades `windows[i]` from flat. With `close`, its last two orders are for 0."""
    with torch.device(device):
        return [_trade(market, Trader(policies, k), window, close) for k, window in enumerate(windows)]


def _trade(market: Market, trader: Trader, window: range, close: bool) -> Track:
    account, last = trader.account, window.stop - 1
    record = np.empty((8, len(window)))
    for start in range(window.start, window.stop, BLOCK):
        block = slice(start, min(start + BLOCK, window.stop))
        # An account can look only a few ways to the networks, so each way that occurs is run over the block.
        known: dict[tuple[float, float, float], list[Choice]] = {}
        rows = []
        for k, step in enumerate(market.steps[block].tolist()):
            vol, exposure = step[STEP.vol], account.exposure
            inputs = account.inputs(vol)
            if inputs not in known:
                known[inputs] = trader.choices(market.features[block], inputs)
            direction, size, conviction = known[inputs][k]
            if close and start + k >= last - 1:
                direction, target, flags = account.order(0.0, vol)
            else:
                direction, target, flags = account.decide(direction, size, conviction, vol)
            net, closing, turnover, events = account.settle(step) if start + k < last else (0, 0, 0, 0)
            rows.append((exposure, target, net, closing, turnover, conviction, direction, flags | events))
        record[:, block.start - window.start : block.stop - window.start] = np.array(rows).T
    return Track(*record[:6], *record[6:].astype(np.int8))
