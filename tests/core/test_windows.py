"""Where lanes may stand, by hand."""

import numpy as np
import pytest
from pytest import approx

from agent.core.members import Member
from agent.core.windows import training_places, validation_lanes, validation_t
from agent.dataset.folds import Fold
from agent.isv.bootstrap import starting_row


def both(*ranges):
    return tuple(Fold(rows, rows, range(0)) for rows in ranges)


def listed(lanes):
    return np.array(lanes.episodes).T.tolist()


def test_a_tick_s_last_step_ends_on_the_window_s_last_row():
    places = training_places(both(range(10, 50), range(60, 72), range(0), range(80, 93)), 4, 3)
    assert np.array(places.start_ranges).T.tolist() == [[10, 37, 0], [80, 80, 28]]
    assert (places.places, places.independent) == (29, 53 / 4)


def test_lanes_of_one_bar_follow_one_another():
    lanes = validation_lanes(both(range(100, 401)), 1)
    assert listed(lanes) == [[100, 128], [228, 128], [356, 44]] and lanes.independent == 300


def test_spare_lanes_take_other_phases_and_add_no_independent_steps():
    lanes = validation_lanes(both(range(100, 111), range(200, 203), range(300, 306)), 4)
    assert sorted(listed(lanes)) == [[100, 2], [101, 2], [102, 2], [103, 1], [300, 1], [301, 1]]
    assert sorted(lanes.instrument) == [0, 0, 0, 0, 2, 2] and lanes.independent == 15 / 4


def test_too_few_lanes_are_full_and_spread_over_instruments_and_time():
    lanes = validation_lanes(both(*(range(1000 * k, 1000 * k + 1000) for k in range(500))), 1)
    assert set(lanes.instrument) == set(range(500)) and lanes.independent == 512 * 128
    begins = np.histogram(lanes.episodes.first % 1000, 4, (0, 1000 - 128))[0]
    assert begins == approx([128] * 4, abs=10)


@pytest.mark.parametrize("seed", range(20))
def test_every_lane_lies_within_its_window_and_none_is_repeated(seed):
    rng = np.random.default_rng(seed)
    count, longest, k = (int(rng.choice(x)) for x in ((1, 7, 700), (9, 900, 90_000), (1, 3, 64)))
    ranges = [range(longest * i, longest * i + int(n)) for i, n in enumerate(rng.integers(0, longest, count))]
    lanes = validation_lanes(both(*ranges), k)
    assert len(set(lanes.episodes.first)) == len(lanes.instrument) <= 512
    assert bool(len(lanes.instrument)) == any(len(rows) > k for rows in ranges)
    for (first, steps), number in zip(listed(lanes), lanes.instrument, strict=True):
        assert first in ranges[number] and first + steps * k in ranges[number] and 0 < steps <= 128


def test_t_is_the_kept_snapshot_s_sharpe_times_the_root_of_the_bars():
    members = [Member(both(range(401)), 0, starting_row({"interval": k})) for k in (0, 4, 4)]
    validation = np.array([[0.1, 0.2, np.nan], [0.3, -0.1, np.nan]], np.float32)
    assert validation_t(members, np.array([10, 20]), validation, np.array([10, 20, 0])) == approx([2, -2, 0])
