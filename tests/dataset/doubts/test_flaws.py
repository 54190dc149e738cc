"""Each flaw is named, and is either mended or blocks the verdict."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from agent.dataset.bars import PRICES
from agent.dataset.doubts import BLOCKS, KINDS, MENDED, ROWS, Doubt, condense, find_doubts, under_fill
from agent.dataset.fills import FillRule, resolve_fill
from agent.dataset.reader import ReadOptions, read_bars, read_universe
from agent.errors import SettingsError
from benchmarks.markets import null_market
from benchmarks.markets.flaws import FLAWS, flawed
from tests.dataset.frames import frame_of
from tests.dataset.reader.samples import DATA, needs_data

# For daily bars of the middle strength: the kind, its effect, and the fill.
EXPECTED = {
    "closes_only": ("closes_only", MENDED, "next_close"),
    "close_four_times": ("closes_only", MENDED, "next_close"),
    "bounce": ("bounce", MENDED, "next_close"),
    "stale": ("averaged", MENDED, "next_close"),
    "averaged": ("averaged", MENDED, "next_close"),
    "thin": ("no_trade", MENDED, "next_close"),
    "halts": ("no_trade", MENDED, "next_open"),
    "forward_filled": ("no_trade", MENDED, "next_open"),
    "backfilled": ("backfilled", BLOCKS, None),
    "limit_lock": ("limit_lock", MENDED, None),
    "wide_spread": ("wide_spread", MENDED, "next_close"),
    "heikin_ashi": ("heikin_ashi", BLOCKS, None),
    "renko": ("renko", BLOCKS, None),
    "smoothed": ("smoothed", BLOCKS, None),
    "interpolated": ("interpolated", BLOCKS, None),
    "other_listing": ("wild_price", ROWS, "next_open"),
    "units": ("wild_price", ROWS, "next_open"),
    "wild_wicks": ("wild_price", ROWS, "next_open"),
    "next_return": ("leak", BLOCKS, None),
    "slower_return": ("leak", BLOCKS, None),
    "slower_high": ("leak", BLOCKS, None),
    "partly_heikin_ashi": ("heikin_ashi", BLOCKS, None),
    "bounce_with_true_opens": ("wide_spread", MENDED, "next_close"),
    "lasting_bounce": ("smoothed", BLOCKS, None),
    "coming_close": ("backfilled", BLOCKS, None),
    "moving_average": ("smoothed", BLOCKS, None),
    "near_listing": ("wild_price", ROWS, None),
    "early_ranges": ("backfilled", BLOCKS, None),
    "dip_with_copied_opens": ("bounce", MENDED, "next_close"),
}


def effects(doubts):
    return {doubt.kind: doubt.effect for doubt in doubts}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("flaw", FLAWS)
def test_each_flaw_is_named(flaw, seed):
    kind, effect, fill = EXPECTED[flaw]
    bars = flawed(flaw, 6000, seed)
    doubts = find_doubts(bars)
    assert effects(doubts)[kind] == effect
    assert (BLOCKS in effects(doubts).values()) == (effect == BLOCKS)
    assert fill in (None, resolve_fill(bars, doubts).fill)
    assert [Doubt.from_json(json.loads(json.dumps(doubt.to_json()))) for doubt in doubts] == doubts


def test_every_kind_is_tried():
    assert {kind for kind, _, _ in EXPECTED.values()} == set(KINDS)


def fill_prices(bars, rule):
    """The price at which an order placed on each bar fills, worked out one bar at a time."""
    barred, prices = rule.no_trade(bars) | rule.no_open(bars), []
    offered, price = bars.open if rule.fill == "next_open" else bars.close, bars.close[-1]
    for row in reversed(range(len(bars))):
        prices.append(price)
        price = price if barred[row] else offered[row]
    return np.array(prices[::-1])


def t_of_following(bars, rule):
    """Of holding the side of each bar's move, from the fill that follows it."""
    gains = np.sign(np.diff(bars.close))[:-1] * np.diff(np.log(fill_prices(bars, rule)))[1:]
    return gains.mean() / gains.std() * len(gains) ** 0.5


@pytest.mark.parametrize("flaw", ["bounce", "stale", "averaged", "thin"])
def test_the_remedy_takes_the_false_profit_away(flaw):
    bars = flawed(flaw, 30_000, 0, bar_size="1h")
    assert abs(t_of_following(bars, FillRule())) > 6
    assert abs(t_of_following(bars, resolve_fill(bars, find_doubts(bars)))) < 3


