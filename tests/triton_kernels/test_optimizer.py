"""Adam against torch.optim, the two regularisers by hand, and the frozen actor's refresh."""

from dataclasses import replace

import pytest
import torch

from agent.core.layout import unpack
from agent.isv import slots as s
from tests.controllers.rows import read
from tests.triton_kernels import plain
from tests.triton_kernels.stages import run
from tests.triton_kernels.states import alike, assert_near, members_of, new_state, roughen, with_window

LASSO = {"critic_lr": 0.01, "weight_decay": 0, "input_sparsity": 0.5}
ADAMS = (
    {"critic_lr": 4e-3, "actor_lr": 1e-2, "adam_beta1": 0.9, "adam_beta2": 0.99, "weight_decay": 0},
    {"critic_lr": 1e-2, "actor_lr": 1e-3, "adam_beta1": 0, "adam_beta2": 0.999, "weight_decay": 0.5},
)


@pytest.mark.parametrize("role", ["critic", "actor"])
def test_adam_matches_torch_optim(backend, role):
    members = members_of(*(settings | {"input_sparsity": 0} for settings in ADAMS))
    state, generator = new_state(backend, members), torch.Generator().manual_seed(0)
    state.isv[:, s.LR_FACTOR.index] = 0.5  # it slows the critic alone
    network, layers = getattr(state, role), getattr(state.layout, role)
    weights = [[x.clone() for x in unpack(row, layers)] for row in plain.cpu64(network.online)]
    optimizers = []
    for member, settings, tensors in zip(members, ADAMS, weights, strict=True):
        decay = settings["weight_decay"] * (100_000 / len(member.windows[0].train)) ** 0.5
        groups = [
            {"params": [x for x in tensors if x.ndim == 2], "weight_decay": decay},
            {"params": [x for x in tensors if x.ndim == 1], "weight_decay": 0},
        ]
        rate = settings[f"{role}_lr"] * (0.5 if role == "critic" else 1)
        optimizers.append(
            torch.optim.AdamW(groups, rate, (float(settings["adam_beta1"]), settings["adam_beta2"]))
        )

    for step in range(3):
        # Whole multiples of a power of two, so that the partial sums add up exactly.
        network.gradient.copy_(
            torch.randint(-99, 100, network.gradient.shape, generator=generator) * 2.0**-12 / network.unit
        )
        for tensors, row, optimizer in zip(weights, plain.cpu64(network.gradient), optimizers, strict=True):
            for weight, gradient in zip(tensors, unpack(row.sum(0) * network.unit, layers), strict=True):
                weight.grad = gradient
            optimizer.step()
        state.tick.fill_(step if role == "critic" else step // 2)
        run(backend, "update_critic" if role == "critic" else f"update_actor_{step % 2}", state)
    for row, tensors in zip(network.online, weights, strict=True):
        # In float32, 1 - 0.999 ** step has a relative error of 1e-4, on steps that add up to 0.015.
        assert_near(row, torch.cat([x.flatten() for x in tensors]), atol=3e-6, rtol=1e-6)
    if backend.name == "triton":
        assert network.online16.equal(network.online.half()) and network.lagged16.equal(network.lagged.half())


def test_the_group_lasso_shrinks_each_feature_and_spares_the_account(backend):
    [member] = alike(LASSO)
    state = new_state(backend, [with_window(member, train=range(32, 282))])
    first = unpack(state.critic.online[0], state.layout.critic)[0]
    first[0], first[1], first[-1] = -0.4, 0.05, 0.05
    run(backend, "update_critic", state)
    assert_near(first[[0, 1, -1]], [[-0.3], [0], [0.05]])  # the pull is 0.01 * 0.5 * sqrt(100,000 / 250)


def test_each_members_features_take_their_own_share_of_the_pull(backend):
    members = [with_window(one, train=range(32, 282)) for one in alike(*[LASSO] * 2)]
    features = new_state(backend, members).layout.features
    state = new_state(backend, [members[0], replace(members[1], sparsity=(3, 0.5, *[1] * (features - 2)))])
    firsts = [unpack(row, state.layout.critic)[0] for row in state.critic.online]
    for first in firsts:
        first[:3] = 0.4
    run(backend, "update_critic", state)
    assert_near(firsts[0][:3], [[0.3]] * 3)
    assert_near(firsts[1][:3], [[0.1], [0.35], [0.3]])


def test_each_member_refreshes_its_frozen_actor_at_its_own_length(backend):
    state = roughen(new_state(backend, alike(*({"rollout_bootstrap": steps} for steps in (335, 336, 1005)))))
    state.actor.gradient.fill_(1)
    refreshed = []
    for _ in range(3):
        frozen = state.actor.lagged.clone()
        assert run(backend, "update_actor_0", state).actor.lagged.equal(frozen)
        run(backend, "update_actor_1", state)
        fresh, kept = ((state.actor.lagged == other).all(1) for other in (state.actor.online, frozen))
        assert (fresh != kept).all()
        refreshed.append(fresh.tolist())
        run(backend, "finish_tick", state)
    assert read(state.isv, "rollout_steps") == [335, 336, 1005]
    assert torch.tensor(refreshed).T.int().tolist() == [[1, 1, 1], [0, 1, 0], [0, 0, 1]]
    assert state.collected.tolist() == [0, 335, 0]
