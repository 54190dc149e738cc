"""C51's distributions of returns. Each is one vector, whose padded atoms have no mass."""

from math import log

import numpy as np

from agent import constants as c
from agent.jit import in_place
from agent.reference import simd
from agent.reference.launch import Array
from agent.reference.simd import Vector

RETURNS = (c.V_MIN + c.ATOM_STEP * np.arange(c.PADDED_ATOMS)).astype(np.float32)  # that the atoms stand for

_LN_2 = log(2)
_ROUNDER = 1.5 * 2**23 + 127  # adding it in float32 leaves a rounded, biased exponent in the lowest bits
# Of exp's minimax polynomial within ln(2) / 2 of 0, from the fifth power down.
_COEFFICIENTS = 8.290314e-3, 4.189793e-2, 0.16667636, 0.4999915, 0.9999997, 1.0
_NEGLIGIBLE = -30  # products of smaller masses would be subnormal, which some CPUs are slow at


@in_place(forceinline=True)
def quick_exp(x: Vector) -> Vector:
    """`exp` of numbers that are at most 0, to 3e-7 and one rounding of `x`."""
    rounded = simd.fma(x, 1 / _LN_2, _ROUNDER)
    rest = simd.fma(rounded - _ROUNDER, -_LN_2, x)
    c5, c4, c3, c2, c1, c0 = _COEFFICIENTS
    polynomial = simd.fma(simd.fma(simd.fma(c5, rest, c4), rest, c3), rest, c2)
    polynomial = simd.fma(simd.fma(polynomial, rest, c1), rest, c0)
    return simd.where(x < _NEGLIGIBLE, 0, polynomial * simd.with_exponent(rounded))


@in_place
def softmax(logits: Array, mass: Array, totals: Array, means: Array) -> None:
    """Shift each distribution's logits to a maximum of 0. Write their `exp`, its total, and the mean.

    logits, mass: [rows, directions * 64], which may be one array. totals, means: [directions, rows].
    Each step is a loop of its own, because a CPU overlaps the turns of a short one.
    """
    rows, directions = len(logits), logits.shape[1] // c.PADDED_ATOMS
    for k in range(0, logits.size, c.PADDED_ATOMS):
        own = simd.load(logits, (0, k))
        simd.store(logits, (0, k), own - simd.largest(own))
    for k in range(0, logits.size, c.PADDED_ATOMS):
        simd.store(mass, (0, k), quick_exp(simd.load(logits, (0, k))))
    for row in range(rows):
        for direction in range(directions):
            own = simd.load(mass, (row, direction * c.PADDED_ATOMS))
            totals[direction, row] = total = simd.total(own)
            means[direction, row] = simd.total(own * simd.load(RETURNS, 0)) / total


@in_place
def draw(mass: Array, uniforms: Array, samples: Array) -> None:
    """Write one return from each distribution, by its inverse CDF. uniforms, samples: [4, rows]."""
    for row in range(len(mass)):
        for direction in range(4):
            below = simd.cumsum(simd.load(mass, (row, direction * c.PADDED_ATOMS)))
            past_mark = simd.as_bits(below > uniforms[direction, row] * below[c.PADDED_ATOMS - 1])
            samples[direction, row] = RETURNS[simd.lowest_bit(past_mark | 1 << (c.ATOMS - 1))]
