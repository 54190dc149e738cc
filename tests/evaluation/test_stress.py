import math

import numpy as np
import pytest

from agent.evaluation import stress
from tests.evaluation.scripted import (
    APART,
    costing,
    foresight,
    gapped_bars,
    ordered,
    study,
    with_net,
)

BARS = gapped_bars(600, 3)


def targets_at_random(window, member):
    targets = np.random.default_rng(member).choice([None, None, -1, 0, 0.5, 1], len(window))
    return [*targets[:-2], 0, 0]


def total_return(bps, script=targets_at_random, **options):
    return study(BARS, costing(bps, APART), script=script, run=ordered, **options).summary["test"][
        "total_return"
    ]


def test_break_even_worked_by_hand():
    # One order of the whole account earned 1% after 6 bp, so it could have paid 106.
    assert stress.break_even_bps(with_net([0.01, 0], turnover=[1, 0], cost=[6e-4, 0])) == pytest.approx(106)
    assert stress.break_even_bps(with_net([-0.01, 0], turnover=[1, 0], cost=[6e-4, 0])) == pytest.approx(-94)


def test_there_is_no_break_even_without_trading_or_after_ruin():
    assert math.isnan(stress.break_even_bps(with_net([0, 0], cost=[6e-4, 0])))
    assert math.isnan(stress.break_even_bps(with_net([-1, 0], turnover=[1, 0], cost=[6e-4, 0])))


def test_running_again_at_the_break_even_cost_earns_nothing():
    def knowing(window, member):
        return [*(foresight(BARS)(window, member)[:-2] - 1), 0, 0]

    summary = study(BARS, costing(5, APART), script=knowing, run=ordered).summary
    assert summary["test"]["total_return"] > 3
    # Costs change the drift of a position a little, which the stress figures leave out.
    assert total_return(summary["stress"]["break_even_cost_bps"], knowing) == pytest.approx(0, abs=0.01)


def test_double_cost_matches_running_again_at_twice_the_fee():
    summary = study(BARS, costing(6, APART), script=targets_at_random, run=ordered).summary
    assert summary["test"]["total_return"] - total_return(12) > 0.04
    assert summary["stress"]["double_cost"]["total_return"] == pytest.approx(total_return(12), abs=2e-4)


def test_extra_cost_can_ruin_an_account():
    curve = with_net([0.1, -0.95, 0.5, 0]).paying(np.array([0, 0.1, 0, 0]))
    assert curve.equity == pytest.approx([1, 1.1, 0, 0]) and curve.ruined[-1]


def test_one_bar_late_matches_running_again_with_the_orders_shifted():
    def shifted(window, member):
        return [None, *targets_at_random(window, member)[:-3], 0, 0]

    summary = study(BARS, costing(6, APART), script=targets_at_random, run=ordered).summary
    assert summary["stress"]["one_bar_late"]["total_return"] == pytest.approx(total_return(6, shifted))


def test_a_look_ahead_does_not_survive_being_late():
    summary = study(BARS, costing(1), script=foresight(BARS)).summary
    assert (
        summary["test"]["sharpe_per_bar"] > 0.6 > 0.15 > summary["stress"]["one_bar_late"]["sharpe_per_bar"]
    )


def test_a_late_account_leaves_the_positions_that_stops_closed():
    result = study(
        BARS, costing(1, stop_loss_vols=1), 1, 1, script=lambda rows, _: np.where(np.array(rows) % 30, 1, 2)
    )
    own, late = result.backtest.curve.target, result.late.curve.target
    assert result.summary["limits"]["stops"] > 5
    assert late.any() and not late[1:][own[:-1] == 0].any()
