"""How much of the best policy's Sharpe ratio does a study reach, on markets where that policy is known?

The grid takes the default settings. Each planted market has one fold and one seed, and its path draws its
time scale and its cost. A score is the account's Sharpe ratio on unseen bars over the best policy's.

    python -m benchmarks.learning
"""

import argparse
from itertools import islice

import pandas as pd

from agent.data.synthetic import GRID, PLANTED, Cell
from benchmarks.arena import Ground, best_on_the_test, make_market, parser_of, print_table, study, workers

GOAL, ONE_SEED_GOAL, LEAST_T = 0.85, 0.8, 6
PLANTED_GOAL, MOST_TURNOVER, PLANTED_PATHS = 0.85, 0.02, 5


def run(kind: Cell | str, args: argparse.Namespace) -> list[pd.DataFrame]:
    """A row for each path. The first seed alone is the member that a study with one seed trains."""
    on_grid = isinstance(kind, Cell)
    settings = ({} if on_grid else {"train.folds": 1, "train.seeds": 1}) | args.settings
    markets = [
        make_market(kind, path, args.scale) for path in range(args.paths if on_grid else PLANTED_PATHS)
    ]
    grounds = [Ground.planted(market, settings | {"train.seed": path}) for path, market in enumerate(markets)]
    rows = []
    for market, ground, (outcome,) in zip(markets, grounds, study(grounds), strict=True):
        summary, best = ground.summary(outcome), best_on_the_test(market, outcome)
        test = summary["test"]
        accounts = {"agent": test, "one_seed": summary["seeds"][0], "ridge": summary["baselines"]["ridge"]}
        rows.append(
            {name: (figures["sharpe_per_bar"] or 0) / (best or 1) for name, figures in accounts.items()}
            | {"t": best * test["bars"] ** 0.5, "edge": summary["verdict"] == "edge"}
            | {
                "turnover": test["turnover"] / test["bars_per_year"],
                "first": outcome.plan.members[0].interval,
            }
        )
    return [pd.DataFrame(rows)]


def show_grid(runs: list[pd.DataFrame]) -> list[str]:
    """Returns the cells that fall short."""
    rows, short = [], []
    for cell, paths in sorted(zip(GRID, runs, strict=True), key=lambda pair: (pair[0].daily, pair[0])):
        mean, name = paths.mean(), f"{cell.half_life:,.0f}{', daily' * cell.daily}"
        facts = (
            name,
            f"{cell.cost:g}",
            f"{cell.spread:g}",
            f"{cell.bars:,}",
            f"{mean.t:.1f}",
            paths["first"][0],
        )
        scores = (f"{mean[column]:.2f}" for column in ("agent", "one_seed", "ridge"))
        rows.append([*facts, *scores, f"{paths.edge.sum()} of {len(paths)}"])
        if mean.t >= LEAST_T and (mean.agent < GOAL or mean.one_seed < ONE_SEED_GOAL or mean.edge < 1):
            short.append(f"half-life {name} at a cost of {cell.cost:g}")
    header = (
        "half-life",
        "cost",
        "drift",
        "bars",
        "best t",
        "first rung",
        "agent",
        "one seed",
        "ridge",
        "`edge`",
    )
    means = pd.concat(runs)[["agent", "one_seed", "ridge"]].mean()
    print_table(header, [*rows, ["mean", *[""] * 5, *(f"{mean:.2f}" for mean in means), ""]])
    return short


def show_planted(runs: list[pd.DataFrame]) -> list[str]:
    rows, short = [], []
    for name, paths in zip(PLANTED, runs, strict=True):
        if name == "noise":
            rows.append([name, "", f"turnover at most {paths.turnover.max():.3f} a bar", "", ""])
            short += [name] * int(paths.turnover.median() >= MOST_TURNOVER)
            continue
        each, mean = " ".join(f"{score:.2f}" for score in paths.agent), paths.mean()
        rows.append([name, f"{mean.t:.0f}", each, f"{mean.agent:.2f}", f"{mean.ridge:.2f}"])
        short += [name] * int(mean.agent < PLANTED_GOAL)
    print_table(("market", "best t", "agent, on each path", "mean", "ridge"), rows)
    return short


def main() -> None:
    with workers(parser_of(__doc__, paths=4).parse_args()) as pool:
        longest_first = sorted(GRID, key=lambda cell: -cell.bars)
        runs = pool.start(run, [*longest_first, *PLANTED])
        by_cell = dict(zip(longest_first, islice(runs, len(GRID)), strict=True))
        short = show_grid([by_cell[cell] for cell in GRID]) + show_planted(list(runs))
    if short:
        raise SystemExit(
            f"Under {GOAL} (or {ONE_SEED_GOAL} with one seed), or no `edge`: {'; '.join(short)}."
        )


if __name__ == "__main__":
    main()
