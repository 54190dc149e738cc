"""Doubts that depend on the other instruments: shared moves, shared limits, and the number tested."""

from dataclasses import replace

import numpy as np
import pytest

from agent.dataset.bars import PRICES
from agent.dataset.doubts import BLOCKS, ROWS, Action, find_doubts
from agent.dataset.reader import read_universe
from benchmarks.markets import NULL_UNIVERSES, null_universe
from benchmarks.markets.flaws import flawed
from tests.dataset.frames import frame_of, judged, walks
from tests.helpers import shared_file


def scaled(bars, rows, factor, names=PRICES):
    scale = np.ones(len(bars))
    scale[rows] = factor
    return replace(bars, **{name: getattr(bars, name) * scale for name in names})


def kinds(instruments):
    return {(doubt.symbol, doubt.kind) for doubt in judged(instruments).doubts}


CRASHES = {
    "to half": lambda bars, row: scaled(bars, slice(row, None), 0.5),
    "and back": lambda bars, row: scaled(bars, row, 0.6),
    "within the bar": lambda bars, row: scaled(bars, row, 0.5, ["low"]),
    "upward": lambda bars, row: scaled(bars, slice(row, None), 2),
}


@pytest.mark.parametrize("crash", CRASHES.values(), ids=CRASHES)
@pytest.mark.parametrize(("count", "crashing"), [(2, 2), (6, 6), (10, 3), (20, 4)])
def test_a_crash_that_many_share_is_real(crash, count, crashing):
    calm = walks(count)
    together = [crash(bars, 200) for bars in calm[:crashing]] + calm[crashing:]
    apart = [crash(bars, 100 + 7 * k) for k, bars in enumerate(calm[:crashing])] + calm[crashing:]
    assert kinds(together) == set()
    assert kinds(apart) == {(bars.symbol, "wild_price") for bars in calm[:crashing]}


def test_inspect_says_nothing_of_a_shared_crash_and_never_advises_removing_one():
    def facts(instruments):
        return read_universe({bars.symbol: frame_of(bars) for bars in instruments}).describe()

    calm, crash = walks(6), CRASHES["to half"]
    together, alone = facts([crash(bars, 200) for bars in calm]), facts([crash(calm[0], 200), *calm[1:]])
    assert together["doubts"] == together["warnings"] == []
    assert "split" in alone["warnings"][0] and "remove" not in alone["doubts"][0]["remedy"].lower()


def test_a_feed_that_changes_its_units_at_once_stays_in_doubt():
    changed = [scaled(bars, slice(200, None), 0.01) for bars in walks(6)]
    assert kinds(changed) == {(bars.symbol, "wild_price") for bars in changed}


def test_a_split_on_a_day_that_was_merely_bad_for_all_stays_in_doubt():
    first, *others = (scaled(bars, slice(200, None), 0.94) for bars in walks(10))
    assert kinds([scaled(first, slice(200, None), 0.53), *others]) == {("S000", "wild_price")}


@pytest.mark.parametrize(("volume", "found"), [(2, ["wild_price"]), (20, [])])
def test_a_gap_on_huge_volume_is_news_and_no_split(volume, found):
    bars = scaled(walks(1)[0], slice(200, None), 0.5)
    bars.volume[200] = volume * np.median(bars.volume)
    assert [doubt.kind for doubt in find_doubts(bars)] == found


def limited(bars, limit, seed, carried=True):
    """With rare news that passes the limit. What a day cannot move is `carried` to the next."""
    rng, moves, left = np.random.default_rng(seed), [], 0.0
    news = rng.choice((0, -1, 1), len(bars), p=(0.992, 0.004, 0.004)) * rng.uniform(1, 2, len(bars)) * limit
    for move in 0.15 * limit * rng.standard_normal(len(bars)) + news:
        moves.append(np.clip(move + left, -limit, limit))
        left = (move + left - moves[-1]) * carried
    close = (50 * np.cumprod(1 + np.array(moves))).round(2)
    opening = np.append(50, close[:-1])
    high, low = np.maximum(opening, close), np.minimum(opening, close)
    return replace(bars, open=opening, high=high, low=low, close=close, has_open=False)


@pytest.mark.parametrize("carried", [True, False])
@pytest.mark.parametrize(("count", "limit"), [(12, 0.1), (20, 0.07), (16, 0.3)])
def test_a_limit_that_no_instrument_shows_alone_is_found_for_all(count, limit, carried):
    instruments = [limited(bars, limit, k + count, carried) for k, bars in enumerate(walks(count))]
    assert not any(doubt.kind == "limit_lock" for bars in instruments for doubt in find_doubts(bars))
    fills = judged(instruments).fills
    for bars in instruments:
        locked = np.abs(bars.close / bars.open - 1) > 0.99 * limit
        assert fills[bars.symbol].limits == pytest.approx((-limit, limit), rel=0.01)
        assert fills[bars.symbol].no_trade(bars)[1:][locked[1:]].all()
    assert not any(rule.limits for rule in judged(instruments, trust=["limit_lock"]).fills.values())


