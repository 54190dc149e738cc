import numpy as np
import pandas as pd

import agent
from tests.recipes.markets import until_yesterday


def write(folder):
    """The score is a noisy view of the next day's return, in a unit of its own."""
    bars = until_yesterday("none", 30, 700, "B").drop(columns="forecast")
    coming = bars.groupby("symbol")["close"].pct_change().shift(-1).fillna(0)
    score = 100 * coming + 20 * np.random.default_rng(0).standard_normal(len(bars))
    bars.to_csv(folder / "stocks.csv", index=False)
    scores = pd.DataFrame({"date": bars["timestamp"], "symbol": bars["symbol"], "score": score})
    scores.to_csv(folder / "scores.csv", index=False)


def check(folder):
    summary = agent.open_run(folder / "runs" / "signal").summary
    assert summary["verdict"] == "edge" and 0.05 < summary["forecast"]["rank_ic"] < 0.15
    orders = pd.read_csv(folder / "orders.csv")
    weights = orders["order"] * orders["price"] / 1e6
    assert -0.0501 <= weights.min() < 0 < weights.max() <= 0.0501
