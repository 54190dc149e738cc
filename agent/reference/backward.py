"""Backpropagation through one layer, for both networks' gradients."""

import numpy as np

from agent.jit import inner
from agent.reference.launch import Array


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
def through_layer(x: Array, weights: Array, d_out: Array) -> Array:
    """The gradient before the ReLU that gave a layer its input `x`."""
    d_x = np.dot(d_out, weights.T)
    for row in range(len(x)):
        for unit in range(x.shape[1]):
            d_x[row, unit] = d_x[row, unit] if x[row, unit] > 0 else np.float32(0)
    return d_x
