"""Each controller against values worked by hand. A blend of 0.25 and the targets are in `rows.TARGETS`."""

from math import inf, nan

import pytest
import torch
from pytest import approx

from agent.controllers import schedules, updates
from agent.isv import slots as s
from tests.controllers.rows import read, rows, started


def after(name, *members, times=1, slot=None):
    isv = started(*members)
    for _ in range(times):
        updates()[name](isv)
    return read(isv, slot or name)


def test_ppo_clip_narrows_on_a_high_kl():
    members = [{"actor_kl": kl} for kl in (0.0016, 0.0014, 0.0007, 0.0006)]
    assert after("ppo_clip", *members) == approx([0.2 / 1.5, 0.2, 0.2, 0.3])


def test_target_tau_rises_on_a_wide_gap():
    members = [{"target_gap": gap} for gap in (0.046, 0.044, 0.021, 0.019)]
    assert after("target_tau", *members) == approx([0.0075, 0.005, 0.005, 0.005 / 1.5])


def test_later_observations_are_blended():
    # 0.2 -> 0.3 at once; then 0.45 is wanted, and a quarter of the way is 0.3375.
    assert after("ppo_clip", {"actor_kl": 1e-5}, times=2) == approx([0.3375])


def test_rollout_steps_reads_variance_over_mean_size_over_root_length():
    base = {"rollout_bootstrap": 2500, "advantage_abs": 2.0}  # the noise is the variance over 100
    members = [base | {"advantage_var": var} for var in (1.3, 1.1, 0.6, 0.5)]
    assert after("rollout_steps", *members) == approx([3750, 2500, 2500, 2500 / 1.5])


def test_rollout_steps_floors_the_mean_size():
    base = {"rollout_bootstrap": 2500, "advantage_abs": 0.0}  # the noise is the variance over 5e-5
    members = [base | {"advantage_var": var} for var in (1e-6, 4e-7, 1e-7)]
    assert after("rollout_steps", *members) == approx([3750, 2500, 2500 / 1.5])


def test_rollout_steps_settles_where_its_own_length_meets_the_target():
    # The noise is 1 / sqrt(length): within a factor of 1.5 of 0.008 from 6,944 to 35,156 steps.
    signals = {"advantage_var": 1.0, "advantage_abs": 1.0}
    members = [signals | {"rollout_bootstrap": length} for length in (200, 200_000)]
    short, long = after("rollout_steps", *members, times=100)
    assert 6944 < short < 6944 * 1.13 and 35_156 / 1.1 < long < 35_156


def test_per_alpha_steps_toward_the_alpha_that_kurtosis_asks_for():
    # A kurtosis of 21 asks for 0.2 + 0.4 * 18 / 24 = 0.5.
    members = [{"td_kurtosis": 21, "per_alpha": alpha} for alpha in (0.32, 0.34, 0.74, 0.78)]
    assert after("per_alpha", *members) == approx([0.32 * 1.125, 0.34, 0.74, 0.78 - 0.26 / 4])


def test_per_alpha_takes_a_small_excess_for_noise():
    # With no excess 0.2 is asked for, within the band of 0.14; an excess of 0.9 asks for 0.252, above it.
    base = {"td_kurtosis": 3.9, "per_alpha": 0.14}
    changes = ({}, {"kurt_noise_floor": 0.8}, {"kurt_gaussian": 2.5}, {"td_kurtosis": 1.0})
    assert after("per_alpha", *(base | change for change in changes)) == approx([0.14, 0.1575, 0.1575, 0.14])


def test_per_alpha_saturates():
    [alpha] = after("per_alpha", {"td_kurtosis": 1e9, "schulman_tolerance": 1.1}, times=50)
    assert 0.6 / 1.1 < alpha < 0.6 * 1.1


@pytest.mark.parametrize(
    ("name", "high", "low"),
    [
        ("ppo_clip", {"actor_kl": 1e-9}, {"actor_kl": 1e3}),
        ("target_tau", {"target_gap": 1e3}, {"target_gap": 1e-9}),
        ("rollout_steps", {"advantage_var": 1e9}, {"advantage_var": 1e-20}),
        ("ppo_ratio_clamp", {"largest_ratio": 1e9}, {"largest_ratio": 1e-3}),
        ("q_scale", {"q_spread": 1e9}, {"q_spread": 1e-9}),
    ],
)
def test_an_output_stops_at_its_bounds(name, high, low):
    assert after(name, high, low, times=200) == approx([s.SLOTS[name].high, s.SLOTS[name].low], rel=1e-5)


def test_reward_scale_falls_by_the_cube_root_of_the_excess_mass():
    members = [{"edge_mass": mass} for mass in (0.064, 0.008, 0.0, 1.0)]
    assert after("reward_scale", *members) == approx([0.5, 1, 1, 0.25])


def test_reward_scale_recovers_no_higher_than_its_bootstrap():
    member = {"reward_scale_bootstrap": 2.0, "reward_scale": 0.8, "edge_mass": 0.0}
    assert after("reward_scale", member) == approx([0.85])
    [scale] = after("reward_scale", member, times=100)
    assert 1.999 < scale <= 2


def test_reward_scale_comes_down_fast_from_ten_times_too_high():
    isv = started({"reward_scale_bootstrap": 10.0})
    for _ in range(12):  # returns with a deviation of 3.8 put the target's mass past the edge at a scale of 1
        isv[:, s.EDGE_MASS.index] = torch.erfc(10 / (3.8 * isv[:, s.REWARD_SCALE.index]) / 2**0.5)
        updates()["reward_scale"](isv)
    assert read(isv, "reward_scale") == approx([1], abs=0.1)


