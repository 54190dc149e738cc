"""Every command's time and memory, beside those of reading its input: from the command line, and from Python.

    python -m benchmarks.commands
    python -m benchmarks.commands --markets 1x100000 1x1000000 --commands orders --model.kind=ridge
    echo small million 100 2000 | xargs -n 1 -P 4 python -m benchmarks.commands --jobs 3 --limit 220 --markets

Each figure is that of a process of its own. From Python, the same call is first made on a few bars, so the
libraries are loaded. No time includes compiling. `--section.key=value` flags reach whatever trains.
The model trains on all but the last twentieth of the bars, and the later commands get all of them.
"""

import argparse
import compileall
import json
import math
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import agent
from agent.config.sources import split_flags

MARKETS = {"small": "1x5000", "million": "1x1000000", "100": "100x2500", "2000": "2000x1250"}
# They start in this order: first those that need no run, then the longest, and last one that may be cut off.
COMMANDS = ("train", "load", "inspect", "sweep", "retrain", "backtest", "predict", "orders", "bar", "compare")
COMMANDS += ("explain",)
WITHOUT_A_RUN = COMMANDS[:4]
WAYS = {"command": set(COMMANDS) - {"bar"}, "python": set(COMMANDS) - {"inspect"}}
BRIEFLY = {"train.steps": 4096, "train.folds": 1, "train.seeds": 2}
FEW_INSTRUMENTS, FEW_BARS = 64, 600  # with these, a universe has all of its features
SWEEP = {
    "method": "grid",
    "parameters": {"isv.shaping_scale": {"values": [0.01, 0.03, 0.3]}},
}  # needs no optuna
TRIALS, LIVE_BARS = 4, 20


class Market(NamedTuple):
    """as_of: when the last bar has closed. settings: for whatever trains."""

    folder: Path
    as_of: str
    settings: Mapping[str, Any]


class Call(NamedTuple):
    """One piece of work, in both forms. arguments: those of the Python interpreter."""

    arguments: list[Any]
    function: Callable[[], object]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int = 0


def write_market(instruments: int, bars: int, folder: Path, settings: Mapping[str, Any]) -> Market:
    from agent.dataset.reader.long_table import (
        as_frame,
    )  # here, so that the process that measures stays small
    from benchmarks.markets import planted, planted_universe

    if instruments == 1:
        market = planted("trend", bars, 0)
        frame, costs = as_frame([market.bars]), market.settings
    else:
        universe = planted_universe("faint", instruments, bars, 0)
        frame, costs = as_frame(list(universe.instruments)), universe.settings
    folder.mkdir()
    frame[frame.timestamp <= frame.timestamp.quantile(0.95)].to_parquet(folder / "early.parquet")
    frame.to_parquet(folder / "whole.parquet")
    (folder / "sweep.yaml").write_text(json.dumps(SWEEP))
    last, previous = frame.timestamp.drop_duplicates().nlargest(2)
    costs = {f"market.{name}": cost for name, cost in costs.items()}
    return Market(folder, (last + (last - previous)).isoformat(), {**costs, **settings})


def call_of(name: str, market: Market, run: Path, out: Path) -> Call:
    (folder, as_of, settings), quietly = market, {"quiet": True}
    early, whole, sweep = folder / "early.parquet", folder / "whole.parquet", folder / "sweep.yaml"
    flags = [f"--{key}={value}" for key, value in settings.items()]
    if name == "load":
        return Call(["-c", f"import agent; agent.load({str(whole)!r})"], lambda: agent.load(whole))
    calls: dict[str, tuple[list[Any], Callable[[], object]]] = {
        "inspect": ([whole], lambda: None),
        "train": (
            [early, "--out", out, *flags],
            lambda: agent.train(early, out, settings=settings, **quietly),
        ),
        "predict": ([run, whole, "--as-of", as_of], lambda: agent.predict(run, whole, as_of=as_of)),
        "backtest": ([run, whole, "--out", out], lambda: agent.backtest(run, whole, out)),
        "orders": (
            [run, whole, "--equity=1e6", "--as-of", as_of],
            lambda: agent.orders(run, whole, 1e6, as_of=as_of),
        ),
        "retrain": ([run, whole, "--out", out], lambda: agent.retrain(run, whole, out, **quietly)),
        "explain": ([run, "--out", out], lambda: agent.explain(run, out=out, **quietly)),
        "compare": ([run, run], lambda: agent.compare(run, run)),
        "sweep": (
            [sweep, early, "--out", out, f"--trials={TRIALS}", *flags],
            lambda: agent.sweep(sweep, early, out=out, trials=TRIALS, settings=settings, **quietly),
        ),
    }
    arguments, function = calls[name]
    return Call(["-m", "agent", name, *arguments], function)


def timed(function: Callable[[], object]) -> Cost:
    began, cpu = time.perf_counter(), time.process_time()
    function()
    return Cost(time.perf_counter() - began, time.process_time() - cpu)


