"""Instruments whose timestamps are on different clocks."""

from dataclasses import replace

import numpy as np
import pytest

from agent.dataset.doubts import BLOCKS
from agent.dataset.reader import read_universe
from benchmarks.markets import null_universe
from benchmarks.markets.universes import NULL_UNIVERSES
from tests.dataset.frames import frame_of, judged
from tests.evaluation.scripted import HOUR, START, gapped_bars


def sharing_news(ahead, share=1.0, bars=1500):
    """Hourly bars with a common factor, which each instrument shows so many bars early."""
    factor = share * 0.01 * np.random.default_rng(9).standard_normal(bars + 24)
    return [
        replace(gapped_bars(bars, k, drift=factor[early : early + bars]), symbol=f"S{k:02}")
        for k, early in enumerate(ahead)
    ]


def leaks(instruments, **options):
    doubts = judged(instruments, **options).doubts
    return {doubt.symbol: doubt.sentence for doubt in doubts if doubt.kind == "leak"}


@pytest.mark.parametrize("hours", [1, 9])
def test_one_instrument_on_another_clock_is_named_with_its_lead(hours):
    for ahead, start in (([hours] + [0] * 7, "Its returns"), ([0] + [hours] * 7, "The other instruments'")):
        ((symbol, sentence),) = leaks(sharing_news(ahead)).items()
        assert symbol == "S00" and sentence.startswith(start) and f" {hours} bar" in sentence


def test_a_lead_that_is_over_before_an_order_fills_is_no_doubt():
    assert not leaks(sharing_news([1, 0]), asked="next_close")
    assert leaks(sharing_news([2, 0]), asked="next_close")


def test_a_faint_lead_over_many_followers_is_no_doubt():
    leader = replace(gapped_bars(1000, 99), symbol="LEADER")
    echo = np.append([0, 0], 0.15 * np.diff(np.log(leader.close))[:-1])
    assert not leaks(
        [leader, *(replace(gapped_bars(1000, k, drift=echo), symbol=f"S{k:02}") for k in range(16))]
    )


@pytest.mark.parametrize("fill", ["auto", "close"])
@pytest.mark.parametrize("kind", NULL_UNIVERSES)
def test_closes_that_are_hours_apart_are_no_doubt(kind, fill):
    assert not leaks(null_universe(kind, 4, 800, 0), asked=fill)


def test_it_leaves_no_verdict_unless_it_is_trusted():
    instruments = sharing_news([1, 1, 0, 0], 2.0, 600)
    fills, _, doubts = judged(instruments)
    assert {(doubt.kind, doubt.effect) for doubt in doubts} == {("leak", BLOCKS)}
    assert judged(instruments, known=fills).doubts == doubts
    assert not leaks(instruments, trust=["leak"])


def daily(instruments):
    return [replace(bars, time=START + 24 * HOUR * np.arange(len(bars))) for bars in instruments]


def test_daily_opens_that_lack_the_others_news_make_the_cross_features_wait():
    _, lagged, doubts = judged(daily(sharing_news([1, 1, 0, 0], 0.5)))
    assert lagged and not doubts
    assert not judged(daily(sharing_news([0, 0, 0, 0], 0.5))).lagged


def test_a_pair_that_follows_each_other_is_left_its_cross_features():
    moves = [np.append([0, 0], np.diff(np.log(gapped_bars(2000, k).close))[:-1]) for k in (0, 1)]
    pair = [replace(gapped_bars(2000, k, drift=0.25 * moves[1 - k]), symbol="AB"[k]) for k in (0, 1)]
    assert not judged(daily(pair)).lagged


def test_inspect_shows_it_without_training():
    facts = read_universe(
        {bars.symbol: frame_of(bars) for bars in sharing_news([1, 0, 0, 0], 2.0)}
    ).describe()
    assert [doubt["kind"] for doubt in facts["doubts"]] == ["leak"]
    assert "different clocks" in facts["instruments"]["S00"]["doubts"][0]["sentence"]
