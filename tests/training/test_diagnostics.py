"""diag.jsonl from a history written by hand."""

import json
from math import inf, log, nan

import numpy as np
import pytest
from pytest import approx

from agent.core.members import History
from agent.isv.slots import SETTING_SLOTS, SLOTS
from agent.training.diagnostics import write_diagnostics
from tests.controllers.rows import started

EVEN = dict.fromkeys(("share_short", "share_hold", "share_long", "share_flat"), 0.1)
USER = {"eps_bootstrap": 0.3, "lane_bars": 2**24, "kl_target": 1e-8}


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def written(path, *points):
    isv = np.stack([started(*members).numpy()[:, [s.index for s in SLOTS.values()]] for members in points])
    write_diagnostics(path, History(np.arange(1, len(points) + 1) * 2**32, isv))
    return [json.loads(line, parse_constant=refuse) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    later = {"ppo_clip": 0.1, "hold_reward_pos_cap": 7.5, "position_changes": 0.25, "td_kurtosis": 9.5}
    return written(
        tmp_path_factory.mktemp("diag") / "diag.jsonl",
        [{}, USER | EVEN],
        [later | {"share_long": 0.5, "share_flat": 0.5}, USER | {"share_hold": 1.0}],
    )


def test_a_line_for_each_member_at_each_point(lines):
    assert [(x["step"], x["member"]) for x in lines] == [(2**32, 0), (2**32, 1), (2**33, 0), (2**33, 1)]


def test_isv_config_has_every_setting_as_the_user_wrote_it(lines):
    defaults = {name: slot.default for name, slot in SETTING_SLOTS.items()}
    assert all(list(x["isv_config"].keys() ^ defaults.keys()) == [] for x in lines) and len(defaults) >= 26
    assert lines[3]["isv_config"].items() >= USER.items()
    assert lines[0]["isv_config"]["eps_bootstrap"] == 0.2 and lines[0]["isv_config"]["stream_alpha"] == 0.05
    assert [x["isv_config"]["hold_reward_pos_cap"] for x in lines] == [0, 0, 7.5, 0]


def test_the_controllers_block_names_each_output(lines):
    assert lines[2]["controllers"] == {
        "ppo_clip": 0.1,
        "target_tau": 0.005,
        "rollout_steps": 2048,
        "per_alpha": 0.3,
        "reward_scale": 1,
        "ppo_ratio_clamp": 10,
        "reward_caps": [5, -10],
        "hold_reward_caps": [7.5, -10],
        "shaping_scale": 0.1,
        "temperature": 0,
        "q_scale": 0.1,
    }


def test_action_entropy_and_the_signals(lines):
    assert [x["action_entropy"] for x in lines] == approx([0, log(4), log(2), 0])
    assert (lines[2]["position_changes"], lines[2]["signals"]["td_kurtosis"]) == (0.25, 9.5)


def test_no_slot_is_left_out(lines):
    line = lines[0]
    assert {*line, *line["isv_config"], *line["controllers"], *line["signals"]} >= set(SLOTS)


def test_values_that_are_not_finite_become_null(tmp_path):
    diverged = {"critic_loss": nan, "td_var": inf, "td_m3": -inf, "share_hold": inf, "per_alpha": nan}
    bad, good = written(tmp_path / "diag.jsonl", [diverged, {"critic_loss": 3.5}])
    nulls = (bad["critic_loss"], bad["signals"]["td_var"], bad["signals"]["td_m3"], bad["action_entropy"])
    assert nulls == (None,) * 4 and bad["controllers"]["per_alpha"] is None
    assert good["critic_loss"] == 3.5
