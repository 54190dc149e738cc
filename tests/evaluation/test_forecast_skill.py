from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr, spearmanr

from agent.evaluation.assessment import assess
from agent.report.results import report_html
from agent.report.summary import summarise
from tests.evaluation.scripted import account, costing, gapped_bars

FILL_PRICES = {
    "next_open": lambda bars: pd.Series(bars.open, bars.time).shift(-1),
    "next_close": lambda bars: pd.Series(bars.close, bars.time).shift(-1),
    "close": lambda bars: pd.Series(bars.close, bars.time),
}


def forward(instruments, fill, horizon=1):
    """[times, instruments]: from the fill of each bar's order to that of `horizon` own bars later."""
    prices = [FILL_PRICES[fill](bars) for bars in instruments]
    return pd.concat([one.shift(-horizon) / one - 1 for one in prices], axis=1, sort=True)


def assessed(instruments, fill, value, **context):
    (spec,) = account(instruments, costing(1, {"market.fill": fill}), np.zeros(value.shape)).specs
    return assess([replace(spec, forecast=replace(spec.forecast, value=value))], **context)


def noisy(returns, seed=0):
    return returns.fillna(0).to_numpy() + np.random.default_rng(seed).normal(0, 0.03, returns.shape)


@pytest.mark.parametrize("fill", FILL_PRICES)
def test_one_instruments_correlations_are_scipys(fill):
    instruments = [gapped_bars(500, 0)]
    value = noisy(forward(instruments, fill))
    found = assessed(instruments, fill, value, verdict_from=100).summary["forecast"]
    for row in found["horizons"]:
        returns = forward(instruments, fill, row["bars"])[0][100:].dropna()
        assert row["rank_ic"] == pytest.approx(spearmanr(value[100:, 0][: len(returns)], returns)[0])
    returns = forward(instruments, fill)[0][100:].dropna()
    own = value[100:, 0][: len(returns)]
    assert found["ic"] == pytest.approx(pearsonr(own, returns)[0]) and not found["across_instruments"]
    fifths = returns.groupby(pd.qcut(own, 5, labels=False)).mean()
    assert found["quintile_returns"] == pytest.approx(fifths.tolist(), abs=5e-4)  # a row may change fifth


@pytest.fixture(scope="module")
def ragged():
    """Ten instruments that each miss a tenth of the bars, and a forecast for four fifths of those."""
    random = np.random.default_rng(0)
    instruments = [replace(gapped_bars(200, k), symbol=f"S{k}")[random.random(200) > 0.1] for k in range(10)]
    returns = forward(instruments, "next_close")
    value = np.where(random.random(returns.shape) < 0.8, noisy(returns), np.nan)
    return assessed(instruments, "next_close", value), pd.DataFrame(value, returns.index), returns


@pytest.mark.filterwarnings("ignore")  # pandas warns of the last rows, which have no returns
def test_a_universes_are_the_means_of_those_at_each_time(ragged):
    result, value, returns = ragged
    enough = (value * returns).count(axis=1) >= 3
    for name, method in (("ic", "pearson"), ("rank_ic", "spearman")):
        expected = value[enough].corrwith(returns[enough], axis=1, method=method).mean()
        assert result.summary["forecast"][name] == pytest.approx(expected)
    assert np.all(np.diff(result.summary["forecast"]["quintile_returns"]) > 0)


def test_the_page_and_the_positions_show_the_forecast(ragged):
    result, value, _ = ragged
    page = report_html(result, summarise(result) | {"warnings": []}, "bars.csv")
    assert f"{result.summary['forecast']['rank_ic']:.3f}" in page and "Highest fifth" in page
    positions = result.tables()["positions"]
    assert positions.columns[-1] == "forecast"
    np.testing.assert_array_equal(positions["forecast"], value.to_numpy()[result.backtest.has_bar])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("constant", [0.1, np.nan])
def test_a_forecast_that_never_varies_has_no_correlation(constant):
    result = assessed([gapped_bars(200, 0)], "close", np.full((200, 1), constant))
    assert result.summary["forecast"]["ic"] is result.summary["forecast"]["rank_ic"] is None
    assert "The forecast" not in report_html(result, summarise(result) | {"warnings": []}, "bars.csv")
