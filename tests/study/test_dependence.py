"""A feature that instruments share is held to the evidence of their shared luck."""

import numpy as np
import pytest

from agent.config import Config
from agent.study.plan import Plan
from benchmarks.markets import planted_universe
from tests.evaluation.scripted import data_of


def pulls(instruments, **settings):
    config = Config.of({"train.folds": 1, "train.test_share": 0.1, **settings})
    data = data_of(list(instruments), config)[0]
    return dict(zip(data.features.names, Plan(data, config).members[0].sparsity, strict=False))


@pytest.fixture(scope="module")
def instruments():
    return planted_universe("crowded", 21, 3000, 0).instruments


def test_a_shared_feature_takes_the_design_effect_of_a_clustered_sample(instruments):
    # The factor is 0.3 of each of 21 instruments' variance, and so of each one's own trend.
    found = pulls(instruments)
    assert found["weekday"] == pytest.approx(np.sqrt(1 + 20 * 0.3), rel=0.1)
    assert found["trend_1"] == pytest.approx(np.sqrt(1 + 20 * 0.3**2), rel=0.1)
    assert found["relative_trend_13"] == 1


def test_it_can_be_switched_off(instruments):
    assert set(pulls(instruments[:3], **{"isv.crowding_power": 0}).values()) == {1}


def test_hedged_returns_and_single_instruments_share_no_luck(instruments):
    assert max(pulls(instruments, **{"account.neutral": True}).values()) < 1.1
    assert pulls(instruments[:1]) == {}


def test_it_is_measured_on_the_returns_that_are_learnt(instruments):
    """Residual returns keep a quarter of the bar's mean, and so little of the luck that the weekday meets."""
    assert (
        pulls(instruments, **{"isv.residual_returns_from": 21})["weekday"]
        < 0.5 * pulls(instruments)["weekday"]
    )
