"""Chooses how far the risk model is trusted, by backtests on bars before those that it will size."""

import math
from dataclasses import replace

from agent.dataset.bars import Floats
from agent.forecast.model import Calibration
from agent.ledger.backtest import BacktestSpec, backtest

TRIED = (0.2, 0.8)
USUAL = Calibration._field_defaults["shrinkage"]


def choose_shrinkage(spec: BacktestSpec) -> float:
    """A `Calibration.shrinkage` for the calibrated forecast of this backtest, which no test may overlap.

    It moves from the usual one toward whichever of a low and a high shrinkage had the better ratio of return
    to risk, by the t of their difference. The forecast is taken at full confidence, so that both trade.
    """
    calibration = spec.forecast.calibration
    assert calibration
    if spec.window.shape[1] < 2:
        return USUAL

    def scaled_returns(shrinkage: float) -> Floats:
        forecast = replace(
            spec.forecast, calibration=calibration._replace(confidence=1.0, shrinkage=shrinkage)
        )
        constraints = replace(spec.constraints, whole_lots=False)
        returns = backtest([replace(spec, forecast=forecast, constraints=constraints)]).curve.bar_relative
        return returns / (returns.std() or 1.0)

    low, high = map(scaled_returns, TRIED)
    gain = high - low
    t = gain.mean() / gain.std() * math.sqrt(len(gain)) if gain.std() > 1e-9 else 0.0
    return USUAL + min(USUAL, 1 - USUAL) * math.tanh(t / 2)
