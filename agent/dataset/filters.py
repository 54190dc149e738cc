"""The one recursive filter behind every exponential average."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dtbsv


def decayed_sum(values: NDArray[np.float64], keep: float, before: float = 0.0) -> NDArray[np.float64]:
    """`out[t] = keep * out[t - 1] + values[t]`, where `before` stands for `out[-1]`.

    That is a bidiagonal system, which BLAS solves a row at a time. `scipy.signal.lfilter` would do too,
    but importing it takes longer than a GPU takes to train a default study.
    """
    band = np.full((2, len(values) + 1), -keep, order="F")
    return dtbsv(1, band, np.concatenate(([before], values)), lower=1, diag=1, overwrite_x=1)[1:]
