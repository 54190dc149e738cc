"""The slow markets are as large as they claim, and honest."""

import numpy as np
import pytest

from agent.dataset.doubts import find_doubts
from agent.dataset.synthetic import ar1, banded, best_band
from benchmarks.markets import GRID, PLANTED, Cell, column_market, planted, slow_market
from benchmarks.markets.grid import SIZED
from benchmarks.markets.signals import slow_drift


@pytest.mark.parametrize("cell", SIZED, ids=str)
def test_the_best_policy_has_a_t_of_8_to_12(cell):
    rng = np.random.default_rng(0)
    forecast = slow_drift(rng, max(50_000, round(400 * cell.half_life)), cell.persistence, cell.spread).drift
    side = banded(forecast, best_band(forecast[:100_000], cell.cost))
    gain = (side * forecast).mean() - cell.cost * np.abs(np.diff(side)).mean()
    assert 8 < gain / np.hypot(1, cell.spread) * (0.4 * cell.bars) ** 0.5 < 12


def test_the_band_of_a_slow_dear_forecast_is_the_known_one():
    # For a continuous forecast, it is the cube root of 1.5 x cost x the variance of its step.
    forecast = 0.03 * ar1(np.random.default_rng(0).standard_normal(400_000), 0.999)
    assert best_band(forecast, 1.0) == pytest.approx((1.5 * np.diff(forecast).var()) ** (1 / 3), rel=0.2)


def test_daily_bars_are_weekdays_with_plain_dates():
    market = slow_market(Cell(10, 0.02, 0.2, 3000, daily=True), 0)
    days = market.bars.time.astype("datetime64[ns]").astype("datetime64[D]")
    assert np.is_busday(days).all() and np.busday_count(days[0], days[-1]) == 2999
    assert not market.bars.utc
    assert np.diff(np.log(market.bars.close)).std() == pytest.approx(0.01, rel=0.08)
    assert market.settings == {"fee_bps": 2.0, "slippage_bps": 0.0}


@pytest.mark.parametrize("cell", [cell for cell in GRID if cell.spread >= 0.25], ids=str)
def test_the_strongest_drifts_raise_no_doubt(cell):
    assert find_doubts(slow_market(cell._replace(bars=min(cell.bars, 30_000)), 0).bars, ()) == []


@pytest.mark.parametrize("name", PLANTED)
def test_planted_markets_raise_no_doubt(name):
    assert find_doubts(planted(name, 20_000, 0).bars, ()) == []


def test_only_a_column_stronger_than_any_real_one_is_doubted():
    assert find_doubts(column_market(20_000, 0).bars, ()) == []
    assert [doubt.kind for doubt in find_doubts(column_market(20_000, 0, 0.3).bars, ())] == ["leak"]
