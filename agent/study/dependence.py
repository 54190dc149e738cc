"""How much less a universe's pooled bars tell about a feature than their number suggests.

Instruments share their news. A feature that they share too, such as the weekday or the universe's trend,
meets the same luck in all of them at once, and so looks far better proven than it is.
"""

import numpy as np
import pandas as pd

from agent import constants as c
from agent.core.market import Market
from agent.dataset.bars import Floats, Ints
from agent.dataset.steps import STEP
from agent.features.built_in import RETURN_CLIP
from agent.features.scaler import Matrix, fit_scaler, rows_of
from agent.io.threads import cached_with_owner
from agent.jit import in_place

SAMPLED_BARS = 2000  # they measure each figure to about a tenth


@cached_with_owner
def cross_sectional_dependence(market: Market, bar_ns: int, training: tuple[range, ...]) -> Floats:
    """For each feature, the standard deviation of its chance gain over that in independent instruments.

    It is at least 1. The gain is the feature times the next move, summed over the instruments on each bar.
    """
    rows = rows_of(own[:-1] for own in training)
    if not len(rows):
        return np.ones(market.features.shape[1])
    bar = pd.factorize(market.time[rows + 1] // bar_ns, sort=True)[0]
    # At random: an even spacing could meet only one day of the week.
    place = np.random.default_rng(0).permutation(bar.max() + 1)[bar]
    rows, place = rows[place < SAMPLED_BARS], place[place < SAMPLED_BARS]
    moves = (market.steps[rows, STEP.move] / market.steps[rows, STEP.vol]).clip(-RETURN_CLIP, RETURN_CLIP)
    by_bar, squares = np.zeros((SAMPLED_BARS, market.features.shape[1])), np.zeros(market.features.shape[1])
    _add_gains(market.features, *fit_scaler(market.features, rows), rows, moves, place, by_bar, squares)
    return np.sqrt(np.maximum(np.square(by_bar).sum(0) / np.maximum(squares, c.TINY), 1))


@in_place
def _add_gains(
    features: Matrix,
    mean: Matrix,
    scale: Matrix,
    rows: Ints,
    moves: Floats,
    bar: Ints,
    by_bar: Floats,
    squares: Floats,
) -> None:
    """Add each row's gains to those of its bar, and their squares to `squares`."""
    for k in range(len(rows)):
        for column in range(len(mean)):
            value = (features[rows[k], column] - mean[column]) * scale[column]
            gain = min(max(value, -c.FEATURE_CLIP), c.FEATURE_CLIP) * moves[k]
            by_bar[bar[k], column] += gain
            squares[column] += gain * gain
