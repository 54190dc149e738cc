"""A dense layer and its gradient, for a tile of rows. Activations are [rows, units], in float32.

The products pass over inputs that are 0, which BLAS cannot: on the benchmark's market, half of the critic's
first ReLUs and four fifths of its second. A tile takes one layer at a time, whose weights stay in the cache.
"""

import numpy as np

from agent.jit import in_place
from agent.reference import simd
from agent.reference.launch import Array
from agent.reference.simd import WIDTH, Vector

RELU, LINEAR = np.float32(0), np.float32(-np.inf)  # as a layer's lowest output


@in_place
def find_nonzero(x: Array, nonzero: Array) -> None:
    """Write a bit for each number in `x` that is not 0: [rows, vectors in a row]."""
    for row in range(len(x)):
        for vector in range(nonzero.shape[1]):
            nonzero[row, vector] = simd.as_bits(simd.load(x, (row, vector * WIDTH)) != 0)


@in_place(forceinline=True)
def add_product(total: Vector, x: Array, nonzero: Array, row: int, weights: Array, column: int) -> Vector:
    """`total + x[row] @ weights[:, column : column + 64]`. nonzero: as `find_nonzero` wrote it."""
    for vector in range(nonzero.shape[1]):
        left = nonzero[row, vector]
        while left:
            k, left = np.uint64(vector * WIDTH) + simd.lowest_bit(left), left & (left - 1)
            total = simd.fma(x[row, k], simd.load(weights, (k, column)), total)
    return total


@in_place
def layer(x: Array, weights: Array, bias: Array, lowest: float, out: Array) -> None:
    """`x` is padded with zeros to whole vectors."""
    nonzero = simd.integers(len(x), x.shape[1] // WIDTH)
    find_nonzero(x, nonzero)
    for column in range(0, out.shape[1], WIDTH):
        for row in range(len(x)):
            value = add_product(simd.load(bias, column), x, nonzero, row, weights, column)
            simd.store(out, (row, column), simd.where(value < lowest, lowest, value))


@in_place
def back_through_relu(x: Array, weights: Array, d_out: Array, d_x: Array) -> None:
    """Backpropagate through a layer, and through the ReLU that gave its input `x`. Writes `d_x`."""
    for row in range(len(x)):
        for first in range(0, x.shape[1], WIDTH):
            simd.store(d_x, (row, first), simd.full(0))
            left = simd.as_bits(simd.load(x, (row, first)) != 0)
            while left:
                k, left = np.uint64(first) + simd.lowest_bit(left), left & (left - 1)
                terms = simd.full(0)
                for column in range(0, d_out.shape[1], WIDTH):
                    terms = simd.fma(simd.load(weights, (k, column)), simd.load(d_out, (row, column)), terms)
                d_x[row, k] = simd.total(terms)


@in_place
def store_gradient(
    x: Array, inputs: int, d_out: Array, gradient: Array, weights_at: int, bias_at: int
) -> None:
    """Write a layer's gradient into a flat row, from up to 64 rows of its input and its output's gradient."""
    by_input, units = simd.floats(inputs, WIDTH), d_out.shape[1]
    for k in range(inputs):
        simd.store(by_input, k, simd.full(0))
        for row in range(len(x)):
            by_input[k, row] = x[row, k]
    nonzero = simd.integers(inputs, 1)
    find_nonzero(by_input, nonzero)
    for column in range(0, units, WIDTH):
        for k in range(inputs):
            d_weights = add_product(simd.full(0), by_input, nonzero, k, d_out, column)
            simd.store(gradient, weights_at + k * units + column, d_weights)
        d_bias = simd.full(0)
        for row in range(len(x)):
            d_bias += simd.load(d_out, (row, column))
        simd.store(gradient, bias_at + column, d_bias)
