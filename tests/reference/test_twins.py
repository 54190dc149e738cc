"""Each kernel of the tick against its twin, from the same state: ragged sizes and three unlike members."""

import importlib
import inspect
import pkgutil
from dataclasses import replace

import pytest
import torch

from agent import constants as c
from agent.backend import PACKAGES
from agent.core.records import ACTOR_BATCH, EPISODE, TRAJECTORY, TRANSITION
from tests.triton_kernels.stages import STAGES, after, before, run
from tests.triton_kernels.states import FEW, POOLED, RAGGED, SINGLE, TINY, assert_near, fix_policy, snapshot

SHAPES = {"ragged": RAGGED, "single": SINGLE, "tiny": TINY, "pooled": POOLED}
LONG = replace(FEW, horizon=22, replay=66)  # into a ring of exactly one tick
shapes = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
EXACT = {"atol": 0, "rtol": 0}
FLOAT32 = {"atol": 1e-6, "rtol": 2e-5}  # sums in another order, and a GPU's approximate division and exp
FLOAT16 = {"atol": 5e-3, "rtol": 2e-3}  # behind two layers of activations that are rounded by 5e-4 each
COPY16 = {"atol": 1e-6, "rtol": 1e-3}  # a last float32 bit can round a float16 copy the other way
PRIORITY = {"atol": 1, "rtol": 5e-3}  # a whole number, from a TD error that is only as good as FLOAT16
ADAM = dict.fromkeys(("online", "lagged", "first", "second"), FLOAT32) | {
    "online16": COPY16,
    "lagged16": COPY16,
}
ACTOR_ADAM = {f"actor.{name}": tolerance for name, tolerance in ADAM.items()}
# What each stage writes. Every other tensor must be left as it was, to the bit.
WRITES = {
    "sample": {"drawn": EXACT, "importance": FLOAT32},
    "look_ahead": {"transitions": FLOAT16},
    "make_targets": {"targets": {"atol": 1e-3, "rtol": 2e-3}, "critic_stats": FLOAT16},
    "critic_gradient": {
        "critic.gradient": FLOAT16,
        "critic_stats": FLOAT16,
        "priorities": PRIORITY,
        "leaves": PRIORITY,
    },
    "update_critic": {f"critic.{name}": tolerance for name, tolerance in ADAM.items()},
    "estimate_advantages": {"advantages": {"atol": 1e-5, "rtol": 1e-5}},
    "actor_gradient_0": {"actor.gradient": FLOAT16, "ratios": FLOAT16},
    "update_actor_0": ACTOR_ADAM,
    "actor_gradient_1": {"actor.gradient": FLOAT16, "ratios": FLOAT16},
    "update_actor_1": ACTOR_ADAM,
    "finish_tick": {"isv": {"atol": 1e-5, "rtol": 5e-5}, "tick": EXACT, "collected": EXACT},
}
RING = ("replay_bar", "replay_lane", "replay_sizes")


def both(kernels, twin, stage, shape):
    ours, theirs = snapshot(after(kernels, stage, shape)), snapshot(after(twin, stage, shape))
    copies = [name for name in theirs if name.endswith("16")]  # which only the kernels read, and keep up
    return ours, theirs | {name: theirs[name.removesuffix("16")].half() for name in copies}


def assert_the_rest_is_equal(ours, theirs, written):
    assert [name for name in ours if name not in written and not ours[name].equal(theirs[name])] == []


def test_every_stage_is_compared():
    assert {*WRITES, "rollout", "validate"} == set(STAGES)


def test_every_launcher_has_a_twin_with_its_file_name_and_signature(kernels, twin):
    package = importlib.import_module(PACKAGES["triton"])
    for name in (found.name for found in pkgutil.iter_modules(package.__path__) if found.name != "launch"):
        ours = kernels.module(name)
        if "launch(" not in inspect.getsource(ours):
            continue
        theirs = vars(twin.module(name))
        pairs = [
            (function, theirs[key])
            for key, function in inspect.getmembers(ours, inspect.isfunction)
            if function.__module__ == ours.__name__ and key in theirs and not key.startswith("_")
        ]
        assert pairs, name
        assert all(inspect.signature(a).parameters == inspect.signature(b).parameters for a, b in pairs), name


