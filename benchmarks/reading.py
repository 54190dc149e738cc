"""Time and peak memory: loading a long CSV or a universe with its features, and refusing oversized input.

Each file is read by a fresh process, so the figures include Python's start and the imports.
It needs about 2 GB of temporary disk space.

    python benchmarks/reading.py [--bars 10000000]
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet

MIB = 1 << 20
BLOCK = 250_000
ROW = b"2024-01-31,1.5,1.5,1.5,1.5,1\n"
LOAD = """
import re, sys
from benchmarks.markets.prepared import prepare
from agent.dataset.reader import read_universe
from agent.errors import DataError
try:
    print(f"{sum(len(prepare(bars).features) for bars in read_universe(sys.argv[1]).bars):,} bars")
except DataError as error:
    print("refused:", error)
with open("/proc/self/status") as status:
    print(re.search(r"VmHWM:\\s*(\\d+)", status.read())[1])
"""


def blocks(count: int) -> Iterator[dict[str, pa.Array]]:
    """Minute bars of a random walk."""
    rng, level = np.random.default_rng(0), 0.0
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        path = level + np.cumsum(rng.normal(0, 2e-4, size + 1))
        level, prices = path[-1], np.round(30_000 * np.exp(path), 2)
        opening, close = prices[:-1], prices[1:]
        yield {
            "timestamp": pa.array(946_684_800 + 60 * np.arange(start, start + size), pa.timestamp("s")),
            "open": pa.array(opening),
            "high": pa.array(np.round(np.maximum(opening, close) + rng.uniform(0, 5, size), 2)),
            "low": pa.array(np.round(np.minimum(opening, close) - rng.uniform(0, 5, size), 2)),
            "close": pa.array(close),
            "volume": pa.array(np.round(rng.lognormal(3, 1, size), 5)),
        }


def write_csv(path: Path, count: int, european: bool) -> None:
    with path.open("wb") as file:
        for k, block in enumerate(blocks(count)):
            if european:
                stamps = pc.replace_substring_regex(
                    block.pop("timestamp").cast(pa.string()), r"^(....)-(..)-(..)", r"\3.\2.\1"
                )
                block = {
                    name: pc.replace_substring(v.cast(pa.string()), ".", ",") for name, v in block.items()
                }
                block = {"timestamp": stamps, **block}
            style = {"delimiter": ";" if european else ",", "quoting_style": "none", "include_header": not k}
            pyarrow.csv.write_csv(pa.table(block), file, pyarrow.csv.WriteOptions(**style))


def write_universe(path: Path, symbols: int, count: int) -> None:
    """A long table in order of time, with `count` bars of each symbol."""
    bars = pa.table(next(blocks(count))).take(np.repeat(np.arange(count), symbols))
    names = pa.array([f"S{k}" for k in range(symbols)]).take(np.tile(np.arange(symbols), count))
    pyarrow.csv.write_csv(bars.append_column("symbol", names), path)


def sparse(path: Path, size: int) -> None:
    with path.open("wb") as file:
        file.write(ROW * 4)
        file.truncate(size)


def packed(path: Path, piece: bytes, size: int) -> None:
    """A gzip file may be many gzip files in a row, so one is packed and then repeated."""
    member = gzip.compress(piece, 6)
    with path.open("wb") as file:
        for _ in range(size // len(piece)):
            file.write(member)


def zip_bomb(path: Path) -> None:
    archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("bars.csv", "w") as file:
        for _ in range(1024):
            file.write(bytes(MIB))


def too_many_rows() -> pa.Table:
    return pa.table({name: pa.repeat(pa.scalar(1, pa.int8()), 60_000_000) for name in ("time", "close")})


def real_rows(folder: Path) -> bytes:
    write_csv(folder / "piece", 20_000, european=False)
    return (folder / "piece").read_bytes()


def cases(count: int) -> dict[str, Callable[[Path], object]]:
    return {
        "ISO stamps, decimal points": lambda path: write_csv(path, count, european=False),
        "day-first stamps, decimal commas": lambda path: write_csv(path, count, european=True),
        "50 instruments of 5,000 bars": lambda path: write_universe(path, 50, 5000),
        "500 instruments of 5,000 bars": lambda path: write_universe(path, 500, 5000),
        "2,001 instruments of 250 bars": lambda path: write_universe(path, 2001, 250),
        "a file of 20 GiB": lambda path: sparse(path, 20 * 1024 * MIB),
        "a line of 3 GiB": lambda path: sparse(path, 3 * 1024 * MIB),
        "gzip of 5 GiB of bars": lambda path: packed(path, real_rows(path.parent), 5 * 1024 * MIB),
        "gzip of 3 GiB of one row": lambda path: packed(path, ROW * 200_000, 3 * 1024 * MIB),
        "zip of 1 GiB of zeros": zip_bomb,
        "100,000 columns": lambda path: path.write_bytes((b"1," * 100_000 + b"\n") * 1000),
        "200M empty lines": lambda path: path.write_bytes(ROW + b"\n" * 200_000_000),
        "Parquet of 60M rows": lambda path: pyarrow.parquet.write_table(too_many_rows(), path),
        "Feather of 60M rows": lambda path: pyarrow.feather.write_feather(too_many_rows(), path),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bars", type=int, default=10_000_000)
    print(f"{'input':<34}{'wall s':>8}{'CPU s':>8}{'peak GB':>9}  outcome")
    for name, write in cases(parser.parse_args().bars).items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "bars"))
            started, before = time.perf_counter(), sum(os.times()[2:4])
            output = subprocess.check_output([sys.executable, "-c", LOAD, path], text=True)
            wall, cpu = time.perf_counter() - started, sum(os.times()[2:4]) - before
        outcome, peak = output.splitlines()
        print(f"{name:<34}{wall:>8.1f}{cpu:>8.1f}{int(peak) * 1024 / 1e9:>9.2f}  {outcome[:100]}", flush=True)


if __name__ == "__main__":
    main()
