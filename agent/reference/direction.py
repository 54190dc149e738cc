"""Thompson direction selection with the Hold floor and the cooldown's short-circuit.

Directions lie on axis 1 and lanes on the last axis, so that every step is vectorised over lanes.
"""

from math import log
from typing import Any

import torch
from torch import Tensor

from agent import constants as c
from agent.core.networks import atoms
from agent.core.records import Selection
from agent.isv import slots as s
from agent.reference.isv import read


def expected_values(probs: Tensor) -> Tensor:
    """Pass 1. probs: [..., atoms, lanes]. Returns [..., lanes]."""
    return atoms(probs) @ probs


def draw(probs: Tensor, uniforms: Tensor) -> Tensor:
    """One return from each distribution, by its inverse CDF. uniforms: [..., lanes]."""
    cdf = probs.new_ones(c.ATOMS - 1, c.ATOMS).tril() @ probs  # a product is quicker than cumsum
    return c.V_MIN + c.ATOM_STEP * cdf.le_(uniforms.unsqueeze(-2)).sum(-2)


def first_best(values: Tensor) -> Tensor:
    """The index of the first maximum on axis 1. `argmax` is many times slower across an outer axis."""
    below = (values < values.amax(1, keepdim=True)).unbind(1)
    index = below[-2].long()
    for lower in reversed(below[:-2]):
        index = lower * (1 + index)
    return index


def hold_floor(e_dir: Any, isv: Any, ops: Any = torch) -> Any:
    """What an unsure policy adds to Hold. e_dir: [members, 4, lanes]. Reads 426 to 429."""
    q_scale = read(isv, s.Q_SCALE)
    log_soft = ops.log_softmax(e_dir / q_scale[:, None], 1)
    unsure = -(ops.exp(log_soft) * log_soft).sum(1) / log(4) - read(isv, s.HOLD_FLOOR_THRESHOLD)
    return read(isv, s.HOLD_FLOOR_GAIN) * q_scale * ops.sigmoid(read(isv, s.HOLD_FLOOR_STEEPNESS) * unsure)


def conviction(e_dir: Any, isv: Any, ops: Any = torch) -> Any:
    """How far the best direction leads, from 0 to 1."""
    soft = ops.softmax(e_dir / read(isv, s.Q_SCALE)[:, None], 1)
    return ops.relu((4 * ops.amax(soft, 1) - 1) / 3)


def direction_of(
    e_dir: Tensor, samples: Tensor, temperature: Tensor | float, cooling: Tensor, isv: Tensor
) -> Tensor:
    """Pass 2. e_dir, samples: [members, 4, lanes]. cooling: bool [members, lanes]. Reads 426 to 429."""
    q_eff = e_dir + temperature * (samples - e_dir)
    q_eff[:, c.HOLD] += hold_floor(e_dir, isv)
    return torch.where(cooling, c.HOLD, first_best(q_eff))


def describe(direction: Tensor, e_dir: Tensor, isv: Tensor) -> Selection:
    """That direction, with the convictions and gaps of e_dir."""
    q_scale = read(isv, s.Q_SCALE)
    short, hold, long, flat = e_dir.unbind(1)
    side, rest = torch.maximum(short, long), torch.maximum(hold, flat)
    best = torch.maximum(side, rest)
    lower_side, lower_rest = torch.minimum(short, long), torch.minimum(hold, flat)
    second = torch.maximum(torch.minimum(side, rest), torch.maximum(lower_side, lower_rest))
    lead = (side - flat).clamp_min(0) / q_scale
    return Selection(
        direction=direction,
        conviction=conviction(e_dir, isv),
        q_gap=best - second,
        magnitude_conviction=lead / (1 + lead),
        q_spread=best - torch.minimum(lower_side, lower_rest),
    )


def choose(
    e_dir: Tensor, samples: Tensor, temperature: Tensor | float, cooling: Tensor, isv: Tensor
) -> Selection:
    return describe(direction_of(e_dir, samples, temperature, cooling, isv), e_dir, isv)


def is_cooling(cooldown: Tensor, bar: int, isv: Tensor) -> Tensor:
    """Whether a lane's own counter, or slot 435, forces Hold at this bar of the tick."""
    return (cooldown > 0) | (read(isv, s.COOLDOWN_BARS_REMAINING) > bar)


def select_direction(logits: Tensor, uniforms: Tensor, cooldown: Tensor, isv: Tensor) -> Selection:
    """Both passes, at the temperature in the ISV.

    logits: [members, 4, atoms, lanes]. uniforms: [members, 4, lanes]. cooldown: [members, lanes].
    """
    probs = logits.softmax(2)
    temperature = read(isv, s.TEMPERATURE)[:, None]
    return choose(
        expected_values(probs), draw(probs, uniforms), temperature, is_cooling(cooldown, 0, isv), isv
    )
