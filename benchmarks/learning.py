"""How much of the best policy's Sharpe ratio does a study reach, on markets where that policy is known?

All take the default settings, but that a planted market has one fold. Its path draws its time scale and
its cost. A score is the account's Sharpe ratio on unseen bars over the best policy's.

    python -m benchmarks.learning
"""

import argparse

import pandas as pd

from benchmarks.arena import (
    Ground,
    best_on_the_test,
    kind_sharpe,
    make_market,
    parser_of,
    paths_of,
    pieces,
    print_table,
    study,
    workers,
)
from benchmarks.markets import GRID, PLANTED, Cell

GOAL, ONE_SEED_GOAL, LEAST_T = 1.0, 0.8, 6
SCORES = ("agent", "one seed", "policy", "ridge", "agent,ridge")
PLANTED_GOAL, MOST_TURNOVER, PLANTED_PATHS = 0.85, 0.02, 5
BARS_AT_ONCE = 1_000_000


def run(task: tuple[Cell | str, range], args: argparse.Namespace) -> list[dict[str, float]]:
    """A row for each path. The first seed alone is the member that a study with one seed trains."""
    kind, paths = task
    settings = ({} if isinstance(kind, Cell) else {"train.folds": 1}) | args.settings
    markets = [make_market(kind, path, args.scale) for path in paths]
    grounds = [
        Ground.planted(one, settings | {"train.seed": k}) for k, one in zip(paths, markets, strict=True)
    ]
    rows = []
    for market, ground, (outcome,) in zip(markets, grounds, study(grounds), strict=True):
        summary, best = ground.summary(outcome), best_on_the_test(market, outcome)
        test = summary["test"]
        accounts = {"agent": test, "one seed": summary["seeds"][0], **summary["baselines"]}
        rows.append(
            {name: (figures["sharpe_per_bar"] or 0) / (best or 1) for name, figures in accounts.items()}
            | {"agent,ridge": kind_sharpe(outcome, "agent,ridge") / (best or 1)}
            | {"t": best * test["bars"] ** 0.5, "edge": summary["verdict"] == "edge"}
            | {
                "turnover": test["turnover"] / test["bars_per_year"],
                "first": outcome.plan.interval(0, 0),
            }
        )
    return rows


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
        scores = (f"{mean[column]:.2f}" for column in SCORES)
        rows.append([*facts, *scores, f"{paths.edge.sum()} of {len(paths)}"])
        if mean.t >= LEAST_T and (mean.agent < GOAL or mean["one seed"] < ONE_SEED_GOAL or mean.edge < 1):
            short.append(f"half-life {name} at a cost of {cell.cost:g}")
    header = (
        "half-life",
        "cost",
        "drift",
        "bars",
        "best t",
        "first interval",
        *SCORES,
        "`edge`",
    )
    means = pd.concat(runs)[list(SCORES)].mean()
    print_table(header, [*rows, ["mean", *[""] * 5, *(f"{mean:.2f}" for mean in means), ""]])
    return short


def show_planted(runs: list[pd.DataFrame]) -> list[str]:
    rows, short = [], []
    for name, paths in zip(PLANTED, runs, strict=True):
        if name == "noise":
            rows.append([name, "", f"turnover at most {paths.turnover.max():.3f} a bar", *[""] * 4])
            short += [name] * int(paths.turnover.median() >= MOST_TURNOVER)
            continue
        each, mean = " ".join(f"{score:.2f}" for score in paths.agent), paths.mean()
        rows.append([name, f"{mean.t:.0f}", each, *(f"{mean[kind]:.2f}" for kind in ("agent", *SCORES[2:]))])
        short += [name] * int(mean.agent < PLANTED_GOAL)
    print_table(("market", "best t", "agent, on each path", "mean", *SCORES[2:]), rows)
    return short


def main() -> None:
    args, runs = parser_of(__doc__, paths=4).parse_args(), {}
    with workers(args) as pool:
        for cell in sorted(GRID, key=lambda cell: -cell.bars):
            runs[cell] = pool.start(
                run, [(cell, own) for own in pieces(paths_of(args), BARS_AT_ONCE // cell.bars)]
            )
        runs |= {
            name: pool.start(run, [(name, range(args.first_path, args.first_path + PLANTED_PATHS))])
            for name in PLANTED
        }
        short = show_grid([pd.DataFrame(runs[cell]) for cell in GRID])
        short += show_planted([pd.DataFrame(runs[name]) for name in PLANTED])
    if short:
        raise SystemExit(
            f"Under {GOAL} (or {ONE_SEED_GOAL} with one seed), or no `edge`: {'; '.join(short)}."
        )


if __name__ == "__main__":
    main()
