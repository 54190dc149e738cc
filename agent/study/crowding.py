"""How much less a universe's pooled bars tell about a feature than their number suggests.

Instruments share their news. A feature that they share too, such as the weekday or the universe's trend,
meets the same luck in all of them at once, and so looks far better proven than it is.
"""

from collections.abc import Sequence

import numpy as np

from agent import constants as c
from agent.account.desk import Desk
from agent.dataset.bars import Floats
from agent.dataset.features import RETURN_CLIP, fit_scaler
from agent.dataset.steps import STEP

MOMENTS = 2000  # of the clock: they measure each figure to about a tenth


def crowding(desk: Desk, training: tuple[range, ...]) -> Floats:
    """For each feature, the deviation of its chance gain over what independent instruments would give.

    It is at least 1. The gain is the feature times the next move, summed over each bar of the clock.
    """
    if (key := ("crowding", training)) not in desk.memo:
        desk.memo[key] = _measured(desk, training)
    return desk.memo[key]


def _measured(desk: Desk, training: Sequence[range]) -> Floats:
    market = desk.training_market
    rows = np.concatenate([np.arange(own.start, own.stop - 1) for own in training])
    if not len(rows):
        return np.ones(market.features.shape[1])
    moment = np.unique(market.time[rows + 1] // desk.bar_ns, return_inverse=True)[1]
    # At random: an even spacing could meet only one day of the week.
    taken = (np.random.default_rng(0).permutation(moment.max() + 1) < MOMENTS)[moment]
    rows, moment = rows[taken], moment[taken]
    features = market.features[rows]
    mean, scale = fit_scaler(features)
    move = (market.steps[rows, STEP.move] / market.steps[rows, STEP.vol]).clip(-RETURN_CLIP, RETURN_CLIP)
    gains = ((features - mean) * scale).clip(-c.FEATURE_CLIP, c.FEATURE_CLIP).T * move
    together = np.array([np.square(np.bincount(moment, gain)).sum() for gain in gains])
    return np.sqrt(np.maximum(together / np.maximum(np.square(gains).sum(1), c.TINY), 1))
