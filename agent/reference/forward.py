"""What the networks see, and their forward passes. Activations are [members, units, rows]."""

from typing import NamedTuple

import torch
from torch import Tensor

from agent import constants as c
from agent.core.networks import Layout, unpack
from agent.core.records import ORIGIN, LedgerTerms
from agent.core.state import State


def features_at(state: State, bars: Tensor) -> Tensor:
    """Standardised, clipped features of `bars` [members, rows], as [members, inputs, rows]."""
    bars = bars + state.origins[:, ORIGIN.features, None]
    rows = state.market.features.index_select(0, bars.flatten()).view(*bars.shape, -1)
    return (
        rows.sub_(state.mean[:, None]).mul_(state.scale[:, None]).clamp_(-c.FEATURE_CLIP, c.FEATURE_CLIP).mT
    )


def account_inputs(exposure: Tensor, stop: Tensor, vol: Tensor, terms: LedgerTerms) -> tuple[Tensor, Tensor]:
    """The position in caps, and the way to the stop in stop distances, both in quarters."""
    side, stop_vols = exposure.sign(), terms.stop_vols
    position = side * (exposure.abs() * 4 + 0.5).floor_().clamp_min_(1) / 4
    distance = (-side * stop / (stop_vols * vol)).clamp_(0, c.MAX_STOP_INPUT)
    return position, torch.where(stop_vols > 0, (distance * 4 + 0.5).floor_() / 4, 0)


def observe(features: Tensor, position: Tensor, stop: Tensor) -> Tensor:
    """Write the account's inputs into the last rows of `features`."""
    features[:, -c.ACCOUNT_INPUTS :] = torch.stack((position, position.abs(), stop), 1)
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


def size_logits(outputs: Tensor, direction: Tensor) -> Tensor:
    """The chosen side's logits, [members, 3, rows]."""
    return torch.where((direction == c.SHORT)[:, None], outputs[:, :3], outputs[:, 3:6])
