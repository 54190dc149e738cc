"""The functions of the formula language. A value that is NaN or infinite is missing."""

from typing import NamedTuple

# These act on each row alone, as the numpy functions of the same names do. The number counts arguments.
NUMPY_FUNCTIONS = {
    **dict.fromkeys(("log", "log1p", "exp", "sqrt", "abs", "sign", "floor", "sin", "cos", "tanh"), 1),
    **{"isfinite": 1, "float32": 1, "minimum": 2, "maximum": 2, "clip": 3, "where": 3},
}


class Function(NamedTuple):
    """A function's parameters and meaning. One with a `formula` is short for it; the engine runs the others.

    The parameters `n` (a count of bars) and `span` take only numbers.
    """

    parameters: tuple[str, ...]
    meaning: str
    formula: str | None = None


_WINDOW, _PAIR_WINDOW = ("x", "n"), ("x", "y", "n")
_SPAN, _PAIR_SPAN = ("x", "span"), ("x", "y", "span")

# Over one instrument's own bars. Statistics skip missing values, and use the bars that there are so far.
TIME_SERIES = {
    "lag": Function(_WINDOW, "x, n bars earlier; missing until then"),
    "delta": Function(_WINDOW, "the change over n bars", "x - lag(x, n)"),
    "pct_change": Function(_WINDOW, "the relative change over n bars", "x / lag(x, n) - 1"),
    "ffill": Function(("x",), "the latest value that is not missing"),
    "cumprod": Function(("x",), "the product of all values so far"),
    "sum": Function(_WINDOW, "the sum over the last n bars"),
    "mean": Function(_WINDOW, "the mean over the last n bars"),
    "ts_min": Function(_WINDOW, "the lowest of the last n bars"),
    "ts_max": Function(_WINDOW, "the highest of the last n bars"),
    "ts_rank": Function(_WINDOW, "x's rank among the last n bars, over their count; ties share their mean"),
    "cov": Function(_PAIR_WINDOW, "the sample covariance over the last n bars"),
    "corr": Function(_PAIR_WINDOW, "the correlation over the last n bars"),
    "beta": Function(_PAIR_WINDOW, "the slope of x on y over the last n bars"),
    "std": Function(_WINDOW, "the sample standard deviation over the last n bars", "sqrt(cov(x, x, n))"),
    "ts_zscore": Function(_WINDOW, "x's z-score among the last n bars", "(x - mean(x, n)) / std(x, n)"),
    "decay": Function(_SPAN, "y = (1 - a) * y + a * x with a = 2 / (span + 1), from y = 0"),
    "ema": Function(_SPAN, "the exponentially weighted mean", "decay(x, span) / decay(0 * x + 1, span)"),
    "ema_cov": Function(_PAIR_SPAN, "the exponentially weighted sample covariance"),
    "ema_corr": Function(_PAIR_SPAN, "the exponentially weighted correlation"),
    "ema_beta": Function(_PAIR_SPAN, "the exponentially weighted slope of x on y"),
    "ema_std": Function(_SPAN, "the exponentially weighted standard deviation", "sqrt(ema_cov(x, x, span))"),
}

# Over the instruments that count at a bar's time, each at its latest bar: all of them, or those of its group.
CROSS_SECTIONAL = {
    "mean_of_all": Function(("x",), "the mean"),
    "mean_of_group": Function(("x",), "the group's mean"),
    "std_of_all": Function(("x",), "the sample standard deviation"),
    "std_of_group": Function(("x",), "the group's sample standard deviation"),
    "rank": Function(("x",), "x's rank over the count; ties share their mean"),
    "rank_in_group": Function(("x",), "the same within the group"),
    "normal_score": Function(("x",), "the normal quantile of (rank - 0.5) / count, with ranks from 1"),
    "normal_score_in_group": Function(("x",), "the same within the group"),
    "zscore": Function(("x",), "x's z-score", "(x - mean_of_all(x)) / std_of_all(x)"),
    "zscore_in_group": Function(
        ("x",), "the same within the group", "(x - mean_of_group(x)) / std_of_group(x)"
    ),
}

FUNCTIONS = {
    "fillna": Function(("x", "y"), "x, or y where x is missing"),
    **TIME_SERIES,
    **CROSS_SECTIONAL,
}

# What the engine reads of each bar.
BAR_COLUMNS = {
    **{name: f"the bar's {name}, as the file has it" for name in ("open", "high", "low", "close")},
    "volume": "the bar's volume; 0 if there is none",
    "traded_price": "the close as it was traded",
    "dividend": "cash for each unit held at the close before, else 0",
    "split": "new units for each old one, else 1",
    "epoch_day": "the timestamp's whole days since 1970",
    "day_nanoseconds": "the timestamp's nanoseconds since midnight",
    "bar_seconds": "the model's bar size",
}
