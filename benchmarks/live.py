"""What one live bar costs after a short and a long history, and whether the predictor follows `predict`.

    OMP_NUM_THREADS=1 python benchmarks/live.py [RUN [DATA]]

With no DATA, the built-in market: give a run that was trained on it. With no RUN either, it briefly trains
a model of one instrument and one of 100, in which all four seeds decide on every bar: the dearest case.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import asdict

import numpy as np
import pandas as pd

import agent
from agent.dataset.reader.long_table import as_frame
from agent.study.model import StoredModel
from benchmarks.markets import planted_universe

TIMED, SHORT_HISTORY = 200, 100  # times
BRIEFLY = {
    "model.kind": "policy",
    "train.steps": 20_000,
    "train.folds": 1,
    "isv.interval": 1,
    "train.device": "cpu",
}


def follow(run: str, bars: pd.DataFrame, history: int) -> tuple[pd.DataFrame, list[float]]:
    """The decisions at the times after `history`, and the CPU seconds that each time took."""
    predictor = agent.Predictor(run, accept=["wild_price"])  # `predict` trades every bar as it stands
    decisions, seconds, times = [], [], bars.timestamp.unique()
    predictor.warm_up(bars[bars.timestamp < times[history]])
    timed = bars[bars.timestamp.isin(times[history : history + TIMED])]
    for rows in [own.to_dict("records") for _, own in timed.groupby("timestamp")]:
        started = time.process_time()
        taken = predictor.update_many(rows).values() if "symbol" in bars else [predictor.update(**rows[0])]
        seconds.append(time.process_time() - started)
        decisions += map(asdict, taken)
    return pd.DataFrame(decisions, timed.index), seconds


def measure(run: str, bars: pd.DataFrame) -> None:
    expected, costs = agent.predict(run, bars), []
    print(f"{bars.symbol.nunique() if 'symbol' in bars else 1} instrument(s)")
    for history in (SHORT_HISTORY, bars.timestamp.nunique() - TIMED):
        live, seconds = follow(run, bars, history)
        rows = expected.loc[live.index]
        costs.append(np.median(seconds))
        print(
            f"  after {history:>9,} bars: {1000 * costs[-1]:.2f} ms a bar "
            f"({1000 * np.quantile(seconds, 0.1):.2f} for the quickest tenth), "
            f"{(live['direction'] != rows['direction']).sum()} directions differ from predict's, "
            f"and targets by at most {(live['target_exposure'] - rows['target_exposure']).abs().max():.1e}"
        )
    print(f"  long history over short: {costs[1] / costs[0]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", nargs="?")
    parser.add_argument("data", nargs="?")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.run:
        reading = StoredModel.load(arguments.run).config.flat().items()
        settings = {key: value for key, value in reading if key.startswith(("data.", "market."))}
        measure(arguments.run, agent.load(arguments.data, settings=settings))
        return
    universe = planted_universe("faint", 100, 700, 0)
    for bars in (agent.load()[:20_000], as_frame(universe.instruments)):
        with tempfile.TemporaryDirectory() as run:
            agent.train(bars, run, settings=BRIEFLY, quiet=True)
            measure(run, bars)


if __name__ == "__main__":
    main()