def test_a_repeated_bar_does_not_offer_fridays_open_again():
    bars, fridays = flawed("forward_filled", 700, 0), np.arange(4, 690, 7)
    assert (fill_prices(bars, FillRule())[fridays] == bars.open[fridays]).all()
    assert (fill_prices(bars, resolve_fill(bars, find_doubts(bars)))[fridays] == bars.open[fridays + 3]).all()


def test_no_order_fills_at_a_limit_price():
    for seed in range(4):
        bars = flawed("limit_lock", 20_000, 2 * seed, strength=2)
        rule = resolve_fill(bars, find_doubts(bars))
        assert rule.limits == pytest.approx((-0.011, 0.011), rel=0.01)
        assert abs(t_of_following(bars, rule)) < 3


def test_a_wide_spread_bars_its_hour_in_summer_and_in_winter():
    bars = flawed("wide_spread", 6000, 0, bar_size="1h")
    rule = resolve_fill(bars, find_doubts(bars))
    assert rule.fill == "next_open"
    assert set(np.flatnonzero(rule.no_open(bars)) % 24) == {23, 0}


def test_on_minute_bars_chance_adds_no_hour_beside_the_wide_one():
    rng, count = np.random.default_rng(0), 300 * 1440
    close = 100 * np.exp(np.cumsum(rng.normal(0, 1e-4, count)))
    minute = np.arange(count)
    gap = rng.normal(0, 1e-5, count)
    opening = np.append(100, close[:-1]) * (1 + gap * np.where(minute // 60 % 24 == 21, 5, 1))
    # Only at 21:00 is a gap taken back. In the other hours it stays in the price.
    kept = np.cumprod(1 + gap * (minute // 60 % 24 != 21))
    opening, close = opening * np.append(1, kept[:-1]), close * kept
    high, low = np.maximum(opening, close) * 1.0001, np.minimum(opening, close) / 1.0001
    bars = replace(null_market("random_walk", count, 0), time=minute * 60 * 10**9)
    bars = replace(bars, open=opening, high=high, low=low, close=close)
    assert set(minute[resolve_fill(bars, find_doubts(bars)).no_open(bars)] // 60 % 24) == {21}


def test_a_dip_that_copied_opens_hide_is_barred_too():
    bars = flawed("dip_with_copied_opens", 12_000, 0, bar_size="1h")
    rule = resolve_fill(bars, find_doubts(bars))
    barred = rule.no_open(bars) if rule.fill == "next_open" else rule.no_trade(bars)
    dips = np.flatnonzero((np.arange(12_000) + np.arange(12_000) // 1000 % 2) % 24 == 0)[:-1]
    assert barred[dips + (rule.fill == "next_open")].all()


def test_a_flaw_in_a_part_of_the_file_says_where():
    (doubt,) = find_doubts(flawed("partly_heikin_ashi", 3200, 0, strength=0))
    first, last = (int(bar.replace(",", "")) for bar in re.findall(r"bar ([\d,]+)\)", doubt.sentence))
    assert abs(first - 2561) <= 200 and last == 3200  # to a sixteenth of the file


@pytest.mark.parametrize(("price", "factor"), [("low", 0.01), ("high", 3.0)])
def test_a_wild_high_or_low_is_named_by_row(price, factor):
    bars = null_market("clustered", 2000, 0)
    getattr(bars, price)[1234] *= factor
    (doubt,) = find_doubts(bars)
    assert (doubt.kind, doubt.effect, doubt.rows) == ("wild_price", ROWS, (1234,))
    assert (
        f"The {price} lies far beyond the bars around it at 2020-01-05T06:50:00Z (bar 1,235)"
        in doubt.sentence
    )


def test_a_few_interpolated_rows_matter_only_if_the_profit_rests_on_them():
    bars, rows = null_market("random_walk", 8000, 0), np.arange(100, 8000, 150)
    bars.close[rows] = (bars.close[rows - 1] + bars.close[rows + 1]) / 2
    (doubt,) = find_doubts(bars)
    assert (doubt.kind, doubt.effect) == ("interpolated", ROWS)
    assert set(rows) <= set(doubt.rows) and len(doubt.rows) < len(rows) + 5


def test_rows_filled_in_with_some_noise_are_found_by_their_weekday():
    bars, rng = flawed("closes_only", 3000, 0), np.random.default_rng(0)
    saturdays = np.arange(5, 2990, 7)
    bars.close[saturdays + 1] = bars.close[saturdays - 1]
    bars.close[saturdays] = bars.close[saturdays + 2] * (1 + 0.003 * rng.standard_normal(len(saturdays)))
    bars.close[saturdays + 1] *= 1 + 0.001 * rng.standard_normal(len(saturdays))
    assert BLOCKS in effects(find_doubts(bars)).values()


def test_ranges_that_take_in_the_next_bars_first_trades_move_the_fill():
    path = 100 * np.exp(np.random.default_rng(0).normal(0, 3e-4, (8000, 16)).cumsum().reshape(8000, 16))
    seen = np.hstack((path, np.roll(path, -1, 0)[:, :5]))
    bars = null_market("random_walk", 8000, 0)
    bars = replace(bars, open=path[:, 0], high=seen.max(1), low=seen.min(1), close=path[:, -1])[:-1]
    assert effects(doubts := find_doubts(bars)) == {"bounce": MENDED}
    assert resolve_fill(bars, doubts).fill == "next_close"


def test_dates_whose_day_and_month_changed_places_leave_no_verdict():
    days = pd.date_range("2020-01-01", "2023-12-31")
    bars = replace(null_market("clustered", len(days), 0), time=days.as_unit("ns").asi8)
    misread = pd.DatetimeIndex([d.replace(month=d.day, day=d.month) if d.day <= 12 else d for d in days])
    assert find_doubts(bars) == []
    doubt = find_doubts(replace(bars[misread.argsort()], time=bars.time))[0]
    assert doubt.effect == BLOCKS and doubt.sentence.startswith("Day and month")


def test_closes_adjusted_apart_from_their_opens_are_no_bricks():
    bars = null_market("random_walk", 500, 0)
    bars = replace(bars, close=0.9 * bars.close)
    assert "renko" not in effects(find_doubts(bars))


def test_a_split_in_its_column_is_no_change_of_units():
    bars = null_market("random_walk", 1000, 0)
    split, scale = np.where(np.arange(1000) == 500, 20.0, 1.0), np.where(np.arange(1000) < 500, 1, 0.05)
    cheaper = replace(
        bars, **{name: getattr(bars, name) * scale for name in ("open", "high", "low", "close")}
    )
    assert effects(find_doubts(cheaper)) == {"wild_price": ROWS}
    assert find_doubts(replace(cheaper, split=split)) == []


@pytest.mark.parametrize("factor", [1 / 2, 2 / 3, 5])
def test_a_split_that_nothing_states_is_in_doubt_and_a_crash_within_a_bar_is_not(factor):
    bars, rows = null_market("random_walk", 1000, 0), np.arange(1000)
    scale = np.where(rows < 500, 1, factor)
    split = replace(bars, **{name: getattr(bars, name) * scale for name in ("open", "high", "low", "close")})
    (doubt,) = find_doubts(split)
    assert (doubt.effect, doubt.rows) == (ROWS, (500,)) and "a split" in doubt.sentence
    assert find_doubts(replace(split, open=np.where(rows == 500, bars.open, split.open))) == []


def test_trust_waives_a_kind_and_its_remedy():
    bars = flawed("close_four_times", 3000, 0)
    assert set(effects(find_doubts(bars, ["bounce"]))) == {"closes_only"}
    assert find_doubts(bars, ["all"]) == []
    assert resolve_fill(bars, find_doubts(bars), trust=["closes_only"]).fill == "next_close"
    assert resolve_fill(bars, find_doubts(bars), trust=["closes_only", "bounce"]).fill == "next_open"
    with pytest.raises(SettingsError, match=r"heikin_ashi.*'heikin'"):
        ReadOptions(trust=("heikin",))


def under(flaw, fill, trust=()):
    bars = flawed(flaw, 3000, 0)
    doubts = find_doubts(bars, trust)
    return effects(under_fill(bars, doubts, resolve_fill(bars, doubts, fill, trust), trust))


def test_a_fill_that_leaves_a_doubt_unmended_blocks_the_verdict():
    assert under("bounce", "auto") == under("bounce", "next_close") == {"bounce": MENDED}
    assert under("bounce", "next_open") == under("bounce", "close") == {"bounce": BLOCKS}
    assert under("bounce", "close", ["bounce"]) == {}
    assert under("closes_only", "close") == {"closes_only": MENDED}
    assert under("close_four_times", "next_open") == {"closes_only": MENDED, "bounce": MENDED}
    assert under("bounce_with_true_opens", "close", ["wide_spread"]) == {"bounce": BLOCKS}


def test_a_tight_stop_would_earn_from_averaged_closes():
    bars = flawed("averaged", 3000, 0)
    doubts = find_doubts(bars)
    rule = resolve_fill(bars, doubts)
    found = [effects(under_fill(bars, doubts, rule, stop_vols=stop))["averaged"] for stop in (0, 0.5, 4)]
    assert found == [MENDED, BLOCKS, MENDED]


def test_a_universes_doubts_are_told_once_for_each_kind():
    flaws = {"AAA": "closes_only", "BBB": "renko", "CCC": "closes_only"}
    doubts = [
        d for symbol, flaw in flaws.items() for d in find_doubts(replace(flawed(flaw, 500, 0), symbol=symbol))
    ]
    first, second = (doubt.public() for doubt in condense(doubts))
    assert (first["kind"], second["kind"]) == ("renko", "closes_only")
    assert first["sentence"].startswith("BBB: ") and "In 2 instruments (AAA, CCC)" in second["sentence"]


def test_inspect_lists_a_universes_doubts_for_each_and_for_all():
    frames = {
        symbol: frame_of(flawed(flaw, 500, 0)) for symbol, flaw in (("A", "bounce"), ("B", "heikin_ashi"))
    }
    facts = read_universe(frames).describe()
    assert [doubt["kind"] for doubt in facts["doubts"]] == ["heikin_ashi", "bounce"]
    assert [doubt["kind"] for doubt in facts["instruments"]["A"]["doubts"]] == ["bounce"]
    assert read_universe(frames, ReadOptions(trust=("all",))).describe()["doubts"] == []


@needs_data
@pytest.mark.parametrize(
    ("name", "kind"),
    {
        "heikin_ashi.csv": "heikin_ashi",
        "spy_heikin.csv": "heikin_ashi",
        "renko.csv": "renko",
        "bounce_copied_open.csv": "bounce",
        "thin.csv": "no_trade",
        "interpolated.csv": "interpolated",
        "forward_filled.csv": "no_trade",
        "backfilled.csv": "backfilled",
        "higher_timeframe.csv": "leak",
        "brent_weekly.csv": "averaged",
        "eurchf_4h_bid.csv.gz": "wide_spread",
        "random_walk_close_only.csv": "closes_only",
        "units_change_in_a_bar.csv": "wild_price",
        "bad_low.csv": "wild_price",
    }.items(),
)
def test_inspect_names_each_trap(name, kind):
    features = ("day_return",) if kind == "leak" else ()
    reading = read_bars(DATA / "traps" / name, ReadOptions(features=features))
    assert kind in [doubt["kind"] for doubt in reading.describe()["doubts"]]


def with_prices(bars, **prices):
    bars = replace(bars, **prices)
    ends = bars.open, bars.close
    return replace(bars, high=np.max([bars.high, *ends], 0), low=np.min([bars.low, *ends], 0))


def lightly_smoothed(price, weight):
    return pd.Series(price).ewm(alpha=weight).mean().to_numpy()


def test_a_few_stale_prices_or_a_light_smoothing_move_the_fill():
    bars = null_market("random_walk", 20_000, 0)
    stale = np.arange(len(bars)) % 20 == 10
    opening, close = (np.where(stale, np.roll(price, 1), price) for price in (bars.open, bars.close))
    for flawed_bars in (
        with_prices(bars, open=opening),
        with_prices(bars, close=close, open=np.append(close[0], close[:-1])),
        replace(bars, **{name: lightly_smoothed(getattr(bars, name), 0.9) for name in PRICES}),
    ):
        doubts = find_doubts(flawed_bars)
        assert effects(doubts) == {"averaged": MENDED}
        assert resolve_fill(flawed_bars, doubts).fill == "next_close"


def test_a_light_smoothing_that_outlasts_the_next_close_blocks():
    bars = null_market("random_walk", 40_000, 0)
    close = lightly_smoothed(bars.close, 0.8)  # 0.2 at lag 1, and 0.04 at lag 2
    bars = with_prices(bars, close=close, open=np.append(close[0], close[:-1]))
    assert effects(find_doubts(bars)) == {"smoothed": BLOCKS}


def test_days_whose_rows_run_backward_block():
    bars = null_market("random_walk", 2400, 0)
    rows = np.arange(2400).reshape(100, 24)[:, ::-1].ravel()
    doubts = find_doubts(replace(bars, **{name: getattr(bars, name)[rows] for name in PRICES}))
    assert effects(doubts) == {"backfilled": BLOCKS} and "backward" in doubts[0].sentence
