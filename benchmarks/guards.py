"""How often the guards refuse a sound feed, or hold one of its symbols back.

    python benchmarks/guards.py DATA [DATA ...] [--rows N]

For each file, it briefly trains a model on all but the last 250 timestamps. At the close of each of those, it
asks for the orders of an account that follows them.
"""

import argparse
import tempfile
import warnings
from collections import Counter

import pandas as pd

import agent

DAYS, EQUITY = 250, 1e6
BRIEFLY = {
    "model.kind": "policy",
    "train.steps": 4096,
    "train.folds": 1,
    "train.seeds": 2,
    "train.device": "cpu",
}


def measure(bars: pd.DataFrame, run: str) -> str:
    times = bars.timestamp.unique()
    seen, size = bars[bars.timestamp < times[-DAYS]], pd.Series(times).diff().median()
    agent.train(seen, run, settings=BRIEFLY, quiet=True)
    predictor, positions, refused, statuses = agent.Predictor(run), {}, Counter(), Counter()
    predictor.warm_up(seen)
    for time, rows in bars[len(seen) :].groupby("timestamp"):
        if "symbol" in bars:
            predictor.update_many(rows, as_of=time + size)
        else:
            predictor.update(**rows.iloc[0], as_of=time + size)
        try:
            orders = predictor.orders(EQUITY, positions, as_of=time + size).set_index("symbol")
        except agent.DataError as refusal:
            refused[str(refusal).partition(":")[0]] += 1
            continue
        positions = (orders.units + orders.order).to_dict()
        statuses.update(orders.status)
    held_back = 1 - statuses.pop("ok", 0) / max(len(positions) * (DAYS - refused.total()), 1)
    return f"{refused.total()} of {DAYS} refused {dict(refused)}; {held_back:.2%} held back {dict(statuses)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--rows", type=int, default=100_000, help="about how many of the last rows to use")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for data in arguments.data:
        bars = agent.load(data)
        bars = bars[bars.timestamp >= bars.timestamp.iloc[-min(arguments.rows, len(bars))]]
        with tempfile.TemporaryDirectory() as run:
            print(f"{data}: {measure(bars, run)}", flush=True)


if __name__ == "__main__":
    main()
