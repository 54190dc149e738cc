"""How capital is shared among the rungs of a ladder, and among their seeds. Rungs go by their intervals."""

from collections.abc import Sequence

import numpy as np

from agent.dataset.bars import Floats


def rung_scores(intervals: Sequence[int], t: Floats) -> dict[int, float]:
    """Each rung's t on its validation window: the mean of its seeds'."""
    return {k: float(t[np.equal(intervals, k)].mean()) for k in sorted(set(intervals))}


def rung_weights(scores: dict[int, float], softness: float) -> dict[int, float]:
    """In proportion to `exp(max(t, 0) ** 2 / softness)`."""
    logs = np.fmax(list(scores.values()), 0) ** 2 / softness
    weights = np.exp(logs - logs.max(initial=0))
    return dict(zip(scores, (weights / weights.sum()).tolist(), strict=True))


def seed_shares(intervals: Sequence[int], weights: dict[int, float]) -> list[float]:
    """Seeds on one rung share its weight equally."""
    shares = np.array([weights.get(k, 0.0) / intervals.count(k) for k in intervals])
    return (shares / shares.sum() if shares.sum() else np.ones(len(shares)) / len(shares)).tolist()
