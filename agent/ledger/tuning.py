"""Chooses how far the optimiser trusts its risk model and its forecast, by backtests before the test."""

import math
from dataclasses import replace

from agent.dataset.bars import Floats
from agent.io.threads import in_threads
from agent.ledger.backtest import BacktestSpec, backtest

MOST_TIMES, MOST_CELLS = 2000, 350_000  # of one such backtest: its times, and those by its instruments
MOST_SHRINKAGE = 0.9
# A slope is fitted on all instruments, and overstates what is left to earn in those that the limits let an
# account hold. Long only on the CSI 300 in 2015 and 2016, about twice the cost did best.
MOST_MULTIPLE = 2.5
# One instrument has too few trades to choose by. On planted markets whose cost is well above the forecast,
# 0.7 to 0.85 scored up to 0.17 more than 1, and elsewhere the same.
SINGLE_MULTIPLE = 0.8


def latest_times(span: range, instruments: int) -> range:
    """As much of a span as it is worth the time to choose on."""
    return span[-min(MOST_TIMES, MOST_CELLS // instruments) :]


def tuned(spec: BacktestSpec) -> dict[str, float]:
    """The `shrinkage` and `cost_multiple` for this backtest's `Calibration`. No test may overlap it.

    Each moves from the middle of its range toward whichever of a low and a high value had the better ratio of
    return to risk, by the t of their difference. The forecast is taken at full confidence, so that it trades.
    """

    def scaled_returns(shrinkage: float, multiple: float) -> Floats:
        assert spec.forecast.calibration
        tried = spec.forecast.calibration._replace(
            confidence=1.0, shrinkage=shrinkage, cost_multiple=multiple
        )
        forecast, constraints = (
            replace(spec.forecast, calibration=tried),
            replace(spec.constraints, whole_lots=False),
        )
        returns = backtest([replace(spec, forecast=forecast, constraints=constraints)]).curve.bar_relative
        return returns / (returns.std() or 1.0)

    def preference(high: Floats) -> float:
        """From 0, for the low value, to 1."""
        gain = high - low
        return (1 + math.tanh(gain.sum() / (math.sqrt(gain @ gain) + 1e-6) / 2)) / 2

    tries = (0.2, 1.0), (0.8, 1.0), (0.2, MOST_MULTIPLE)
    low, more_shrunk, dearer = in_threads(lambda pair: scaled_returns(*pair), tries)
    return {
        "shrinkage": MOST_SHRINKAGE * preference(more_shrunk),
        "cost_multiple": MOST_MULTIPLE ** preference(dearer),
    }
