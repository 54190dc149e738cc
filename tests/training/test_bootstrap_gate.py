"""Slots 468 to 477 hold their defaults, and the first emit and the replace-direct check follow them."""

import pytest
from pytest import approx

from agent.controllers import start, updates
from agent.isv.bootstrap import starting_row
from agent.isv.slots import RL_SLOTS_END, SLOTS
from tests.controllers.rows import LOUD, TARGETS, read, rows, started

FIXED = {
    435: ("cooldown_bars_remaining", 0),
    468: ("schulman_tolerance", 1.5),
    469: ("schulman_adjust_rate", 1.5),
    470: ("stream_alpha", 0.05),
    471: ("kurt_gaussian", 3.0),
    472: ("kurt_noise_floor", 1.0),
    473: ("tau_bootstrap", 0.005),
    474: ("eps_bootstrap", 0.2),
    475: ("rollout_bootstrap", 2048),
    476: ("reward_scale_bootstrap", 1.0),
    477: ("ppo_ratio_clamp_bootstrap", 10.0),
    483: ("hold_reward_pos_cap", 0),
    484: ("hold_reward_neg_cap", 0),
}
# An output, its bootstrap slot, a changed value for it, and what the loud signals then want.
each = pytest.mark.parametrize(
    ("name", "bootstrap", "value", "wanted"),
    [
        ("target_tau", "tau_bootstrap", 0.02, 0.03),
        ("ppo_clip", "eps_bootstrap", 0.3, 0.2),
        ("rollout_steps", "rollout_bootstrap", 4096, 6144),
        ("reward_scale", "reward_scale_bootstrap", 3.0, 1.5),
        ("ppo_ratio_clamp", "ppo_ratio_clamp_bootstrap", 20.0, 6.0),
    ],
)


def test_the_fixed_slots_hold_their_defaults():
    row = starting_row()
    assert row.shape == (512,) and RL_SLOTS_END == 478
    for index, (name, default) in FIXED.items():
        assert (SLOTS[name].index, row[index]) == (index, approx(default))


@each
def test_the_first_emit_follows_the_slot(name, bootstrap, value, wanted):
    for emit in (start, updates()[name]):
        isv = rows({}, {bootstrap: value}, LOUD | {bootstrap: value}, {bootstrap: value, f"pin_{name}": 1})
        assert read(isv, name) == [0] * 4
        emit(isv)
        assert read(isv, name) == approx([SLOTS[bootstrap].default, value, value, value])


@each
def test_the_replace_direct_check_follows_the_slot(name, bootstrap, value, wanted):
    # Both outputs stand at `value`, but only the first still equals its bootstrap slot.
    isv = started(LOUD | {bootstrap: value}, LOUD | {bootstrap: value * 2, name: value})
    updates()[name](isv)
    assert read(isv, name) == approx([wanted, value + (wanted - value) * TARGETS["controller_blend"]])


@each
def test_start_leaves_an_output_that_has_emitted(name, bootstrap, value, wanted):
    assert read(started({name: wanted}), name) == approx([wanted])


def test_a_bootstrap_outside_the_bounds_is_emitted_and_then_pulled_inside():
    isv = started({"eps_bootstrap": 5.0}, {"eps_bootstrap": 5.0, "actor_kl": TARGETS["kl_target"]})
    assert read(isv, "ppo_clip") == [5, 5]
    updates()["ppo_clip"](isv)
    assert read(isv, "ppo_clip") == approx([5, SLOTS["ppo_clip"].high])
