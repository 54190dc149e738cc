"""A trend of known strength, planted in the user's bars: each move leaves a drift that slowly fades.

Its strength is the yearly Sharpe ratio, after the run's own costs, that a rule which knows the drift can
expect on the judged bars. That rule holds equal risk on the drift's side, with the best of a few bands.
"""

import math

import numpy as np

from agent.constants import BASIS_POINT
from agent.dataset.bars import Floats
from agent.dataset.features import RETURN_CLIP
from agent.dataset.filters import decayed_sum
from agent.dataset.steps import Step
from agent.dataset.synthetic import banded
from agent.explanation.copies import moves, ticks_of
from agent.explanation.subject import Subject

MEMORY = (32, 250)  # bars: the most is as far back as the features see
BANDS = (0.0, 0.25, 0.5, 1.0)  # in deviations of the drift
STRONGEST = 1.0  # the drift's deviation, in volatilities


def memory_of(subject: Subject) -> int:
    """Long enough that costs take about a quarter of a Sharpe ratio of 1, where the features allow."""
    edge_a_bar = math.sqrt(subject.years / subject.judged_rows.sum())
    cost = subject.cost_bps * BASIS_POINT / subject.volatility
    return round(min(max(10 * cost / edge_a_bar, MEMORY[0]), MEMORY[1]))


def trend(subject: Subject, signs: Floats, sharpe: float) -> Floats:
    """The log return to add to the move into each bar, in the copy that has these `signs`."""
    desk, keep = subject.desk, 1 - 1 / memory_of(subject)
    step = Step(*(desk.training_market if desk.neutral else desk.market).steps.T)  # hedged, if it must be
    # Row t of these leads to the next bar, and an instrument's last row leads nowhere.
    move, forecast, movable = np.zeros((3, len(signs)))
    for bars, listing in zip(desk.universe.instruments, desk.listings, strict=True):
        rows, later = (
            slice(listing.rows.start, listing.rows.stop - 1),
            slice(listing.rows.start + 1, listing.rows.stop),
        )
        movable[rows] = np.any(moves(bars, desk.venue.fills[bars.symbol]), 0)[1:]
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
    desk, rows = subject.desk, subject.judged_rows
    position = banded(forecast, band).clip(-subject.config.account.allow_short) * ~desk.flat
    earned = float((position * forecast * movable)[rows].sum())
    paid = (np.abs(np.diff(position, prepend=0)) * (desk.costs.rate + step.cost) / step.vol)[rows].sum()
    noise = np.bincount(ticks_of(desk)[rows], (position * move)[rows])
    return (
        float(sharpe * math.sqrt(subject.years * (noise @ noise)) + paid) / earned if earned > 0 else math.inf
    )
