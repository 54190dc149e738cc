"""Backpropagation through one layer, for both networks' gradients."""

import numpy as np

from agent import constants as c
from agent.jit import inner
from agent.reference.launch import Array


@inner
def gradient_row(partial_sums: Array, start: int, stop: int) -> Array:
    """Where a tile's gradient goes, cleared. So are the rows of the kernel's smaller tiles within it."""
    for tile in range(start // c.ROW_TILE, (stop - 1) // c.ROW_TILE + 1):
        for k in range(partial_sums.shape[1]):
            partial_sums[tile, k] = 0
    return partial_sums[start // c.ROW_TILE]


@inner
def store_gradient(gradient: Array, weights_at: int, bias_at: int, x: Array, d_out: Array) -> None:
    """Add a layer's gradient to a flat row, from its input and the gradient of its output."""
    d_weights, d_bias, units = np.dot(x.T, d_out), gradient[bias_at:], d_out.shape[1]
    for k in range(len(d_weights)):
        own = gradient[weights_at + k * units :]
        for unit in range(units):
            own[unit] += d_weights[k, unit]
    for row in range(len(d_out)):
        for unit in range(units):
            d_bias[unit] += d_out[row, unit]


@inner
def through_relu(d_out: Array, out: Array) -> Array:
    """The gradient of a ReLU's input, in place of its output's."""
    for row in range(len(out)):
        for unit in range(out.shape[1]):
            d_out[row, unit] *= np.float32(out[row, unit] > 0)
    return d_out
