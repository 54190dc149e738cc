"""A model's decisions over a file, from flat at its first bar."""

from typing import TextIO

import numpy as np
import pandas as pd

from agent.account.ensemble import DIRECTION_NAMES, combine
from agent.account.replay import run_accounts
from agent.backend import Backend
from agent.core.members import Policies
from agent.core.track import Track
from agent.data.bars import Bars
from agent.data.features import Market, prepare
from agent.io.outputs import csv_bytes, moments
from agent.io.progress import Observer
from agent.live.suitability import in_sample, suited
from agent.study.model import Model

SETTLING_BARS = 1000  # about twice the slowest trend's span


def predict(model: Model, bars: Bars, backend: Backend, observer: Observer) -> pd.DataFrame:
    """A row a bar: the decision at its close. No row depends on a later bar."""
    bars = suited(model, bars, observer.warn)
    if len(bars) < SETTLING_BARS:
        observer.warn(
            f"The features start from nothing and settle over about {SETTLING_BARS:,} bars, "
            f"and there are only {len(bars):,}. Give more history before the bars that matter."
        )
    track = combine(trade_all(model.policies, prepare(bars, model.built_in_features), backend))
    return pd.DataFrame(
        {
            "timestamp": moments(bars.time, bars.utc),
            "direction": np.array(DIRECTION_NAMES, object)[track.direction],
            "target_exposure": track.target,
            "conviction": track.conviction,
            "in_sample": in_sample(model, bars.time),
        }
    )


def trade_all(policies: Policies, market: Market, backend: Backend) -> list[Track]:
    """Each seed's account over every bar. The last position stays open, as it would live."""
    return run_accounts(market, policies, [range(len(market.steps))] * len(policies), backend, close=False)


def write_predictions(predictions: pd.DataFrame, stream: TextIO) -> None:
    stream.write(csv_bytes(predictions).decode())