@shapes
@pytest.mark.parametrize("stage", WRITES)
def test_a_stage_matches_its_twin(kernels, twin, stage, shape):
    ours, theirs = both(kernels, twin, stage, shape)
    assert_the_rest_is_equal(ours, theirs, WRITES[stage])
    if (
        stage == "look_ahead"
    ):  # two directions within rounding of each other may swap; their value is compared
        same = ours["transitions"][:, TRANSITION.next_best] == theirs["transitions"][:, TRANSITION.next_best]
        assert (~same).sum() <= 1 + same.numel() // 100
        ours["transitions"][:, TRANSITION.next_best] = theirs["transitions"][:, TRANSITION.next_best]
    for name, tolerance in WRITES[stage].items():
        if name.endswith("gradient"):  # partial sums, which each backend may split as it likes
            ours[name], theirs[name] = ours[name].sum(1), theirs[name].sum(1)
            assert ((ours[name] - theirs[name]).norm(dim=1) <= 3e-3 * theirs[name].norm(dim=1)).all()
        assert_near(ours[name], theirs[name], **tolerance)


@pytest.mark.parametrize("shape", [*SHAPES.values(), LONG], ids=[*SHAPES, "long"])
def test_the_rollout_matches_its_twin_lane_by_lane(kernels, twin, shape):
    ours, theirs = both(kernels, twin, "rollout", shape)
    tolerances = {
        "actor_batch": FLOAT16,
        "last_value": FLOAT16,
        "rewards": {},
        "lanes": FLOAT32,
        "bar": EXACT,
    }
    tolerances["trajectory"] = FLOAT16
    assert_the_rest_is_equal(ours, theirs, (*tolerances, *RING, "tallies"))

    # Both draw the same uniforms. A float16 CDF moves about one draw in 100 by an atom, and a few of those
    # change a choice. Such a lane then goes its own way.
    choices = [ACTOR_BATCH.direction, ACTOR_BATCH.size]
    agree = (ours["actor_batch"][:, choices] == theirs["actor_batch"][:, choices]).flatten(1, 2).all(1)
    assert (~agree).sum() <= 1 + agree.numel() // 25
    for one in (ours, theirs):  # a size that is drawn and not used may differ; `actor_batch` has the others
        one["trajectory"][:, [TRAJECTORY.size, TRAJECTORY.log_prob, TRAJECTORY.modes]] = 0
    for name, tolerance in tolerances.items():
        assert_near(ours[name].movedim(-1, 1)[agree], theirs[name].movedim(-1, 1)[agree], **tolerance)

    rows = (2 * shape.steps_per_tick + torch.arange(shape.steps_per_tick)) % shape.replay
    comparable = torch.ones(3, shape.replay, dtype=torch.bool)
    comparable[:, rows] = agree.repeat(1, shape.horizon)
    assert ours["replay_bar"].equal(theirs["replay_bar"])
    assert_near(ours["replay_lane"].mT[comparable], theirs["replay_lane"].mT[comparable], **FLOAT32)
    assert (ours["replay_sizes"] != theirs["replay_sizes"])[
        comparable
    ].sum() <= 2  # two sizes may be that near

    for member, strays in enumerate((~agree).sum(1).tolist()):
        slack = 2 * shape.horizon * strays + 1e-3 * shape.steps_per_tick**0.5
        assert_near(ours["tallies"][member].sum(0), theirs["tallies"][member].sum(0), atol=slack, rtol=5e-3)


def test_the_rollout_s_tallies_match_its_twin_s_when_no_choice_is_close(kernels, twin):
    tallies = []
    for backend in (kernels, twin):
        state = before(backend, "rollout")
        for member, direction in enumerate((c.HOLD, c.HOLD, c.LONG)):
            fix_policy(
                state,
                member,
                [{0: 0.5, 0.8: 0.5} if one == direction else -0.4 * (1 + one) for one in range(4)],
            )
        run(backend, "rollout", state)
        tallies.append(state.tallies.sum(1))
    assert_near(*tallies, atol=1e-3, rtol=1e-4)  # float32 sums of 335 terms


@pytest.mark.parametrize("stage", ["look_ahead", "make_targets"])
def test_targets_are_the_same_however_the_directions_are_shared_among_programs(kernels, stage, monkeypatch):
    apart = snapshot(after(kernels, stage))
    monkeypatch.setattr(kernels.module("targets"), "FULL_CARD", 1)  # as if there were many members
    assert_the_rest_is_equal(apart, snapshot(run(kernels, stage, before(kernels, stage))), ())


@shapes
def test_validation_matches_its_twin(kernels, twin, shape):
    states = [before(backend, "validate", shape) for backend in (kernels, twin)]
    for backend, state in zip((kernels, twin), states, strict=True):
        state.episodes[:, EPISODE.steps].clamp_(max=4)
        state.validation_sums.fill_(7)
        backend.module("validate").validate(state)
    ours, theirs = map(snapshot, states)
    assert_the_rest_is_equal(ours, theirs, ["validation_sums"])
    assert_near(ours["validation_sums"], theirs["validation_sums"], **FLOAT32)
