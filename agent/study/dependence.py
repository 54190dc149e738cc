"""How much less a universe's pooled bars tell about a feature than their number suggests.

Instruments share their news. A feature that they share too, such as the weekday or the universe's trend,
meets the same luck in all of them at once, and so looks far better proven than it is.
"""

import numpy as np

from agent import constants as c
from agent.dataset.bars import Floats
from agent.dataset.steps import STEP
from agent.features.built_in import RETURN_CLIP
from agent.features.scaler import fit_scaler
from agent.study.study_data import StudyData, cached_with_data

SAMPLED_BARS = 2000  # they measure each figure to about a tenth


@cached_with_data
def cross_sectional_dependence(data: StudyData, training: tuple[range, ...]) -> Floats:
    """For each feature, the standard deviation of its chance gain over that in independent instruments.

    It is at least 1. The gain is the feature times the next move, summed over the instruments on each bar.
    """
    market = data.market
    rows = np.concatenate([np.arange(own.start, own.stop - 1) for own in training])
    if not len(rows):
        return np.ones(market.features.shape[1])
    bar = np.unique(market.time[rows + 1] // data.dataset.bar_ns, return_inverse=True)[1]
    # At random: an even spacing could meet only one day of the week.
    taken = (np.random.default_rng(0).permutation(bar.max() + 1) < SAMPLED_BARS)[bar]
    rows, bar = rows[taken], bar[taken]
    features = market.features[rows]
    mean, scale = fit_scaler(features)
    move = (market.steps[rows, STEP.move] / market.steps[rows, STEP.vol]).clip(-RETURN_CLIP, RETURN_CLIP)
    gains = ((features - mean) * scale).clip(-c.FEATURE_CLIP, c.FEATURE_CLIP).T * move
    together = np.array([np.square(np.bincount(bar, gain)).sum() for gain in gains])
    return np.sqrt(np.maximum(together / np.maximum(np.square(gains).sum(1), c.TINY), 1))
