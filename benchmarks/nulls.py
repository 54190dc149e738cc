"""How often does the verdict say `edge` on markets, and universes, that have none?

They trade at zero cost, where the agent trades most and a false alarm is likeliest, with the default folds,
seeds and ladder. Planted trends, at their own costs, are the control.

    python -m benchmarks.nulls
"""

import argparse

import pandas as pd

from agent.evaluation.findings import T_NEEDED, TRADES_NEEDED
from benchmarks.arena import FREE, Ground, parser_of, pieces, print_table, study, workers
from benchmarks.markets import NULL_KINDS, NULL_UNIVERSES, null_market, null_universe, planted

MARKET, UNIVERSE, CONTROL = "null markets", "null universes", "controls"
KINDS = {MARKET: NULL_KINDS, UNIVERSE: NULL_UNIVERSES, CONTROL: ("trend",)}
AT_ONCE = {MARKET: 12, UNIVERSE: 5, CONTROL: 12}
MOST_FALSE_ALARMS = 0.05


def ground(family: str, kind: str, seed: int, args: argparse.Namespace) -> Ground:
    settings = {"train.steps": args.steps, "train.seed": seed} | args.settings
    if family == CONTROL:
        return Ground.planted(planted(kind, args.bars, seed), settings)
    if family == MARKET:
        return Ground.of([null_market(kind, args.bars, seed)], FREE, settings)
    return Ground.of(null_universe(kind, args.instruments, args.days, seed), FREE, settings)


def run(task: tuple[str, range], args: argparse.Namespace) -> list[dict[str, object]]:
    family, seeds = task
    kinds = [KINDS[family][seed % len(KINDS[family])] for seed in seeds]
    grounds, rows = [ground(family, kind, seed, args) for kind, seed in zip(kinds, seeds, strict=True)], []
    for kind, own, (outcome,) in zip(kinds, grounds, study(grounds), strict=True):
        summary = own.summary(outcome)
        evidence = summary["evidence"]
        rows.append(
            {"family": family, "kind": kind, "trades": evidence["median_seed_trades"] >= TRADES_NEEDED}
            | {"profitable": evidence["t_net"] >= T_NEEDED, "edge": summary["verdict"] == "edge"}
        )
    return rows


def row(name: str, runs: pd.DataFrame) -> list[object]:
    return [name, len(runs), *(runs[column].sum() for column in ("trades", "profitable", "edge"))]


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
    args = parser.parse_args()
    tasks = [
        (family, seeds)
        for family, count in {UNIVERSE: args.universes, MARKET: args.markets, CONTROL: args.controls}.items()
        for seeds in pieces(count, AT_ONCE[family])
    ]
    with workers(args) as pool:
        families, rows = pd.DataFrame(pool.start(run, tasks)).groupby("family", sort=False), []
        for family, runs in families:
            kinds = runs.groupby("kind", sort=False) if family != CONTROL else ()
            rows += [*(row(f"`{kind}`", own) for kind, own in kinds), row(f"**{family}**", runs)]
        header = (
            "kind",
            "runs",
            f"closed {TRADES_NEEDED} trades",
            f"t of net returns >= {T_NEEDED:g}",
            "`edge`",
        )
        print_table(header, rows)
    shares = families[["trades", "edge"]].mean()
    nulls, controls = shares[shares.index != CONTROL], shares[shares.index == CONTROL]
    if (nulls.trades <= 0.5).any() or (nulls.edge > MOST_FALSE_ALARMS).any() or (controls.edge <= 0.5).any():
        raise SystemExit(
            "Failed: most null runs must trade, at most 5% get `edge`, and most controls get it."
        )


if __name__ == "__main__":
    main()
