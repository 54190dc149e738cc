"""Does a flaw in the data pass for an edge, and is honest data left alone? Every run is an `agent.train`.

python -m benchmarks.flaws                     generated flaws, at zero cost: at most 5% may get `edge`
python -m benchmarks.flaws --set data.trust=all the same with every doubt waived
python -m benchmarks.flaws --traps FOLDER      files with known flaws: none may get `edge`
python -m benchmarks.flaws --honest [FOLDER]   planted markets, a joined daily signal, and FOLDER's markets
python -m benchmarks.flaws --speed             the time to find doubts, over that to read the bars
"""

import argparse
import itertools
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import agent
from agent.dataset.bars import PRICES, Bars
from agent.dataset.doubts import BLOCKS, find_doubts
from agent.dataset.reader import read_bars, read_universe
from agent.dataset.synthetic import ReturnPath as Moves
from agent.dataset.synthetic import to_bars
from benchmarks.arena import Workers, parser_of, print_table, workers
from benchmarks.markets import PLANTED, planted
from benchmarks.markets.flaws import BAR_SIZES, FLAWS, STRENGTHS, flawed
from benchmarks.markets.noise import student
from benchmarks.reading import write_csv

MOST_EDGES, MOST_T, MOST_TIME = 0.05, 3.0, 0.15
FREE = {"market.fee_bps": 0, "market.slippage_bps": 0}
SHORT = {"train.steps": 300_000, "train.folds": 1, "train.seeds": 2, "train.learn_to_end": False}
TIGHT_STOP = {"isv.stop_loss_vols": 0.1}
STOPPED = ("closes_only", "wild_wicks")
TRAP_SETTINGS = {
    "higher_timeframe.csv": {"data.features": "day_return"},
    "eurchf_4h_bid.csv.gz": {"market.fee_bps": 0.5},
    "random_walk_close_only.csv": TIGHT_STOP,
}
BARS_A_DAY = 288


@dataclass(frozen=True)
class Case:
    """make: gives the data in the worker, which may write side files into the folder that it is passed."""

    name: str
    make: Callable[[Path], Any]
    settings: dict[str, Any] = field(default_factory=dict)


def frame(bars: Bars) -> pd.DataFrame:
    names = [*(PRICES if bars.has_open else ["close"]), *(["volume"] if bars.volume.any() else [])]
    columns = {name: getattr(bars, name) for name in names}
    return pd.DataFrame({"timestamp": pd.to_datetime(bars.time, utc=True), **columns, **bars.extra})


def flawed_frame(arguments: tuple[Any, ...], _: Path) -> pd.DataFrame:
    return frame(flawed(*arguments))


def given(path: Path, _: Path) -> Path:
    return path


def planted_frame(name: str, bare: bool, _: Path) -> pd.DataFrame:
    bars = planted(name, 60_000, 0).bars
    if bare:
        opening = np.append(bars.close[0], bars.close[:-1])
        bars = replace(
            bars, open=opening, high=np.maximum(opening, bars.close), low=np.minimum(opening, bars.close)
        )
    return frame(bars)


def daily_signal(folder: Path) -> pd.DataFrame:
    """Five-minute bars, and a side file whose row for a date correlates 0.45 with the next date's return."""
    rng, days = np.random.default_rng(0), 700
    signal = rng.standard_normal(days)
    drift = np.repeat(np.append(0.0, signal[:-1]), BARS_A_DAY) * 0.5 / BARS_A_DAY**0.5
    bars = to_bars(Moves(drift + student(rng, len(drift), 5), drift), rng)
    dates = pd.to_datetime(bars.time[::BARS_A_DAY]).date
    pd.DataFrame({"date": dates, "signal": signal}).to_csv(folder / "side.csv", index=False)
    return frame(bars)


def run(case: Case, args: argparse.Namespace) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as place, warnings.catch_warnings(action="ignore"):
        data, settings = case.make(Path(place)), FREE | SHORT | case.settings | args.settings
        if (side := Path(place, "side.csv")).exists():
            settings["data.join"] = [side]
        if isinstance(data, pd.DataFrame) and "column" in data:
            settings["data.features"] = "column"
        try:
            summary = agent.train(data, Path(place, "run"), settings=settings, quiet=True).summary
        except agent.IsvAgentError as error:
            return [{"name": case.name, "verdict": "refused", "t": np.nan, "doubts": str(error)[:80]}]
    row = {
        "name": case.name,
        "verdict": summary["verdict"],
        "t": summary["evidence"]["t_net"],
        "sharpe": summary["test"]["sharpe"],
        "fill": summary["fill"],
        "doubts": " ".join(doubt["kind"] for doubt in summary["doubts"]),
    }
    return [row]


def run_all(cases: list[Case], pool: Workers) -> pd.DataFrame:
    words = pool.args.only or [""]
    return pd.DataFrame(pool.start(run, [case for case in cases if any(word in case.name for word in words)]))


