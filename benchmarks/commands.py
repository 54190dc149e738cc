"""Every command's time, beside that of reading its input: from the command line, and from Python.

    python -m benchmarks.commands
    python -m benchmarks.commands --markets small --commands train orders --model.kind=ridge

A command is a process of its own. From Python, the libraries are already loaded. All the work is first done
on a few bars, so no time includes compiling. `--section.key=value` flags reach whatever trains.
The model trains on all but the last twentieth of the bars, and the later commands get all of them.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import agent
from agent.config.sources import split_flags
from agent.dataset.reader.long_table import as_frame
from benchmarks.arena import print_table
from benchmarks.markets import planted, planted_universe

SWEEP = Path(__file__).parents[1] / "sweeps" / "hold.yaml"
MARKETS = {"small": (1, 5000), "million": (1, 1_000_000), "100": (100, 2500), "2000": (2000, 1250)}
COMMANDS = (
    "inspect",
    "train",
    "predict",
    "backtest",
    "orders",
    "retrain",
    "explain",
    "compare",
    "sweep",
    "bar",
)
FIRST_RUN = {"train.steps": 4096, "train.folds": 1, "train.seeds": 2}
TRIALS, LIVE_BARS = 4, 20


class Files(NamedTuple):
    """early: what the model trains on. as_of: when the last bar has closed."""

    early: Path
    whole: Path
    as_of: str
    costs: dict[str, float]


class Call(NamedTuple):
    """One piece of work, in both forms."""

    arguments: list[Any]
    function: Callable[[], object]


def write_market(instruments: int, bars: int, folder: Path) -> Files:
    if instruments == 1:
        market = planted("trend", bars, 0)
        frame, costs = as_frame([market.bars]), market.settings
    else:
        universe = planted_universe("faint", instruments, bars, 0)
        frame, costs = as_frame(list(universe.instruments)), universe.settings
    early, whole = folder / "early.parquet", folder / "whole.parquet"
    frame[frame.timestamp <= frame.timestamp.quantile(0.95)].to_parquet(early)
    frame.to_parquet(whole)
    costs = {f"market.{name}": cost for name, cost in costs.items()}
    last, previous = frame.timestamp.drop_duplicates().nlargest(2)
    return Files(early, whole, (last + (last - previous)).isoformat(), costs)


def calls(files: Files, out: Path, settings: Mapping[str, Any]) -> dict[str, Call]:
    """Each writes under `out`, and those after `train` use its run there."""
    (early, whole, as_of, _), run, own = files, out / "train", {**files.costs, **settings}
    flags, quietly = [f"--{key}={value}" for key, value in own.items()], {"quiet": True}
    backtest, retrain, explain, sweep = (out / name for name in ("backtest", "retrain", "explain", "sweep"))
    return {
        "inspect": Call([whole], partial(agent.load, whole)),
        "train": Call(
            [early, "--out", run, *flags], partial(agent.train, early, run, settings=own, **quietly)
        ),
        "predict": Call([run, whole, "--as-of", as_of], partial(agent.predict, run, whole, as_of=as_of)),
        "backtest": Call([run, whole, "--out", backtest], partial(agent.backtest, run, whole, backtest)),
        "orders": Call(
            [run, whole, "--equity=1e6", "--as-of", as_of],
            partial(agent.orders, run, whole, 1e6, as_of=as_of),
        ),
        "retrain": Call(
            [run, whole, "--out", retrain], partial(agent.retrain, run, whole, retrain, **quietly)
        ),
        "explain": Call([run, "--out", explain], partial(agent.explain, run, out=explain, **quietly)),
        "compare": Call([run, run], partial(agent.compare, run, run)),
        "sweep": Call(
            [SWEEP, early, "--out", sweep, f"--trials={TRIALS}", *flags],
            partial(agent.sweep, SWEEP, early, out=sweep, trials=TRIALS, settings=own, **quietly),
        ),
    }


def from_the_command_line(name: str, call: Call) -> tuple[float, float]:
    """Seconds by the clock, and of CPU."""
    line, before, began = (
        [sys.executable, "-m", "agent", name, *map(str, call.arguments)],
        os.times(),
        time.time(),
    )
    done = subprocess.run(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr}")
    return time.time() - began, sum(os.times()[2:4]) - sum(before[2:4])


def from_python(function: Callable[[], object]) -> tuple[float, float]:
    began, cpu = time.time(), time.process_time()
    function()
    return time.time() - began, time.process_time() - cpu


def live_bar(run: Path, files: Files) -> tuple[float, float]:
    """The median time that the `Predictor` takes for all the bars of one timestamp."""
    bars, predictor = agent.load(files.whole), agent.Predictor(run)
    live = bars.timestamp >= bars.timestamp.drop_duplicates().nlargest(LIVE_BARS).min()
    predictor.warm_up(bars[~live])
    times = []
    for _, own in bars[live].groupby("timestamp"):
        rows = own.to_dict("records")
        update = (
            partial(predictor.update_many, rows) if "symbol" in own else partial(predictor.update, **rows[0])
        )
        times.append(from_python(update))
    clock, cpu = map(statistics.median, zip(*times, strict=True))
    return clock, cpu


def rows_of(market: str, names: list[str], settings: Mapping[str, Any], folder: Path) -> Iterator[list[str]]:
    files = write_market(*MARKETS[market], folder)
    by_command, by_python = (calls(files, folder / way, settings) for way in ("command", "python"))
    reading = (1.0, 1.0)
    for name in names:
        if name == "bar":
            clock, cpu = live_bar(folder / "python" / "train", files)
            yield [market, "a live bar", "", "", "", f"{clock:.2g}", f"{cpu:.2g}", ""]
            continue
        times = from_the_command_line(name, by_command[name]), from_python(by_python[name].function)
        reading = (times[0][0], times[1][0]) if name == "inspect" else reading
        cells = [
            (f"{clock:.2f}", f"{cpu:.2f}", f"{clock / read:.1f}")
            for (clock, cpu), read in zip(times, reading, strict=True)
        ]
        yield [market, f"`{name}`", *cells[0], *cells[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--markets", nargs="+", choices=MARKETS, default=list(MARKETS))
    parser.add_argument(
        "--commands", nargs="+", choices=COMMANDS, default=COMMANDS, help="beside the first two"
    )
    rest, settings = split_flags(sys.argv[1:])
    args = parser.parse_args(rest)
    names = [name for name in COMMANDS if name in ("inspect", "train", *args.commands)]
    warnings.simplefilter("ignore")
    for instruments in {min(MARKETS[market][0], 3) for market in args.markets}:
        with tempfile.TemporaryDirectory() as folder:
            first = calls(write_market(instruments, 1500, Path(folder)), Path(folder), settings | FIRST_RUN)
            for name in (name for name in names if name in first):
                first[name].function()

    ways = (f"{way}, {unit}" for way in ("command", "Python") for unit in ("s", "CPU s", "over reading"))
    print_table(("market", "command", *ways), [])
    for market in args.markets:
        with tempfile.TemporaryDirectory() as folder:
            for row in rows_of(market, names, settings, Path(folder)):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
