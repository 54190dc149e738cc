"""A profit that rests on shorts which paid nothing names the borrow rate that would undo it."""

from dataclasses import replace

import numpy as np
import pytest

from agent.dataset.terms import InstrumentSpec
from agent.evaluation.assessment import Assessment
from agent.evaluation.findings import FreeShorts
from agent.evaluation.notes import notes_on
from agent.report.sentences.verdict import conclusion
from tests.evaluation.scripted import HOUR, START, account, costing, gapped_bars

DAYS = 3000
HARD_TO_BORROW = np.arange(DAYS) // 30 % 2 == 1


def assessed(side, fee=0.6, terms=None, borrow=None, **settings):
    """In every other month the price moves to `side` by `fee` a year, and the account is on that side."""
    bars = gapped_bars(DAYS, 0, vol=0.003, drift=side * fee / 365.25 * np.roll(HARD_TO_BORROW, 1))
    bars = replace(bars, time=START + 24 * HOUR * np.arange(DAYS), borrow=borrow)
    tested = account(bars, costing(0, settings), side * HARD_TO_BORROW, terms and {"": terms})
    return Assessment(tested, tested, None, {}, {})


@pytest.mark.parametrize("fee", [0.3, 0.9])
def test_the_rate_that_is_named_leaves_no_profit(fee):
    free = assessed(-1, fee)
    rate = free.free_shorts.break_even_rate
    assert rate == pytest.approx(fee, abs=0.09)  # three standard errors
    assert FreeShorts(rate) in notes_on(free)
    assert free.verdict.outcome == "edge" and f"{rate:.1%}" in str(conclusion(free))
    paid = assessed(-1, fee, **{"market.carry_short": rate})
    assert paid.backtest.curve.equity[-1] == pytest.approx(1, abs=0.01)


def test_nothing_is_said_where_no_short_was_free_or_no_lender_asks_so_much():
    for result in (
        assessed(1),
        assessed(-1, fee=0),
        assessed(-1, fee=2.5),
        assessed(-1, borrow=np.full(DAYS, 0.01)),
        assessed(-1, terms=InstrumentSpec(funded=False)),
        assessed(-1, terms=InstrumentSpec(carry_short=0.01)),
        assessed(-1, **{"market.carry_short": 0.01}),
    ):
        assert result.free_shorts is None and "borrow rate" not in str(conclusion(result))
