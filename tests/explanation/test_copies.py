"""Shuffled copies keep all but the order of signs, and a planted trend is as strong as it says."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from agent.dataset.bars import PRICES
from agent.dataset.reader.long_table import as_frame
from agent.dataset.steps import STEP
from agent.dataset.synthetic import weekdays
from agent.explanation.copies import copy_of, random_signs
from agent.explanation.planting import memory_of, trend
from agent.explanation.variants import SHUFFLED, Variant, plan_of
from benchmarks.markets import null_market, planted
from benchmarks.markets.flaws import flawed
from tests.explanation.subjects import subject_of
from tests.ledger.units import ragged_universe


def shuffled(instruments, seed=0):
    data = subject_of(instruments).data
    return copy_of(data, random_signs(data.dataset, (seed,))).instruments


def returns(bars):
    return np.diff(np.log(bars.adjusted().close))


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def test_a_copy_keeps_the_drift_and_the_clusters_of_volatility():
    bars = null_market("rising_clustered", 20_000, 0)
    (copy,) = shuffled([bars])
    assert copy.close[-1] == approx(bars.close[-1])
    assert np.log(copy.open[1:] / copy.close[:-1]).sum() == approx(
        np.log(bars.open[1:] / bars.close[:-1]).sum()
    )
    assert correlation(np.abs(returns(copy)), np.abs(returns(bars))) > 0.99
    assert abs(correlation(returns(copy), returns(bars))) < 0.1


def test_a_copy_loses_a_trend_and_what_a_column_foretold():
    bars = planted("trend", 20_000, 0).bars
    bars = replace(
        bars, extra={"hint": np.append(returns(bars), 0) + 0.01 * np.sin(np.arange(len(bars)) ** 2)}
    )
    (copy,) = shuffled([bars])

    def foretold(own):
        move = returns(own)
        past = np.convolve(move, np.ones(20))[: len(move) - 1]
        return correlation(past, move[1:]), correlation(own.extra["hint"][:-1], move)

    assert min(foretold(bars)) > 0.1
    assert np.abs(foretold(copy)).max() < 0.025  # 3.5 standard errors
    np.testing.assert_array_equal(copy.extra["hint"], bars.extra["hint"])


def test_instruments_stay_linked_across_other_closing_hours_and_holidays():
    a, b, *_ = ragged_universe()
    shared = np.interp(b.time - b.time[0] % (86_400 * 10**9), a.time, a.close)
    b = replace(b, **{name: getattr(b, name) / b.close * shared for name in PRICES})

    def linked(a, b):
        days = [bars.time[1:] // (86_400 * 10**9) for bars in (a, b)]
        single = np.diff(days[1], prepend=0) == 1
        return correlation(returns(a)[np.isin(days[0], days[1][single])], returns(b)[single])

    assert linked(a, b) > 0.99
    assert linked(*shuffled([a, b])) > 0.97


@pytest.mark.parametrize(
    "kind", ["closes_only", "close_four_times", "bounce", "thin", "halts", "forward_filled", "limit_lock"]
)
def test_bars_keep_their_shapes_and_those_that_cannot_be_traded_stay_so(kind):
    bars = flawed(kind, 1500, 0)
    subject = subject_of([bars])
    data = plan_of(subject, Variant(SHUFFLED, None, 1), subject.config).data
    (copy,) = data.universe.instruments
    assert not np.allclose(copy.close, bars.close, rtol=0.01)
    barred = data.dataset.steps[:, STEP.blocked] - subject.dataset.steps[:, STEP.blocked]
    assert barred.min() == 0
    assert barred.mean() <= 0.005 * (kind == "limit_lock")  # a mirrored move may land on a limit by chance
    assert (copy.high >= np.maximum(copy.open, copy.close)).all()
    assert (copy.low <= np.minimum(copy.open, copy.close)).all()
    for shape in (
        lambda own: own.open[1:] == own.close[:-1],
        lambda own: own.high == own.low,
        lambda own: (
            (own.high == np.maximum(own.open, own.close)) & (own.low == np.minimum(own.open, own.close))
        ),
    ):
        np.testing.assert_array_equal(shape(copy), shape(bars))


def test_a_mirrored_bar_swaps_its_wicks():
    bars = null_market("random_walk", 600, 0)
    (copy,) = copy_of(subject_of([bars]).data, -np.ones(600)).instruments
    upper, lower = copy.high / np.maximum(copy.open, copy.close), np.minimum(bars.open, bars.close) / bars.low
    assert upper[1:] == approx(lower[1:])


def test_dividends_keep_their_yield_and_a_split_is_never_mirrored():
    bars = null_market("random_walk", 1000, 0)
    split, paid = np.ones(1000), np.arange(1000) % 50 == 7
    split[500] = 4
    fall = np.cumprod(split * np.where(paid, 1.02, 1))
    prices = {name: getattr(bars, name) / fall for name in PRICES}
    bars = replace(bars, **prices, split=split, dividend=0.02 * paid * prices["close"])
    (copy,) = shuffled([bars])
    assert copy.dividend / copy.close == approx(0.02 * paid)
    assert np.abs(returns(copy)).max() < 0.006  # six deviations, where a dividend is 0.02


@pytest.mark.parametrize(("sharpe", "fee_bps", "instruments"), [(1, 0, 1), (2, 1, 1), (2, 0.5, 4)])
def test_a_rule_that_knows_the_planted_trend_earns_its_sharpe_ratio(sharpe, fee_bps, instruments):
    days = 60_000  # so that a Sharpe ratio's standard error over the last 54,000 is 0.07
    walks = [
        replace(
            null_market("random_walk", days, k),
            time=weekdays(days) - 100 * 365 * 86_400 * 10**9,
            symbol=f"S{k}",
        )
        for k in range(instruments)
    ]
    subject = subject_of(
        walks, {"market.fee_bps": fee_bps, "market.slippage_bps": 0, "train.test_share": 0.9}
    )
    signs = random_signs(subject.dataset, (1,))
    push = trend(subject, signs, sharpe)
    net = 0
    for bars, drift in zip(
        copy_of(subject.data, signs, push).instruments, push.reshape(-1, days), strict=True
    ):
        side = np.where(np.abs(drift) > 0.25 * drift.std(), np.sign(drift), np.nan)[1:]
        side = np.nan_to_num(side[np.maximum.accumulate(np.arange(days - 1) * np.isfinite(side))])
        net = net + side * returns(bars) - fee_bps * 1e-4 * np.abs(np.diff(side, prepend=0))
    assert net[6000:].mean() / net[6000:].std() * 261**0.5 == approx(sharpe, abs=0.2)
    assert 32 <= memory_of(subject) <= 250


def test_jumps_count_in_full_against_a_planted_trend():
    days = 20_000
    bars = replace(null_market("random_walk", days, 0), time=weekdays(days) - 50 * 365 * 86_400 * 10**9)
    jumps = np.exp(
        np.cumsum(0.04 * (np.arange(days) % 400 == 7))
    )  # 40 deviations: four fifths of the variance
    bars = replace(bars, **{name: getattr(bars, name) * jumps for name in PRICES})
    subject = subject_of([bars], {"market.fee_bps": 0, "market.slippage_bps": 0, "train.test_share": 0.9})
    signs = random_signs(subject.dataset, (1,))
    push = trend(subject, signs, 1)
    (copy,) = copy_of(subject.data, signs, push).instruments
    vol = subject.data.features.volatility[2000:-1]
    expected, risk = np.mean(np.abs(push[2001:]) / vol), np.std(returns(copy)[2000:] / vol)
    assert expected / risk * 261**0.5 == approx(1, abs=0.1)


def test_the_planted_drift_owes_nothing_to_the_bar_that_it_moves():
    subject = subject_of([null_market("random_walk", 20_000, 0)])
    push, move = trend(subject, np.ones(20_000), 1), returns(subject.data.universe.instruments[0])
    assert abs(correlation(push[1:], move)) < 0.025
    assert correlation(push[2:], move[:-1]) > 0.05


def test_against_a_benchmarks_file_a_copy_still_follows_it(tmp_path):
    index, own = null_market("random_walk", 2000, 0), null_market("random_walk", 2000, 1)
    as_frame([index]).to_csv(tmp_path / "index.csv", index=False)
    bars = replace(index, **{name: getattr(index, name) * (own.close / 100) ** 0.5 for name in PRICES})
    subject = subject_of([bars], {"account.benchmark": tmp_path / "index.csv"})
    (copy,) = plan_of(subject, Variant(SHUFFLED, None, 1), subject.config).data.universe.instruments
    assert correlation(returns(copy), returns(index)) == pytest.approx(0.894, abs=0.02)  # 1 / sqrt(1.25)
    assert abs(correlation(returns(copy) - returns(index), returns(own))) < 0.1
