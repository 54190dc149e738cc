"""What the networks see, and their layers. Activations are [rows, units], in float32."""

from math import exp, log
from typing import NamedTuple

import numpy as np
from numpy import float64
from torch import Tensor

from agent import constants as c
from agent.core.layout import unpack
from agent.core.records import POSITION, ActorRow, LedgerTerms
from agent.core.state import TrainingState
from agent.dataset.steps import STEP
from agent.jit import in_place, inner, jit
from agent.reference.launch import Array, Tasks, clip, each_member, gather

# A direction's logits, with one padded atom that has no mass: BLAS is a third slower on an odd count.
HEAD = c.ATOMS + 1
RELU, LINEAR = np.float32(0), np.float32(-np.inf)  # as a layer's lowest output


class MemberMarket(NamedTuple):
    """One member's rows of the market's tables, and how it standardises the features."""

    features: Array
    steps: Array
    mean: Array
    scale: Array


class CriticWeights(NamedTuple):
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


def critics_of(state: TrainingState, weights: Tensor) -> tuple[list[CriticWeights], Tasks]:
    """Each member's, and the tasks that bring their last layers up to date with `weights`."""
    w1, w2, w3, b1, b2, b3 = unpack(weights.numpy(), state.layout.critic)
    heads = np.empty((len(weights), 4 * HEAD, state.layout.width), np.float32)
    head_bias = np.empty(heads.shape[:2], np.float32)
    critics = list(map(CriticWeights, w1, w2, heads, b1, b2, head_bias))
    return critics, each_member(_copy_heads, w3, b3, heads, head_bias)


@in_place
def padded_column(logit: int) -> int:
    """The column of the stored last layer that gives this row of `CriticWeights.heads`."""
    return logit // HEAD * c.PADDED_ATOMS + logit % HEAD


@jit(_nrt=False)
def _copy_heads(w3: Array, b3: Array, heads: Array, head_bias: Array) -> None:
    for logit in range(len(heads)):
        column = padded_column(logit)
        head_bias[logit] = b3[column]
        for unit in range(len(w3)):
            heads[logit, unit] = w3[unit, column]


def actors_of(state: TrainingState, weights: Tensor) -> list[ActorRow]:
    return list(map(ActorRow, *unpack(weights.numpy(), state.layout.actor)))


@in_place
def account_inputs(exposure: float, stop: float, vol: float, terms: LedgerTerms) -> tuple[float, float]:
    """The position, and the distance to the stop over a new stop's, both rounded to quarters."""
    side = np.sign(exposure)
    position = side * max(np.floor(abs(exposure) * 4 + 0.5), 1.0) / 4
    if not terms.stop_vols > 0:
        return position, 0.0
    distance = clip(-side * stop / (terms.stop_vols * vol), 0.0, c.MAX_STOP_INPUT)
    return position, np.floor(distance * 4 + 0.5) / 4


@inner
def features_at(market: MemberMarket, bars: Array) -> Array:
    """The networks' inputs at those bars, standardised and clipped. `observe` adds the account's."""
    x, mean, scale, limit = (
        gather(market.features, bars),
        market.mean,
        market.scale,
        np.float32(c.FEATURE_CLIP),
    )
    for row in range(len(x)):
        for k in range(x.shape[1]):
            x[row, k] = clip((x[row, k] - mean[k]) * scale[k], -limit, limit)
    return x


@in_place
def observe(x: Array, row: int, position: float, distance: float) -> None:
    x[row, -3], x[row, -2], x[row, -1] = position, abs(position), distance


@inner
def inputs_at(
    market: MemberMarket, bars: Array, accounts: Array, start: int, terms: LedgerTerms
) -> tuple[Array, Array]:
    """All the inputs at those bars, and their steps. accounts: `Lane` or `Position` planes, from `start`."""
    x, steps = features_at(market, bars), gather(market.steps, bars)
    for row in range(len(bars)):
        exposure, stop = accounts[POSITION.exposure, start + row], accounts[POSITION.stop, start + row]
        position, distance = account_inputs(float64(exposure), float64(stop), steps[row, STEP.vol], terms)
        observe(x, row, position, distance)
    return x, steps


@inner
def layer(x: Array, weights: Array, bias: Array, lowest: float) -> Array:
    out = np.dot(x, weights)
    for row in range(len(out)):
        for unit in range(out.shape[1]):
            value = out[row, unit] + bias[unit]
            out[row, unit] = lowest if value < lowest else value
    return out


@inner
def critic_hidden(critic: CriticWeights, x: Array) -> Array:
    return layer(layer(x, critic.w1, critic.b1, RELU), critic.w2, critic.b2, RELU)


@inner
def actor_outputs(actor: ActorRow, x: Array) -> Array:
    """[rows, 8]: Short's three size logits, Long's, the value, and padding."""
    return layer(layer(x, actor.w1, actor.b1, RELU), actor.w2, actor.b2, LINEAR)


@in_place
def size_logits(outputs: Array, row: int, direction: int) -> tuple[float, float, float]:
    """Short's, or else Long's."""
    first = 0 if direction == c.SHORT else len(c.SIZES)
    return float64(outputs[row, first]), float64(outputs[row, first + 1]), float64(outputs[row, first + 2])


@in_place
def size_odds(logits: tuple[float, float, float]) -> tuple[tuple[float, float, float], float]:
    """Each size's probability, and what to take from a logit to get the logarithm of that."""
    top = max(logits[0], logits[1], logits[2])
    quarter, half, full = exp(logits[0] - top), exp(logits[1] - top), exp(logits[2] - top)
    total = quarter + half + full
    return (quarter / total, half / total, full / total), top + log(total)
