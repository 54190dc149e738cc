"""Synthetic bars as a user would hand them over."""

import pandas as pd


def frame_of(bars):
    stamps = pd.to_datetime(bars.time, utc=bars.utc)
    columns = {name: getattr(bars, name) for name in ("open", "high", "low", "close", "volume")}
    return pd.DataFrame({"timestamp": stamps, **columns, **bars.extra})