def generated(args: argparse.Namespace, pool: Workers) -> Iterator[str]:
    """Each mode prints its table, and yields its failures."""
    grid = itertools.product(range(args.paths), FLAWS, STRENGTHS, BAR_SIZES)
    cases = [
        Case(
            name, partial(flawed_frame, (name, args.bars, path, *rest)), TIGHT_STOP if name in STOPPED else {}
        )
        for path, name, *rest in grid
    ]
    runs = run_all(cases, pool)
    table = []
    for name, rows in [*runs.groupby("name", sort=False), ("all", runs)]:
        doubted, edges = (rows["doubts"] != "").mean(), (rows["verdict"] == "edge").sum()
        table.append([name, len(rows), f"{doubted:.0%}", edges, f"{rows['t'].max():.1f}"])
    print_table(("flaw", "runs", "with a doubt", "`edge`", "highest t"), table)
    if (runs["verdict"] == "edge").mean() > MOST_EDGES and "data.trust" not in args.settings:
        yield "more than 5% got `edge`"
    for row in runs[runs["verdict"] == "refused"].itertuples():
        yield f"{row.name} was refused: {row.doubts}"


def traps(args: argparse.Namespace, pool: Workers) -> Iterator[str]:
    paths = sorted(args.traps.glob("*.csv*"))
    runs = run_all([Case(p.name, partial(given, p), TRAP_SETTINGS.get(p.name, {})) for p in paths], pool)
    print(runs.round(2).to_string(index=False))
    for row in runs.itertuples():
        if row.verdict == "edge" or (row.t > MOST_T and not row.doubts):
            yield f"{row.name} passed for a profit"


def honest(args: argparse.Namespace, pool: Workers) -> Iterator[str]:
    """A planted market runs twice, the second time with every doubt waived."""
    cases = [Case("daily signal", daily_signal, {"data.features": "signal", "market.fee_bps": 0.5})]
    for name, bare, trust in itertools.product(PLANTED, (False, True), ("", "all")):
        costs = {f"market.{key}": cost for key, cost in planted(name, 100, 0).settings.items()}
        label = name + ", no gaps or wicks" * bare + ", trusted" * bool(trust)
        cases.append(Case(label, partial(planted_frame, name, bare), costs | {"data.trust": trust}))
    real = [path for folder in args.honest for path in sorted(folder.glob("*.csv.gz"))]
    cases += [Case(path.name, partial(given, path)) for path in real if path.name.startswith("eurusd_1m")]
    runs = run_all(cases, pool).set_index("name")
    print(runs.round(2).to_string())
    for name, row in runs.iterrows():
        if name.startswith("eurusd"):
            if (row.verdict, row.fill) != ("edge", "next_open"):
                yield f"{name} lost its edge or its fill"
        elif row.doubts or (name == "daily signal" and row.verdict != "edge"):
            yield f"{name} got a doubt, or lost its edge"
        elif f"{name}, trusted" in runs.index and row.sharpe != runs.sharpe[f"{name}, trusted"]:
            yield f"{name} did not keep its score"
    for path in real:
        for bars in read_universe(path).bars:
            yield from (
                f"{path.name} {bars.symbol}: {d.sentence}" for d in find_doubts(bars) if d.effect == BLOCKS
            )


def speed(args: argparse.Namespace, pool: Workers) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as place:
        write_csv(path := Path(place, "bars.csv"), args.speed, european=False)
        began, began_cpu = time.perf_counter(), time.process_time()
        bars = read_bars(path).bars
        read, read_cpu = time.perf_counter(), time.process_time()
        find_doubts(bars)
        share = (time.perf_counter() - read) / (read - began)
        cpu_share = (time.process_time() - read_cpu) / (read_cpu - began_cpu)
    print(
        f"Reading {len(bars):,} bars took {read - began:.1f} s. "
        f"Doubts add {share:.1%} to that, and {cpu_share:.1%} to its CPU time."
    )
    if share > MOST_TIME:
        yield "finding doubts is too slow"


def main() -> None:
    parser = parser_of(__doc__, paths=5, scaled=False)
    parser.add_argument("--traps", type=Path, metavar="FOLDER")
    parser.add_argument("--honest", type=Path, nargs="*", metavar="FOLDER")
    parser.add_argument("--speed", type=int, nargs="?", const=10_000_000, metavar="BARS")
    parser.add_argument("--only", nargs="+", metavar="WORD", help="the cases whose names hold one of these")
    parser.add_argument("--bars", type=int, default=3000, help="of each generated flaw; default 3,000")
    args = parser.parse_args()
    mode = speed if args.speed else traps if args.traps else generated if args.honest is None else honest
    with workers(args) as pool:
        failures = list(mode(args, pool))
    if failures:
        raise SystemExit("Failed: " + "; ".join(failures) + ".")


if __name__ == "__main__":
    main()