def live_bar(market: Market, run: Path) -> Cost:
    """The median time that the `Predictor` takes for all the bars of one timestamp."""
    bars, predictor = agent.load(market.folder / "whole.parquet"), agent.Predictor(run)
    live = bars.timestamp >= bars.timestamp.drop_duplicates().nlargest(LIVE_BARS).min()
    predictor.warm_up(bars[~live])
    costs = []
    for _, own in bars[live].groupby("timestamp"):
        rows = own.to_dict("records")
        update = (
            partial(predictor.update_many, rows) if "symbol" in own else partial(predictor.update, **rows[0])
        )
        costs.append(timed(update))
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def from_python(name: str, market: Market, small: Market) -> None:
    """The process of one measurement. It prints the seconds, by the clock and of CPU."""
    run, out = market.folder / "python" / "train", market.folder / "python" / name
    warnings.simplefilter("ignore")
    if name == "bar":
        print(*live_bar(market, run)[:2])
        return
    first = "train" if name == "explain" else name  # it loads the same, and is far shorter
    call_of(first, small, small.folder / "run", small.folder / name).function()
    print(*timed(call_of(name, market, run, out).function)[:2])


def measure(name: str, way: str, market: Market, small: Market, deadline: float) -> Cost | str:
    """What it cost, or why that is not known."""
    if (began := time.perf_counter()) > deadline:
        return "not run"
    arguments = [
        "-c",
        f"from pathlib import *; from benchmarks.commands import *; from_python({name!r}, {market}, {small})",
    ]
    if way == "command":
        arguments = call_of(name, market, market.folder / way / "train", market.folder / way / name).arguments
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, stderr=errors
        ) as process:
            (stop := threading.Timer(min(deadline - began, threading.TIMEOUT_MAX), process.kill)).start()
            _, status, usage = os.wait4(process.pid, 0)
            stop.cancel()
        seconds, peak = time.perf_counter() - began, 1024 * usage.ru_maxrss
        output.seek(0), errors.seek(0)
        if status and began + seconds > deadline:
            return f"stopped at {seconds:.0f}"
        if status:
            print(f"{name} failed:\n{errors.read().decode()[-2000:]}", file=sys.stderr)
            return "failed"
        if way == "python":
            return Cost(*map(float, output.read().split()), peak)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak)


def compile_all(small: Market) -> None:
    """Leaves a run of the small market, and the machine code in its caches."""
    warnings.simplefilter("ignore")
    run = small.folder / "run"
    for name, out in (("train", run), ("orders", run), ("backtest", small.folder / "compiled")):
        call_of(name, small, run, out).function()


def rows_of(
    size: str, names: Sequence[str], settings: Mapping[str, Any], folder: Path, jobs: int, limit: float
) -> Iterator[list[str]]:
    deadline, (instruments, bars) = time.perf_counter() + limit, map(int, MARKETS.get(size, size).split("x"))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as other:
        written = other.submit(write_market, instruments, bars, folder / "market", settings)
        few = min(instruments, FEW_INSTRUMENTS), FEW_BARS if instruments > 1 else 3 * FEW_BARS
        small = other.submit(write_market, *few, folder / "small", {**settings, **BRIEFLY}).result()
        other.submit(compile_all, small).result()
        market = written.result()
    found: dict[tuple[str, str], Future[Cost | str]] = {}

    def in_turn(name: str, way: str) -> Cost | str:
        if name not in WITHOUT_A_RUN and isinstance(found["train", way].result(), str):
            return "not run"
        return measure(name, way, market, small, deadline)

    def cells(name: str, way: str) -> list[str]:
        cost = found[name, way].result() if name in WAYS[way] else ""
        if isinstance(cost, str):
            return [cost, "", "", ""]
        reading = found["load", way].result()
        over = "" if isinstance(reading, str) or name == "bar" else f"{cost.seconds / reading.seconds:.1f}"
        return [f"{cost.seconds:.3g}", f"{cost.cpu_seconds:.3g}", over, f"{cost.peak_bytes / 1e9:.2f}"]

    with ThreadPoolExecutor(jobs) as pool:
        for name in names:
            for way in (way for way in WAYS if name in WAYS[way]):
                found[name, way] = pool.submit(in_turn, name, way)
        for name in names:
            label = {"load": "reading", "bar": "a live bar"}.get(name, f"`{name}`")
            yield [size, label, *cells(name, "command"), *cells(name, "python")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--markets", nargs="+", default=list(MARKETS), help=f"{', '.join(MARKETS)}, or INSTRUMENTSxBARS"
    )
    parser.add_argument(
        "--commands", nargs="+", choices=COMMANDS, default=COMMANDS, help="beside the first two"
    )
    parser.add_argument("--jobs", type=int, default=1, help="processes at a time")
    parser.add_argument("--limit", type=float, default=math.inf, help="seconds for each market, in all")
    rest, settings = split_flags(sys.argv[1:])
    args = parser.parse_args(rest)
    names = [name for name in COMMANDS if name in ("train", "load", *args.commands)]
    compileall.compile_dir(Path(agent.__file__).parent, quiet=2)  # as an install does

    figures = [
        f"{way}, {unit}" for way in ("command", "Python") for unit in ("s", "CPU s", "over reading", "GB")
    ]
    print(f"| market | command | {' | '.join(figures)} |\n|---|---|{'--:|' * len(figures)}", flush=True)
    for size in args.markets:
        with tempfile.TemporaryDirectory() as folder:
            for row in rows_of(size, names, settings, Path(folder), args.jobs, args.limit):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
