"""A ragged universe as a long DataFrame, and the features stage run on it."""

import numpy as np
import pandas as pd

from agent.dataset.bars import Bars
from agent.dataset.costs import Costs
from agent.dataset.dataset import build_dataset
from agent.dataset.execution import ExecutionRules
from agent.dataset.fills import FillRule
from agent.dataset.panel import Panel
from agent.dataset.terms import InstrumentSpec
from agent.features.compute import compute_features
from agent.features.feature_set import FeatureSet

GROUPS = {"A": "x", "B": "x", "C": "x", "D": "y", "E": "y", "F": "y", "G": "alone"}
EXECUTION = ExecutionRules(
    Costs(0, 0, 0, 0),
    86_400,
    dict.fromkeys(GROUPS, FillRule()),
    {symbol: InstrumentSpec(group=group) for symbol, group in GROUPS.items()},
    several=True,
)


def ragged(days=360, seed=0):
    """Daily bars with days missing. A has a split and dividends, B a halt of a month, and E closes later.

    E delists, and F and G list late. The columns `x` and `y` have missing values, and `x` has ties.
    """
    random, parts = np.random.default_rng(seed), []
    for symbol in GROUPS:
        day = np.arange(days)
        split = np.where((day == days // 2) & (symbol == "A"), 2.0, 1.0)
        close = 100 * np.exp(np.cumsum(random.normal(0, 0.02, days))) / np.cumprod(split)
        opens = close * np.exp(random.normal(0, 0.01, days))
        frame = pd.DataFrame(
            {
                "timestamp": pd.date_range(
                    "2020-01-01 21:00" if symbol == "E" else "2020-01-01", periods=days
                ),
                "symbol": symbol,
                "open": opens,
                "high": np.maximum(opens, close) * (1 + random.uniform(0, 0.01, days)),
                "low": np.minimum(opens, close) * (1 - random.uniform(0, 0.01, days)),
                "close": close,
                "volume": random.integers(0, 50, days) * 100.0,
                "split": split,
                "dividend": 0.5 * ((day % 50 == 20) & (symbol == "A")),
                "x": np.where(random.random(days) < 0.1, np.nan, random.integers(-5, 6, days)),
                "y": np.where(random.random(days) < 0.1, np.nan, random.normal(size=days)),
            }
        )
        frame.loc[day % 40 == 7, ["open", "high", "low"]] = close[day % 40 == 7, None].repeat(3, 1)
        absent = {"B": day // 30 == 4, "E": day > days * 0.7, "F": day < days // 4, "G": day < days // 3}
        parts.append(
            frame[
                (split > 1)
                | ((day == 0) & (symbol < "F"))
                | ~((random.random(days) < 0.1) | absent.get(symbol, False))
            ]
        )
    return pd.concat(parts, ignore_index=True)


def panel_of(frame):
    """The rows must be in order of symbol."""
    names = ("open", "high", "low", "close", "volume", "split", "dividend")
    bars = Bars(
        time=frame.timestamp.astype("datetime64[ns]").to_numpy(np.int64, copy=True),
        **{name: frame[name].to_numpy(float) for name in names},
        extra={
            name: frame[name].to_numpy(float) for name in frame if name not in (*names, "timestamp", "symbol")
        },
    )
    counts = frame.groupby("symbol").size()
    return Panel(bars, np.append(0, counts.cumsum()), tuple(counts.index))


def features_of(frame, feature_set):
    return compute_features(build_dataset(panel_of(frame), EXECUTION)[0], feature_set)[0]


def evaluated(frame, formula):
    """A formula's value on each row, with NaN where it is missing. It sees the gaps in `x` and `y`."""
    formulas = (("value", formula), ("known", "isfinite(value)"))
    *_, value, known = features_of(frame, FeatureSet((), ("x", "y"), formulas)).values.T
    return np.where(known > 0, value, np.nan)


def by_symbol(frame, function):
    """A function of one instrument's rows, on each in turn."""
    return pd.concat([function(own) for _, own in frame.groupby("symbol")])


def across(frame, values, function, grouped=False):
    """A function of a time-by-instrument table, as each row sees it.

    The table has each instrument's latest value, if it has had over 64 bars and one in the last 14 days.
    """
    calendar, columns = np.unique(frame.timestamp), {}
    for symbol, own in frame.groupby("symbol"):
        settled = pd.Series(values[own.index].to_numpy(), own.timestamp).iloc[64:]
        columns[symbol] = settled.reindex(calendar, method="ffill", tolerance=pd.Timedelta(days=14))
    wide, result = pd.DataFrame(columns), pd.Series(np.nan, frame.index)
    for symbol, own in frame.groupby("symbol"):
        peers = [other for other in wide if not grouped or GROUPS[other] == GROUPS[symbol]]
        found = function(wide[peers])
        result[own.index] = (found[symbol] if found.ndim == 2 else found)[own.timestamp].to_numpy()
    return result
