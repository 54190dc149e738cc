"""Both learners' gradients against autograd in float64, and GAE against its definition."""

import pytest
import torch

from agent.core.layout import unpack
from agent.core.records import ACTOR_BATCH, COMPONENTS, CRITIC_STATS
from agent.isv.slots import SLOTS
from tests.triton_kernels import plain
from tests.triton_kernels.stages import after, run
from tests.triton_kernels.states import RAGGED, SINGLE, alike, assert_near, new_state, tensor

shapes = pytest.mark.parametrize("shape", [RAGGED, SINGLE], ids=["ragged", "single"])
# Of a layer's norm. The twins round to float32; the kernels round up to five factors to float16, 5e-4 each.
TOLERANCE = {"torch": 2e-5, "triton": 3e-3}


def slots(state, member):
    return {name: state.isv[member, slot.index].item() for name, slot in SLOTS.items()}


def assert_gradient(backend, network, member, weights, layers, terms=None):
    """terms: each row's share of the gradient. It is they that are rounded, however far their sum cancels."""
    actual = plain.cpu64(network.gradient[member]).sum(0) * network.unit
    sizes = weights.grad if terms is None else terms.norm(dim=0)
    for ours, expected, size in zip(*(unpack(x, layers) for x in (actual, weights.grad, sizes)), strict=True):
        assert (ours - expected).norm() <= TOLERANCE[backend.name] * max(expected.norm(), size.norm())
    assert weights.grad.any() and not actual[(weights == 0) & (weights.grad == 0)].any()  # padding stays 0


@shapes
def test_the_critic_s_gradient_matches_autograd(backend, shape):
    state = after(backend, "critic_gradient", shape)
    for member in range(3):
        weights = plain.cpu64(state.critic.online[member]).requires_grad_()
        x = plain.account_inputs(state, member, *plain.replayed_accounts(state, member))
        log_probs, _ = plain.critic(state, weights, x)
        stored = plain.cpu64(state.targets[member, ..., :51]).transpose(0, 1)
        # Float16 targets sum to 1 only roughly. This term keeps softmax's gradient at p - t.
        excess = (1 - stored.sum(2)) * plain.log_partition(state, weights, x)
        entropy, error = -(stored * log_probs).sum(2), (stored - log_probs.exp()) @ plain.ATOMS
        losses = entropy + excess + slots(state, member)["mean_loss_weight"] * error**2 / 2
        (plain.cpu64(state.importance[member, :, None]) * losses).mean().backward()
        assert_gradient(backend, state.critic, member, weights, state.layout.critic)
        assert_near(state.critic_stats[member, CRITIC_STATS.loss], entropy.detach().T, atol=5e-3)
        assert_near(state.critic_stats[member, CRITIC_STATS.td_error], error.detach().T, atol=5e-3)


@shapes
@pytest.mark.parametrize("half", [0, 1])
def test_the_actor_s_gradient_matches_autograd(backend, shape, half):
    state = after(backend, f"actor_gradient_{half}", shape)
    rows = plain.half_rows(state, half)
    for member in range(3):
        isv, actor_batch = slots(state, member), plain.cpu64(state.actor_batch[member].flatten(1))
        weights = plain.cpu64(state.actor.online[member]).requires_grad_()
        log_probs, taken, value = plain.actor(state, member, weights)
        advantage, drew = plain.cpu64(state.advantages[member].flatten()), actor_batch[ACTOR_BATCH.size] >= 0
        scaled = ((advantage - isv["advantage_mean"]) / (isv["advantage_var"] + 1e-12) ** 0.5).clamp(-10, 10)
        raw = (taken - actor_batch[ACTOR_BATCH.log_prob]).exp()
        ratio = raw.clamp(1 / isv["ppo_ratio_clamp"], isv["ppo_ratio_clamp"])
        surrogate = torch.minimum(
            ratio * scaled, ratio.clamp(1 - isv["ppo_clip"], 1 + isv["ppo_clip"]) * scaled
        )
        to_prior = (
            log_probs.exp()
            * (
                log_probs
                - torch.tensor([isv[f"size_prior_{size}"] for size in ("quarter", "half", "full")]).log()
            )
        ).sum(1)
        losses = drew * (isv["size_prior_weight"] * to_prior - surrogate)
        losses = (
            losses + isv["value_loss_weight"] * (value - advantage - actor_batch[ACTOR_BATCH.value]) ** 2 / 2
        )
        shares = losses[rows] / state.half_batch
        terms = torch.stack([torch.autograd.grad(one, weights, retain_graph=True)[0] for one in shares])
        shares.sum().backward()
        assert_gradient(backend, state.actor, member, weights, state.layout.actor, terms)
        assert_near(state.ratios[member, rows], (raw * drew).detach()[rows], rtol=2e-3)


def test_gae_matches_hand_worked_values_and_ruin_cuts_it(backend):
    state = new_state(backend, alike(*({"gamma": 0.5, "gae_lambda": decay} for decay in (0, 1, 1))))
    state.rewards[:, COMPONENTS.base] = tensor(backend, [[1], [0], [2], [0], [4]])
    state.rewards[:, COMPONENTS.cost, 1] = -1
    state.actor_batch[:, ACTOR_BATCH.value] = tensor(backend, [[0], [2], [0], [2], [0]])
    state.last_value[:] = 8
    state.actor_batch[2, ACTOR_BATCH.ruined, 2] = 1
    run(backend, "estimate_advantages", state)
    expected = [[2, -3, 3, -2, 8], [1.5, -1, 4, 2, 8], [1.25, -1.5, 3, 2, 8]]
    assert_near(state.advantages.mT, torch.tensor(expected)[:, None])


def test_the_frozen_actor_acts_and_its_log_probabilities_are_stored(backend):
    state = after(backend, "rollout")
    for member, actor_batch in enumerate(plain.cpu64(state.actor_batch.flatten(2))):
        _, taken, value = plain.actor(state, member, plain.cpu64(state.actor.lagged[member]))
        drew = actor_batch[ACTOR_BATCH.size] >= 0
        assert drew.sum() > 20
        assert_near(
            actor_batch[ACTOR_BATCH.log_prob, drew], taken[drew], atol=2e-3
        )  # the hidden layer is rounded to float16
        assert_near(actor_batch[ACTOR_BATCH.value], value, atol=2e-3)
