"""The signals that the controllers read, from readings set by hand."""

from math import log, nan

import pytest
from pytest import approx

from agent import constants as c
from agent.isv import slots as s
from tests.controllers.rows import read
from tests.triton_kernels.stages import run
from tests.triton_kernels.states import alike, new_state


def fed(backend, state, level, ratios=(2, 0.25)):
    state.tallies.zero_()[:, -1] = level * state.shape.steps_per_tick
    state.advantages.fill_(-level)
    state.critic_stats.fill_(level)
    state.ratios.zero_()
    state.ratios[:, 0], state.ratios[:, -1] = ratios
    return run(backend, "finish_tick", state).isv


@pytest.fixture
def state(backend):
    return new_state(backend, alike({"signal_alpha": 0.1}, {"signal_alpha": 0.5}))


def test_the_first_tick_counts_in_full_and_later_ones_by_signal_alpha(backend, state):
    names = ("q_spread", "abs_market", "target_gap", "edge_mass", "critic_loss", "advantage_abs")
    for level, expected in ((0.5, [0.5, 0.5]), (1.0, [0.55, 0.75])):
        isv = fed(backend, state, level)
        assert {name: read(isv, name) for name in names} == dict.fromkeys(names, approx(expected))
    assert state.tick.tolist() == [2, 2]


def test_kl_and_the_largest_ratio_count_only_steps_that_drew_a_size(backend, state):
    isv = fed(backend, state, 1)
    assert read(isv, "actor_kl") == approx([((1 - log(2)) + (-0.75 + log(4))) / 2] * 2, rel=1e-5)
    assert read(isv, "largest_ratio") == approx([4, 4])  # a ratio of a quarter strays as far as one of 4


def test_a_reading_that_is_missing_or_not_finite_leaves_its_signal_alone(backend, state):
    signals = slice(s.ADVANTAGE_WEIGHT.index, s.ADVANTAGE_ABS.index + 1)
    first = fed(backend, state, 1)[:, signals].clone()
    assert fed(backend, state, nan, ratios=(0, 0))[:, signals].equal(first)


def test_the_target_gap_is_corrected_for_the_decay_of_the_rate(backend, state):
    state.isv[0, s.LR_FACTOR.index], state.isv[1, s.LR_FACTOR.index] = 0.25, 0
    assert read(fed(backend, state, 1), "target_gap") == approx([2, c.MIN_LR_FACTOR**-0.5], rel=1e-5)
