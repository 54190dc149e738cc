"""Generated bars for the recipes."""

import pandas as pd

from benchmarks.markets import planted_cross_section


def until_yesterday(name, instruments, bars, days):
    """A planted cross-section's table, on the last `bars` of these days: B for business days, D for all."""
    table = planted_cross_section(name, instruments, bars).bars.drop(columns="member")
    yesterday = pd.Timestamp.now("UTC").tz_localize(None).normalize() - pd.Timedelta(days=1)
    dates = pd.date_range(end=yesterday, periods=bars, freq=days)
    return table.assign(timestamp=dates[table["timestamp"].rank(method="dense").astype(int) - 1])
