import numpy as np
import pandas as pd
import pytest

import agent
from tests.recipes.markets import until_yesterday


def write(folder):
    """Each coin's funding wanders, and its price pays no heed to it: a plain carry trade."""
    bars, rng = until_yesterday("none", 12, 900, "D").drop(columns="forecast"), np.random.default_rng(0)
    bars["symbol"] = bars["symbol"].replace("S000", "BTCUSDT")
    bars["timestamp"] = bars["timestamp"].dt.tz_localize("UTC")
    bars["funding_share"] = 0.02 * pd.Series(rng.standard_normal(len(bars))).ewm(span=100).mean()
    bars.to_csv(folder / "perps.csv", index=False)
    terms = pd.DataFrame({"symbol": bars["symbol"].unique(), "lot": 0.001, "funded": False})
    terms.to_csv(folder / "terms.csv", index=False)


def check(folder):
    assert agent.open_run(folder / "runs" / "perps").summary["baselines"]["ridge"]["sharpe"] > 0
    orders = pd.read_csv(folder / "orders.csv", index_col="symbol")
    assert orders.loc["BTCUSDT", "units"] == -0.05 and (orders["status"] == "ok").all()
    assert (orders["target_units"] * 1000).round().to_numpy() == pytest.approx(orders["target_units"] * 1000)
    assert (orders["target_units"] * orders["price"]).abs().max() <= 0.25 * 100_000 * 1.001
