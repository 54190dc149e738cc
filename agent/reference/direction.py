"""Thompson direction selection with the Hold floor and the cooldown's short-circuit.

Directions lie on axis 1 and lanes on the last axis, so that every step is vectorised over lanes.
"""

from math import log
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agent import constants as c
from agent.core.networks import atoms
from agent.core.records import Selection
from agent.isv import slots as s
from agent.reference.arrays import Array, Arrays, silent
from agent.reference.isv import read

_RUNNING_SUM = torch.ones(c.ATOMS // 3 - 1, c.ATOMS // 3 - 1).tril()
_MOMENTS = torch.stack((torch.ones(c.ATOMS), atoms(torch.ones(()))))


def masses(logits: Tensor) -> Tensor:
    """In place: each atom's mass, not yet normalised. [..., atoms, lanes]. Quicker than `softmax`."""
    shifted = logits.sub_(logits.amax(-2, keepdim=True)).numpy()
    np.exp(shifted, out=shifted)
    return logits


def expected_values(mass: Tensor) -> Array:
    """Pass 1. Returns [..., lanes]."""
    moments = (_MOMENTS @ mass).numpy()
    return moments[..., 1, :] / moments[..., 0, :]


def draw(mass: Tensor, uniforms: Array) -> Array:
    """One return from each distribution, by its inverse CDF, which overwrites `mass`."""
    # Sums within runs of three atoms, then from run to run: many times quicker than `cumsum`.
    runs = mass.view(-1, c.ATOMS // 3, 3, mass.shape[-1])
    first, second, third = runs.unbind(2)
    third.add_(second.add_(first))
    runs[:, 1:].add_((_RUNNING_SUM @ third[:, :-1]).unsqueeze(2))
    marks = (torch.from_numpy(uniforms) * mass[:, :, -1]).unsqueeze(2)
    return c.V_MIN + c.ATOM_STEP * mass[:, :, :-1].le_(marks).sum(2).numpy()


def first_best(values: Array) -> Array:
    """The index of the first maximum on axis 1. `argmax` is many times slower across an outer axis."""
    below = (values < values.max(1, keepdims=True)).view(np.int8).swapaxes(0, 1)
    index = below[-2]
    for lower in below[-3::-1]:
        index = lower * (1 + index)
    return index


def hold_floor(e_dir: Any, isv: Any, ops: Any = Arrays) -> Any:
    """What an unsure policy adds to Hold. e_dir: [members, 4, lanes]. Reads 426 to 429."""
    q_scale = read(isv, s.Q_SCALE)
    log_soft = ops.log_softmax(e_dir / q_scale[:, None], 1)
    unsure = -(ops.exp(log_soft) * log_soft).sum(1) / log(4) - read(isv, s.HOLD_FLOOR_THRESHOLD)
    return read(isv, s.HOLD_FLOOR_GAIN) * q_scale * ops.sigmoid(read(isv, s.HOLD_FLOOR_STEEPNESS) * unsure)


def conviction(e_dir: Any, isv: Any, ops: Any = Arrays) -> Any:
    """How far the best direction leads, from 0 to 1."""
    soft = ops.softmax(e_dir / read(isv, s.Q_SCALE)[:, None], 1)
    return ops.relu((4 * ops.amax(soft, 1) - 1) / 3)


def direction_of(
    e_dir: Array, samples: Array, temperature: Array | float, cooling: Array, isv: Array
) -> Array:
    """Pass 2. e_dir, samples: [members, 4, lanes]. cooling: bool [members, lanes]. Reads 426 to 429."""
    q_eff = e_dir + temperature * (samples - e_dir)
    q_eff[:, c.HOLD] += hold_floor(e_dir, isv)
    return np.where(cooling, c.HOLD, first_best(q_eff))


def describe(direction: Array, e_dir: Array, isv: Array) -> Selection:
    """That direction, with the convictions and gaps of e_dir."""
    q_scale = read(isv, s.Q_SCALE)
    short, hold, long, flat = e_dir.swapaxes(0, 1)
    side, rest = np.maximum(short, long), np.maximum(hold, flat)
    best = np.maximum(side, rest)
    lower_side, lower_rest = np.minimum(short, long), np.minimum(hold, flat)
    second = np.maximum(np.minimum(side, rest), np.maximum(lower_side, lower_rest))
    lead = np.maximum(side - flat, 0) / q_scale
    return Selection(
        direction=direction,
        conviction=conviction(e_dir, isv),
        q_gap=best - second,
        magnitude_conviction=lead / (1 + lead),
        q_spread=best - np.minimum(lower_side, lower_rest),
    )


def is_cooling(cooldown: Array, bar: int, isv: Array) -> Array:
    """Whether a lane's own counter, or slot 435, forces Hold at this bar of the tick."""
    return (cooldown > 0) | (read(isv, s.COOLDOWN_BARS_REMAINING) > bar)


@silent
def select_direction(logits: Tensor, uniforms: Tensor, cooldown: Tensor, isv: Tensor) -> Selection:
    """Both passes, at the temperature in the ISV.

    logits: [members, 4, atoms, lanes]. uniforms: [members, 4, lanes]. cooldown: [members, lanes].
    """
    mass, slots = masses(logits.clone(memory_format=torch.contiguous_format)), isv.numpy()
    e_dir, samples = expected_values(mass), draw(mass, uniforms.numpy())
    temperature, cooling = read(slots, s.TEMPERATURE)[:, None], is_cooling(cooldown.numpy(), 0, slots)
    direction = direction_of(e_dir, samples, temperature, cooling, slots).astype(np.int64)
    return Selection(*map(torch.from_numpy, describe(direction, e_dir, slots)))
