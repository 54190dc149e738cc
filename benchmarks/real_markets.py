"""What `train` finds in six real markets and four real universes, and in EUR/USD when trading is free.

    python -m benchmarks.real_markets FOLDER [--only markets|universes]

FOLDER holds markets/NAME.csv.gz and universes/NAME.csv.gz for each name below, and the files of terms.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import agent
from agent.io import formats
from benchmarks.arena import Settings, parser_of, print_table, workers

FREE_SHARPE = 9  # the least that EUR/USD must give at zero cost


class Run(NamedTuple):
    """The costs are in basis points, for a small account that takes liquidity. `terms` overrides them."""

    name: str
    fee: float
    slippage: float
    remark: str = ""
    more: Settings | None = None
    terms: str | None = None


FUTURES = {"train.test_start": "2002-06-01"}
RUNS = {
    "markets": (
        Run("eurusd_1m", 0, 0, "free"),
        Run("eurusd_1m", 0, 0, "free, one seed", {"train.seeds": 1}),
        Run("eurusd_1m", 0.2, 0.2),
        Run("btcusdt_5m", 5, 1),
        Run("ethusdt_1h", 5, 1),
        Run("es_futures_5m", 0.1, 0.2),
        Run("sp500_cfd_1h", 0, 1),
        Run("spy_1d", 0.5, 0.5),
    ),
    "universes": (
        Run("futures_1d", 0, 0, "", FUTURES, "futures_terms.csv"),
        Run("futures_1d", 0, 0, "with `carry`", FUTURES | {"data.features": "carry"}, "futures_terms.csv"),
        Run("crypto_4h", 5, 1),
        Run("crypto_1d", 5, 1),
        Run("etfs_1d", 2, 1, terms="etfs_terms.csv"),
    ),
}
BASELINES = {
    "markets": {"ridge": "ridge", "buy_and_hold": "buy and hold"},
    "universes": {"ridge": "ridge", "mlp": "MLP", "momentum": "momentum", "equal_risk_long": "long"},
}


def train(task: tuple[str, Run], args: argparse.Namespace) -> list[dict[str, Any]]:
    folder, run = args.folder / task[0], task[1]
    settings = {"market.fee_bps": run.fee, "market.slippage_bps": run.slippage, **(run.more or {})}
    if run.terms:
        settings["market.terms"] = str(folder / run.terms)
    with tempfile.TemporaryDirectory() as out:
        data = folder / f"{run.name}.csv.gz"
        return [agent.train(data, out, settings=settings | args.settings, quiet=True).summary]


def row(run: Run, summary: dict[str, Any], baselines: dict[str, str]) -> list[str]:
    test, evidence = summary["test"], summary["evidence"]
    ends = test["sharpe_low"], test["sharpe_high"]
    return [
        ", ".join(filter(None, (f"`{run.name}`", run.remark))),
        formats.basis_points(run.fee + run.slippage)
        if run.fee + run.slippage or not run.terms
        else "its terms",
        f"`{summary['fill']}`",
        f"`{summary['verdict']}`",
        formats.number(test["sharpe"]),
        formats.MISSING if None in ends else " to ".join(map(formats.number, ends)),
        *(formats.number(evidence[name]) for name in ("t_net", "t_timing")),
        formats.count(evidence["median_seed_trades"]),
        *(formats.number(summary["baselines"][name]["sharpe"]) for name in baselines),
    ]


def main() -> None:
    parser = parser_of(__doc__, scaled=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=RUNS)
    args, summaries = parser.parse_args(), {}
    header = "bars", "cost", "fill", "verdict", "Sharpe", "95% interval", "t net", "t timing", "trades a seed"
    with workers(args) as pool:
        kinds = [args.only] if args.only else RUNS
        for kind, results in {
            kind: pool.start(train, [(kind, run) for run in RUNS[kind]]) for kind in kinds
        }.items():
            summaries[kind] = list(results)
            rows = [row(*pair, BASELINES[kind]) for pair in zip(RUNS[kind], summaries[kind], strict=True)]
            print_table((*header, *BASELINES[kind].values()), rows)
    for free in summaries.get("markets", [])[:2]:
        if free["verdict"] != "edge" or free["test"]["sharpe"] < FREE_SHARPE:
            raise SystemExit(f"Failed: at zero cost, EUR/USD must get `edge` and a Sharpe of {FREE_SHARPE}.")


if __name__ == "__main__":
    main()
