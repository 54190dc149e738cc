"""Changing slot 468 or 469 changes all four Schulman controllers, and no other."""

import pytest
from pytest import approx

from agent.controllers import updates
from agent.isv.slots import controller_outputs
from tests.controllers.rows import LOUD, read, started

# Each signal stands at about twice its target. A blend of 1 shows the wanted value itself.
TWICE = LOUD | {"actor_kl": 0.002, "target_gap": 0.06, "advantage_var": 0.72, "per_alpha": 0.25}
TWICE |= {"controller_blend": 1}
SCHULMAN = {
    "ppo_clip": (0.2, -1),
    "target_tau": (0.005, 1),
    "rollout_steps": (2048, 1),
    "per_alpha": (0.25, 1),
}


def updated(name):
    isv = started(TWICE, TWICE, TWICE)
    isv[1, 468] = 2.5
    isv[2, 469] = 3.0
    updates()[name](isv)
    return isv


@pytest.mark.parametrize("name", SCHULMAN)
def test_tolerance_and_rate_reach_it(name):
    first, way = SCHULMAN[name]
    assert read(updated(name), name) == approx([first * 1.5**way, first, first * 3.0**way])


@pytest.mark.parametrize("name", sorted(set(updates()) - set(SCHULMAN)))
def test_the_others_ignore_them(name):
    for slot in controller_outputs()[name]:
        assert len(set(read(updated(name), slot.name))) == 1
