"""What another program must compute in order to feed the exported graph, and to act on its outputs."""

from typing import Any

import numpy as np

from agent import constants as c
from agent.account.team import trading_policies
from agent.dataset import cross
from agent.dataset import features as f
from agent.dataset.bars import iso_stamps
from agent.isv import slots as s
from agent.live import account_specification as account
from agent.live.predict import DIRECTION_NAMES
from agent.study.model import Model

FORMAT = 2

# Name: type, axes, meaning.
INPUTS = {
    "features": ("float32", ("rows", "features"), "raw features at a close; the graph standardises them"),
    "account": ("float32", ("rows", "seeds", 3), "each seed's own account at that close"),
}
OUTPUTS = {
    "e_dir": ("float32", ("rows", "seeds", 4), "the expected value of each of `directions`"),
    "size_logits": ("float32", ("rows", "seeds", 2, 3), "for short, then long: the logit of each of `sizes`"),
    "direction": ("int64", ("rows", "seeds"), "an index into `directions`, with the Hold floor applied"),
    "size": ("int64", ("rows", "seeds"), "an index into `sizes`; it counts only on short and long"),
    "conviction": ("float32", ("rows", "seeds"), "0 to 1"),
}

# The formulas are Python expressions over whole columns, in float64.
FUNCTIONS = {
    "lag(x, first)": "x one bar earlier; `first` at the first bar",
    "ema(x, span)": "y[t] = y[t-1] + 2 / (span + 1) * (x[t] - y[t-1]), from y = 0 before the first bar",
    "ratio(a, b)": "a / b where b > 0, else 0",
    "mean_of_all(x), mean_of_group(x)": "over the instruments of a universe, or of this one's group, that "
    "count at this stamp, each at its latest bar; 0 if none does",
    "log, exp, sqrt, abs, sin, cos, clip, minimum, maximum, where, cumprod, isin, pi": "as in NumPy",
}
COLUMNS = {
    "open, high, low, close, volume": "the bar's own; volume is 0 if there is none",
    "seconds": "the bar's stamp in seconds since 1970: in UTC if `utc`, else as written",
    "one": "1 at every bar",
}
TERMS = {
    "before": "lag(close, close[0])",
    "r": "log(close / before)",
    "seen": "lag(one, 0)",
    "fast": f"ratio(ema(r**2, {f.VOL_SPAN}), ema(seen, {f.VOL_SPAN}))",
    "slow": f"ratio(ema(r**2, {f.SLOW_SPAN}), ema(seen, {f.SLOW_SPAN}))",
    "vol": f"maximum(sqrt(maximum(fast, {f.VOL_FLOOR_SHARE}**2 * slow)), {f.MIN_VOL})",
    "known": f"where(lag(vol, 0) > {f.MIN_VOL}, lag(vol, 0), vol)",
    "z": f"clip(r / known, -{f.RETURN_CLIP}, {f.RETURN_CLIP})",
    "top": "maximum(high, maximum(open, close))",
    "bottom": "minimum(low, minimum(open, close))",
    "traded": "maximum(volume, 0)",
    "usual": f"ratio(ema(traded, {f.VOLUME_SPAN}), ema(one, {f.VOLUME_SPAN}))",
}
# These replace the terms of their names, for prices that do not allow for dividends and splits already.
WITH_ACTIONS = {
    "columns": {"dividend": "cash for each unit, else 0", "split": "new units for each old one, else 1"},
    "terms": {
        "before": "where(lag(one, 0) > 0, lag(close, 0) / (split + dividend / close), close)",
        "traded": "maximum(volume, 0) / cumprod(split)",
    },
}
FORMULAS = {f"trend_{span:g}": f"ema(z, {span}) * sqrt({span})" for span in f.SPANS} | {
    "vol_proxy": "vol",
    "vol_ratio": f"log(vol / maximum(sqrt(slow), {f.MIN_VOL}))",
    "burst": f"ema(abs(z), {f.BURST_SPAN})",
    "previous_return": "lag(z, 0)",
    "gap": f"clip(seen * log(open / before) / known, -{f.RETURN_CLIP}, {f.RETURN_CLIP})",
    "range": "log(1 + log(top / bottom) / vol)",
    "close_in_range": "ratio((close - bottom) - (top - close), top - bottom)",
    "volume_surprise": "log(0.1 + ratio(traded, usual))",
    "day_sin": "sin(2 * pi * (seconds % 86400) / 86400)",
    "day_cos": "cos(2 * pi * (seconds % 86400) / 86400)",
    "weekday": "(seconds // 86400 + 3) % 7",
}

