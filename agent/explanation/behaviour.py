"""What the run's own model does: the features that it relies on, its position against them, and its trades.

Nothing here is retrained. It comes from the run's model, its positions and its trades.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from agent.dataset.bars import Floats
from agent.dataset.window import Window
from agent.explanation.subject import Subject
from agent.study import model as model_file
from agent.study.model import StoredModel
from agent.study.result import Result

CELLS, FEWEST_TIMES = 4096, 64  # the model is tried on about so many of the latest bars, at so many times
SHOWN, BINS, RANKED = 2, 12, 8


def behaviour(subject: Subject, run: Result) -> dict[str, Any]:
    """`leans_on`: features and their shares. `responses`: the position against the first two. `holding`."""
    has_model = os.path.isfile(Path(run) / model_file.FILE)
    shares = _importance(subject, StoredModel.load(run, subject.estimator)) if has_model else []
    ranked = [k for k in np.argsort(np.negative(shares), kind="stable")[:RANKED] if shares[k] > 0]
    position, features = _positions(subject, run), subject.data.features.values
    return {
        "leans_on": [{"feature": subject.features[k], "share": shares[k]} for k in ranked],
        "responses": [
            {"feature": subject.features[k], **_response(features[subject.judged_rows, k], position)}
            for k in ranked[:SHOWN]
        ],
        "holding": _holding(subject, run.trades),
    }


def _importance(subject: Subject, stored: StoredModel) -> list[float]:
    """Permutation importance: each feature's share of how far the forecast moves when it is shuffled."""
    times = max(CELLS // len(subject.dataset.symbols), FEWEST_TIMES)
    window, own = Window.of(subject.dataset, subject.judged[-times:]), subject.data.features
    model, features, rows = stored.strategy.model, own._replace(values=own.values.copy()), window.own_rows
    order, whole = np.random.default_rng(0).permutation(rows), model.forecast(window, own)[0].position
    moved = np.zeros(len(own.names))
    for column in range(len(moved)):
        features.values[rows, column] = own.values[order, column]
        moved[column] = np.abs(model.forecast(window, features)[0].position - whole).mean()
        features.values[rows, column] = own.values[rows, column]
    return (moved / (moved.sum() or 1.0)).tolist()


def _positions(subject: Subject, run: Result) -> Floats:
    """The run's exposure on each judged row, over its instrument's largest."""
    dataset, table = subject.dataset, run.positions if subject.data.universe.several else run.equity
    rows, exposure = np.flatnonzero(dataset.time_index >= subject.tested.start), np.zeros(len(dataset.bars))
    exposure[rows[np.argsort(dataset.time_index[rows], kind="stable")]] = table["target_exposure"]
    largest = np.maximum.reduceat(np.abs(exposure), dataset.starts[:-1])
    return (exposure / np.where(largest > 0, largest, 1.0)[dataset.instrument])[subject.judged_rows]


def _response(feature: NDArray[np.float32], position: Floats) -> dict[str, list[float]]:
    """The mean position and its quartiles, in bins that hold about as many bars each."""
    edges = np.unique(np.quantile(feature, np.arange(1, BINS) / BINS))
    bins = np.searchsorted(edges, feature, "left") + np.searchsorted(edges, feature, "right")  # ties apart
    members = [bins == number for number in np.unique(bins)]
    low, high = np.transpose([np.quantile(position[own], [0.25, 0.75]) for own in members]).tolist()
    values = [float(np.median(feature[own])) for own in members]
    return {"values": values, "position": [position[own].mean() for own in members], "low": low, "high": high}


def _holding(subject: Subject, trades: pd.DataFrame) -> dict[str, Any]:
    """The trades opened on judged bars, by their length: 1 bar, 2 to 3, 4 to 7 and so on."""
    opened = trades["entry_time"].to_numpy("datetime64[ns]").astype(np.int64)
    bars = trades["bars"].to_numpy(np.int64)[opened >= subject.dataset.time[subject.judged.start]].clip(1)
    if not len(bars):
        return {"trades": 0, "median_bars": None, "lengths": []}
    counts = np.bincount(np.log2(bars).astype(int)).tolist()
    lengths = [{"from": 2**k, "to": 2 ** (k + 1) - 1, "trades": count} for k, count in enumerate(counts)]
    return {
        "trades": len(bars),
        "median_bars": np.median(bars),
        "lengths": lengths[int(np.log2(bars.min())) :],
    }
