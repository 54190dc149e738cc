"""What `train` finds in six real markets at realistic costs, and in EUR/USD when trading is free.

    python benchmarks/real_markets.py FOLDER

FOLDER holds NAME.csv.gz for each market below. Only the EUR/USD pair of runs leaves the defaults.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import agent
from agent.io import formats
from agent.report.tables import interval

# Fee and slippage in basis points of the value traded, for a small account that takes liquidity.
COSTS = {
    "btcusdt_5m": (5, 1),
    "ethusdt_1h": (5, 1),
    "eurusd_1m": (0.2, 0.2),
    "es_futures_5m": (0.1, 0.2),
    "sp500_cfd_1h": (0, 1),
    "spy_1d": (0.5, 0.5),
}
ONE_SEED = {"train.test_share": 0.4, "train.folds": 4, "train.seeds": 1, "train.steps": 2_000_000}
FREE_SHARPE = 7.5  # the least that EUR/USD must give at zero cost
COLUMNS = (
    *("market", "cost", "verdict", "Sharpe", "95% interval", "return", "t net", "t timing"),
    *("trades a seed", "break-even", "ridge Sharpe", "buy-and-hold Sharpe"),
)


def row(label: str, summary: dict[str, Any]) -> list[str]:
    test, evidence, costs = summary["test"], summary["evidence"], summary["costs"]
    return [
        label,
        formats.basis_points(costs["fee_bps"] + costs["slippage_bps"]),
        f"`{summary['verdict']}`",
        formats.number(test["sharpe"]),
        interval(test),
        formats.gain(test["total_return"]),
        *(formats.number(evidence[name]) for name in ("t_net", "t_timing")),
        formats.count(evidence["median_seed_trades"]),
        formats.basis_points(summary["stress"]["break_even_cost_bps"]),
        *(formats.number(summary["baselines"][name]["sharpe"]) for name in ("ridge", "buy_and_hold")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, help="keep the runs in this folder")
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for all runs"
    )
    args, began = parser.parse_args(), time.perf_counter()
    overrides = dict(setting.split("=", 1) for setting in args.set)

    def run(name: str, fee: float, slippage: float, one_seed: bool = False) -> dict[str, Any]:
        settings = (ONE_SEED if one_seed else {}) | {"market.fee_bps": fee, "market.slippage_bps": slippage}
        with tempfile.TemporaryDirectory() as scratch:
            out = (args.out or Path(scratch)) / f"{name}-{fee:g}-{slippage:g}"
            data = args.folder / f"{name}.csv.gz"
            summary = agent.train(data, out, settings=settings | overrides, quiet=True).summary
        print(f"| {' | '.join(row(name + ', one seed' * one_seed, summary))} |", flush=True)
        return summary

    print(f"| {' | '.join(COLUMNS)} |\n|---|--:|---|{'--:|' * (len(COLUMNS) - 3)}", flush=True)
    free, costly = (run("eurusd_1m", fee, 0, one_seed=True) for fee in (0, 0.4))
    for name, (fee, slippage) in COSTS.items():
        run(name, fee, slippage)
    print(f"\n{time.perf_counter() - began:.0f} s on the {free['backend']} backend.")
    if free["verdict"] != "edge" or free["test"]["sharpe"] < FREE_SHARPE or costly["verdict"] == "edge":
        raise SystemExit(f"Failed: EUR/USD must get `edge` and a Sharpe of {FREE_SHARPE} only at zero cost.")


if __name__ == "__main__":
    main()
