"""A column that tilts only the next bar, by 0.1 of its deviation. In 10,000 bars, following it has a t of 10.

A step of k bars has the same gain, root k times the noise, and comes k times less often: a t of 10 / k.
"""

from dataclasses import replace

import numpy as np
import pytest

from agent.study.plan import Plan
from agent.study.probe import Probe
from tests.evaluation.scripted import bars_of, costing, data_of

BARS, TRAINING = 20_000, (range(1000, 11_000),)


def data_and_config(bps, from_bar=0):
    column, noise = np.random.default_rng(0).standard_normal((2, BARS))
    moves = 0.01 * (noise + 0.1 * np.roll(column, 1) * (np.arange(BARS) >= from_bar))
    closes = 100 * np.cumprod(1 + moves)
    bars = replace(bars_of(np.append(100, closes[:-1]), closes), extra={"tilt": column})
    config = costing(bps, {"isv.interval": 0, "train.folds": 2})
    return data_of(bars, config)[0], config


def intervals(plan):
    return [member.role.interval for member in plan.members]


def test_a_quick_signal_draws_the_seeds_to_the_short_rungs():
    data, config = data_and_config(0)
    assert Probe(TRAINING).t(data, (1, 2)) == pytest.approx({1: 10, 2: 5}, abs=2)  # a t has a deviation of 1
    assert intervals(Plan(data, config)) == [1, 2, 1, 2] * 3
    column = data.market.features.shape[1] - 1
    assert intervals(Plan(data, config, masked=(column,))) == [1, 2, 8, 4] * 3


def test_a_signal_that_cannot_repay_its_cost_leaves_the_long_rungs():
    assert intervals(Plan(*data_and_config(40))) == [4, 8, 2, 32] * 3


def test_tested_bars_have_no_say():
    assert intervals(Plan(*data_and_config(0, from_bar=12_000))) == [1, 2, 8, 4] * 3
