"""One live bar, from a bot's loose values to checked `Bars`."""

import math
from collections.abc import Mapping
from datetime import date
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from agent.data.bars import Bars
from agent.data.reader.zones import moment_in_utc
from agent.errors import DataError
from agent.live.suitability import require_features, uses_volume
from agent.study.model import Model

Stamp = str | date | np.datetime64
_LARGEST = float(np.finfo(np.float32).max)  # features are float32


def one_bar(
    model: Model, timestamp: Stamp, prices: Mapping[str, Any], volume: Any, features: Mapping[str, Any]
) -> Bars:
    """`prices` holds open, high, low and close. Of `features`, only the model's own are read."""
    moment = _moment(timestamp, model.config.data.timezone)
    require_features(model, features)
    if volume is None and uses_volume(model):
        raise DataError("The model was trained with volume, and needs it on every bar.")

    def column(name: str, value: Any) -> Any:
        return np.array([_number(f"The bar at {moment.isoformat()}: {name}", value, name in prices)])

    return Bars(
        time=np.array([moment.value]),
        **{name: column(name, price) for name, price in prices.items()},
        volume=column("volume", 0.0 if volume is None else volume),
        utc=moment.tz is not None,
        extra={name: column(f"the feature {name!r}", features[name]) for name in model.user_features},
    )


def _moment(timestamp: Stamp, zone: str | None) -> pd.Timestamp:
    if isinstance(timestamp, Number):
        raise DataError(
            f"The timestamp {timestamp} is a number, which could be in any unit. "
            "Convert it, as with pandas.Timestamp(number, unit='ms', tz='UTC')."
        )
    try:
        # Text must be ISO 8601: one stamp is too little to tell a day from a month.
        moment = pd.to_datetime(timestamp, format="ISO8601") if isinstance(timestamp, str) else timestamp
        moment = pd.Timestamp(moment).as_unit("ns")
    except (ValueError, TypeError, AttributeError, OverflowError):
        moment = pd.NaT
    if moment is pd.NaT:
        raise DataError(f"The timestamp {timestamp!r} is neither a datetime nor ISO 8601 text.")
    if zone and moment.tz is None:
        moment = pd.Timestamp(moment_in_utc(moment.value, zone, f"The bar at {timestamp}"), tz="UTC")
    return moment


def _number(label: str, value: Any, positive: bool) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= _LARGEST or (positive and number <= 0):
        raise DataError(f"{label} must be a finite number{' above 0' if positive else ''}, not {value!r}.")
    return number
