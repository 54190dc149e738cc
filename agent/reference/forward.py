"""What the networks see, and what they make of it, for a tile of rows at a time."""

from math import exp, log
from typing import NamedTuple

import numpy as np
from numpy import float64
from torch import Tensor

from agent import constants as c
from agent.core.layout import unpack
from agent.core.records import POSITION, ActorRow, CriticRow, LedgerTerms
from agent.core.state import TrainingState
from agent.dataset.steps import STEP
from agent.jit import in_place
from agent.reference import simd
from agent.reference.distributions import softmax
from agent.reference.launch import Array, clip
from agent.reference.layers import LINEAR, RELU, layer
from agent.reference.simd import WIDTH, Vector

_CACHE_LINE = 16  # float32 numbers


class MemberMarket(NamedTuple):
    """One member's rows of the market's tables, and how it standardises the features."""

    features: Array
    steps: Array
    mean: Array
    scale: Array


def markets_of(state: TrainingState) -> list[MemberMarket]:
    features, steps = state.market.features.numpy(), state.market.steps.numpy()
    own = zip(state.row_offsets.tolist(), state.mean.numpy(), state.scale.numpy(), strict=True)
    return [MemberMarket(features[first:], steps[step:], mean, scale) for (first, step), mean, scale in own]


def critics_of(state: TrainingState, weights: Tensor) -> list[CriticRow]:
    return list(map(CriticRow, *unpack(weights.numpy(), state.layout.critic)))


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


@in_place
def padded_inputs(market: MemberMarket) -> int:
    """The columns of a tile's inputs, which are whole vectors."""
    return max(len(market.mean), WIDTH)


@in_place
def features_at(market: MemberMarket, bars: Array, x: Array) -> None:
    """Write the networks' inputs at those bars, standardised and clipped. `observe` adds the account's."""
    features, mean, scale, limit = market.features, market.mean, market.scale, np.float32(c.FEATURE_CLIP)
    for row in range(len(x)):  # lanes stand at random bars, so nearly every row has to come from memory
        for k in range(0, len(mean), _CACHE_LINE):
            simd.prefetch(features, (bars[row], k))
    for row in range(len(x)):
        bar = bars[row]
        simd.store(x, row, simd.full(0))
        for k in range(len(mean)):
            x[row, k] = clip((features[bar, k] - mean[k]) * scale[k], -limit, limit)


@in_place
def observe(market: MemberMarket, x: Array, row: int, position: float, distance: float) -> None:
    end = len(market.mean)
    x[row, end - 3], x[row, end - 2], x[row, end - 1] = position, abs(position), distance


@in_place
def inputs_at(
    market: MemberMarket, bars: Array, accounts: Array, start: int, terms: LedgerTerms, x: Array
) -> None:
    """Write all the inputs at those bars. accounts: `Lane` or `Position` planes, from column `start`."""
    for row in range(len(x)):
        simd.prefetch(market.steps, bars[row])
    features_at(market, bars, x)
    for row in range(len(x)):
        exposure, stop = accounts[POSITION.exposure, start + row], accounts[POSITION.stop, start + row]
        vol = market.steps[bars[row], STEP.vol]
        position, distance = account_inputs(float64(exposure), float64(stop), vol, terms)
        observe(market, x, row, position, distance)


@in_place
def critic_hidden(critic: CriticRow, x: Array, first: Array, second: Array) -> None:
    """Write both hidden layers."""
    layer(x, critic.w1, critic.b1, RELU, first)
    layer(first, critic.w2, critic.b2, RELU, second)


@in_place
def critic_distributions(critic: CriticRow, second: Array, mass: Array, means: Array) -> None:
    """Write each direction's masses, [rows, 4 * 64], of which the largest is 1; and `e_dir`, [4, rows]."""
    layer(second, critic.w3, critic.b3, LINEAR, mass)
    softmax(mass, mass, simd.floats(*means.shape), means)


@in_place
def output_weights(actor: ActorRow, output: int) -> Vector:
    """`w2[:, output]`. The actor's hidden layer is one vector."""
    column = simd.floats(c.ACTOR_WIDTH)
    for unit in range(len(actor.w2)):
        column[unit] = actor.w2[unit, output]
    return simd.load(column, 0)


@in_place
def actor_outputs(actor: ActorRow, x: Array, hidden: Array, outputs: Array) -> None:
    """Write both layers. outputs: [rows, 8]: Short's three size logits, Long's, the value, and padding."""
    layer(x, actor.w1, actor.b1, RELU, hidden)
    for output in range(c.ACTOR_VALUE + 1):
        weights = output_weights(actor, output)
        for row in range(len(x)):
            outputs[row, output] = actor.b2[output] + simd.total(simd.load(hidden, row) * weights)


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
