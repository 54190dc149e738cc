"""Streaming variance and kurtosis: each batch's central moments are mixed in with weight `stream_alpha`."""

from math import isfinite

import numpy as np
from numpy import float64
from torch import Tensor

from agent import constants as c
from agent.core.cpu import run_all
from agent.jit import in_place, jit
from agent.reference.launch import Array, Slots, by_name, each_member

Moments = tuple[float, float, float, float]  # the mean, and the second to fourth central moments


@in_place
def _about(point: float, moments: Moments) -> Moments:
    """The first to fourth moments about `point`."""
    mean, second, third, fourth = moments
    offset = mean - point
    square = offset * offset
    return (
        offset,
        second + square,
        third + offset * (3 * second + square),
        fourth + 4 * offset * third + square * (6 * second + square),
    )


@in_place
def _mixed(stored: Moments, values: Array, alpha: float) -> Moments:
    mean = second = third = fourth = 0.0
    for k in range(len(values)):
        mean += values[k]
    mean /= len(values)
    for k in range(len(values)):
        centred = values[k] - mean
        square = centred * centred
        second, third, fourth = second + square, third + square * centred, fourth + square * square
    batch = mean, second / len(values), third / len(values), fourth / len(values)

    mean = stored[0] + alpha * (mean - stored[0])
    old, new, kept = _about(mean, stored), _about(mean, batch), 1 - alpha
    return (
        mean,
        kept * old[1] + alpha * new[1],
        kept * old[2] + alpha * new[2],
        kept * old[3] + alpha * new[3],
    )


@in_place
def mix_variance(values: Array, isv: Slots) -> None:
    """Mix in advantages. Writes slots 300 to 302; a batch that is not finite changes nothing."""
    stored = float64(isv.advantage_mean), float64(isv.advantage_var), 0.0, 0.0
    mean, variance, _, _ = _mixed(stored, values, isv.stream_alpha if isv.advantage_weight > 0 else 1.0)
    if isfinite(np.float32(variance)):
        isv.advantage_weight, isv.advantage_mean, isv.advantage_var = 1, mean, variance


@in_place
def mix_kurtosis(values: Array, isv: Slots) -> None:
    """Mix in TD errors. Writes slots 303 to 308."""
    stored = float64(isv.td_mean), float64(isv.td_var), float64(isv.td_m3), float64(isv.td_m4)
    mean, second, third, fourth = _mixed(stored, values, isv.stream_alpha if isv.td_weight > 0 else 1.0)
    if isfinite(np.float32(fourth)):
        isv.td_weight, isv.td_mean, isv.td_var, isv.td_m3, isv.td_m4 = 1, mean, second, third, fourth
        isv.td_kurtosis = fourth / max(second * second, c.M2_SQ_FLOOR)


@jit
def _update(values: Array, slots: Array, kurtosis: bool) -> None:
    if kurtosis:
        mix_kurtosis(values, slots[0])
    else:
        mix_variance(values, slots[0])


def update_variance(values: Tensor, isv: Tensor) -> None:
    """`mix_variance` on its own, for the oracle tests. values: [members, n]."""
    run_all(each_member(_update, values, by_name(isv), False))


def update_kurtosis(values: Tensor, isv: Tensor) -> None:
    run_all(each_member(_update, values, by_name(isv), True))