ACCOUNT_TERMS = {
    "exposure": "the seed's position value over its equity at this close, before the order",
    "cap": "the cap that its open trade was given as it opened",
    "stop": "its stop's price over this close, less 1",
}
ACCOUNT_INPUTS = {
    "position": "sign(exposure) * size",
    "size": "maximum(floor(4 * abs(exposure) / cap + 0.5), 1) / 4 if exposure else 0",
    "stop_distance": "floor(4 * clip(-sign(exposure) * stop / (stop_loss_vols * vol_proxy), 0, "
    f"{c.MAX_STOP_INPUT}) + 0.5) / 4 if exposure and stop_loss_vols else 0",
}
# These keep state from bar to bar, so they lie outside the graph.
RULES = {
    "order": "Short and long aim at -sizes[size] * cap and sizes[size] * cap, and flat at 0. Short is flat "
    "if allow_short is 0. Hold trades nothing, but cuts an exposure past drift_limit * cap back to cap. "
    "See `clock` and `fill` for when it orders, and when that fills.",
    "cap": "Fixed as a trade opens. Until kelly_min_trades trades have closed, it is max_exposure * "
    "(kelly_warmup_floor + (1 - kelly_warmup_floor) * conviction). Then it is kelly_fraction * "
    f"(p - (1 - p) * loss / gain) / (loss * vol_proxy), kept between {c.MIN_CAP_SHARE} * max_exposure and "
    f"max_exposure. p is the share of trades won, gain the mean win, and loss the mean loss (at least "
    f"{c.EPS_PNL}). Each trade counts as its profit over equity / (its cap * vol_proxy at its entry), "
    "and its weight shrinks by 1 - kelly_alpha with each later trade. A seed starts from its seat's sums, "
    "in which p is wins / weight, gain is gains / wins and loss is losses / (weight - wins), and adds the "
    "trades that it ends after `learns_after`.",
    "cooldown": "An order that would end the cooldown_streak-th losing trade in a row only closes, and the "
    "next cooldown_bars bars are Hold. The loss is judged at that close, less the exit's cost. A stop's "
    "loss counts too. The first cooldown_bars_remaining bars are Hold.",
    "stop": "If stop_loss_vols is above 0, a trade closes once the price is stop_loss_vols * vol_proxy "
    "(at its entry) against its first fill, as a share of that fill.",
    "ensemble": "Each seed keeps an account of its own in each instrument, by the rules above and "
    "`settings`. The rules below, with `portfolio`, make one account's target of theirs. It has its own "
    "stop, by the same rule.",
    **account.RULES,
}
_NEVER = 1e30  # trades; JSON has no infinity
_RULE_SLOTS = (
    *s.COST_SLOTS,
    *(s.ALLOW_SHORT, s.MAX_EXPOSURE, s.DRIFT_LIMIT, s.STOP_LOSS_VOLS),
    *(s.KELLY_FRACTION, s.KELLY_ALPHA, s.KELLY_MIN_TRADES, s.KELLY_WARMUP_FLOOR),
    *(s.COOLDOWN_STREAK, s.COOLDOWN_BARS, s.COOLDOWN_BARS_REMAINING),
)


def specification(model: Model) -> dict[str, Any]:
    """What `policy.json` holds."""
    sizes = {"features": len(model.features), "seeds": len(model.policies)}
    first, last = iso_stamps(np.array([model.first_time, model.last_time]), model.utc).tolist()
    built_in = [{"name": name, "formula": _formula(model, name)} for name in model.built_in_features]
    isv = trading_policies(model.policies, model.rules).isv[0].clip(max=_NEVER)
    return {
        "format": FORMAT,
        "model": model.fingerprint,
        "seeds": len(model.policies),
        "bar_seconds": model.bar_seconds,
        "utc": model.utc,
        "in_sample": {"first_timestamp": first, "last_timestamp": last},
        "inputs": _tensors(INPUTS, sizes),
        "outputs": _tensors(OUTPUTS, sizes),
        "directions": list(DIRECTION_NAMES),
        "sizes": list(c.SIZES),
        "features": [*built_in, *({"name": name, "column": name} for name in model.user_features)],
        "feature_notation": {
            "columns": COLUMNS,
            "functions": FUNCTIONS,
            "terms": TERMS,
            "with_actions": WITH_ACTIONS,
        },
        "account": [{"name": name, "formula": formula} for name, formula in ACCOUNT_INPUTS.items()],
        "account_notation": ACCOUNT_TERMS,
        "rules": RULES,
        "settings": {slot.name: float(str(isv[slot.index])) for slot in _RULE_SLOTS},
        **account.account_specification(model),
    }


def _formula(model: Model, name: str) -> str:
    """A universe's model has cross features, and may see its trends as relative ones, or a bar late."""
    neutral, crosses = model.rules.neutral, name in cross.CROSS_NAMES
    own = FORMULAS[name.partition("_")[2] if crosses else name]
    if name.startswith("universe_"):
        own = "0 * one" if neutral else f"mean_of_all({own})"
    elif crosses or (neutral and name.startswith("trend_")):
        own = f"{own} - mean_of_group({own})"
    return f"lag({own}, 0)" if model.venue.lagged and (neutral or crosses) else own


def _tensors(table: dict[str, Any], sizes: dict[str, int]) -> list[dict[str, Any]]:
    return [
        {"name": name, "type": kind, "shape": [sizes.get(axis, axis) for axis in axes], "meaning": meaning}
        for name, (kind, axes, meaning) in table.items()
    ]
