import pandas as pd
import pytest

import agent
from tests.recipes.markets import until_yesterday


def write(folder):
    closes = until_yesterday("none", 12, 1200, "B").pivot(index="timestamp", columns="symbol", values="close")
    closes = closes.ffill().dropna(axis=1)
    closes.columns = ["SPY", "TLT", *closes.columns[2:]]
    closes.to_csv(folder / "funds.csv")
    groups = [("equities", "bonds")[k % 2] for k in range(len(closes.columns))]
    pd.DataFrame({"symbol": closes.columns, "group": groups}).to_csv(folder / "groups.csv", index=False)


def check(folder):
    account = agent.open_run(folder / "runs" / "funds").summary["account"]
    assert 0 < account["orders_a_day"] < 12 / 20
    orders = pd.read_csv(folder / "orders.csv").set_index("symbol")
    weights = orders["order"] * orders["price"] / 250_000
    assert weights.min() >= 0 and weights.idxmax() == "SPY" and weights.sum() == pytest.approx(1, abs=0.01)
    assert (orders["order"] % 1 == 0).all()
