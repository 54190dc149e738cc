"""The built-in features of a broad universe: measures of each instrument, ranked across those that count.

None compares prices or volumes between instruments. An adjusted history is rescaled by the splits and
dividends that came later, so its levels know the future. Liquidity is set against the instrument's own past.
"""

from typing import NamedTuple

TERMS = {
    "market_return": "mean_of_all(log_return)",
    "market_beta": "ema_beta(log_return, market_return, 120)",
    "residual": "log_return - fillna(lag(market_beta, 1), 1) * market_return",
    "overnight": "log(open / previous_close)",
    "bar_range": "log(top / bottom)",
    "upper_wick": "log(top / maximum(open, close))",
    "lower_wick": "log(minimum(open, close) / bottom)",
    "log_volume": "log(adjusted_volume)",
    "volume_change": "delta(log_volume, 1)",
    "price_impact": "abs(log_return) / (adjusted_volume * adjusted_close)",
}


class Family(NamedTuple):
    """needs: what the bars must have beside closes: `range` (open, high and low), `volume` or `groups`."""

    needs: str | None
    measures: dict[str, str]
    score: str = "normal_score"


# The most useful come first, since the last give way to a user's own features.
FAMILIES = {
    "ranked risk": Family(
        None,
        {
            **{f"residual_variance_{n}": f"ema(residual**2, {n})" for n in (5, 20)},
            **{f"variance_{n}": f"ema(log_return**2, {n})" for n in (5, 250)},
            "best_return_20": "ts_max(log_return, 20)",
            "beta": "market_beta",
            "market_correlation": "ema_corr(log_return, market_return, 60)",
        },
    ),
    "ranked returns": Family(
        None,
        {
            "residual": "residual",
            **{f"return_{n}": f"ema(log_return, {n})" for n in (5, 20, 60)},
            "momentum": "ema(lag(log_return, 20), 250)",
        },
    ),
    "ranked price and volume": Family(
        "volume",
        {
            **{f"return_volume_change_{n}": f"ema_corr(log_return, volume_change, {n})" for n in (5, 60)},
            "return_volume_5": "ema_corr(log_return, log_volume, 5)",
            **{f"price_volume_{n}": f"ema_corr(log(adjusted_close), log_volume, {n})" for n in (5, 60)},
            "money_flow_60": "ema(residual * adjusted_volume, 60) / ema(adjusted_volume, 60)",
        },
    ),
    "ranked ranges": Family(
        "range",
        {
            **{f"above_low_{n}": f"adjusted_close / ts_min(adjusted_low, {n})" for n in (5, 20, 60)},
            "below_high_5": "adjusted_close / ts_max(adjusted_high, 5)",
            "range": "bar_range / ema(bar_range, 20)",
            "upper_wick": "upper_wick",
            "lower_wick": "lower_wick",
            "upper_wick_60": "ema(upper_wick, 60) / ema(bar_range, 60)",
            "lower_wick_20": "ema(lower_wick, 20) / ema(bar_range, 20)",
            "close_in_range_60": "ema(close_in_range, 60)",
        },
    ),
    "ranked liquidity": Family(
        "volume",
        {
            "volume": "log_volume - ema(log_volume, 20)",
            **{f"volume_{n}": f"ema(log_volume, {n}) - ema(log_volume, 250)" for n in (5, 60)},
            "volume_noise_60": "ema_std(log_volume, 60)",
            "illiquidity_5": "ema(price_impact, 5) / ema(price_impact, 250)",
        },
    ),
    "ranked gaps": Family(
        "range",
        {
            "gap": "overnight",
            **{f"gap_{n}": f"ema(overnight, {n})" for n in (20, 250)},
            "gap_size_20": "ema(abs(overnight), 20)",
            "body_5": "ema(log(close / open), 5)",
        },
    ),
    "ranked within groups": Family(
        "groups",
        {
            **{f"return_{n}_in_group": f"ema(log_return, {n})" for n in (5, 60)},
            "residual_variance_20_in_group": "ema(residual**2, 20)",
        },
        "normal_score_in_group",
    ),
}

# The features of each family, and their formulas. An instrument that has no value takes the middle.
FEATURES = {
    title: {f"rank_{name}": f"fillna({score}({measure}), 0)" for name, measure in measures.items()}
    for title, (_, measures, score) in FAMILIES.items()
}
