"""C51's distributions of returns. Rows lie on the last axis, so that each loop is vectorised over them."""

from math import log
from typing import NamedTuple

import numpy as np

from agent import constants as c
from agent.jit import in_place, inner
from agent.reference.forward import HEAD
from agent.reference.launch import Array

RETURNS = (c.V_MIN + c.ATOM_STEP * np.arange(c.ATOMS)).astype(np.float32)  # that the atoms stand for

_LN_2, _LOG2_E = np.float32(log(2)), np.float32(1 / log(2))
_ROUNDER = np.float32(1.5 * 2**23 + 127)  # adding it leaves a rounded, biased exponent in the lowest bits
# Of exp's minimax polynomial within ln(2) / 2 of 0, from the fifth power down.
_COEFFICIENTS = tuple(np.array([8.290314e-3, 4.189793e-2, 0.16667636, 0.4999915, 0.9999997, 1], np.float32))
_NEGLIGIBLE = np.float32(-30)  # products of smaller masses would be subnormal, which some CPUs are slow at


class Distributions(NamedTuple):
    """logits, mass: [directions * HEAD, rows], with maxima of 0 and 1. The rest: [directions, rows]."""

    logits: Array
    mass: Array
    total: Array
    mean: Array


@in_place(fastmath={"contract"})
def quick_exp(x: np.float32) -> np.float32:
    """`exp` of a float32 that is at most 0, to 3e-7. Unlike the C library's, it can be vectorised."""
    rounded = x * _LOG2_E + _ROUNDER
    rest = x - (rounded - _ROUNDER) * _LN_2
    c5, c4, c3, c2, c1, c0 = _COEFFICIENTS
    polynomial = ((((c5 * rest + c4) * rest + c3) * rest + c2) * rest + c1) * rest + c0
    power_of_two = np.int32(np.float32(rounded).view(np.int32) << 23).view(np.float32)
    return np.float32(0) if x < _NEGLIGIBLE else polynomial * power_of_two


@inner
def distributions(logits: Array, bias: Array) -> Distributions:
    """The softmax of `logits + bias` for each direction, and its mean. It overwrites `logits`."""
    directions, rows = len(logits) // HEAD, logits.shape[1]
    mass, top = np.empty(logits.shape, np.float32), np.empty((directions, rows), np.float32)
    total, mean = np.empty(top.shape, np.float32), np.empty(top.shape, np.float32)
    for direction in range(directions):
        for row in range(rows):
            top[direction, row], total[direction, row], mean[direction, row] = -np.inf, 0, 0
        for atom in range(c.ATOMS):
            k = direction * HEAD + atom
            offset = bias[k]
            for row in range(rows):  # `max` would become masked stores, which are five times slower on AMD
                top[direction, row] = np.fmax(top[direction, row], logits[k, row] + offset)
        for atom in range(c.ATOMS):
            k = direction * HEAD + atom
            offset, value = bias[k], RETURNS[atom]
            for row in range(rows):
                logits[k, row] = logit = logits[k, row] + offset - top[direction, row]
                mass[k, row] = weight = quick_exp(logit)
                total[direction, row] += weight
                mean[direction, row] += weight * value
        for row in range(rows):
            mean[direction, row] /= total[direction, row]
    return Distributions(logits, mass, total, mean)


@inner
def draw(mass: Array, total: Array, uniforms: Array) -> Array:
    """One return from each of the four distributions, by its inverse CDF. uniforms: [4, rows]."""
    samples, below = np.empty(total.shape, np.float32), np.empty(total.shape, np.float32)
    for direction in range(4):
        for row in range(total.shape[1]):
            samples[direction, row], below[direction, row] = 0, 0
        for atom in range(c.ATOMS - 1):
            k = direction * HEAD + atom
            for row in range(total.shape[1]):
                below[direction, row] = so_far = below[direction, row] + mass[k, row]
                passed = so_far <= uniforms[direction, row] * total[direction, row]
                samples[direction, row] += np.float32(passed)
        for row in range(total.shape[1]):
            samples[direction, row] = RETURNS[int(samples[direction, row])]
    return samples
