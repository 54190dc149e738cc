"""The target network moves by exactly the slot's tau, for each member."""

import torch

from agent.isv import slots as s
from tests.triton_kernels.stages import before, run
from tests.triton_kernels.states import alike, assert_near, new_state, refresh_copies, tensor


def test_the_target_moves_by_the_bootstrap_tau(backend):
    taus = (0.005, 0.25, 1.0)
    state = new_state(backend, alike(*({"tau_bootstrap": tau, "critic_lr": 0} for tau in taus)))
    state.critic.online.fill_(1)
    state.critic.lagged.zero_()
    refresh_copies(state)
    run(backend, "update_critic", state)
    assert (state.critic.lagged == tensor(backend, taus)[:, None]).all()


def test_it_follows_the_slot_toward_the_weights_after_their_step(backend):
    state, taus = before(backend, "update_critic"), tensor(backend, [0.0, 0.02, 0.7])
    state.isv[:, s.TARGET_TAU.index] = taus
    old, stale = state.critic.lagged.double(), state.critic.online.clone()
    run(backend, "update_critic", state)
    assert not torch.equal(state.critic.online, stale) and state.critic.lagged[0].equal(old[0].float())
    expected = old + taus[:, None] * (state.critic.online - old)
    assert_near(state.critic.lagged, expected, atol=1e-7, rtol=2e-7)  # two float32 roundings
