"""Small markets, settings and sweep files, so that a whole sweep takes a second or two."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import yaml

import agent

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "model.kind": "policy",  # after so little training, a calibrated forecast would stay in cash
    "train.steps": 2048,
    "train.folds": 2,
    "train.seeds": 1,
    "train.device": "cpu",
    "model.lanes": 64,
    "model.hidden": 16,
    "model.batch": 64,
    "model.replay": 2048,
    "market.fee_bps": 0.1,
    "market.slippage_bps": 0,
}
PARAMETERS = {
    "isv.critic_lr": {"distribution": "log_uniform_values", "min": 0.002, "max": 0.05},
    "isv.gamma": {"min": 0.5, "max": 0.95},
}


def frame(bars):
    prices = {name: getattr(bars, name) for name in ("open", "high", "low", "close", "volume")}
    return pd.DataFrame({"timestamp": bars.timestamps(), **prices})


def sweep_file(folder, parameters=PARAMETERS, method="random", **more):
    path = folder / "sweep.yaml"
    path.write_text(yaml.safe_dump({"method": method, "parameters": parameters, **more}, sort_keys=False))
    return path


def sweep(file, data, out, trials, settings=None, **options):
    settings = SETTINGS | (settings or {})
    return agent.sweep(file, data, out=out, trials=trials, settings=settings, quiet=True, **options)


def flags(settings=None):
    return [f"--{key}={value}" for key, value in (SETTINGS | (settings or {})).items()]


def command(*arguments):
    return [sys.executable, "-m", "agent", *map(str, arguments)]


def run(arguments, **options):
    """A command that must succeed."""
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stderr
    return done


def read_trials(out):
    return pd.read_csv(out / "trials.csv", engine="pyarrow")


def read_summary(out):
    return json.loads((out / "summary.json").read_text())
