"""What the networks see, and their forward passes. Activations are [members, units, rows]."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agent import constants as c
from agent.core.layout import Layout, unpack
from agent.core.records import ORIGIN, LedgerTerms
from agent.core.state import State
from agent.reference.arrays import Array


def features_at(state: State, bars: Array) -> Tensor:
    """Standardised, clipped features of `bars` [members, rows], as [members, inputs, rows]."""
    places = torch.from_numpy(bars + state.origins.numpy()[:, ORIGIN.features, None])
    rows = state.market.features.index_select(0, places.flatten()).view(*bars.shape, -1)
    return (
        rows.sub_(state.mean[:, None]).mul_(state.scale[:, None]).clamp_(-c.FEATURE_CLIP, c.FEATURE_CLIP).mT
    )


def account_inputs(exposure: Array, stop: Array, vol: Array, terms: LedgerTerms) -> tuple[Array, Array]:
    """The position in caps, and the way to the stop in stop distances, both in quarters."""
    side, stop_vols = np.sign(exposure), terms.stop_vols
    position = side * np.maximum(np.floor(abs(exposure) * 4 + 0.5), 1) / 4
    distance = np.minimum(np.maximum(-side * stop / (stop_vols * vol), 0), c.MAX_STOP_INPUT)
    return position, np.where(stop_vols > 0, np.floor(distance * 4 + 0.5) / 4, 0)


def observe(features: Tensor, position: Array, stop: Array) -> Tensor:
    """Write the account's inputs into the last rows of `features`."""
    own = features.numpy()[:, -c.ACCOUNT_INPUTS :]
    own[:, 0], own[:, 1], own[:, 2] = position, abs(position), stop
    return features


def _layer(weights: Tensor, bias: Tensor, x: Tensor) -> Tensor:
    return torch.baddbmm(bias[..., None], weights.mT, x)


class Critic(NamedTuple):
    """The critic's weights, without the padded atoms."""

    w1: Tensor
    w2: Tensor
    w3: Tensor
    b1: Tensor
    b2: Tensor
    b3: Tensor

    @classmethod
    def of(cls, flat: Tensor, layout: Layout) -> "Critic":
        w1, w2, w3, b1, b2, b3 = unpack(flat, layout.critic)
        return cls(w1, w2, real_atoms(w3).flatten(-2), b1, b2, real_atoms(b3).flatten(-2))

    def hidden(self, x: Tensor) -> tuple[Tensor, Tensor]:
        first = _layer(self.w1, self.b1, x).relu_()
        return first, _layer(self.w2, self.b2, first).relu_()

    def head(self, hidden: Tensor) -> Tensor:
        """Logits, [members, 4, atoms, rows]."""
        return _layer(self.w3, self.b3, hidden).unflatten(1, (4, c.ATOMS))

    def logits(self, x: Tensor) -> Tensor:
        return self.head(self.hidden(x)[1])

    def chosen_logits(self, x: Tensor, direction: Tensor) -> Tensor:
        """One direction's for each row, [members, rows, atoms]. Sorted rows need only their own heads."""
        first = torch.baddbmm(self.b1[:, None], x.mT, self.w1).relu_()
        hidden = torch.baddbmm(self.b2[:, None], first, self.w2).relu_().flatten(0, 1)
        heads = (direction + 4 * torch.arange(len(x))[:, None]).flatten()
        order, counts = heads.argsort(stable=True), heads.bincount(minlength=4 * len(x)).tolist()
        weights = [head for own in self.w3 for head in own.split(c.ATOMS, 1)]
        groups = zip(
            self.b3.reshape(-1, c.ATOMS), hidden.index_select(0, order).split(counts), weights, strict=True
        )
        logits = torch.cat([torch.addmm(*group) for group in groups])
        return torch.empty_like(logits).index_copy_(0, order, logits).view(*direction.shape, c.ATOMS)


class Actor(NamedTuple):
    w1: Tensor
    w2: Tensor
    b1: Tensor
    b2: Tensor

    @classmethod
    def of(cls, flat: Tensor, layout: Layout) -> "Actor":
        w1, w2, b1, b2 = unpack(flat, layout.actor)
        return cls(w1, w2, b1, b2[:, : c.ACTOR_OUTPUTS])

    def hidden(self, x: Tensor) -> Tensor:
        return _layer(self.w1, self.b1, x).relu_()

    def head(self, hidden: Tensor) -> Tensor:
        """[members, 8, rows]: Short's size logits, Long's, then the value."""
        return _layer(self.w2, self.b2, hidden)

    def outputs(self, x: Tensor) -> Tensor:
        return self.head(self.hidden(x))


def real_atoms(heads: Tensor) -> Tensor:
    """A view [..., 4, atoms] of the last layer's weights or bias."""
    return heads.unflatten(-1, (4, c.PADDED_ATOMS))[..., : c.ATOMS]


def size_logits(outputs: Array, direction: Array) -> Array:
    """The chosen side's logits, [members, 3, rows]."""
    return np.where((direction == c.SHORT)[:, None], outputs[:, :3], outputs[:, 3:6])
