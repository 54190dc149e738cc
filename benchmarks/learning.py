"""How much of the best policy's Sharpe ratio does `train` reach on planted markets?

Each run is the whole of `train`, with one fold, one seed and every other setting at its default. The seed
draws the market's noise, time scale and cost. The score is Sharpe on unseen bars over the best policy's.

    python benchmarks/learning.py --jobs 5
"""

import argparse
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import pandas as pd
from arena import print_table

import agent
from agent.data.folds import plan_folds
from agent.data.synthetic import PLANTED, planted
from agent.evaluation.best import best_sharpe

GOALS = {"trend": 0.85, "reversion": 0.85}
GOAL, MOST_TURNOVER, PASSING_SHARE = 0.75, 0.02, 0.8
TEST_SHARE = 0.4  # the default


class Run(NamedTuple):
    best: float
    sharpe: float
    ridge: float
    turnover: float


def length(name: str) -> int:
    return 600_000 if name == "weak_trend" else 200_000


def run(name: str, seed: int, device: str) -> Run:
    market = planted(name, length(name), seed)
    bars = market.bars
    columns = {column: getattr(bars, column) for column in ("open", "high", "low", "close", "volume")}
    frame = pd.DataFrame(columns, pd.to_datetime(bars.time, utc=True))
    settings = {"train.folds": 1, "train.seeds": 1, "train.seed": seed, "train.device": device}
    costs = {f"market.{slot}": cost for slot, cost in market.settings.items()}
    with tempfile.TemporaryDirectory() as out:
        summary = agent.train(frame, out, settings=settings | costs, quiet=True).summary
    best = best_sharpe(market, plan_folds(len(bars), 1, TEST_SHARE)[0].test)
    test, ridge = summary["test"], summary["baselines"]["ridge"]
    return Run(
        best,
        test["sharpe_per_bar"] or 0,
        ridge["sharpe_per_bar"] or 0,
        test["turnover"] / test["bars_per_year"],
    )


def judge(name: str, runs: list[Run]) -> tuple[int, list[object]]:
    """How many runs met the goal, and the table's row."""
    if name == "noise":
        passed = sum(one.turnover < MOST_TURNOVER for one in runs)
        turnover = "turnover " + " ".join(f"{one.turnover:.3f}" for one in runs)
        return passed, [name, "", turnover, "", f"under {MOST_TURNOVER}", f"{passed} of {len(runs)}"]
    goal, scores = GOALS.get(name, GOAL), [one.sharpe / one.best for one in runs]
    passed = sum(score >= goal for score in scores)
    bests, ridge = [one.best for one in runs], statistics.median(one.ridge / one.best for one in runs)
    cells = (
        f"{min(bests):.3f} to {max(bests):.3f}",
        " ".join(f"{score:.2f}" for score in scores),
        f"{ridge:.2f}",
    )
    return passed, [name, *cells, goal, f"{passed} of {len(runs)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--markets", nargs="+", choices=PLANTED, default=PLANTED)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = {
            name: [pool.submit(run, name, seed, args.device) for seed in range(args.seeds)]
            for name in args.markets
        }
        judged = [judge(name, [one.result() for one in futures]) for name, futures in runs.items()]
    header = "market", "best Sharpe a bar", "score of each seed", "ridge's median score", "goal", "met"
    print_table(header, [row for _, row in judged])
    if any(passed < PASSING_SHARE * args.seeds for passed, _ in judged):
        raise SystemExit("Failed: four runs in five must meet each market's goal.")


if __name__ == "__main__":
    main()
