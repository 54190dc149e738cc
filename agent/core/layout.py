"""How the two networks' weights lie in one flat row. It needs no torch, so neither does a stored model."""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from math import prod
from typing import Any

from agent import constants as c

Shapes = tuple[tuple[int, ...], ...]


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


def unpack(flat: Any, shapes: Shapes) -> list[Any]:
    """Views of each matrix and bias in `flat`, a tensor or an array, whose leading axes are kept."""
    parts, leading = zip(offsets(shapes), shapes, strict=True), flat.shape[:-1]
    return [flat[..., at : at + prod(shape)].reshape(*leading, *shape) for at, shape in parts]
