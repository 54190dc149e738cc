"""What the agent must beat: holding the market, and a linear model. Both trade through the same ledger."""

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from agent import constants as c
from agent.data.features import Market
from agent.data.folds import Fold
from agent.evaluation.accounts import replay_orders
from agent.evaluation.costs import Costs
from agent.evaluation.statistics import Floats, sharpe_per_bar
from agent.evaluation.track import Track
from agent.isv.slots import ALLOW_SHORT

Row = NDArray[np.float32]
Scaler = tuple[Row, Row]

HORIZONS = (1, 8, 64)  # bars; a cost can be worth paying for a slow signal and not for a quick one
PENALTY = 1000.0  # on standardised features, so in bars: it weighs like that many bars that show nothing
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
    """A ridge regression's account over a fold's test window.

    Like the agent, it learns from the training window, and validation only picks among what it learned.
    """
    weights = fit_ridge(market, fold.train, scaler)

    def account(window: range, forecast: NDArray[np.float32]) -> Track:
        steps = market.steps[window.start : window.stop]
        return replay_orders(steps, _orders(forecast, steps, isv_row), isv_row)

    trials = _forecasts(market, fold.validation, scaler, weights).T
    best = np.argmax([sharpe_per_bar(account(fold.validation, forecast).net) for forecast in trials])
    return account(fold.test, _forecasts(market, fold.test, scaler, weights)[:, best])


def fit_ridge(market: Market, window: range, scaler: Scaler) -> Floats:
    """[features + 1, horizons] weights, the intercept last, from the bars in `window` alone.

    The target is what a position taken at the next open earns, in volatilities: over the rest of
    that bar, then over later bars with a discount of `1 - 1 / horizon`.
    """
    steps = market.steps[window.start : window.stop - 1]  # the last bar's step would leave the window
    move, gap = (
        np.clip(steps[:, column] / steps[:, c.VOL], -TARGET_CLIP, TARGET_CLIP) for column in (c.MOVE, c.GAP)
    )
    ahead = [lfilter([1.0], [1.0, 1 / horizon - 1], move[::-1])[::-1] - gap for horizon in HORIZONS]
    targets = np.array(ahead, np.float32).T
    inputs = market.features.shape[1] + 1
    gram, cross = PENALTY * np.eye(inputs), np.zeros((inputs, len(HORIZONS)))
    for k in range(0, len(targets), _BLOCK):
        block = targets[k : k + _BLOCK]
        design = _design(market.features[window.start + k :][: len(block)], scaler)
        gram += design.T @ design
        cross += design.T @ block
    return np.linalg.solve(gram, cross)


def _design(features: NDArray[np.float32], scaler: Scaler) -> NDArray[np.float32]:
    """The features as the networks see them, and a column of ones."""
    mean, scale = scaler
    design = np.ones((len(features), len(mean) + 1), np.float32)
    np.clip((features - mean) * scale, -c.FEATURE_CLIP, c.FEATURE_CLIP, out=design[:, :-1])
    return design


def _forecasts(market: Market, window: range, scaler: Scaler, weights: Floats) -> NDArray[np.float32]:
    features, narrow = market.features[window.start : window.stop], weights.astype(np.float32)
    blocks = range(0, len(features), _BLOCK)
    return np.concatenate([_design(features[k : k + _BLOCK], scaler) @ narrow for k in blocks])


def _orders(forecast: NDArray[np.float32], steps: Floats, isv_row: Row) -> Floats:
    """Change sides when the expected return is worth more than the cost, and close at the end."""
    clear = np.abs(forecast) * steps[:, c.VOL] > Costs.of(isv_row).rate
    wanted = np.where(forecast > 0, 1.0, -1.0 if isv_row[ALLOW_SHORT.index] else 0.0) * clear
    side = wanted[np.maximum.accumulate(np.arange(len(clear)) * clear)]
    level = np.cumsum(np.append(0.0, steps[:-1, c.LOG_RETURN])) // REBALANCE_MOVE
    orders = np.where((np.diff(side, prepend=0.0) != 0) | (np.diff(level, prepend=0.0) != 0), side, np.nan)
    orders[-2:] = 0.0
    return orders
