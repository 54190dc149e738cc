"""Standardises features for a model."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Floats, Ints
from agent.dataset.panel import consecutive
from agent.jit import in_place

Matrix = NDArray[np.float32]


def rows_of(spans: Iterable[range]) -> Ints:
    """The rows of each span in turn."""
    return consecutive(*np.array([(span.start, len(span)) for span in spans], np.int64).reshape(-1, 2).T)


def fit_scaler(features: Matrix, rows: Ints | None = None) -> tuple[Matrix, Matrix]:
    """Each column's mean and inverse standard deviation, over these rows or else all.

    A constant column gets 0, so that it stays silent later too.
    """
    rows = np.arange(len(features)) if rows is None else rows
    sums = np.zeros((2, features.shape[1]))
    _add_moments(features, rows, sums)
    offset, square = sums / len(rows)
    mean, std = features[rows[0]] + offset, np.sqrt(np.maximum(square - offset**2, 0))
    varies = std > np.maximum(1e-7 * np.abs(mean), 1e-30)
    scale = np.divide(1.0, std, out=np.zeros(len(std)), where=varies)
    return mean.astype(np.float32), scale.astype(np.float32)


@in_place
def _add_moments(features: Matrix, rows: Ints, sums: Floats) -> None:
    """The sums and the sums of squares. Values are taken from the first row, so large means do not cancel."""
    for row in rows:
        for column in range(features.shape[1]):
            offset = np.float64(features[row, column]) - features[rows[0], column]
            sums[0, column] += offset
            sums[1, column] += offset * offset
