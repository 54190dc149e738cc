"""Three futures that roll each quarter, and their exchange rates."""

import json

import numpy as np
import pandas as pd

from tests.dataset.reader.samples import random_bars

DAYS = 1500
CONTRACTS = """symbol,group,currency,multiplier,lot,fee_per_unit,funded,carry_long,carry_short
DAX,equities,EUR,25,1,1.5,false,0.0004,0.0004
NIKKEI,equities,JPY,100,1,40,false,0.0008,0.0008
NOTE,bonds,USD,1000,1,1.6,false,0.0006,0.0006
"""


def write(folder):
    dates = pd.date_range(end=pd.Timestamp.now().normalize() - pd.Timedelta("1D"), periods=DAYS, name="date")

    def walk(seed, price):
        return random_bars(DAYS, seed, price=price, decimals=4).set_axis(dates)

    frames, quarter = [], np.arange(DAYS) // 91
    for seed, (symbol, price) in enumerate({"DAX": 15000, "NIKKEI": 30000, "NOTE": 110}.items()):
        own = walk(seed, price).mul(1.01**quarter, axis=0).round(2)
        frames.append(own.assign(symbol=symbol, contract=[f"{symbol}{number}" for number in quarter]))
    pd.concat(frames).to_csv(folder / "futures.csv")
    pd.DataFrame({"EURUSD": walk(3, 1.1).close, "USDJPY": walk(4, 140).close}).to_csv(folder / "rates.csv")
    (folder / "contracts.csv").write_text(CONTRACTS)
    (folder / "positions.csv").write_text("symbol,units\nNIKKEI,2\n")


def check(folder):
    orders = pd.read_csv(folder / "orders.csv", index_col="symbol")
    last = pd.read_csv(folder / "futures.csv").groupby("symbol").close.last()
    assert orders.price.tolist() == last.tolist() and set(orders.status) == {"ok"}
    assert (orders.order % 1 == 0).all() and orders.units.tolist() == [0, 2, 0]
    assert len(json.loads((folder / "runs" / "futures" / "summary.json").read_text())["instruments"]) == 3
