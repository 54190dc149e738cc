"""Synthetic bars, and the frames in which a user would hand them over."""

from dataclasses import replace

import numpy as np
import pandas as pd

from agent.dataset.doubts.judging import judge
from agent.dataset.synthetic import ReturnPath, to_bars
from agent.dataset.universe import Universe


def frame_of(bars):
    stamps = pd.to_datetime(bars.time, utc=bars.utc)
    columns = {name: getattr(bars, name) for name in ("open", "high", "low", "close", "volume")}
    return pd.DataFrame({"timestamp": stamps, **columns, **bars.extra})


def judged(instruments, *arguments, **options):
    return judge(Universe(tuple(instruments)), *arguments, **options)


def walks(count, bars=400, seed=0):
    """Independent daily random walks, with moves of 1%."""
    rng = np.random.default_rng(seed)
    paths = (ReturnPath(rng.standard_normal(bars), np.zeros(bars)) for _ in range(count))
    return [replace(to_bars(path, rng, daily=True), symbol=f"S{k:03}") for k, path in enumerate(paths)]
