"""What a sweep costs beside one process a trial, and what it says of a random walk.

    python benchmarks/sweep.py speed btcusdt_5m.csv.gz
    python benchmarks/sweep.py walk

`speed` times whole commands, start-up included. `--section.key=value` flags reach every command.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd
import torch
import yaml

import agent
from agent.config.sources import split_flags
from benchmarks.markets import null_market

SWEEPS = Path(__file__).parents[1] / "sweeps"
SINGLES = 2  # processes that are timed; the rest are extrapolated


def sweep_file(name: str, method: str, folder: Path) -> Path:
    """A ready file, with that search method."""
    path = folder / f"{name}-{method}.yaml"
    content = yaml.safe_load((SWEEPS / f"{name}.yaml").read_text()) | {"method": method}
    path.write_text(yaml.safe_dump(content, sort_keys=False))
    return path


def timed(*arguments: object, settings: dict[str, object]) -> float:
    flags = [f"--{key}={value}" for key, value in settings.items()]
    began = time.perf_counter()
    command = [sys.executable, "-m", "agent", *map(str, arguments), *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began


def speed(data: str, trials: int, settings: dict[str, object], folder: Path) -> None:
    settings = {"train.folds": 4, "train.steps": 1_000_000} | settings
    print(f"{trials} trials of sweeps/schulman.yaml on {Path(data).name}, with {settings}")
    seconds = {}
    # A short run first, so that no timed one has a kernel to compile.
    timed("train", data, "--out", folder / "first", settings=settings | {"train.steps": 1, "train.seeds": 1})
    for method in ("random", "bayes"):
        file, out = sweep_file("schulman", method, folder), folder / method
        seconds[method] = timed("sweep", file, data, "--out", out, "--trials", trials, settings=settings)
        failed = json.loads((out / "summary.json").read_text())["failed_trials"]
        print(f"sweep, {method}: {seconds[method]:.1f} s, {failed} failed", flush=True)

    singles = []
    for row in pd.read_csv(folder / "random" / "trials.csv", dtype=str)[:SINGLES].to_dict("records"):
        values = {key: value for key, value in row.items() if key.startswith("isv.")}
        out = folder / f"single-{row['trial']}"
        singles.append(timed("train", data, "--out", out, "--train.trial=true", settings=settings | values))
        alone = json.loads(next(out.glob("*/summary.json")).read_text())["objective"]
        print(f"trial {row['trial']} in its own process: {singles[-1]:.1f} s, objective {alone!r} ", end="")
        print(f"(in its group: {row['objective']})", flush=True)
    total = min(singles) * trials
    print(f"one process a trial, extrapolated from the faster of {SINGLES}: {total:,.0f} s, ", end="")
    print(f"{total / seconds['random']:.0f} times the random sweep")


def walk(markets: int, trials: int, settings: dict[str, object], folder: Path) -> None:
    """Trading is free, so that the trials trade and luck has the most to work with."""
    warnings.filterwarnings("ignore", "Trading costs are zero")
    free = {"market.fee_bps": 0, "market.slippage_bps": 0}
    settings = {"train.folds": 2, "train.seeds": 1, "train.steps": 20_000} | free | settings
    print(f"{trials} random trials of sweeps/learner.yaml on 10,000 bars of a random walk, with {settings}")
    print("market  best objective  deflated Sharpe  sealed Sharpe  verdict")
    for seed in range(markets):
        bars = null_market("random_walk", 10_000, seed)
        columns = {name: getattr(bars, name) for name in ("open", "high", "low", "close", "volume")}
        frame = pd.DataFrame({"timestamp": bars.timestamps(), **columns})
        file, out = sweep_file("learner", "random", folder), folder / f"walk-{seed}"
        summary = agent.sweep(file, frame, out=out, trials=trials, settings=settings, quiet=True).summary
        winner = summary["winner"]
        print(
            f"{seed:6}  {winner['objective']:14.2f}  {summary['deflated_sharpe']:15.2f}  "
            f"{winner['sealed']['test']['sharpe']:13.2f}  {summary['verdict']}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = parser.add_subparsers(dest="part", required=True)
    timing, null = parts.add_parser("speed"), parts.add_parser("walk")
    timing.add_argument("data")
    timing.add_argument("--trials", type=int, default=256)
    null.add_argument("--markets", type=int, default=3)
    null.add_argument("--trials", type=int, default=100)
    rest, settings = split_flags(sys.argv[1:])
    options = parser.parse_args(rest)
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU", f"torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        if options.part == "speed":
            speed(options.data, options.trials, settings, Path(folder))
        else:
            walk(options.markets, options.trials, settings, Path(folder))


if __name__ == "__main__":
    main()
