"""Direction selection against values worked by hand."""

from math import log, nan

import pytest
import torch

from agent.constants import FLAT, HOLD, LONG, SHORT
from tests.controllers.rows import rows, same_bits
from tests.triton_kernels.states import assert_near, favouring, logits_of

# Long leads by 0.4, so softmax(e_dir / q_scale) is (1, 1, 3, 1) / 6, whose entropy is 0.896241 of ln 4.
UNSURE = (0, 0, 0.4, 0)
FLOOR = {"q_scale": 0.4 / log(3), "hold_floor_steepness": 10, "hold_floor_threshold": 0.9}
RISKY = ({-2: 0.5, 2: 0.5}, 0, {-4: 0.7, 4: 0.3}, -0.4)  # means of 0, 0, -1.6 and -0.4
# 100 lanes, whose uniforms for Short and Long cover the unit square evenly.
TENTHS = (torch.arange(10) + 0.5) / 10
GRID = torch.stack((TENTHS.repeat(10), TENTHS.repeat(10), TENTHS.repeat_interleave(10), TENTHS.repeat(10)))


def select(backend, logits, *members, uniforms=GRID, cooldown=0.0):
    """Every member and lane sees the same [4, atoms] logits, unless they have a lane axis already."""
    count, lanes = len(members), uniforms.shape[1]
    logits = logits if logits.ndim == 3 else logits[..., None]
    arguments = (
        logits.expand(count, -1, -1, lanes),
        uniforms.expand(count, -1, -1),
        torch.as_tensor(cooldown).expand(count, lanes),
        rows(*members),
    )
    picked = backend.module("direction").select_direction(
        *(x.contiguous().to(backend.device) for x in arguments)
    )
    return type(picked)(*(column.cpu() for column in picked))


def unanimous(picked):
    assert (picked.direction == picked.direction[:, :1]).all()
    return picked.direction[:, 0].tolist()


@pytest.mark.parametrize(
    ("change", "tipping_gain"),
    [
        ({}, 2.23930),  # ln 3 / sigmoid(10 * (0.896241 - 0.9))
        ({"hold_floor_steepness": 100}, 2.69856),
        ({"hold_floor_threshold": 0.8}, 1.51825),
    ],
)
def test_the_floor_tips_an_unsure_policy_to_hold(backend, change, tipping_gain):
    members = [FLOOR | change | {"hold_floor_gain": tipping_gain * factor} for factor in (0, 0.999, 1.001)]
    assert unanimous(select(backend, logits_of(*UNSURE), *members)) == [LONG, LONG, HOLD]


@pytest.mark.parametrize("direction", [SHORT, LONG, FLAT])
def test_the_floor_leaves_a_confident_policy_alone(backend, direction):
    picked = select(backend, logits_of(*favouring(direction)), FLOOR | {"hold_floor_gain": 100})
    assert unanimous(picked) == [direction]


def test_slot_435_forces_hold_at_every_temperature(backend):
    members = [{"cooldown_bars_remaining": 1, "temperature": heat} for heat in (0, 0.02, 0.5, 1, 10)]
    assert unanimous(select(backend, logits_of(RISKY[0], -10, 10, 8), *members)) == [HOLD] * 5


def test_the_cooldown_is_a_short_circuit_and_not_a_mask(backend):
    member = {"cooldown_bars_remaining": 3, "temperature": 1e30}  # it would swamp any finite mask
    assert unanimous(select(backend, logits_of(*RISKY), member, member | {"temperature": nan})) == [HOLD] * 2


def test_at_zero_nothing_is_forced_and_a_lane_s_own_counter_acts_alike(backend):
    counters = (torch.arange(100) % 3).float()
    picked = select(backend, logits_of(0, -10, 10, 0), {"temperature": 1}, cooldown=counters)
    assert picked.direction[0].tolist() == [HOLD if counter else LONG for counter in counters]


def test_convictions_match_hand_worked_values(backend):
    picked = select(backend, logits_of(*UNSURE), FLOOR)
    assert_near(picked.conviction, 1 / 3)
    assert_near(picked.q_gap, 0.4)
    assert_near(picked.magnitude_conviction, 0.523495)  # ln 3 / (1 + ln 3)

    picked = select(
        backend, logits_of(-0.4, 0.4, 0, 0.8), FLOOR
    )  # (1, 9, 3, 27) / 40, and no side leads Flat
    assert_near(picked.conviction, 17 / 30)
    assert_near(picked.q_gap, 0.4)
    assert_near(picked.magnitude_conviction, 0)
    assert_near(picked.q_spread, 1.2)


def test_convictions_are_bit_identical_with_the_floor_on_and_off(backend):
    logits = torch.randn(4, 51, 100, generator=torch.Generator().manual_seed(0))
    off = {"hold_floor_gain": 0, "q_scale": 2.0}
    changes = ({}, {"hold_floor_gain": 1}, {"temperature": 1}, {"cooldown_bars_remaining": 1})
    picked = select(backend, logits, *(off | change for change in changes))
    for member in (1, 2, 3):
        assert (picked.direction[member] != picked.direction[0]).sum() > 20
        for values in (picked.conviction, picked.q_gap, picked.magnitude_conviction):
            assert same_bits(values[member], values[0])


@pytest.mark.parametrize(
    ("temperature", "counts"),
    [
        (1, [35, 35, 30, 0]),  # Long wins on its 4; else Short does on its 2
        (0.4, [50, 35, 15, 0]),  # Long's 4 now counts for 0.64, and Short's 2 for 0.8
        (0.2, [50, 50, 0, 0]),
    ],
)
def test_thompson_frequencies_match_the_distributions(backend, temperature, counts):
    picked = select(backend, logits_of(*RISKY), {"temperature": temperature, "hold_floor_gain": 0})
    assert picked.direction[0].long().bincount(minlength=4).tolist() == counts


def test_the_kernel_matches_its_twin(twin, kernels):
    generator = torch.Generator().manual_seed(1)
    logits, uniforms = (
        2 * torch.randn(4, 51, 100, generator=generator),
        torch.rand(4, 100, generator=generator),
    )
    members = ({"temperature": 1}, {"temperature": 0.1, "hold_floor_gain": 1, "q_scale": 2}, {"q_scale": 1})
    ours, theirs = (select(one, logits, *members, uniforms=uniforms) for one in (kernels, twin))
    # A float16 CDF is off by 5e-4 at most, which moves about one sample in 100 by one atom.
    assert (ours.direction != theirs.direction).sum() <= 2
    for actual, expected in zip(ours[1:], theirs[1:], strict=True):
        assert_near(actual, expected, atol=1e-4)  # a float32 mean over a q_scale of 0.1
