"""The projection on its own, over the whole range of gamma."""

import torch

from tests.controllers.rows import rows
from tests.triton_kernels import plain
from tests.triton_kernels.states import assert_near


def test_it_matches_a_sum_of_triangles_and_keeps_all_the_mass(backend):
    generator = torch.Generator().manual_seed(0)
    settings = ((0.1, 1), (0.25, 0.01), (0.5, 1), (2 / 3, 2), (0.9, 1), (0.999, 100))
    isv = rows(*({"gamma": gamma, "reward_scale": scale} for gamma, scale in settings))
    probs = (3 * torch.randn(len(isv), 67, 51, generator=generator)).softmax(2)
    rewards = 6 * torch.randn(len(isv), 67, generator=generator)
    rewards[:, :12] = torch.tensor(
        [0, 0.4, -0.4, 0.2, 1, -1, 10, -10, 19, -19, 1e9, -1e9]
    )  # on atoms and edges
    actual = backend.module("projection").project(*(x.to(backend.device) for x in (probs, rewards, isv)))
    for member, row in enumerate(isv):
        expected = plain.projection(probs[member].double(), rewards[member].double(), row)
        assert_near(actual[member], expected, atol=2e-5)  # float32 places an atom to 1e-5 of a step
    assert_near(actual.sum(2), 1)
