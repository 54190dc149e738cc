"""What the run's own policy does: the features that it leans on, its position against them, and its trades.

None of it is retrained. It comes from the run's model, its positions and its trades.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from agent import constants as c
from agent.core.networks import policy
from agent.dataset.bars import Floats
from agent.errors import RunError
from agent.explanation.subject import Subject
from agent.io.storage import reason
from agent.study import model as model_file
from agent.study.model import Model
from agent.study.result import Result

SAMPLE, SEEDS = 1024, 8  # the most bars and seeds on which the model is tried
SHOWN, BINS, RANKED = 2, 12, 8


def behaviour(subject: Subject, run: Result) -> dict[str, Any]:
    """`leans_on`: features and their shares. `responses`: the position against the first two. `holding`."""
    shares = _reliance(subject, Model.load(run)) if os.path.isfile(Path(run) / model_file.FILE) else []
    ranked = [k for k in np.argsort(np.negative(shares), kind="stable")[:RANKED] if shares[k] > 0]
    position, features = _positions(subject, run), subject.desk.market.features
    return {
        "leans_on": [{"feature": subject.features[k], "share": shares[k]} for k in ranked],
        "responses": [
            {"feature": subject.features[k], **_response(features[subject.judged_rows, k], position)}
            for k in ranked[:SHOWN]
        ],
        "holding": _holding(subject, run.trades),
    }


@torch.inference_mode()
def _reliance(subject: Subject, model: Model) -> list[float]:
    """Each feature's share of how far Long's value over Short's moves when that feature alone is shuffled."""
    random, rows = np.random.default_rng(0), np.flatnonzero(subject.judged_rows)
    seen = torch.from_numpy(subject.desk.market.features[random.permutation(rows)[:SAMPLE]])
    flat, moved = torch.zeros(len(seen), c.ACCOUNT_INPUTS), np.zeros(seen.shape[1])
    for seed in np.argsort([-seat.share for seat in model.seats], kind="stable")[:SEEDS]:
        networks = {name: torch.tensor(array[seed]) for name, array in model.policies.arrays().items()}
        del networks["isv"]
        leans = []
        for column in (None, *range(seen.shape[1])):
            shown = seen.clone()
            if column is not None:
                shown[:, column] = seen[:, column].roll(1)  # the rows are in a random order
            values = policy(**networks, features=shown, account=flat)[0]
            leans.append((values[:, c.LONG] - values[:, c.SHORT]).numpy())
        moved += model.seats[seed].share * np.abs(np.subtract(leans[1:], leans[0])).mean(1)
    return (moved / (moved.sum() or 1.0)).tolist()


def _positions(subject: Subject, run: Result) -> Floats:
    """The run's exposure on each judged row of the market, over its instrument's largest."""
    desk = subject.desk
    rows = np.flatnonzero(desk.market.time >= desk.time[subject.tested.start])
    path = Path(run) / ("positions.csv" if desk.universe.several else "equity.csv")
    try:
        listed = pd.read_csv(path, usecols=["target_exposure"], dtype=float)["target_exposure"].to_numpy()
    except (OSError, ValueError) as error:
        raise RunError(f"Cannot read {path}: {reason(error)}.") from None
    if len(listed) != len(rows):
        raise RunError(f"{path} is damaged: it has {len(listed):,} rows, where {len(rows):,} were tested.")
    exposure = np.zeros(len(desk.market.time))
    exposure[rows[np.argsort(desk.market.time[rows], kind="stable")]] = listed  # by stamp, then by symbol
    for listing in desk.listings:
        exposure[listing.rows] /= np.abs(exposure[listing.rows]).max() or 1.0
    return exposure[subject.judged_rows]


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
    bars = trades["bars"].to_numpy(np.int64)[opened >= subject.desk.time[subject.judged.start]].clip(1)
    if not len(bars):
        return {"trades": 0, "median_bars": None, "lengths": []}
    counts = np.bincount(np.log2(bars).astype(int)).tolist()
    lengths = [{"from": 2**k, "to": 2 ** (k + 1) - 1, "trades": count} for k, count in enumerate(counts)]
    return {
        "trades": len(bars),
        "median_bars": np.median(bars),
        "lengths": lengths[int(np.log2(bars.min())) :],
    }
