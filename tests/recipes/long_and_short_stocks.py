import pandas as pd

import agent
from tests.recipes.stocks_against_an_index import write as write


def check(folder):
    positions = agent.open_run(folder / "runs" / "neutral").positions
    weights = positions.pivot(index="timestamp", columns="symbol", values="target_exposure")
    assert weights.abs().max().max() <= 0.0401 and weights.sum(axis=1).abs().max() <= 0.1001
    orders = pd.read_csv(folder / "orders.csv")
    assert (orders["status"] == "ok").all() and abs((orders["order"] * orders["price"]).sum()) <= 0.1001 * 5e6
    assert (orders["order"] % 1 == 0).all()
