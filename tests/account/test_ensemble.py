import numpy as np
import pytest

from agent.account.ensemble import Ensemble, combine, consensus, join
from agent.constants import FLAT, HOLD, LONG, SHORT
from agent.core.track import RUINED
from tests.evaluation.scripted import with_net


def test_seeds_start_with_equal_capital_and_are_weighted_by_their_equity():
    first = with_net([2.0, 0.1, 0], target=[1, 1, 0], conviction=[0.2, 0.2, 0])
    second = with_net([0.0, -0.5, 0], target=[0, -1, 0], conviction=[0.6, 1.0, 0])
    both = combine([first, second])
    assert both.equity == pytest.approx([1, (3 + 1) / 2, (3.3 + 0.5) / 2])
    assert both.target == pytest.approx([0.5, (3 - 1) / 4, 0])
    assert both.conviction == pytest.approx([0.4, 0.6, 0])


@pytest.mark.parametrize(
    ("directions", "targets", "expected"),
    [
        ((HOLD, HOLD), (1.0, 0.5), HOLD),
        ((HOLD, HOLD), (0.0, 0.0), HOLD),
        ((HOLD, FLAT), (-0.5, 0.0), SHORT),
        ((HOLD, FLAT), (0.0, 0.0), FLAT),
        ((LONG, SHORT), (0.5, -0.5), FLAT),
        ((SHORT, HOLD), (-0.25, 1.0), LONG),
    ],
)
def test_direction_is_hold_only_if_every_seed_holds(directions, targets, expected):
    assert consensus([1.0, 1.0], directions, targets, [0.0, 0.0])[0] == expected


def test_one_bar_gives_the_same_bits_as_a_whole_window():
    random = np.random.default_rng(0)
    equity, target, conviction = random.random((3, 11, 30))
    columns = (equity, random.integers(4, size=(11, 30)), target - 0.5, conviction)
    whole = consensus(*(list(column) for column in columns))
    for bar in range(30):
        single = consensus(*(column[:, bar].tolist() for column in columns))
        assert [part.item() for part in single] == [part[bar] for part in whole]


def test_equity_past_float64_still_weighs_the_seeds():
    doubling = np.r_[np.ones(1100), 0.1, 0]
    both = combine([with_net(np.r_[2.0, doubling]), with_net(np.r_[0.0, doubling[:-2], -0.5, 0])])
    assert both.net[-2] == pytest.approx((3 * 0.1 - 0.5) / 4)


def test_each_fold_shares_out_the_capital_afresh():
    tracks = [with_net([gain, 0]) for gain in (1.0, 0.0, 0.5, -0.1)]
    ensemble = Ensemble.of([range(2), range(2, 4)], tracks, [False] * 4)
    assert ensemble.track.equity == pytest.approx([1, 1.5, 1.5, 1.5 * 1.2])
    assert ensemble.seed_track(0).equity == pytest.approx([1, 2, 2, 3])


def test_dropped_members_are_left_out_and_an_empty_fold_stays_in_cash():
    broken = with_net([np.nan, np.nan], target=[np.nan, np.nan])
    tracks = [with_net([0.2, 0]), broken, broken, broken]
    ensemble = Ensemble.of([range(2), range(2, 4)], tracks, [False, True, True, True])
    assert ensemble.track.equity == pytest.approx([1, 1.2, 1.2, 1.2])
    assert ensemble.seeds == [0]


def test_one_ruined_seed_loses_only_its_share():
    ruined = with_net([-1, 0, 0], target=[1, 0, 0], flags=[RUINED] * 3)
    both = combine([ruined, with_net([0, 0.1, 0], target=[0, 1, 0])])
    assert both.equity == pytest.approx([1, 0.5, 0.55])
    assert both.target[1] == 1 and not both.flags.any()


def test_a_ruined_ensemble_stays_at_zero_in_later_folds():
    ruined = with_net([-1, 0, 0], flags=[RUINED] * 3)
    track = join([combine([ruined, ruined]), with_net([0.5, 0], target=[1, 0])])
    assert track.equity.tolist() == [1, 0, 0, 0, 0]
    assert not track.net[1:].any() and not track.target.any()
