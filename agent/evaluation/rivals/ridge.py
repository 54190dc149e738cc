"""A ridge regression on the agent's features."""

import numpy as np
from numpy.typing import NDArray

from agent.data.bars import Floats
from agent.data.filters import decayed_sum
from agent.data.steps import Step
from agent.evaluation.rivals.lesson import Lesson

HORIZONS = (1, 8, 64)  # bars; a cost can be worth paying for a slow signal and not for a quick one
PENALTY = 1000.0  # for each bar of the horizon; it weighs like that many training bars that show nothing
TARGET_CLIP = 8.0  # in volatilities
_BLOCK = 8192


def positions(lesson: Lesson) -> Floats:
    """Take the side that the next bar favours, once some horizon's forecast for it pays for the order."""
    desk, weights = lesson.desk, fit(lesson)
    position = np.zeros(len(desk.market.time))
    for window in lesson.windows:
        for rows in filter(None, (window.validation, window.test)):
            forecasts = np.concatenate(
                [lesson.design(rows[k : k + _BLOCK]) @ weights for k in range(0, len(rows), _BLOCK)]
            )
            step, favoured = (
                Step(*desk.training_market.steps[rows.start : rows.stop].T),
                np.sign(forecasts[:, 0]),
            )
            clear = (favoured * forecasts.T).max(0) * step.vol > desk.costs.rate + np.append(
                0, step.cost[:-1]
            )
            wanted = np.where(favoured > 0, 1.0, -lesson.config.isv["allow_short"]) * clear
            position[rows.start : rows.stop] = wanted[np.maximum.accumulate(np.arange(len(rows)) * clear)]
    return position


def fit(lesson: Lesson) -> NDArray[np.float32]:
    """[features + 1, horizons] weights, the intercept last, from the training windows alone.

    The target is what a position earns from its fill, in volatilities: over the rest of that bar, then over
    later bars with a discount of `1 - 1 / horizon`.
    """
    inputs = len(lesson.mean) + 1
    gram, cross = np.zeros((inputs, inputs)), np.zeros((inputs, len(HORIZONS)))
    for rows in (window.train[:-1] for window in lesson.windows if len(window.train) > 1):
        step = Step(*lesson.desk.training_market.steps[rows.start : rows.stop].T)
        move, gap = (
            np.clip(column / step.vol, -TARGET_CLIP, TARGET_CLIP) for column in (step.move, step.gap)
        )
        ahead = [decayed_sum(move[::-1], 1 - 1 / horizon)[::-1] - gap for horizon in HORIZONS]
        targets = np.array(ahead, np.float32).T
        for k in range(0, len(rows), _BLOCK):
            design = lesson.design(rows[k : k + _BLOCK])
            gram += design.T @ design
            cross += design.T @ targets[k : k + _BLOCK]
    penalties = [PENALTY * horizon * np.eye(inputs) for horizon in HORIZONS]
    return np.linalg.solve(gram + penalties, cross.T[..., None])[..., 0].T.astype(np.float32)
