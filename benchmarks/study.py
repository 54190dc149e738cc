"""The whole command, from start to results: its time and memory on a file, and as the work grows.

    python -m benchmarks.study btcusdt_5m.csv.gz
    python -m benchmarks.study btcusdt_5m.csv.gz --parts cold warm --package ../isv-agent-0.1.0
    python -m benchmarks.study futures_1d.csv.gz --parts default --market.terms=futures_terms.csv

cold, warm: a study of 72 members, with the compilers' caches empty and then full. plain: at one interval.
default: the default study. bars: 200,000 and 2 million with a trend. universes: 50 and 500 instruments.
Each run is a process of its own. `--section.key=value` flags reach the runs on the file.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent.config.sources import split_flags
from agent.dataset.bars import Bars
from agent.dataset.reader.long_table import as_frame
from benchmarks.arena import print_table
from benchmarks.markets import null_universe, planted

ROOT = Path(__file__).parents[1]
PARTS = ("cold", "warm", "plain", "default", "bars", "universes")
STUDY = ("--train.folds=8", "--train.seeds=8")
# The command line, and then the most GPU memory that it held.
COMMAND = """
import atexit, sys
from agent.cli import main
held = lambda: sys.modules["torch"].cuda.max_memory_reserved() if "torch" in sys.modules else 0
atexit.register(lambda: print(held()))
main()
"""


def timed(name: str, data: Path, flags: Sequence[str], args: argparse.Namespace) -> list[object]:
    caches = {f"{name}_CACHE_DIR": str(args.cache / name.lower()) for name in ("TRITON", "NUMBA")}
    environment = os.environ | {"PYTHONPATH": str(args.package)} | caches
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile("w+") as messages:
        command = [sys.executable, "-P", "-c", COMMAND, "train", str(data), "--out", out, *flags]
        began = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=messages, text=True, env=environment
        ) as run:
            printed = run.stdout.read()
            _, status, usage = os.wait4(run.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            messages.seek(0)
            sys.exit(f"{name} failed:\n{messages.read()}")
        summary = json.loads(Path(out, "summary.json").read_text())
    held = float(printed.splitlines()[-1])
    return [
        name,
        f"{summary['data']['bars']:,}",
        f"{seconds:.1f}",
        f"{usage.ru_utime + usage.ru_stime:.1f}",
        f"{held / 1e9:.2f}",
        f"{usage.ru_maxrss * 1024 / 1e9:.2f}",
    ]


def saved(instruments: Sequence[Bars], scratch: Path) -> Path:
    path = scratch / f"{len(instruments)}.parquet"
    as_frame(list(instruments)).to_parquet(path)
    return path


def runs(args: argparse.Namespace, flags: list[str], scratch: Path) -> Iterator[list[object]]:
    for part, more in {"cold": [], "warm": [], "plain": ["--isv.interval=1"]}.items():
        if part in args.parts:
            yield timed(f"72 members, {part}", args.data, [*STUDY, *flags, *more], args)
    if "default" in args.parts:
        yield timed(args.data.name, args.data, flags, args)
    if "bars" in args.parts:
        for count in (round(200_000 * args.scale), round(2_000_000 * args.scale)):
            market = planted("trend", count, 0)
            costs = [f"--market.{name}={cost}" for name, cost in market.settings.items()]
            yield timed("one instrument", saved([market.bars], scratch), [*costs, *args.extra], args)
    if "universes" in args.parts:
        for count in (round(50 * args.scale), round(500 * args.scale)):
            data = saved(null_universe("together", count, 5000, 0), scratch)
            yield timed(f"{count} instruments", data, args.extra, args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--package", type=Path, default=ROOT, help="another version's checkout")
    parser.add_argument("--cache", type=Path, help="Triton's and numba's; by default a new, empty one")
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the generated markets")
    rest, settings = split_flags(sys.argv[1:])
    args, flags = parser.parse_args(rest), [f"--{key}={value}" for key, value in settings.items()]
    args.extra = [flag for flag in flags if flag.startswith(("--train.steps", "--train.device"))]
    print_table(("run", "bars", "seconds", "CPU seconds", "GPU memory, GB", "host memory, GB"), [])
    with tempfile.TemporaryDirectory() as folder:
        args.cache = args.cache or Path(folder, "cache")
        for row in runs(args, flags, Path(folder)):
            print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