def test_ratio_clamp_keeps_its_headroom():
    members = [{"largest_ratio": 8.0}, {"largest_ratio": 1.5}, {"largest_ratio": 8.0, "ppo_ratio_clamp": 4.0}]
    assert after("ppo_ratio_clamp", *members) == approx([16, 3, 7])


def test_shaping_scale_falls_with_the_larger_component_and_never_rises():
    members = [
        {"abs_market": 0.5, "abs_micro": 0.02, "abs_opp_cost": 0.001},
        {"abs_market": 0.5, "abs_micro": 0.001, "abs_opp_cost": 0.04},
        {"abs_market": 0.5, "abs_micro": 0.009, "abs_opp_cost": 0.009},
        {"abs_market": 0.5, "abs_micro": 0.02, "shaping_scale": 0.0},
    ]
    assert after("shaping_scale", *members) == approx([0.0875, 0.08125, 0.1, 0], abs=1e-8)


def test_q_scale_is_a_moving_average_of_the_spread():
    assert after("q_scale", {"q_spread": 0.5}, times=2) == approx([0.275])


PAIRS = pytest.mark.parametrize("hold", ["", "hold_"])


def caps_after(hold, *members, times=1):
    named = [{hold + name: value for name, value in m.items()} | {"abs_market": 1.0} for m in members]
    sides = [f"{hold}reward_{side}_cap" for side in ("pos", "neg")]
    return [after(f"{hold}reward_caps", *named, times=times, slot=side) for side in sides]


@PAIRS
def test_each_cap_widens_on_its_own_share(hold):
    members = [{"clipped_high": 0.002, "clipped_low": 0.0005}, {"clipped_high": 0.0005, "clipped_low": 0.002}]
    assert caps_after(hold, *members) == [[5.3125, 5], [-10, -10.625]]


@PAIRS
def test_a_cap_that_cannot_be_used_widens_from_its_default(hold):
    shares = {"clipped_high": 0.5, "clipped_low": 0.5}
    members = [shares | {"reward_pos_cap": x, "reward_neg_cap": -x} for x in (0, nan, inf, -3, 1e3, 1e-3)]
    assert caps_after(hold, *members) == [[5.3125] * 6, [-10.625] * 6]


@PAIRS
def test_caps_stop_at_their_bounds(hold):
    pos, neg = caps_after(hold, {"clipped_high": 0.5, "clipped_low": 0.5}, times=150)
    assert 49.99 < pos[0] <= 50 and -100 <= neg[0] < -99.99


def test_trade_caps_narrow_back_to_the_defaults_and_no_further():
    members = [{"reward_pos_cap": 20, "reward_neg_cap": -40}, {}, {"reward_pos_cap": 2, "reward_neg_cap": -3}]
    assert caps_after("", *members) == [[19, 5, 2], [-38, -10, -3]]
    assert caps_after("", *members, times=150) == [approx([5, 5, 2]), approx([-10, -10, -3])]


def test_the_hold_caps_narrow_slots_483_and_484():
    assert (s.HOLD_REWARD_POS_CAP.index, s.HOLD_REWARD_NEG_CAP.index) == (483, 484)
    assert caps_after("hold_", {}) == [[4.75], [-9.5]]
    assert caps_after("hold_", {}, times=150) == [approx([2.5]), approx([-5])]


def test_temperature_cools_geometrically_or_linearly_to_zero():
    cooling = {"temperature_start": 1.0, "temperature_end": 0.04, "cooling_share": 0.5}
    isv = rows(*[cooling] * 4, cooling | {"temperature_end": 0}, cooling | {"temperature_start": 0})
    schedules.update(isv, torch.tensor([0, 0.25, 0.5, 1, 0.125, 0.25]))
    assert read(isv, "temperature") == approx([1, 0.2, 0.04, 0.04, 0.75, 0.02])


def test_the_learning_rate_falls_linearly_to_its_end():
    isv = rows({"lr_end": 0}, {"lr_end": 0.2}, {"lr_end": 1, "temperature_start": 0, "temperature_end": 0})
    schedules.update(isv, torch.tensor(0.75))
    assert read(isv, "lr_factor") == approx([0.25, 0.4, 1])
    assert read(isv, "temperature")[2] == 0


def test_the_caps_follow_their_step_their_threshold_and_their_floors():
    quiet = {"abs_market": 1.0, "controller_blend": 1, "cap_step": 2, "clipped_high": 0.0005}
    narrowing = quiet | {"cap_narrow_below": 0.6}
    members = [quiet | {"clipped_high": 0.002}, quiet, narrowing, narrowing | {"reward_caps_floor": 0.8}]
    assert after("reward_caps", *members, slot="reward_pos_cap") == approx([10, 5, 5, 4])
    members = [quiet | {"hold_reward_caps_floor": floor} for floor in (0.1, 0.7)]
    assert after("hold_reward_caps", *members, slot="hold_reward_neg_cap") == approx([-5, -7])


def test_reward_scale_follows_its_response_and_its_limits():
    root = {"reward_scale": 0.5, "controller_blend": 1, "reward_scale_response": 0.5, "edge_mass": 0.032}
    members = [root, root | {"reward_scale_fall": 0.8}, root | {"edge_mass": 0.002, "reward_scale_rise": 1.5}]
    assert after("reward_scale", *members) == approx([0.25, 0.4, 0.75])
