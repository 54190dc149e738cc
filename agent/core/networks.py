"""The two networks: how their weights lie in one flat row, how they start, and what they compute.

The critic has two hidden layers and gives a distribution over returns for each direction (C51). The
actor has one, and gives three size logits for Short, three for Long, and a value. Widths are padded
to what tensor cores want. Padding is 0 and gets no gradient, so it stays 0.
"""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from math import prod
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agent import constants as c

Shapes = tuple[tuple[int, ...], ...]
Weights = TypeVar("Weights", Tensor, NDArray[Any])

PADDING_LOGIT = -1e4  # the bias of a padded atom, which so has no mass
PRIOR_DEVIATION = 2.0  # of the critic's first distributions: about that of a discounted sum of unit returns
HEAD_GAIN = 0.01


def padded(width: int, least: int) -> int:
    """The power of two, `least` or more, that holds `width`."""
    return max(least, 1 << (width - 1).bit_length())


@dataclass(frozen=True)
class Layout:
    """Where each matrix lies in a flat row. Matrices are [in, out], and all come before the biases."""

    features: int
    hidden: int

    @classmethod
    def of(cls, features: int, critic_size: int) -> "Layout":
        """The layout of stored weights."""
        return next(one for one in (cls(features, 64), cls(features, 128)) if one.critic_size == critic_size)

    @property
    def inputs(self) -> int:
        """Features, then padding, then the account's inputs."""
        return padded(self.features + c.ACCOUNT_INPUTS, 32)

    @property
    def width(self) -> int:
        return padded(self.hidden, 64)

    @property
    def critic(self) -> Shapes:
        """w1, w2, w3, b1, b2, b3. The last layer's outputs are [direction, padded atom]."""
        width = self.width
        return (self.inputs, width), (width, width), (width, c.HEADS), (width,), (width,), (c.HEADS,)

    @property
    def actor(self) -> Shapes:
        """w1, w2, b1, b2. b2 is padded so that the row is a whole number of hidden widths."""
        width = c.ACTOR_WIDTH
        return (self.inputs, width), (width, c.ACTOR_OUTPUTS), (width,), (width,)

    @property
    def critic_size(self) -> int:
        return sum(map(prod, self.critic))

    @property
    def actor_size(self) -> int:
        return sum(map(prod, self.actor))


@cache
def offsets(shapes: Shapes) -> tuple[int, ...]:
    """Where each matrix and bias begins in a flat row."""
    return tuple(accumulate(map(prod, shapes[:-1]), initial=0))


def unpack(flat: Weights, shapes: Shapes) -> list[Weights]:
    """Views of each matrix and bias in `flat`, whose leading axes are kept."""
    parts = zip(offsets(shapes), shapes, strict=True)
    return [flat[..., at : at + prod(shape)].reshape(*flat.shape[:-1], *shape) for at, shape in parts]


def atoms(like: Tensor) -> Tensor:
    """The returns that the critic's atoms stand for."""
    return c.V_MIN + c.ATOM_STEP * torch.arange(c.ATOMS, dtype=like.dtype, device=like.device)


def initial_weights(
    layout: Layout, seed: int, size_prior: tuple[float, ...]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """A member's first critic and actor. Drawn on the host, so that they are the same on any device."""
    rng = np.random.default_rng(seed % 2**64)
    critic, actor = torch.zeros(layout.critic_size), torch.zeros(layout.actor_size)

    def fill(matrix: Tensor, gain: float) -> None:
        matrix.numpy()[...] = rng.standard_normal(matrix.shape, np.float32) * (gain / len(matrix) ** 0.5)

    def fill_inputs(matrix: Tensor) -> None:
        fill(matrix, 1.0)
        matrix[layout.features : -c.ACCOUNT_INPUTS] = 0

    hidden = layout.hidden
    w1, w2, w3, _, _, b3 = unpack(critic, layout.critic)
    fill_inputs(w1[:, :hidden])
    fill(w2[:hidden, :hidden], 1.0)
    fill(w3.unflatten(1, (4, -1))[:hidden, :, : c.ATOMS], HEAD_GAIN)
    b3.fill_(PADDING_LOGIT).view(4, -1)[:, : c.ATOMS] = (
        -torch.log1p((atoms(b3) / PRIOR_DEVIATION) ** 2 / 8) * 5
    )

    w1, w2, _, b2 = unpack(actor, layout.actor)
    fill_inputs(w1)
    fill(w2[:, : c.ACTOR_VALUE + 1], HEAD_GAIN)
    b2[: c.ACTOR_VALUE] = torch.tensor(size_prior).log().repeat(2)
    return critic.numpy(), actor.numpy()


class Networks:
    """Trained networks, in the dtype of their arguments: a row of `Policies`, or several on a first axis.

    ops: `torch`, or something with the same functions for the arrays that its `asarray` makes.
    """

    def __init__(self, critic: Tensor, actor: Tensor, mean: Tensor, scale: Tensor, ops: Any = torch) -> None:
        layout, self._ops = Layout.of(mean.shape[-1], critic.shape[-1]), ops

        def kept(*tensors: Tensor) -> tuple[Any, ...]:
            return tensors if ops is torch else tuple(map(ops.asarray, tensors))

        def first_layer(weights: Tensor, bias: Tensor) -> tuple[Any, ...]:
            own = weights[..., : layout.features, :], weights[..., -c.ACCOUNT_INPUTS :, :]
            return kept(*own, bias[..., None, :])

        self._constants = kept(mean[..., None, :], scale[..., None, :], atoms(critic))
        w1, w2, w3, b1, b2, b3 = unpack(critic, layout.critic)
        self._critic = first_layer(w1, b1), *kept(w2, b2[..., None, :], w3, b3[..., None, :])
        w1, w2, b1, b2 = unpack(actor, layout.actor)
        self._actor = first_layer(w1, b1), *kept(w2[..., : c.ACTOR_VALUE], b2[..., None, : c.ACTOR_VALUE])

    def __call__(self, features: Any, account: Any) -> tuple[Any, Any]:
        """features: [rows, features], raw. account: [..., rows, 3], as `SeedAccount.inputs` gives them.

        Returns each direction's expected value [..., rows, 4] and size logits [..., rows, Short or Long, 3].
        """
        (mean, scale, returns), ops, rows = self._constants, self._ops, account.shape[:-1]
        seen = ((features - mean) * scale).clip(-c.FEATURE_CLIP, c.FEATURE_CLIP)

        def hidden(of_features: Any, of_account: Any, bias: Any) -> Any:
            return ops.relu(seen @ of_features + account @ of_account + bias)

        first, w2, b2, w3, b3 = self._critic
        logits = ops.relu(hidden(*first) @ w2 + b2) @ w3 + b3
        e_dir = ops.softmax(logits.reshape(*rows, 4, c.PADDED_ATOMS)[..., : c.ATOMS], -1) @ returns
        first, w2, b2 = self._actor
        return e_dir, (hidden(*first) @ w2 + b2).reshape(*rows, 2, len(c.SIZES))


def policy(
    critic: Tensor, actor: Tensor, mean: Tensor, scale: Tensor, features: Tensor, account: Tensor
) -> tuple[Tensor, Tensor]:
    """`Networks`, for one use."""
    return Networks(critic, actor, mean, scale)(features, account)
