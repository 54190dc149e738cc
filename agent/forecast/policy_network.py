"""The discrete policy's choice at one bar: both networks and direction selection, with no exploration.

It is a scalar loop, since each choice depends on the position that the one before it left.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from agent import constants as c
from agent.core.layout import Layout, unpack
from agent.core.members import Policies
from agent.dataset.bars import Floats
from agent.jit import in_place


class Weights(NamedTuple):
    """Each is [seeds, ...], in float64. Matrices are [in, out]; the features come before the account."""

    mean: Floats
    scale: Floats
    critic_w1: Floats
    critic_w2: Floats
    critic_w3: Floats
    critic_b1: Floats
    critic_b2: Floats
    critic_b3: Floats
    actor_w1: Floats
    actor_w2: Floats
    actor_b1: Floats
    actor_b2: Floats

    @classmethod
    def of(cls, policies: Policies) -> "Weights":
        layout = Layout.of(policies.mean.shape[1], policies.critic.shape[1])
        critic, actor = unpack(policies.critic, layout.critic), unpack(policies.actor, layout.actor)
        unpadded = np.r_[: layout.features, -c.ACCOUNT_INPUTS : 0]
        critic[0], actor[0] = critic[0][:, unpadded], actor[0][:, unpadded]
        arrays = (policies.mean, policies.scale, *critic, *actor)
        return cls._make(np.ascontiguousarray(array, np.float64) for array in arrays)


@in_place
def choose(
    weights: Weights, seed: int, settings: Any, inputs: Floats, scratch: Floats
) -> tuple[int, int, float]:
    """The direction, the size (an index into `SIZES`) and the conviction. scratch: [4, HEADS]."""
    first, second, outputs, values = scratch[0], scratch[1], scratch[2], scratch[3]
    _layer(inputs, weights.critic_w1[seed], weights.critic_b1[seed], first, 0.0)
    _layer(first, weights.critic_w2[seed], weights.critic_b2[seed], second, 0.0)
    _layer(second, weights.critic_w3[seed], weights.critic_b3[seed], outputs, -np.inf)
    for direction in range(4):
        values[direction] = _expected_value(outputs, direction * c.PADDED_ATOMS)
    direction, conviction = _select(values, settings)

    size = 0
    if direction in (c.SHORT, c.LONG):
        _layer(inputs, weights.actor_w1[seed], weights.actor_b1[seed], first, 0.0)
        _layer(first, weights.actor_w2[seed], weights.actor_b2[seed], outputs, -np.inf)
        side = 0 if direction == c.SHORT else len(c.SIZES)
        for other in range(1, len(c.SIZES)):
            if outputs[side + other] > outputs[side + size]:
                size = other
    return direction, size, conviction


@in_place
def _layer(inputs: Floats, matrix: Floats, bias: Floats, out: Floats, lowest: float) -> None:
    """A `lowest` of 0 is a ReLU."""
    height, width = matrix.shape
    for j in range(width):
        out[j] = bias[j]
    for i in range(height):
        value = inputs[i]
        if value != 0:
            for j in range(width):
                out[j] += value * matrix[i, j]
    for j in range(width):
        out[j] = max(out[j], lowest)


@in_place
def _expected_value(logits: Floats, first: int) -> float:
    """The mean of one direction's distribution, whose atoms' logits begin at `first`."""
    largest, mass, total = -np.inf, 0.0, 0.0
    for atom in range(c.ATOMS):
        largest = max(largest, logits[first + atom])
    for atom in range(c.ATOMS):
        weight = math.exp(logits[first + atom] - largest)
        mass += weight
        total += weight * (c.V_MIN + c.ATOM_STEP * atom)
    return total / mass


@in_place
def _select(values: Floats, settings: Any) -> tuple[int, float]:
    """The best direction once an unsure policy's Hold is lifted, and how far the best leads without that."""
    best, mass, spread = max(values[0], values[1], values[2], values[3]), 0.0, 0.0
    for direction in range(4):
        logit = (values[direction] - best) / settings.q_scale
        mass += math.exp(logit)
        spread += math.exp(logit) * logit
    unsure = (math.log(mass) - spread / mass) / math.log(4) - settings.hold_floor_threshold
    lift = 1 / (1 + math.exp(-settings.hold_floor_steepness * unsure))
    values[c.HOLD] += settings.hold_floor_gain * settings.q_scale * lift
    chosen = 0
    for direction in range(1, 4):
        if values[direction] > values[chosen]:
            chosen = direction
    return chosen, max((4 / mass - 1) / 3, 0.0)
