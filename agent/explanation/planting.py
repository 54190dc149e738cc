"""A trend of known strength, planted in the user's bars: each move leaves a drift that slowly fades.

Its strength is the yearly Sharpe ratio, after the run's own costs, that a rule which knows the drift can
expect on the judged bars. That rule holds equal risk on the drift's side, with the best of a few bands.
"""

import math
from itertools import pairwise

import numpy as np

from agent.constants import BASIS_POINT
from agent.dataset.bars import Floats
from agent.dataset.filters import decayed_sum
from agent.dataset.steps import Step
from agent.dataset.synthetic import banded
from agent.explanation.copies import bar_of_row, moves
from agent.explanation.subject import Subject
from agent.features.built_in import RETURN_CLIP

MEMORY = (32, 250)  # bars: the most is as far back as the features see
BANDS = (0.0, 0.25, 0.5, 1.0)  # in standard deviations of the drift
STRONGEST = 1.0  # the drift's standard deviation, in volatilities


def memory_of(subject: Subject) -> int:
    """The bars over which the drift fades: enough that costs take about a quarter of a Sharpe ratio of 1."""
    edge_a_bar = math.sqrt(subject.years / subject.judged_rows.sum())
    cost = subject.cost_bps * BASIS_POINT / subject.volatility
    return round(min(max(10 * cost / edge_a_bar, MEMORY[0]), MEMORY[1]))


def trend(subject: Subject, signs: Floats, sharpe: float) -> Floats:
    """The log return to add to the move into each bar, in the copy that has these `signs`."""
    data, keep = subject.data, 1 - 1 / memory_of(subject)
    step = Step(*subject.dataset.steps.T)._replace(vol=data.features.volatility)
    if data.feature_set.neutral:  # such an account earns only the hedged return
        step = Step(*data.market.steps.T)
    # Row t of these leads to the next bar, and an instrument's last row leads nowhere.
    move, forecast, movable = np.zeros((3, len(signs)))
    for bars, (start, stop) in zip(data.universe.instruments, pairwise(data.dataset.starts), strict=True):
        rows, later = slice(start, stop - 1), slice(start + 1, stop)
        movable[rows] = np.any(moves(bars, data.execution.fill_of(bars.symbol)), 0)[1:]
        own = step.log_return[rows] / step.vol[rows]
        # The features see a jump only up to their clip, but the account feels all of it.
        seen, kept = own.clip(-RETURN_CLIP, RETURN_CLIP), signs[later] * movable[rows]
        move[rows] = (own - seen.mean()) * kept
        forecast[later] = decayed_sum((seen - seen.mean()) * kept, keep)
    forecast /= forecast.std() or 1.0
    strength = min(
        STRONGEST, *(_strength(subject, step, move, forecast, movable, one, sharpe) for one in BANDS)
    )
    return np.roll(strength * forecast * step.vol * movable, 1)


def _strength(
    subject: Subject, step: Step, move: Floats, forecast: Floats, movable: Floats, band: float, sharpe: float
) -> float:
    """The drift, in volatilities, at which the rule with this band can expect `sharpe`."""
    dataset, rows = subject.dataset, subject.judged_rows
    position = banded(forecast, band).clip(-subject.config.account.allow_short) * ~dataset.flat
    earned = float((position * forecast * movable)[rows].sum())
    paid = (np.abs(np.diff(position, prepend=0)) * (dataset.costs.rate + step.cost) / step.vol)[rows].sum()
    noise = np.bincount(bar_of_row(dataset)[rows], (position * move)[rows])
    return (
        float(sharpe * math.sqrt(subject.years * (noise @ noise)) + paid) / earned if earned > 0 else math.inf
    )
