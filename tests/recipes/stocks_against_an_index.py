import numpy as np
import pandas as pd

import agent
from tests.recipes.markets import until_yesterday


def write(folder):
    """The first stock leaves the index before the end, which has equal weights."""
    bars = until_yesterday("reversal", 40, 700, "B").drop(columns="forecast")
    closes = bars.pivot(index="timestamp", columns="symbol", values="close")
    bars.to_csv(folder / "stocks.csv", index=False)
    (100 * (1 + closes.pct_change().mean(axis=1).fillna(0)).cumprod()).rename("close").to_csv(
        folder / "index.csv"
    )
    stocks = pd.DataFrame({"symbol": closes.columns})
    stocks.assign(group=[f"sector {k % 5}" for k in stocks.index]).to_csv(folder / "sectors.csv", index=False)
    ends = np.where(stocks.index == 0, str(closes.index[-30].date()), "")
    stocks.assign(start=closes.index[0].date(), end=ends).to_csv(folder / "members.csv", index=False)


def check(folder):
    run = agent.open_run(folder / "runs" / "index")
    assert 0.8 < run.summary["benchmark"]["beta"] < 1.2 and run.summary["benchmark"]["tracking_error"] < 0.08
    orders = pd.read_csv(folder / "orders.csv")
    weights = orders["order"] * orders["price"] / 2e7
    assert weights[0] == weights.min() == 0 and weights.max() <= 0.0501 and 0.5 < weights.sum() <= 1 + 1e-6
    assert (orders["order"] % 1 == 0).all()
