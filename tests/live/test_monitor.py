"""`backtest` and `retrain` set the bars since training against the run's test."""

import shutil

import numpy as np
import pandas as pd
import pytest

import agent

pytestmark = pytest.mark.filterwarnings("ignore:The model trained")
TRAINED, ALL = 2000, 3500


def market(lasts):
    """`hint` foretells the next return on the first `lasts` bars."""
    hint, noise = np.random.default_rng(0).standard_normal((2, ALL))
    close = 100 * np.exp(np.cumsum(0.01 * (noise + 0.25 * np.roll(hint, 1) * (np.arange(ALL) < lasts))))
    opens, time = np.append(100, close[:-1]), pd.bdate_range("2005-01-03", periods=ALL)
    prices = {
        "open": opens,
        "high": np.maximum(opens, close) * 1.002,
        "low": np.minimum(opens, close) * 0.998,
    }
    return pd.DataFrame({"timestamp": time, **prices, "close": close, "hint": hint})


@pytest.fixture(scope="module")
def tested(tmp_path_factory):
    settings = {"model.kind": "forecast", "model.column": "hint", "data.trust": "all"}
    run = agent.train(
        market(ALL)[:TRAINED], tmp_path_factory.mktemp("monitor") / "run", settings=settings, quiet=True
    )
    assert run.verdict == "edge"
    return run


def test_a_backtests_figures_stand_beside_the_range_that_the_test_set(tested, tmp_path):
    result = agent.backtest(tested, market(ALL), tmp_path)
    live, test, correlation = (
        result.summary["live"],
        result.summary["test"],
        result.summary["live"]["correlation"],
    )
    assert (live["bars"], live["total_return"]) == (test["bars"] - 1, pytest.approx(test["total_return"]))
    assert live["drawdown"]["value"] == pytest.approx(test["max_drawdown"])
    assert correlation["value"] == pytest.approx(result.summary["forecast"]["ic"])
    assert correlation["expected_low"] < tested.summary["forecast"]["ic"] < correlation["expected_high"]
    assert live["edge_gone"] is False and live["sentence"] in repr(result)
    assert "How is it doing live?" in (tmp_path / "report.html").read_text()


def test_an_edge_that_stopped_is_called_gone(tested, tmp_path):
    live = agent.backtest(tested, market(TRAINED)).summary["live"]
    previous = agent.retrain(tested, market(TRAINED), tmp_path / "next", quiet=True).summary["previous"]
    for since in (live, previous):
        assert since["edge_gone"] and "gone" in since["sentence"]
        assert since["outcome"] == since["correlation"]["outcome"] == "below"


def test_a_damaged_run_still_gives_a_backtest(tested, tmp_path):
    copy = shutil.copytree(tested, tmp_path / "copy")
    (copy / "series.safetensors").write_bytes(b"")
    with pytest.warns(UserWarning, match="damaged"):
        assert "live" not in agent.backtest(copy, market(ALL)).summary
