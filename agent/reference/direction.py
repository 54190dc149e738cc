"""Thompson direction selection with the Hold floor and the cooldown's short-circuit."""

from math import exp, log
from typing import TypeAlias

import numpy as np
import torch
from numpy import float64
from torch import Tensor

from agent import constants as c
from agent.core.cpu import run_all
from agent.core.records import Selection
from agent.jit import in_place, jit
from agent.reference.distributions import draw, softmax
from agent.reference.launch import Array, Slots, by_name, each_member, store

ByDirection: TypeAlias = tuple[float, float, float, float]


@in_place
def by_direction(planes: Array, row: int) -> ByDirection:
    return float64(planes[0, row]), float64(planes[1, row]), float64(planes[2, row]), float64(planes[3, row])


@in_place
def first_best(values: tuple[float, ...]) -> int:
    """The index of the first maximum. It is in range even among NaNs."""
    best = 0
    for k in range(1, len(values)):
        if values[k] > values[best]:
            best = k
    return best


@in_place
def _softmax(e_dir: ByDirection, isv: Slots) -> tuple[float, float]:
    """Of `e_dir / q_scale`: the largest probability, and the entropy."""
    best, total, weighted = e_dir[first_best(e_dir)], 0.0, 0.0
    for direction in range(4):
        logit = (e_dir[direction] - best) / isv.q_scale
        weight = exp(logit)
        total += weight
        weighted += weight * logit
    return 1 / total, log(total) - weighted / total


@in_place
def hold_floor(e_dir: ByDirection, isv: Slots) -> float:
    """What an unsure policy adds to Hold. Reads 426 to 429."""
    unsure = _softmax(e_dir, isv)[1] / log(4.0) - isv.hold_floor_threshold
    return isv.hold_floor_gain * isv.q_scale / (1 + exp(-isv.hold_floor_steepness * unsure))


@in_place
def is_cooling(cooldown: float, bar: int, isv: Slots) -> bool:
    """Whether a lane's own counter, or slot 435, forces Hold at this bar of the tick."""
    return cooldown > 0 or isv.cooldown_bars_remaining > bar


@in_place
def direction_of(e_dir: ByDirection, samples: ByDirection, cooling: bool, isv: Slots) -> int:
    """Pass 2, at the temperature in the ISV. With `e_dir` as the samples, it is the greedy policy."""
    if cooling:
        return c.HOLD
    short, hold, long, flat = e_dir
    q_eff = (
        short + isv.temperature * (samples[c.SHORT] - short),
        hold + isv.temperature * (samples[c.HOLD] - hold) + hold_floor(e_dir, isv),
        long + isv.temperature * (samples[c.LONG] - long),
        flat + isv.temperature * (samples[c.FLAT] - flat),
    )
    return first_best(q_eff)


@in_place
def describe(direction: int, e_dir: ByDirection, isv: Slots) -> Selection:
    """That direction, with the convictions and gaps, which come from `e_dir` alone."""
    short, hold, long, flat = e_dir
    side, rest = max(short, long), max(hold, flat)
    lower_side, lower_rest = min(short, long), min(hold, flat)
    best, lead = max(side, rest), max(side - flat, 0.0) / isv.q_scale
    return Selection(
        direction=float64(direction),
        conviction=max((4 * _softmax(e_dir, isv)[0] - 1) / 3, 0.0),
        q_gap=best - max(min(side, rest), max(lower_side, lower_rest)),
        magnitude_conviction=lead / (1 + lead),
        q_spread=best - min(lower_side, lower_rest),
    )


@jit
def _select_direction(
    logits: Array, uniforms: Array, cooldown: Array, slots: Array, selections: Array
) -> None:
    isv = slots[0]
    means, samples = np.empty(uniforms.shape, np.float32), np.empty(uniforms.shape, np.float32)
    softmax(logits, logits, np.empty(uniforms.shape, np.float32), means)
    draw(logits, uniforms, samples)
    for lane in range(len(cooldown)):
        e_dir, cooling = by_direction(means, lane), is_cooling(cooldown[lane], 0, isv)
        direction = direction_of(e_dir, by_direction(samples, lane), cooling, isv)
        store(selections, lane, describe(direction, e_dir, isv))


def select_direction(logits: Tensor, uniforms: Tensor, cooldown: Tensor, isv: Tensor) -> Selection:
    """Both passes on their own, for the oracle tests.

    logits: [members, 4, atoms, lanes]. uniforms: [members, 4, lanes]. cooldown: [members, lanes].
    """
    by_lane = logits.movedim(3, 1)
    padded = torch.nn.functional.pad(by_lane, (0, c.PADDED_ATOMS - c.ATOMS), value=-torch.inf).flatten(2)
    planes = torch.empty(len(isv), len(Selection._fields), cooldown.shape[1])
    run_all(each_member(_select_direction, padded.contiguous(), uniforms, cooldown, by_name(isv), planes))
    selection = Selection(*planes.unbind(1))
    return selection._replace(direction=selection.direction.long())
