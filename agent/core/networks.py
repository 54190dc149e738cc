"""The two networks: how their weights start, and what they compute.

The critic has two hidden layers and gives a distribution over returns for each direction (C51). The
actor has one, and gives three size logits for Short, three for Long, and a value. Widths are padded
to what tensor cores want. Padding is 0 and gets no gradient, so it stays 0.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agent import constants as c
from agent.core.layout import Layout, unpack

PADDING_LOGIT = -1e4  # the bias of a padded atom, which so has no mass
PRIOR_STD = 2.0  # of the critic's first distributions: about that of a discounted sum of unit returns
HEAD_GAIN = 0.01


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
    b3.fill_(PADDING_LOGIT).view(4, -1)[:, : c.ATOMS] = -torch.log1p((atoms(b3) / PRIOR_STD) ** 2 / 8) * 5

    w1, w2, _, b2 = unpack(actor, layout.actor)
    fill_inputs(w1)
    fill(w2[:, : c.ACTOR_VALUE + 1], HEAD_GAIN)
    b2[: c.ACTOR_VALUE] = torch.tensor(size_prior).log().repeat(2)
    return critic.numpy(), actor.numpy()


def policy(
    critic: Tensor, actor: Tensor, mean: Tensor, scale: Tensor, features: Tensor, account: Tensor
) -> tuple[Tensor, Tensor]:
    """Both networks in PyTorch. The weights are a row of `Policies`, or several on a first axis.

    features: [rows, features], not yet standardised. account: [..., rows, 3], the account's inputs.
    Returns each direction's expected value [..., rows, 4] and size logits [..., rows, Short or Long, 3].
    """
    layout, rows = Layout.of(mean.shape[-1], critic.shape[-1]), account.shape[:-1]
    seen = ((features - mean[..., None, :]) * scale[..., None, :]).clip(-c.FEATURE_CLIP, c.FEATURE_CLIP)

    def first_layer(weights: Tensor, bias: Tensor) -> Tensor:
        of_features, of_account = weights[..., : layout.features, :], weights[..., -c.ACCOUNT_INPUTS :, :]
        return (seen @ of_features + account @ of_account + bias[..., None, :]).relu()

    w1, w2, w3, b1, b2, b3 = unpack(critic, layout.critic)
    logits = (first_layer(w1, b1) @ w2 + b2[..., None, :]).relu() @ w3 + b3[..., None, :]
    e_dir = logits.reshape(*rows, 4, c.PADDED_ATOMS)[..., : c.ATOMS].softmax(-1) @ atoms(critic)
    w1, w2, b1, b2 = unpack(actor, layout.actor)
    sizes = first_layer(w1, b1) @ w2[..., : c.ACTOR_VALUE] + b2[..., None, : c.ACTOR_VALUE]
    return e_dir, sizes.reshape(*rows, 2, len(c.SIZES))
