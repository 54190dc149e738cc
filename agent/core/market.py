"""The tables that training reads."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agent.dataset.bars import Floats, Ints


@dataclass(frozen=True, eq=False)
class Market:
    """features: [rows, features]. steps: [rows, columns of `Step`]. time: [rows].

    The instruments lie one after another: number i has the rows from `starts[i]` to `starts[i + 1]`.
    """

    features: NDArray[np.float32]
    steps: Floats
    starts: tuple[int, ...]
    time: Ints
