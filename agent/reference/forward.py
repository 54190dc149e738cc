"""What the networks see, and their layers. Activations are [rows, units], in float32."""

from math import exp, log
from typing import NamedTuple

import numpy as np
from numpy import float64
from torch import Tensor

from agent import constants as c
from agent.core.layout import unpack
from agent.core.records import ActorRow, LedgerTerms
from agent.core.state import TrainingState
from agent.jit import inner
from agent.reference.launch import Array, clip

# A direction's logits, with one padded atom that has no mass: BLAS is a third slower on an odd count.
HEAD = c.ATOMS + 1
RELU, LINEAR = np.float32(0), np.float32(-np.inf)  # as a layer's lowest output


class MemberMarket(NamedTuple):
    """One member's rows of the market's tables, and how it standardises the features."""

    features: Array
    steps: Array
    mean: Array
    scale: Array


class Critic(NamedTuple):
    """One member's critic. Its last layer is [4 * HEAD, hidden units], so that logits lie along rows."""

    w1: Array
    w2: Array
    heads: Array
    b1: Array
    b2: Array
    head_bias: Array


def markets_of(state: TrainingState) -> list[MemberMarket]:
    features, steps = state.market.features.numpy(), state.market.steps.numpy()
    own = zip(state.row_offsets.tolist(), state.mean.numpy(), state.scale.numpy(), strict=True)
    return [MemberMarket(features[first:], steps[step:], mean, scale) for (first, step), mean, scale in own]


def critics_of(state: TrainingState, weights: Tensor) -> list[Critic]:
    w1, w2, w3, b1, b2, b3 = unpack(weights.numpy(), state.layout.critic)
    members, width = b2.shape
    heads = w3.mT.reshape(members, 4, -1, width)[:, :, :HEAD].copy().reshape(members, -1, width)
    head_bias = b3.reshape(members, 4, -1)[..., :HEAD].reshape(members, -1)
    return list(map(Critic, w1, w2, heads, b1, b2, head_bias))


def actors_of(state: TrainingState, weights: Tensor) -> list[ActorRow]:
    return list(map(ActorRow, *unpack(weights.numpy(), state.layout.actor)))


@inner
def account_inputs(exposure: float, stop: float, vol: float, terms: LedgerTerms) -> tuple[float, float]:
    """The position, and the distance to the stop over a new stop's, both rounded to quarters."""
    side = np.sign(exposure)
    position = side * max(np.floor(abs(exposure) * 4 + 0.5), 1.0) / 4
    if not terms.stop_vols > 0:
        return position, 0.0
    distance = clip(-side * stop / (terms.stop_vols * vol), 0.0, c.MAX_STOP_INPUT)
    return position, np.floor(distance * 4 + 0.5) / 4


@inner
def observe(x: Array, row: int, market: MemberMarket, bar: int, position: float, distance: float) -> None:
    """Write one row of the networks' inputs: the bar's standardised features, then the account's inputs."""
    inputs, limit = x.shape[1], np.float32(c.FEATURE_CLIP)
    for k in range(inputs):
        x[row, k] = clip((market.features[bar, k] - market.mean[k]) * market.scale[k], -limit, limit)
    x[row, inputs - 3], x[row, inputs - 2], x[row, inputs - 1] = position, abs(position), distance


@inner
def layer(x: Array, weights: Array, bias: Array, lowest: float) -> Array:
    out = np.dot(x, weights)
    for row in range(len(out)):
        for unit in range(out.shape[1]):
            value = out[row, unit] + bias[unit]
            out[row, unit] = lowest if value < lowest else value
    return out


@inner
def critic_hidden(critic: Critic, x: Array) -> Array:
    return layer(layer(x, critic.w1, critic.b1, RELU), critic.w2, critic.b2, RELU)


@inner
def actor_outputs(actor: ActorRow, x: Array) -> Array:
    """[rows, 8]: Short's three size logits, Long's, the value, and padding."""
    return layer(layer(x, actor.w1, actor.b1, RELU), actor.w2, actor.b2, LINEAR)


@inner
def size_logits(outputs: Array, row: int, short: bool) -> tuple[float, float, float]:
    """Short's, or else Long's."""
    first = 0 if short else len(c.SIZES)
    return float64(outputs[row, first]), float64(outputs[row, first + 1]), float64(outputs[row, first + 2])


@inner
def size_odds(logits: tuple[float, float, float]) -> tuple[tuple[float, float, float], float]:
    """Each size's probability, and what to take from a logit to get the logarithm of that."""
    top = max(logits[0], logits[1], logits[2])
    quarter, half, full = exp(logits[0] - top), exp(logits[1] - top), exp(logits[2] - top)
    total = quarter + half + full
    return (quarter / total, half / total, full / total), top + log(total)
