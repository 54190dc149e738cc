"""Small runs, and ways to run the command."""

import io
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from agent.cli import main
from benchmarks.markets import planted

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]

STEPS_A_TICK, TICKS = 128, 12
TINY = {
    "train.steps": STEPS_A_TICK * TICKS,
    "train.folds": 2,
    "train.seeds": 2,
    "train.device": "cpu",
    "market.fee_bps": 0.2,
    "market.slippage_bps": 0.1,
    "isv.calibration_prior": 0,  # with the next, any evidence at all is enough to trade on
    "isv.calibration_years": 0,
    "model.lanes": 32,
    "model.horizon": 4,
    "model.hidden": 16,
    "model.batch": 32,
    "model.replay": 512,
}


def flags(settings):
    return [f"--{key}={value}" for key, value in settings.items()]


def bars_frame(count, seed=0):
    bars = planted("trend", count, seed).bars
    prices = {name: getattr(bars, name) for name in ("open", "high", "low", "close", "volume")}
    return pd.DataFrame({"timestamp": pd.to_datetime(bars.time, utc=True), **prices})


def shared_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs {DATA / name}")
    return DATA / name


def real_market(name):
    return shared_file(f"markets/{name}.csv.gz")


@dataclass
class Ended:
    code: int
    out: str
    err: str


def command(*arguments):
    """The command, in this process. An exception that would be a traceback fails the test."""
    with (
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as ended,
    ):
        main([str(argument) for argument in arguments])
    return Ended(ended.value.code or 0, out.getvalue(), err.getvalue())


def refusal(*arguments):
    """The message of a command that must exit 2 and print no result."""
    ended = command(*arguments)
    assert (ended.code, ended.out) == (2, ""), ended.err
    return ended.err


def start(*arguments, **options):
    """The command, in a process of its own."""
    line = [sys.executable, "-m", "agent", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(line, text=True, cwd=ROOT, **pipes | options)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def checkpoints(run):
    return sorted(run.glob("checkpoint-*.safetensors"))
