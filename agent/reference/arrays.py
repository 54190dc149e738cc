"""The twins' two kinds of array.

Products and softmaxes are PyTorch's. What is done for each lane is numpy's, on views of the same memory:
the arrays are so short that a call's overhead is most of its time, and numpy's is the smaller.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

silent = np.errstate(all="ignore")  # a decorator: a member that diverges is found by its check
_LARGEST_EXPONENT = 80.0  # within float32


class Arrays:
    """torch's functions for numpy's arrays."""

    asarray, exp, where, amax = np.ascontiguousarray, np.exp, np.where, np.maximum.reduce

    @staticmethod
    def relu(x: Any) -> Any:
        return np.maximum(x, 0.0)

    @staticmethod
    def sigmoid(x: Any) -> Any:
        return 1 / (1 + np.exp(np.minimum(-x, _LARGEST_EXPONENT)))

    @staticmethod
    def log_softmax(x: Any, axis: int) -> Any:
        shifted = x - np.maximum.reduce(x, axis, keepdims=True)
        return shifted - np.log(np.add.reduce(np.exp(shifted), axis, keepdims=True))

    @staticmethod
    def softmax(x: Any, axis: int) -> Any:
        weights = np.exp(x - np.maximum.reduce(x, axis, keepdims=True))
        return weights / np.add.reduce(weights, axis, keepdims=True)
