"""The built-in features, and the volatility that sizes a position, as formulas."""

from agent import constants as c
from agent.features import ranked

TREND_SPANS = (1, 1.5, 2, 3, 4, 6, 9, 13, 19, 28, 40, 58, 84, 120, 175, 250, 360, 512)
CROSS_SPANS = (1, 4, 13, 40, 120, 360)
VOL_SPAN, SLOW_SPAN, BURST_SPAN, VOLUME_SPAN = 64, 1024, 8, 256
VOL_FLOOR_SHARE = 0.25  # of the slow volatility: on FX bars the fast one can decay to nearly 0
MIN_VOL = 1e-8
RETURN_CLIP = 8.0  # in volatilities
RISK_DAYS = 35  # the memory of the volatility that sizes a position, as far as the two averages allow

# What the formulas below share. Each may use the bar's columns and the terms before it.
TERMS = {
    "growth": "split + dividend / close",
    "previous_close": "lag(close, 1) / growth",
    "log_return": "log(close / previous_close)",
    "fast_variance": f"fillna(ema(log_return**2, {VOL_SPAN}), 0)",
    "slow_variance": f"fillna(ema(log_return**2, {SLOW_SPAN}), 0)",
    "vol": f"maximum(sqrt(maximum(fast_variance, {VOL_FLOOR_SHARE}**2 * slow_variance)), {MIN_VOL})",
    # A bar is measured against the volatility known before it, so that a shock looks like one.
    "known_vol": f"where(lag(vol, 1) > {MIN_VOL}, lag(vol, 1), vol)",
    "z": f"fillna(clip(log_return / known_vol, -{RETURN_CLIP}, {RETURN_CLIP}), 0)",
    "top": "maximum(high, maximum(open, close))",
    "bottom": "minimum(low, minimum(open, close))",
    "day_angle": "day_nanoseconds * (2 * pi / 86400e9)",
    # With splits undone and dividends reinvested, from the first bar on.
    **{f"adjusted_{name}": f"{name} * cumprod(growth)" for name in ("open", "high", "low", "close")},
    "adjusted_volume": "maximum(volume, 0) / cumprod(split)",
}

_TRENDS = [(f"trend_{span:g}", f"decay(z, {span}) * sqrt({span})") for span in TREND_SPANS]
OWN_FEATURES = {
    **dict(_TRENDS[: c.VOL_PROXY_COLUMN]),
    "vol_proxy": "vol",
    **dict(_TRENDS[c.VOL_PROXY_COLUMN :]),
    "vol_ratio": f"log(vol / maximum(sqrt(slow_variance), {MIN_VOL}))",
    "burst": f"decay(abs(z), {BURST_SPAN})",
    "previous_return": "fillna(lag(z, 1), 0)",  # the bar before this one; this one's is `trend_1`
    "gap": f"fillna(clip(log(open / previous_close) / known_vol, -{RETURN_CLIP}, {RETURN_CLIP}), 0)",
    "range": "log1p(log(top / bottom) / vol)",
    "close_in_range": "fillna(((close - bottom) - (top - close)) / (top - bottom), 0)",
    "volume_surprise": f"log(0.1 + fillna(adjusted_volume / ema(adjusted_volume, {VOLUME_SPAN}), 0))",
    "day_sin": "sin(day_angle)",
    "day_cos": "cos(day_angle)",
    "weekday": "(epoch_day + 3) % 7",
}


def _less_group_mean(formula: str) -> str:
    return f"float32({formula}) - fillna(mean_of_group(float32({formula})), 0)"


_UNIVERSE_TRENDS = {
    f"universe_trend_{span}": f"fillna(mean_of_all(float32({OWN_FEATURES[f'trend_{span}']})), 0)"
    for span in CROSS_SPANS
}
CROSS_FEATURES = _UNIVERSE_TRENDS | {
    f"relative_trend_{span}": _less_group_mean(OWN_FEATURES[f"trend_{span}"]) for span in CROSS_SPANS
}
RANKED_FEATURES = {name: formula for family in ranked.FEATURES.values() for name, formula in family.items()}
FEATURES = OWN_FEATURES | CROSS_FEATURES | RANKED_FEATURES
# A neutral account cannot earn what the instruments share, so there these stand in for their namesakes.
NEUTRAL_FEATURES = {name: _less_group_mean(formula) for name, formula in _TRENDS} | dict.fromkeys(
    _UNIVERSE_TRENDS, "0"
)

# The share of bars that did more than repeat the last close. Rows that are filled in over a weekend or a halt
# are no sign of calm.
TRADED_SHARES = {
    name: f"ema((high > low) | (close != lag(close, 1)), {span})"
    for name, span in (("fast_traded", VOL_SPAN), ("slow_traded", SLOW_SPAN))
}
# `risk` lies between the fast and the slow volatility: the fast on daily bars, the slow within the hour.
# On short bars the fast one follows the time of day, and a position sized by it would trade for that alone.
# It is 0 for a price that has never moved.
RISK_TERMS = {
    "slowness": f"clip(log({RISK_DAYS} * 86400 / ({VOL_SPAN} * bar_seconds)) / log(16), 0, 1)",
    "traded_share": "maximum(fast_traded, 1e-300)**(1 - slowness) * maximum(slow_traded, 1e-300)**slowness",
    "volatility": "float32(vol_proxy) * exp(-slowness * float32(vol_ratio)) / sqrt(traded_share)",
    "risk": f"volatility * (float32(vol_proxy) > {2 * MIN_VOL})",
}

DEFINITIONS = TERMS | ranked.TERMS | FEATURES | TRADED_SHARES | RISK_TERMS
