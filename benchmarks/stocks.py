"""Qlib's CSI 300 task for each kind of model, and what ranked features and residual returns do elsewhere.

    python -m benchmarks.stocks FOLDER task [--kinds agent ridge agent,trees] [--paths 3]
    python -m benchmarks.stocks FOLDER shuffled --kinds agent --paths 10
    python -m benchmarks.stocks FOLDER sp500|planted --kinds agent ridge

FOLDER holds the stocks' bars and members, and the index. A path is a value of `train.seed`, a shuffle, or a
planted market. `benchmarks.qlib_peer` runs Qlib itself on the same file.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import agent
from agent.evaluation.statistics import judged_ratio
from benchmarks.arena import Settings, parser_of, print_table, workers
from benchmarks.markets.cross_sections import CROSS_SECTIONS, planted_cross_section

KINDS = ("agent", "ridge", "mlp", "trees", "momentum", "agent,trees")
TASK = {
    "train.folds": 1,
    "train.test_start": "2017-01-01",
    "data.end": "2020-08-01",
    "market.fill": "next_close",
    "market.price_limit": 0.095,
    "market.fee_bps": 10,
    "market.slippage_bps": 0,
}
SP500 = {"train.folds": 1, "train.test_start": "2015-01-01", "market.fee_bps": 5, "market.slippage_bps": 0}
WITHOUT = {"isv.ranked_features_from": 0, "isv.residual_returns_from": 0}
NEUTRAL = {"account.neutral": True}
ACCOUNTS = ("default", "long only", "neutral")
Figures = dict[str, float]


def trained(bars: Path | pd.DataFrame, settings: Settings) -> dict[str, Any]:
    """A whole run's summary, and the CPU seconds that it took."""
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        summary = agent.train(
            bars, Path(folder, "run"), settings={**settings, "train.tries": "none"}, quiet=True
        ).summary
    return {**summary, "cpu_seconds": time.process_time() - began}


def task(folder: Path, settings: Settings, path: int, account: str) -> Figures:
    long_only = {"account.allow_short": False, "account.benchmark": folder / "cn_csi300_index.csv"}
    own = {"long only": long_only, "neutral": NEUTRAL, "default": {}}[account]
    settings = {**TASK, "data.members": folder / "cn_csi300_members.csv", "train.seed": path, **settings}
    summary = trained(folder / "cn_csi300_1d.parquet", settings | own)
    ratio = judged_ratio(summary)
    figures = {
        f"{account}: {ratio}": summary["test"][ratio],
        f"{account}: `edge`": summary["verdict"] == "edge",
    }
    if account == "default":
        figures |= {"rank IC": summary["forecast"]["rank_ic"], "CPU seconds a run": summary["cpu_seconds"]}
    return figures


def shuffled_bars(folder: Path, seed: int) -> pd.DataFrame:
    """Each day, the members swap bars at random, as moves from the close before. Volumes stay."""
    bars = pd.read_parquet(folder / "cn_csi300_1d.parquet").sort_values(
        ["symbol", "timestamp"], ignore_index=True
    )
    spells = pd.read_csv(folder / "cn_csi300_members.csv", parse_dates=["start", "end"])
    rows = bars[["symbol"]].assign(day=bars.timestamp.dt.tz_localize(None)).reset_index().merge(spells)
    member = np.unique(rows["index"][(rows.day >= rows.start) & ~(rows.day > rows.end)])
    prices, symbols = ["open", "high", "low", "close"], bars.symbol
    moves = (
        bars[prices]
        .div(bars.close.groupby(symbols).shift().fillna(bars.close), axis=0)
        .to_numpy(float, copy=True)
    )
    day = bars.timestamp.astype("int64").to_numpy()[member]
    noise = np.random.default_rng(seed).random(len(member))
    moves[member[np.argsort(day, kind="stable")]] = moves[member[np.lexsort((noise, day))]]
    before = 100 * pd.Series(moves[:, -1]).groupby(symbols).cumprod().to_numpy() / moves[:, -1]
    columns = dict(zip(prices, moves.T * before, strict=True))
    return bars[["timestamp", "symbol", "volume"]].assign(**columns)


def shuffled(folder: Path, settings: Settings, path: int) -> Figures:
    settings = {**TASK, **NEUTRAL, "data.members": folder / "cn_csi300_members.csv", **settings}
    summary = trained(shuffled_bars(folder, path), settings)
    return {"rank IC": summary["forecast"]["rank_ic"], "`edge`": summary["verdict"] == "edge"}


def with_and_without(bars: Path, settings: Settings) -> Figures:
    figures = {}
    for label, own in (("", {}), (", without", WITHOUT)):
        summary = trained(bars, {**settings, **own})
        figures |= {
            f"rank IC{label}": summary["forecast"]["rank_ic"],
            f"Sharpe{label}": summary["test"]["sharpe"],
            f"`edge`{label}": summary["verdict"] == "edge",
        }
    return figures


def sp500(folder: Path, settings: Settings, path: int) -> Figures:
    files = {"data.members": folder / "us_sp500_members.csv", "market.terms": folder / "us_sp500_terms.csv"}
    return with_and_without(
        folder / "us_sp500_1d.parquet", {**SP500, **files, "train.seed": path, **settings}
    )


def planted(name: str, settings: Settings, path: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        bars, own = planted_cross_section(name, seed=path).write(Path(folder))
        return with_and_without(bars, {**own, **NEUTRAL, "train.folds": 1, **settings})


REAL: dict[str, Callable[[Path, Settings, int], Figures]] = {
    **{account: partial(task, account=account) for account in ACCOUNTS},
    "shuffled": shuffled,
    "sp500": sp500,
}


def run(job: tuple[str, str, int], args: argparse.Namespace) -> list[dict[str, Any]]:
    market, kind, path = job
    settings = {"model.kind": kind, **args.settings}
    figures = REAL[market](args.folder, settings, path) if market in REAL else planted(market, settings, path)
    print(market, kind, path, {name: round(float(value), 4) for name, value in figures.items()}, flush=True)
    return [{"study": f"`{kind}`" if market in ACCOUNTS else f"{market}, `{kind}`", **figures}]


def main() -> None:
    parser = parser_of(__doc__, paths=3, scaled=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("market", choices=["task", *REAL, "planted", *CROSS_SECTIONS])
    parser.add_argument("--kinds", nargs="+", default=KINDS)
    args = parser.parse_args()
    markets = {"task": ACCOUNTS, "planted": CROSS_SECTIONS}.get(args.market, [args.market])
    paths = range(args.first_path, args.first_path + args.paths)
    with workers(args) as pool:
        runs = pd.DataFrame(pool.start(run, list(product(markets, args.kinds, paths))))
        means = runs.groupby("study", sort=False).mean()
        rows = [[study, *(f"{value:.3g}" for value in row)] for study, row in means.iterrows()]
        print_table(("mean of the paths", *means.columns), rows)


if __name__ == "__main__":
    main()
