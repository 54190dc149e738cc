import json
from dataclasses import replace

import numpy as np
import pytest

from agent.dataset.bars import Bars
from agent.dataset.doubts import find_doubts
from agent.dataset.fills import FillRule, resolve_fill
from agent.errors import SettingsError
from benchmarks.markets import null_market
from benchmarks.markets.flaws import FLAWS, flawed
from tests.evaluation.scripted import account, bars_of, costing

HOUR = 3600 * 10**9
ROWS = [  # open, high, low, close, volume
    (100, 102, 99, 101, 5),
    (100, 102, 99, 101, 5),  # a copy
    (101, 101, 101, 101, 5),  # one price
    (101, 103, 101, 103, 5),  # no wick
    (103, 104, 101, 102, 0),  # no volume
    (112.2, 112.2, 105, 106, 5),  # opens 10% up
    (107, 116.6, 106, 116.6, 5),  # closes 10% up
]
BARS = Bars(np.arange(7) * HOUR, *np.array(ROWS, float).T)


def marked(mask):
    return np.flatnonzero(mask).tolist()


def test_each_sign_marks_its_bars():
    assert marked(FillRule(repeats=True).no_trade(BARS)) == [1]
    assert marked(FillRule(one_price=True).no_trade(BARS)) == [2]
    assert marked(FillRule(same_close=True).no_trade(BARS)) == [1, 2]
    assert marked(FillRule(zero_volume=True).no_trade(BARS)) == [4]
    assert marked(FillRule(wickless=True).no_range(BARS)) == [2, 3]


def test_only_the_price_that_fills_is_barred():
    at_open = FillRule(limits=(-0.1, 0.1), wide_opens=(60,), wide_closes=(180,))
    at_close = replace(at_open, fill="next_close")
    assert (marked(at_open.no_open(BARS)), marked(at_open.no_trade(BARS))) == ([1, 5], [])
    assert (marked(at_close.no_open(BARS)), marked(at_close.no_trade(BARS))) == ([], [3, 6])


def test_a_stated_limit_bars_every_price_that_far_or_further():
    close = np.array([10, 9, 9.8, 10.78, 13, 6.4, 5.5, 4.5])  # -10%, +8.9%, +10%, +20.6%, and three events
    bars = Bars(np.arange(8) * HOUR, close, close, close, close, np.ones(8))
    bars = replace(bars, split=np.array([1, 1, 1, 1, 1, 2, 1, 1.0]), dividend=np.array([0] * 6 + [0.5, 0.5]))
    assert marked(FillRule(price_limit=0.1).no_open(bars)) == [1, 3, 4, 7]
    assert marked(FillRule("next_close", price_limit=0.1).no_trade(bars)) == [1, 3, 4, 7]


@pytest.mark.parametrize("fill", ["next_open", "next_close"])
def test_the_account_waits_at_a_stated_limit_though_every_doubt_is_waived(fill):
    close = 100 * np.cumprod([1, 1.01, 1.06, 1.07, 1.01, 1.01, 1.01])
    bars = bars_of(close, close)
    held = [
        account(
            bars, costing(0, {"market.fill": fill, "market.price_limit": limit}), [0] + [1] * 6
        ).holdings.exposure
        for limit in (None, 0.05)
    ]
    assert [int((exposure[:, 0] > 0).argmax()) for exposure in held] == [2, 4]


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_feed_of_two_bars_gets_the_files_answers(flaw):
    bars = flawed(flaw, 3000, 1, strength=2, bar_size="1h")
    doubts = find_doubts(bars)
    rule = resolve_fill(bars, doubts)
    stored = FillRule.from_json(json.loads(json.dumps(rule.to_json())))
    assert stored == rule
    for name in ("no_trade", "no_open", "no_range"):
        fed = [getattr(stored, name)(bars[max(row - 1, 0) : row + 1])[-1] for row in range(50)]
        assert fed == getattr(rule, name)(bars)[:50].tolist()
    assert resolve_fill(bars, doubts, "next_open", ["all"]) == FillRule()


def test_the_default_rule_bars_nothing():
    rule = FillRule()
    assert not (rule.no_trade(BARS) | rule.no_open(BARS) | rule.no_range(BARS)).any()


def test_years_without_a_volume_column_still_trade():
    bars = null_market("random_walk", 1000, 0)
    bars.volume[500] = 0
    assert marked(resolve_fill(bars, []).no_trade(bars)) == [500]
    bars.volume[:300] = 0
    assert marked(resolve_fill(bars, []).no_trade(bars)) == []


def test_the_close_written_four_times_still_trades():
    bars = flawed("close_four_times", 500, 0)
    rule = resolve_fill(bars, find_doubts(bars))
    assert not rule.no_trade(bars).any() and rule.no_range(bars).all()


def test_an_unknown_fill_is_refused():
    with pytest.raises(SettingsError, match=r"market.fill.*'open'"):
        resolve_fill(BARS, [], "open")
