"""Bars as a DataFrame that reads back as the same bars.

Instruments whose dates do not overlap at all read back as one series, unless `data.symbols` names them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from agent.dataset.bars import PRICES, Bars
from agent.dataset.reader.cells import HAS_OPEN, KNOWN
from agent.dataset.reader.costs import SHARES

# Each optional column, and what stands for it in an instrument that has none.
_OPTIONAL = {
    "dividend": 0.0,
    "split": 1.0,
    **dict.fromkeys((*SHARES, "delisting"), np.nan),
    "tradable": True,
    "fx": 1.0,
}
NAMES = SHARES | {"delisting": "delisting_return", "fx": "fx_rate"}  # of those that go by another


def as_frame(instruments: Sequence[Bars], exact: bool = False) -> pd.DataFrame:
    """timestamp, prices, volume, features, and what else any of them has. For several, `symbol` is last.

    exact: mark the dividends and splits as ones that the reader must apply as they stand.
    """
    sizes = [len(bars) for bars in instruments]
    time = pd.DatetimeIndex(np.concatenate([bars.time for bars in instruments]).view("datetime64[ns]"))
    columns: dict[str, Any] = {"timestamp": time.tz_localize("UTC") if instruments[0].utc else time}
    for name in (*PRICES, "volume"):
        columns[name] = np.concatenate([getattr(bars, name) for bars in instruments])
    for name in instruments[0].extra:
        columns[name] = np.concatenate([bars.extra[name] for bars in instruments])
    for name, nothing in _OPTIONAL.items():
        own = [getattr(bars, name) for bars in instruments]
        if any(values is not None for values in own):
            filled = [np.full(n, nothing) if v is None else v for n, v in zip(sizes, own, strict=True)]
            columns[NAMES.get(name, name)] = np.concatenate(filled)
    if adjusted := any(bars.price is not None for bars in instruments):
        name = "traded_close" if "price" in columns else "price"
        columns[name] = np.concatenate([bars.traded_close for bars in instruments])
    if exact or adjusted or NAMES["fx"] in columns:
        columns[KNOWN] = True
    if not all(bars.has_open for bars in instruments):
        columns[HAS_OPEN] = np.repeat([bars.has_open for bars in instruments], sizes)
    if len(instruments) == 1:
        return pd.DataFrame(columns)
    columns["symbol"] = pd.Index([bars.symbol for bars in instruments]).repeat(sizes)
    order = time.asi8.argsort(kind="stable")
    return pd.DataFrame(
        {name: own[order] if np.ndim(own) else own for name, own in columns.items()}, copy=False
    )
