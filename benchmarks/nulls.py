"""How often does the verdict say `edge` on markets, and universes, that have none?

They trade at zero cost, where a false alarm is likeliest, with the default folds and seeds. Planted trends,
at their own costs, are the control. With `--cost`, the table shows what a model with no skill loses.

    python -m benchmarks.nulls
"""

import argparse

import numpy as np
import pandas as pd

from agent.dataset.bars import NS_PER_YEAR
from agent.evaluation.verdict import judge
from agent.ledger.backtest import backtest
from agent.study.outcome import Outcome
from benchmarks.arena import FREE, Ground, parser_of, pieces, print_table, study, workers
from benchmarks.markets import NULL_KINDS, NULL_UNIVERSES, null_market, null_universe, planted

MARKET, UNIVERSE, CONTROL = "null markets", "null universes", "controls"
KINDS = {MARKET: NULL_KINDS, UNIVERSE: NULL_UNIVERSES, CONTROL: ("trend",)}
AT_ONCE = {MARKET: 12, UNIVERSE: 5, CONTROL: 12}
MODELS = ("agent", "ridge", "agent,ridge")
MOST_FALSE_ALARMS = 0.05


def ground(family: str, kind: str, seed: int, args: argparse.Namespace) -> Ground:
    settings = {"train.steps": args.steps, "train.seed": seed} | args.settings
    if family == CONTROL:
        return Ground.planted(planted(kind, args.bars, seed), settings)
    instruments = (
        [null_market(kind, args.bars, seed)]
        if family == MARKET
        else null_universe(kind, args.instruments, args.days, seed)
    )
    volatility = np.median([np.diff(np.log(bars.close)).std() for bars in instruments])
    return Ground.of(instruments, FREE | {"fee_bps": 1e4 * args.cost * volatility}, settings)


def run(task: tuple[str, range], args: argparse.Namespace) -> list[dict[str, object]]:
    family, seeds = task
    kinds = [KINDS[family][seed % len(KINDS[family])] for seed in seeds]
    grounds, rows = [ground(family, kind, seed, args) for kind, seed in zip(kinds, seeds, strict=True)], []
    for kind, own, (outcome,) in zip(kinds, grounds, study(grounds), strict=True):
        for model in MODELS:
            fitted = outcome if model == "agent" else Outcome.of(outcome.plan.of_kind(model), outcome.trained)
            account = backtest(fitted.specs)
            verdict, time = judge(account, 0, own.doubts), own.data.dataset.time[account.span]
            years = (time[-1] - time[0]) / NS_PER_YEAR
            yearly = account.curve.net.sum() / years
            rows.append(
                {
                    "family": family,
                    "kind": kind,
                    "model": model,
                    "edge": verdict.outcome == "edge",
                    "yearly": yearly,
                    "costs": account.curve.cost.sum() / years,
                }
            )
    return rows


def row(name: str, runs: pd.DataFrame) -> list[object]:
    by_model, agent = runs.groupby("model", sort=False), runs[runs.model == "agent"]
    return [
        name,
        len(runs) // len(MODELS),
        *by_model.edge.sum(),
        f"{agent.yearly.mean():+.2%} ± {agent.yearly.sem():.2%}",
        f"{agent.costs.mean():.2%}",
    ]


def main() -> None:
    parser = parser_of(__doc__, scaled=False)
    sizes = {
        "markets": 240,
        "universes": 100,
        "controls": 12,
        "bars": 20_000,
        "instruments": 12,
        "days": 2500,
    }
    for name, default in (sizes | {"steps": 400_000}).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default:,}")
    parser.add_argument("--cost", type=float, default=0.0, help="of an order, in a bar's volatilities")
    args = parser.parse_args()
    tasks = [
        (family, seeds)
        for family, count in {UNIVERSE: args.universes, MARKET: args.markets, CONTROL: args.controls}.items()
        for seeds in pieces(count, AT_ONCE[family])
    ]
    with workers(args) as pool:
        results, rows = pd.DataFrame(pool.start(run, tasks)), []
        for family, runs in results.groupby("family", sort=False):
            kinds = runs.groupby("kind", sort=False) if family != CONTROL else ()
            rows += [*(row(f"`{kind}`", own) for kind, own in kinds), row(f"**{family}**", runs)]
        print_table(
            (
                "kind",
                "runs",
                *(f"`edge`: {model}" for model in MODELS),
                "the agent's return a year",
                "its costs",
            ),
            rows,
        )
    shares = results.groupby(["family", "model"]).edge.mean()
    controls = shares.index.get_level_values("family") == CONTROL
    if (shares[~controls] > MOST_FALSE_ALARMS).any() or (shares[controls] <= 0.5).any():
        raise SystemExit("Failed: at most 5% of null runs may get `edge`, and most controls must.")


if __name__ == "__main__":
    main()
