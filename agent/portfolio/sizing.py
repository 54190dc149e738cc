"""How large a forecast's positions are, and how much of the cost of trading each decision is charged."""

import math

import numpy as np

from agent.dataset.bars import Floats
from agent.forecast.model import Calibration
from agent.jit import in_place

FULL_AT = 1.5  # the forecast that takes a full position, over its root mean square
MOST_RISK = 2.0  # at one time, over the target: a forecast that is stronger still is scaled down
SAMPLES = 50.0  # independent forecasts that an average of the portfolio's risk rests on
FASTEST = 0.05  # the most weight that one bar has in such an average
ERROR_BARS, ERROR_YEARS = 90.0, 0.35  # the memory of the risk model's error is the longer of these


# The places in a vector of averages. The first four are variances for each instrument, at an aversion of 1:
# of the portfolio that the forecast would hold were trading free; the same, times the confidence squared; and
# of the portfolio that was held. _WEIGHT is the sum of their weights. The last two compare the variance that
# the risk model gave with what followed.
_WEIGHT, _IDEAL, _TRUSTED, _HELD, _PREDICTED, _REALISED = range(6)


def no_averages() -> Floats:
    return np.zeros(6)


@in_place
def cost_share(cost: float, size: float, decay: float) -> float:
    """The share of a trade's cost to set against one bar's forecast of this size, since it earns for longer.

    It is at least the decay, or the forecast would fade before it had repaid the trade. For a slow forecast
    it tends to the cube-root band of Martin and Schöneborn (2011), and for a cheap trade to 1.
    """
    band = np.cbrt(3 * decay * size**2)
    return decay + (1 - decay) * band / (band + np.cbrt(cost**2)) if cost > 0 else 1.0


@in_place
def fading(decay: float, bars: float) -> tuple[float, float]:
    """For a position that is held so many bars: the share of the forecast that it earns, and the decay."""
    lost = 1 - (1 - decay) ** bars
    return lost / (decay * bars), lost


@in_place
def aversion_for(averages: Floats, ideal: float, count: int, target: float, most_scale: float) -> float:
    """The aversion at which the forecast, before it is shrunk, runs at the target volatility a bar.

    ideal: the variance that it would have now, at an aversion of 1 and were trading free. Costs and limits
    leave less, for which it is scaled up by at most `most_scale`. One above the target is scaled down.
    """
    weight, usual, trusted, held = averages[_WEIGHT], averages[_IDEAL], averages[_TRUSTED], averages[_HELD]
    kept = max(min(held / trusted, 1.0) if trusted > 0 else 1.0, held / usual) if usual > 0 else 1.0
    variance = max(count * usual / weight if weight > 0 else ideal, ideal / MOST_RISK**2, most_scale**-2)
    return math.sqrt(variance * min(max(kept, most_scale**-2), 1e4) * risk_error(averages, target)) / target


@in_place
def note_decision(
    averages: Floats, ideal: float, held: float, count: int, own: Calibration, bars: float
) -> None:
    """held: the variance of the weights chosen, times the aversion squared. bars: since the last decision."""
    rate = 1 - (1 - min(count * own.decay / SAMPLES, FASTEST)) ** bars
    if averages[_WEIGHT] == 0:  # a start from a forecast of the usual size, which is held in full
        averages[_WEIGHT] = averages[_IDEAL] = 0.2
        averages[_TRUSTED] = averages[_HELD] = 0.2 * own.confidence**2
    values = (1.0, ideal / count, own.confidence**2 * ideal / count, held / count)
    for k in range(len(values)):
        averages[k] += rate * (values[k] - averages[k])


@in_place
def note_outcome(averages: Floats, variance: float, outcome: float, bars_per_year: float) -> None:
    """Compare a bar's return with the variance that the risk model gave it."""
    kept = 1 - 1 / max(ERROR_BARS, ERROR_YEARS * bars_per_year)
    averages[_PREDICTED] = kept * averages[_PREDICTED] + variance
    averages[_REALISED] = kept * averages[_REALISED] + min(outcome**2, 36 * variance)


@in_place
def risk_error(averages: Floats, target: float) -> float:
    """Realised variance over that which the risk model gave, of late."""
    prior = 10 * target**2 + 1e-300  # as if it had been right for so many bars
    return (averages[_REALISED] + prior) / (averages[_PREDICTED] + prior)
