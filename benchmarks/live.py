"""What one live bar costs after a short and a long history, and whether the predictor follows `predict`.

    python benchmarks/live.py RUN [DATA]

With no DATA, the built-in market: give a run that was trained on it.
"""

import argparse
import time
from dataclasses import asdict

import numpy as np
import pandas as pd

import agent
from agent.study.model import Model

TIMED_BARS, SHORT_HISTORY = 300, 1000
BAR = ["timestamp", "open", "high", "low", "close", "volume"]


def follow(run: str, bars: pd.DataFrame, history: int) -> tuple[pd.DataFrame, float]:
    """The decisions at the bars after `history`, and the median CPU seconds that each took."""
    predictor, decisions, seconds = agent.Predictor(run), [], []
    predictor.warm_up(bars[:history])
    for bar in bars[history : history + TIMED_BARS].to_dict("records"):
        started = time.process_time()
        decision = predictor.update(*(bar[name] for name in BAR), features=bar)
        seconds.append(time.process_time() - started)
        decisions.append(asdict(decision))
    return pd.DataFrame(decisions, range(history, history + TIMED_BARS)), float(np.median(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("data", nargs="?")
    arguments = parser.parse_args()
    bars = agent.load(arguments.data, settings={"data.features": Model.load(arguments.run).user_features})
    expected, costs = agent.predict(arguments.run, bars), []
    for history in (SHORT_HISTORY, len(bars) - TIMED_BARS):
        live, seconds = follow(arguments.run, bars, history)
        rows = expected.loc[live.index]
        costs.append(seconds)
        print(
            f"after {history:>9,} bars: {1000 * seconds:.2f} ms a bar, "
            f"{(live['direction'] != rows['direction']).sum()} directions differ from predict's, "
            f"and targets by at most {(live['target_exposure'] - rows['target_exposure']).abs().max():.1e}"
        )
    print(f"long history over short: {costs[1] / costs[0]:.2f}")


if __name__ == "__main__":
    main()
