"""The planted cross-sections have the signals and the hazards that they claim."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from agent.dataset.reader import read_universe
from benchmarks.markets import CROSS_SECTIONS, cross_sections, planted_cross_section


@cache
def market(name):
    return planted_cross_section(name, 150, 1000)


def by_symbol(name, column):
    return market(name).bars.groupby("symbol")[column]


@pytest.mark.parametrize("name", CROSS_SECTIONS[:-1])
def test_the_true_forecast_is_the_expected_return(name):
    bars, later = market(name).bars, by_symbol(name, "close").pct_change().shift(-1)
    free = later.notna() & (by_symbol(name, "close").pct_change().abs() < 0.099)
    apart = later - later.groupby(bars["timestamp"]).transform("mean")
    assert 0.6 < stats.linregress(bars["forecast"][free], apart[free]).slope < 1.4
    assert 0.02 < market(name).rank_ic(bars["forecast"]) < 0.08


def test_the_forecast_sees_no_later_shock():
    shocks = cross_sections.Shocks(*np.random.default_rng(0).standard_normal((3, 4, 100)))
    for signal in cross_sections._SIGNALS.values():
        early = cross_sections.Shocks(*(table[:, :60] for table in shocks))
        np.testing.assert_allclose(signal(early), signal(shocks)[:, :60])


def test_only_the_right_inputs_show_a_signal():
    def scores(name):
        volume = by_symbol(name, "volume").transform(
            lambda v: np.log(v).ewm(4).mean() - np.log(v).ewm(59).mean()
        )
        week = by_symbol(name, "close").pct_change(6)
        week -= week.groupby(market(name).bars["timestamp"]).transform("mean")
        return [abs(market(name).rank_ic(x)) > 0.015 for x in (week, volume, week * volume)]

    assert scores("reversal") == [True, False, False]
    assert scores("volume") == [False, True, False]
    assert scores("interaction") == [False, False, True]
    assert scores("none") == [False, False, False]


def test_the_rank_ic_is_spearmans():
    small = planted_cross_section("mixed", 20, 30)
    bars = small.bars.assign(later=small.bars.groupby("symbol")["close"].pct_change().shift(-1)).dropna()
    days = [day for _, day in bars[bars["member"]].groupby("timestamp")]
    expected = np.mean([stats.spearmanr(day["forecast"], day["later"]).statistic for day in days])
    assert small.rank_ic(small.bars["forecast"]) == pytest.approx(expected)


def test_tails_sectors_and_members():
    bars, members = market("none").bars, market("none").members
    returns = bars.pivot(index="timestamp", columns="symbol", values="close").pct_change(fill_method=None)
    assert np.nanmax(returns.abs()) == pytest.approx(0.1) and returns.kurt().median() > 1
    together, sector = returns.corr().to_numpy(), np.arange(150) % 10
    same = (sector[:, None] == sector) & ~np.eye(150, dtype=bool)
    assert np.nanmean(together[same]) - np.nanmean(together[sector[:, None] != sector]) > 0.1
    spells = pd.merge(bars, members, on="symbol").query("start <= timestamp <= end")
    assert len(spells) == bars["member"].sum() and spells["member"].all()
    assert len(members) > 1.2 * 90 and bars.groupby("timestamp")["member"].sum().between(80, 90).all()


def test_the_reader_finds_the_limit_and_no_other_flaw(tmp_path):
    path, _ = planted_cross_section("mixed", 60, 800).write(tmp_path)
    doubts = {doubt.kind: doubt for doubt in read_universe(path).doubts}
    assert (
        doubts.keys() <= {"limit_lock", "no_trade"} and "In 60 instruments" in doubts["limit_lock"].sentence
    )
