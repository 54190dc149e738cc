"""A fold's seeds as an ensemble: when each member decides, and its share of the capital."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from agent.dataset.bars import Floats


class Schedule(NamedTuple):
    """A member decides on the first bar of each `span` nanoseconds, counted from `offset`; on all, if 0."""

    span: int = 0
    offset: int = 0


@register_jitable
def is_due(schedule: Schedule, time: Any, previous_time: Any) -> Any:
    """Whether a bar is the first of its span. The timestamps are numbers or arrays."""
    span = max(schedule.span, 1)
    return (time - schedule.offset) // span != (previous_time - schedule.offset) // span


def interval_scores(intervals: Sequence[int], t: Floats) -> dict[int, float]:
    """Each decision interval's t on the validation window: the mean of its members'."""
    return {k: float(t[np.equal(intervals, k)].mean()) for k in sorted(set(intervals))}


def interval_weights(scores: dict[int, float], softness: float) -> dict[int, float]:
    """In proportion to `exp(max(t, 0) ** 2 / softness)`."""
    logs = np.fmax(list(scores.values()), 0) ** 2 / softness
    weights = np.exp(logs - logs.max(initial=0))
    return dict(zip(scores, (weights / weights.sum()).tolist(), strict=True))


def member_shares(intervals: Sequence[int], weights: dict[int, float]) -> list[float]:
    """Members with one interval share its weight equally."""
    shares = np.array([weights.get(k, 0.0) / intervals.count(k) for k in intervals])
    return (shares / shares.sum() if shares.sum() else np.ones(len(shares)) / len(shares)).tolist()
