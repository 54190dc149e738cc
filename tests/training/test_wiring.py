"""Every piece of state has its reset handlers, and every slot one writer and a reader."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from agent.backend import choose
from agent.controllers import updates
from agent.core.state import NetworkState
from agent.isv.slots import ISV_SIZE, SETTING_SLOTS, SLOTS, USER
from agent.training import trainer as trainer_module
from agent.training.resets import REGISTRY, fold_reset, soft_reset
from agent.training.tick import FOR_THE_LEARNERS, follow_schedules
from tests.triton_kernels.runs import EVERYTHING_ON, devices, traded, trainer
from tests.triton_kernels.stages import STAGES, before, run
from tests.triton_kernels.states import (
    RAGGED,
    alike,
    members_of,
    new_state,
    policies_of,
    refresh_copies,
    roughen,
    snapshot,
)

# Settings under which every mechanism has something to do within a few ticks.
BUSY = (
    EVERYTHING_ON
    | {"actor_lr": 0.005, "signal_alpha": 0.02, "size_prior_weight": 1, "ratio_headroom": 1}
    | {"reward_scale_bootstrap": 8, "edge_mass_target": 1e-3}
    | {"temperature_start": 0.2, "temperature_end": 0.05, "hold_floor_gain": 0.3, "max_exposure": 20}
    | {"rollout_bootstrap": 1200, "advantage_noise_target": 1e-4, "kl_target": 1e-6, "gap_target": 1e-5}
    | {
        "controller_blend": 1,
        "ppo_ratio_clamp_bootstrap": 1.2,
        "shaping_target": 0.01,
        "clipped_target": 1e-3,
    }
    # per_alpha takes one step and then rests, so that a setting can show in either direction.
    | {"per_alpha": 0.1, "per_alpha_calm": 0.1, "per_alpha_wild": 0.22, "kurt_halfway": 1, "kurt_gaussian": 0}
)
# Caps that narrow, a reward scale that overshoots and comes back, and scores that do not only rise.
RETREATING = (
    BUSY
    | {"reward_pos_cap": 8, "reward_neg_cap": -20, "hold_reward_pos_cap": 8, "hold_reward_neg_cap": -20}
    | {"clipped_target": 1, "cap_step": 10, "reward_caps_floor": 0.1, "hold_reward_caps_floor": 0.1}
    | {"reward_scale_response": 1, "reward_scale_fall": 0.01, "signal_alpha": 1, "snapshot_margin": 1000}
    | {"critic_lr": 0.2}
)
# Each setting is halved, or set to 1 if it is 0, unless that would not make it bind.
PERTURBED = {
    "allow_short": 0,
    "interval": 2,
    "adam_beta2": 0.9,
    "cooldown_streak": 2,
    "kelly_min_trades": 1000,
    "drift_limit": 1,
    "schulman_tolerance": 100,
    "schulman_adjust_rate": 3,
    "kl_target": 1,
    "gap_target": 10,
    "advantage_noise_target": 10,
    "per_alpha_calm": 1,
    "per_alpha_wild": 0.02,
    "kurt_halfway": 1000,
    "kurt_gaussian": 100,
    "kurt_noise_floor": 100,
    "clipped_target": 1,
    "snapshot_margin": 0,
    "reward_scale_rise": 1,
    "reward_scale_fall": 1,
    "cap_step": 2,
    "cap_narrow_below": 0,
    "reward_caps_floor": 0.02,
    "hold_reward_caps_floor": 0.02,
    "ratio_headroom": 100,
    "ppo_ratio_clamp_bootstrap": 1,
}


def test_the_table_gives_each_slot_its_own_index_and_a_default_within_bounds():
    assert len({slot.index for slot in SLOTS.values()} & set(range(ISV_SIZE))) == len(SLOTS)
    for slot in SETTING_SLOTS.values():
        assert slot.low <= slot.default <= slot.high or (slot.unset and slot.default == 0), slot


def test_every_piece_of_state_has_both_handlers(twin):
    state = new_state(twin, members_of({}))
    assert set(REGISTRY) == set(state.tensors())
    assert all(callable(entry.fold) and callable(entry.soft) for entry in REGISTRY.values())
    # Whatever else the state holds never changes, so nothing can hide from the registry.
    others = {
        name for name, value in vars(state).items() if not isinstance(value, torch.Tensor | NetworkState)
    }
    assert others == {"market", "members", "shape", "layout"}


def test_a_fold_reset_leaves_no_trace_of_training(twin):
    state = before(twin, "validate")
    fold_reset(state)
    clean = snapshot(state)
    for tensor in state.tensors().values():
        tensor.fill_(77)
    fold_reset(state)
    assert [name for name, tensor in state.tensors().items() if not tensor.equal(clean[name])] == []
    assert state.isv.equal(torch.from_numpy(np.stack([member.isv for member in state.members])))


def test_a_soft_reset_restarts_the_chosen_lanes_and_keeps_the_learning(twin):
    state = before(twin, "validate")
    state.isv[:, 435] = 3
    expected = snapshot(state)
    assert expected["lanes"][1].any()
    expected["lanes"][1], expected["bar"][1], expected["isv"][1, 435] = 0, -1, 0
    soft_reset(state, torch.tensor([False, True, False]))
    assert [name for name, tensor in state.tensors().items() if not tensor.equal(expected[name])] == []


def test_each_slot_is_written_by_its_one_writer(twin):
    state = new_state(twin, alike(BUSY | {"cooldown_bars_remaining": 2}))
    parts = {"signals" if name == "finish_tick" else name: partial(run, twin, name, state) for name in STAGES}
    parts |= {name: partial(update, state.isv) for name, update in updates().items()}
    parts["schedules"] = partial(follow_schedules, state, 8)
    writers = defaultdict(set)
    for name, part in [*parts.items()] * 4:
        old = state.isv.clone()
        part()
        for index in (state.isv != old)[0].nonzero().flatten().tolist():
            writers[index].add(name)
    assert writers == {slot.index: {slot.writer} for slot in SLOTS.values() if slot.writer != USER}


def test_the_rollout_and_the_draw_read_nothing_that_is_controlled_beside_them(twin):
    outputs = [slot.index for slot in SLOTS.values() if slot.writer in FOR_THE_LEARNERS]
    results = []
    for spoiled in (False, True):
        state = before(twin, "rollout")
        state.isv[:, outputs] *= torch.nan if spoiled else 1
        twin.module("rollout").rollout(state)
        twin.module("replay").renew(state)
        results.append(snapshot(run(twin, "sample", state)))
    assert [name for name, tensor in results[0].items() if not tensor.equal(results[1][name])] == ["isv"]


def perturbed(base, name):
    value = base.get(name, SETTING_SLOTS[name].default)
    halved = value // 2 if SETTING_SLOTS[name].whole else value / 2
    return base | {name: PERTURBED.get(name, halved if value else 1)}


def outcomes(backend, settings):
    """One population's weights, and the orders that it began with: a row a member."""
    members, shape = alike(*settings), replace(RAGGED, lanes=35, horizon=3, batch=19)
    training = trainer(backend, members, 20, shape)
    state = roughen(training.state)
    for network in (state.critic, state.actor):
        network.online[:] = network.lagged[:] = network.online[0].clone()
    refresh_copies(state)
    # An untrained policy trades often enough for Kelly's estimate to take over.
    orders = traded(policies_of(state), range(700, 820))[0]
    training.run(20)
    trained, kept = policies_of(state), state.best_tick.cpu()[:, None]
    return np.hstack((orders, trained.critic, trained.actor, kept))


@devices
def test_every_setting_changes_what_is_learned_or_traded(device, monkeypatch):
    monkeypatch.setattr(trainer_module, "TICKS_A_CHECK", 5)
    # These act outside training, in the real account or on the choice of members, and have their own tests.
    outside = {*range(4, 10), *range(20, 300)}
    idle = [name for name, slot in SETTING_SLOTS.items() if slot.index not in outside]
    for base in (BUSY, RETREATING):
        *changed, usual, again = outcomes(
            choose(device), [*(perturbed(base, name) for name in idle), base, base]
        )
        unchanged, control = (changed == usual).all(1), (usual == again).all()
        assert control, "the same settings must give the same outcome, or a difference would prove nothing"
        idle = [name for name, same in zip(idle, unchanged, strict=True) if same]
    assert not idle, " ".join(idle)
