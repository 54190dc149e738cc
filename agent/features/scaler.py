"""Standardises features for a model."""

import numpy as np
from numpy.typing import NDArray

_BLOCK = 65_536  # rows at a time, which keeps the float64 temporaries small


def fit_scaler(*parts: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each column's mean and inverse standard deviation, over the rows of all `parts`.

    A constant column gets 0, so that it stays silent later too.
    """
    rows = sum(map(len, parts))
    mean = np.sum([part.sum(0, dtype=np.float64) for part in parts], 0) / rows
    blocks = (part[k : k + _BLOCK] for part in parts for k in range(0, len(part), _BLOCK))
    std = np.sqrt(sum(((block - mean) ** 2).sum(0) for block in blocks) / rows)
    varies = std > np.maximum(1e-7 * np.abs(mean), 1e-30)
    scale = np.divide(1.0, std, out=np.zeros(len(std)), where=varies)
    return mean.astype(np.float32), scale.astype(np.float32)
