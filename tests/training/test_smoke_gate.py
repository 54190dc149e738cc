"""An integrated run: everything on, all values finite, every controller has emitted, and the loss falls."""

import json
from dataclasses import replace

import numpy as np

from agent.backend import choose
from agent.isv import slots as s
from agent.training import trainer as trainer_module
from agent.training.diagnostics import action_entropy, curve, write_diagnostics
from tests.triton_kernels.runs import EVERYTHING_ON, devices, finish, population, traded
from tests.triton_kernels.states import (
    FEW,
    SINGLE,
    members_of,
    steady_market,
    with_window,
)

BAD_START = {"reward_scale_bootstrap": 10, "per_alpha": 0.05, "rollout_bootstrap": 200, "eps_bootstrap": 0.05}


def assert_sound(trained):
    arrays = (*trained.policies.arrays().values(), trained.history.isv, trained.validation)
    assert all(np.isfinite(array).all() for array in arrays)
    assert not trained.recoveries.any() and not trained.dropped.any()
    for slot in (slot for outputs in s.controller_outputs().values() for slot in outputs):
        values = curve(trained.history, slot)
        assert ((np.float32(slot.low) <= values) & (values <= np.float32(slot.high)) & (values != 0)).all(), (
            slot
        )
    loss = curve(trained.history, s.CRITIC_LOSS)
    assert (loss[-1] < loss[0]).all()


@devices
def test_a_run_with_everything_on(device, tmp_path):
    near = EVERYTHING_ON | {"gamma": 0.7}  # the first distributions are then too wide, so the loss must fall
    backend, members = choose(device), members_of(near, near | BAD_START)
    trained = finish(population(backend, members, ticks=160))
    assert_sound(trained)
    for name, outputs in s.controller_outputs().items():
        assert all(np.ptp(curve(trained.history, slot)[:, 1]) for slot in outputs), f"{name} never moved"

    assert (traded(trained.policies, range(710, 1000))[1] > 0).all()  # the market has a strong trend

    write_diagnostics(tmp_path / "diag.jsonl", trained.history)
    lines = [json.loads(line) for line in (tmp_path / "diag.jsonl").read_text().splitlines()]
    assert (len(lines), lines[0]["step"], lines[-1]["step"]) == (2 * 102, 335, 160 * 335)
    assert lines[0]["controllers"]["ppo_clip"] == lines[0]["isv_config"]["eps_bootstrap"] == 0.2


def test_a_few_ticks_on_either_backend(backend, monkeypatch):
    # Small enough for the interpreter. Every bar is the same rise, so four ticks can lower the loss.
    monkeypatch.setattr(trainer_module, "CONTROL_EVERY", 3)
    [member] = members_of(EVERYTHING_ON | {"reward_pos_cap": 5, "reward_neg_cap": -5, "critic_lr": 0.02})
    member = with_window(member, validation=range(708, 712))
    shape = replace(FEW, horizon=2, batch=19)
    assert_sound(finish(population(backend, [member], 4, shape, steady_market(move=0.04))))


@devices
def test_action_entropy_is_above_zero_with_a_single_lane(device):
    trained = finish(population(choose(device), members_of({"temperature_end": 1}), ticks=120, shape=SINGLE))
    # The shares start even. Had the lane made one choice throughout, these 600 steps would leave 1.12.
    assert (action_entropy(trained.history) > 1.2).all()
