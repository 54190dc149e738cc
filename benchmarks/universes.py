"""What does each kind of model make of a planted universe?

A score is a Sharpe ratio on unseen bars over that of equal risk on the true forecast's side, with its best
no-trade band, in the same account.

    python -m benchmarks.universes
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from agent.dataset.bars import Floats
from agent.dataset.window import Window
from agent.evaluation.statistics import sharpe_per_bar
from agent.forecast.model import Forecast
from agent.ledger.backtest import BacktestSpec, backtest
from agent.portfolio.volatility_target import fit_scale
from agent.study.outcome import Outcome
from benchmarks.arena import Ground, kind_sharpe, parser_of, paths_of, print_table, study, workers
from benchmarks.markets import PLANTED_UNIVERSES, planted_universe

INSTRUMENTS, BARS, GOAL = 40, 5000, 0.8
KINDS = ("agent", "policy", "ridge", "mlp", "momentum", "agent,ridge")


def best_specs(targets: Floats, outcome: Outcome) -> list[BacktestSpec]:
    """The study's account, with these positions: one for each row of the dataset."""

    def forecast(window: Window) -> Forecast:
        return Forecast.of(window.carried(targets[window.own_rows], np.zeros(window.shape[1])))

    specs = []
    for fold, own in enumerate(outcome.specs):
        before = outcome.plan.scale_window(fold)
        scale = fit_scale(before, own.features, forecast(before), own.constraints)
        specs.append(replace(own, forecast=forecast(own.window), scale=scale))
    return specs


def run(task: tuple[str, int], args: argparse.Namespace) -> list[dict[str, object]]:
    name, path = task
    market = planted_universe(name, max(round(INSTRUMENTS * args.scale), 3), BARS, path)
    ground = Ground.planted(market, args.settings | {"train.seed": path})
    [[outcome]] = study([ground])
    best = sharpe_per_bar(backtest(best_specs(np.concatenate(market.best_targets), outcome)).curve.excess)
    summary = ground.summary(outcome)
    yearly = best * summary["test"]["bars_per_year"] ** 0.5
    kinds = [kind for kind in KINDS if outcome.trained or not {"agent", "policy"} & {*kind.split(",")}]
    scores = {kind: kind_sharpe(outcome, kind) / best for kind in kinds}
    return [{"universe": name, "best Sharpe a year": yearly, **scores, "edge": summary["verdict"] == "edge"}]


def main() -> None:
    args = parser_of(__doc__, paths=8).parse_args()
    with workers(args) as pool:
        runs = pd.DataFrame(pool.start(run, list(product(PLANTED_UNIVERSES, paths_of(args)))))
        means = runs.groupby("universe", sort=False).mean()
        rows = [
            [name, *(f"{score:.2f}" for score in mean[:-1]), f"{mean.edge * args.paths:.0f} of {args.paths}"]
            for name, mean in means.iterrows()
        ]
        print_table(("universe", *means.columns[:-1], "`edge`"), rows)
    if "agent" in means and (short := list(means.index[means.agent < GOAL])):
        raise SystemExit(f"Under {GOAL}: {', '.join(short)}.")


if __name__ == "__main__":
    main()
