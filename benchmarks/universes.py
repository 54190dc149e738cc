"""What does one policy make of a planted universe, beside the baselines?

A score is a Sharpe ratio on unseen bars over that of equal risk on the true forecast's side, with its best
no-trade band, in the same account. The variants train on the same bars.

    python -m benchmarks.universes
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

from agent.evaluation.baselines import rival_brief
from agent.evaluation.statistics import sharpe
from benchmarks.arena import Ground, account_sharpes, accounts, parser_of, print_table, study, workers
from benchmarks.markets import PLANTED_UNIVERSES, planted_universe

INSTRUMENTS, BARS, GOAL = 40, 5000, 0.8
VARIANTS = {"agent": {}, "no crowding": {"isv.crowding_power": 0}}
RIVALS = {"ridge": "ridge", "mlp": "MLP", "momentum": "momentum", "equal_risk_long": "long"}


def run(task: tuple[str, int], args: argparse.Namespace) -> list[dict[str, object]]:
    name, path = task
    market = planted_universe(name, max(round(INSTRUMENTS * args.scale), 3), BARS, path)
    ground = Ground.planted(market, args.settings | {"train.seed": path})
    [outcomes] = study([ground], list(VARIANTS.values()))
    summary, targets = ground.summary(outcomes[0]), np.concatenate(market.best_targets)
    briefs = [rival_brief(lambda _: targets, outcomes[0].lesson(k)) for k in range(ground.config.train.folds)]
    [best], yearly = accounts([briefs], ground.config), summary["test"]["bars_per_year"] ** 0.5
    return [
        {"universe": name, "best": sharpe(best.curve, best.time), "edge": summary["verdict"] == "edge"}
        | {
            variant: yearly * ratio
            for variant, ratio in zip(VARIANTS, account_sharpes(outcomes), strict=True)
        }
        | {title: summary["baselines"][rival]["sharpe"] or 0 for rival, title in RIVALS.items()}
    ]


def main() -> None:
    args, columns = parser_of(__doc__, paths=4).parse_args(), [*VARIANTS, *RIVALS.values()]
    with workers(args) as pool:
        runs = pd.DataFrame(pool.start(run, list(product(PLANTED_UNIVERSES, range(args.paths)))))
        runs[columns] = runs[columns].div(runs.best, axis=0)
        means = runs.groupby("universe", sort=False).mean()
        rows = [
            [
                name,
                *(f"{mean[one]:.2f}" for one in ("best", *columns)),
                f"{mean.edge * args.paths:.0f} of {args.paths}",
            ]
            for name, mean in means.iterrows()
        ]
        print_table(("universe", "best Sharpe a year", *columns, "`edge`"), rows)
    if short := list(means.index[means.agent < GOAL]):
        raise SystemExit(f"Under {GOAL}: {', '.join(short)}.")


if __name__ == "__main__":
    main()
