"""What the agent must beat: holding the market, and a linear model. Both trade through the same ledger."""

import numpy as np
from numpy.typing import NDArray

from agent import constants as c
from agent.account.costs import Costs
from agent.account.replay import replay_orders
from agent.core.track import Track
from agent.data.bars import Floats
from agent.data.features import Market
from agent.data.filters import decayed_sum
from agent.data.folds import Fold
from agent.data.steps import STEP
from agent.isv.slots import ALLOW_SHORT

Row = NDArray[np.float32]
Scaler = tuple[Row, Row]

HORIZONS = (1, 8, 64)  # bars; a cost can be worth paying for a slow signal and not for a quick one
PENALTY = 1000.0  # for each bar of the horizon; it weighs like that many training bars that show nothing
TARGET_CLIP = 8.0  # in volatilities
REBALANCE_MOVE = 0.1  # in log price; left alone, a short in a rising market grows until it ruins
_BLOCK = 8192


def buy_and_hold(steps: Floats, isv_row: Row, close: bool = True) -> Track:
    """Buy with all the equity at the first order, and (with `close`) sell at the last bar's open."""
    orders = np.full(len(steps), np.nan)
    orders[0] = 1.0
    if close:
        orders[-2:] = 0.0
    return replay_orders(steps, orders, isv_row)


def ridge(market: Market, fold: Fold, scaler: Scaler, isv_row: Row) -> Track:
    """The account, over a fold's test window, of a ridge regression fitted on its training window."""
    forecasts = _forecasts(market, fold.test, scaler, fit_ridge(market, fold.train, scaler))
    steps = market.steps[fold.test.start : fold.test.stop]
    return replay_orders(steps, _orders(forecasts, steps, isv_row), isv_row)


def fit_ridge(market: Market, window: range, scaler: Scaler) -> NDArray[np.float32]:
    """[features + 1, horizons] weights, the intercept last, from the bars in `window` alone.

    The target is what a position taken at the next open earns, in volatilities: over the rest of
    that bar, then over later bars with a discount of `1 - 1 / horizon`.
    """
    steps = market.steps[window.start : window.stop - 1]  # the last bar's step would leave the window
    move, gap = (
        np.clip(steps[:, column] / steps[:, STEP.vol], -TARGET_CLIP, TARGET_CLIP)
        for column in (STEP.move, STEP.gap)
    )
    ahead = [decayed_sum(move[::-1], 1 - 1 / horizon)[::-1] - gap for horizon in HORIZONS]
    targets = np.array(ahead, np.float32).T
    inputs = market.features.shape[1] + 1
    gram, cross = np.zeros((inputs, inputs)), np.zeros((inputs, len(HORIZONS)))
    for k in range(0, len(targets), _BLOCK):
        block = targets[k : k + _BLOCK]
        design = _design(market.features[window.start + k :][: len(block)], scaler)
        gram += design.T @ design
        cross += design.T @ block
    penalties = [PENALTY * horizon * np.eye(inputs) for horizon in HORIZONS]
    return np.linalg.solve(gram + penalties, cross.T[..., None])[..., 0].T.astype(np.float32)


def _design(features: NDArray[np.float32], scaler: Scaler) -> NDArray[np.float32]:
    """The features as the networks see them, and a column of ones."""
    mean, scale = scaler
    design = np.ones((len(features), len(mean) + 1), np.float32)
    np.clip((features - mean) * scale, -c.FEATURE_CLIP, c.FEATURE_CLIP, out=design[:, :-1])
    return design


def _forecasts(
    market: Market, window: range, scaler: Scaler, weights: NDArray[np.float32]
) -> NDArray[np.float32]:
    features = market.features[window.start : window.stop]
    blocks = range(0, len(features), _BLOCK)
    return np.concatenate([_design(features[k : k + _BLOCK], scaler) @ weights for k in blocks])


def _orders(forecasts: NDArray[np.float32], steps: Floats, isv_row: Row) -> Floats:
    """Take the side that the next bar favours, once some horizon's forecast for it pays for the order."""
    favoured = np.sign(forecasts[:, 0])
    clear = (favoured * forecasts.T).max(0) * steps[:, STEP.vol] > Costs.of(isv_row).rate
    wanted = np.where(favoured > 0, 1.0, -1.0 if isv_row[ALLOW_SHORT.index] else 0.0) * clear
    side = wanted[np.maximum.accumulate(np.arange(len(clear)) * clear)]
    level = np.cumsum(np.append(0.0, steps[:-1, STEP.log_return])) // REBALANCE_MOVE
    orders = np.where((np.diff(side, prepend=0.0) != 0) | (np.diff(level, prepend=0.0) != 0), side, np.nan)
    orders[-2:] = 0.0
    return orders