def test_each_board_keeps_its_own_limit():
    instruments = [limited(bars, (0.1, 0.2)[k % 2], k) for k, bars in enumerate(walks(24, 1200))]
    wild = replace(scaled(walks(1, 1200)[0], slice(1, None, 50), 1.5), symbol="WILD")
    fills = judged([*instruments, wild]).fills
    tightest = [min(map(abs, fills[bars.symbol].limits)) for bars in instruments]
    assert np.round(tightest[::2], 2).tolist() == [0.1] * 12
    assert np.isclose(tightest[1::2], 0.2, atol=0.005).sum() >= 10  # a few seldom pass 10%
    assert not fills["WILD"].limits


def test_splits_that_many_leave_unadjusted_are_no_limit():
    split = [scaled(bars, slice(50 + 9 * k, None), 0.5) for k, bars in enumerate(walks(30))]
    assert {kind for _, kind in kinds(split)} == {"wild_price"}


@pytest.mark.parametrize("kind", NULL_UNIVERSES)
def test_a_wide_honest_universe_has_no_limit_and_no_block(kind):
    doubts = judged(null_universe(kind, 60, 500, 1)).doubts
    assert not [doubt for doubt in doubts if doubt.effect == BLOCKS or doubt.kind == "limit_lock"]


def with_telling_wicks(bars, share):
    """In that share of the bars, the longer wick is on the side of the move after the next."""
    rng, side = np.random.default_rng(0), np.sign(np.roll(bars.close, -2) - np.roll(bars.close, -1))
    side = np.where(rng.random(len(bars)) < share, side, rng.choice((-1, 1), len(bars)))
    top, bottom = np.maximum(bars.open, bars.close), np.minimum(bars.open, bars.close)
    return replace(bars, high=top * (1.004 + 0.002 * side), low=bottom * (0.996 + 0.002 * side))


def test_evidence_that_one_of_many_has_by_chance_counts_only_if_many_have_it():
    (long,), others = walks(1, 1500, seed=1), walks(80, 100)[1:]
    faint = next(
        b for share in np.arange(0.1, 0.4, 0.005) if find_doubts(b := with_telling_wicks(long, share))
    )
    assert [(doubt.kind, doubt.effect) for doubt in find_doubts(faint)] == [("backfilled", BLOCKS)]
    assert kinds([faint, *others]) == set()
    copies = [replace(faint, symbol=f"C{k}") for k in range(12)]
    assert kinds([*copies, *others]) == {(bars.symbol, "backfilled") for bars in copies}


@pytest.mark.parametrize("flaw", ["heikin_ashi", "interpolated", "smoothed", "early_ranges", "backfilled"])
def test_a_plain_flaw_in_one_of_many_is_named_and_counts_for_its_own_bars(flaw):
    odd, others = replace(flawed(flaw, 1500, 0), symbol="ODD", utc=False), walks(100, 50)
    (among_few, *_), (among_many, *_) = (judged([odd, *others[:count]]).doubts for count in (30, 100))
    assert (among_few.symbol, among_few.effect) == ("ODD", BLOCKS)
    assert (among_many.kind, among_many.effect, len(among_many.rows)) == (among_few.kind, ROWS, 1500)


def test_a_model_that_filled_at_opens_fills_at_the_next_close_where_there_are_none():
    trained = judged(walks(3)).fills
    closes = [replace(flawed("closes_only", 300, 2 * k), symbol=symbol) for k, symbol in enumerate(trained)]
    later = judged(closes, known=trained)
    assert later.fills == judged(closes).fills and later.fills["S000"].fill == "next_close"
    assert {doubt.action for doubt in later.doubts} == {Action.NEXT_CLOSE}
    assert judged(closes, "next_open", known=trained).fills["S000"].fill == "next_open"


def test_the_limit_of_a_vendors_file_is_found_for_all():
    fills = judged(read_universe(shared_file("vendors/limit_up_fills.csv.gz")).bars).fills
    assert {tuple(np.round(rule.limits, 2)) for rule in fills.values()} == {(-0.1, 0.1)}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "limits"), [("cn_csi300_1d", (-0.1, 0.1)), ("us_sp500_1d", ())])
def test_real_stocks_have_no_blocking_doubt(name, limits):
    reading = read_universe(shared_file(f"stocks/{name}.parquet"))
    fills, lagged, doubts = judged(reading.bars)
    assert not lagged and not [doubt for doubt in doubts if doubt.effect == BLOCKS]
    assert {tuple(np.round(rule.limits, 2)) for rule in fills.values()} == {limits}
    assert len(reading.warnings) + len({doubt.kind for doubt in doubts}) <= 10
    assert sum(doubt.kind == "wild_price" for doubt in doubts) < 10
