"""The whole command, from start to results: a study on a file, then ten times the members and the bars.

    python benchmarks/study.py btcusdt_5m.csv.gz

Each run is a process of its own. The first has an empty Triton cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from arena import print_table

from agent.data.synthetic import null_market

# The command line, and then the most GPU memory that it held.
COMMAND = """
import atexit, sys
atexit.register(lambda: print(sys.modules["torch"].cuda.max_memory_reserved()))
from agent.cli import main
main()
"""


def timed(name: str, data: Path, flags: list[str], scratch: Path) -> list[object]:
    out, began = Path(tempfile.mkdtemp(dir=scratch)), time.perf_counter()
    command = [sys.executable, "-c", COMMAND, "train", str(data), "--out", str(out), *flags]
    environment = os.environ | {"TRITON_CACHE_DIR": str(scratch / "triton")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        printed = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    if status:
        raise SystemExit(f"Failed: {name}")
    speed = json.loads((out / "summary.json").read_text())["steps_per_s"]
    memory = int(printed.splitlines()[-1]) / 1e9, usage.ru_maxrss * 1024 / 1e9
    return [name, f"{seconds:.1f}", f"{speed / 1e6:.3g}M", *(f"{gigabytes:.2f}" for gigabytes in memory)]


def random_walk(length: int, scratch: Path) -> Path:
    bars, path = null_market("random_walk", length, 0), scratch / f"{length}.parquet"
    columns = {name: getattr(bars, name) for name in ("open", "high", "low", "close", "volume")}
    pd.DataFrame({"timestamp": pd.to_datetime(bars.time, utc=True), **columns}).to_parquet(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--no-scaling", action="store_true", help="stop after the study")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch, study = Path(folder), ["--train.folds=8", "--train.seeds=8"]
        runs = {"72 members, cold": (args.data, study), "72 members, warm": (args.data, study)}
        if not args.no_scaling:
            runs |= {
                f"{8 * n} members": (args.data, ["--train.folds=7", f"--train.seeds={n}"]) for n in (8, 80)
            }
            runs |= {f"defaults, {n}M bars": (random_walk(n * 10**6, scratch), []) for n in (1, 10)}
        rows = [timed(name, data, flags, scratch) for name, (data, flags) in runs.items()]
    print_table(("run", "seconds", "steps a second", "GPU memory, GB", "host memory, GB"), rows)


if __name__ == "__main__":
    main()
