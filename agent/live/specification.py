"""What another program must compute in order to feed the exported graph, and to act on its outputs."""

from typing import Any

import numpy as np

from agent import constants as c
from agent.dataset.bars import iso_stamps
from agent.features.built_in import TERMS
from agent.features.feature_set import FeatureSet
from agent.features.formulas import written_out
from agent.features.language import BAR_COLUMNS, CROSS_SECTIONAL, FUNCTIONS, NUMPY_FUNCTIONS
from agent.forecast.policy import Policy
from agent.isv import slots as s
from agent.live import account_specification as account
from agent.live.predict import DIRECTION_NAMES
from agent.study.model import StoredModel

FORMAT = 3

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

CONVENTIONS = {
    "values": "Formulas are Python expressions over one instrument's whole columns, in float64. A number "
    "stands for a column of it, and a comparison gives 1 or 0. `float32` rounds, and is float64 again after.",
    "missing": "NaN and infinite values are missing. Statistics skip them, and use the bars that there are "
    "so far; where they have too few, they are missing themselves.",
    "across_instruments": f"{', '.join(CROSS_SECTIONAL)} are over the instruments that count at the bar's "
    "timestamp (see `flat` in `rules`), each at its latest bar. One that does not count has no rank.",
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


def specification(model: StoredModel) -> dict[str, Any]:
    """What `policy.json` holds."""
    sizes = {"features": len(model.feature_set.names), "seeds": len(model.policies)}
    first, last = iso_stamps(np.array([model.first_time, model.last_time]), model.utc).tolist()
    policy = model.strategy.model
    assert isinstance(policy, Policy)
    isv = policy.isv[0].clip(max=_NEVER)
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
        **_features(model.feature_set),
        "account": [{"name": name, "formula": formula} for name, formula in ACCOUNT_INPUTS.items()],
        "account_notation": ACCOUNT_TERMS,
        "rules": RULES,
        "settings": {slot.name: float(str(isv[slot.index])) for slot in _RULE_SLOTS},
        **account.account_specification(model),
    }


def _features(feature_set: FeatureSet) -> dict[str, Any]:
    """The formulas that the features stage runs, and their notation."""
    terms, formulas = written_out(feature_set)
    features = [
        {"name": name, "formula": formula} | ({"column": name} if name in feature_set.columns else {})
        for name, formula in zip(feature_set.names, formulas, strict=True)
    ]
    functions = {
        f"{name}({', '.join(function.parameters)})": ": ".join(
            filter(None, (function.meaning, function.formula))
        )
        for name, function in FUNCTIONS.items()
    }
    functions["column(name)"] = "your own column of that name; a gap takes the value before it"
    functions[", ".join((*NUMPY_FUNCTIONS, "isin", "pi", "nan"))] = "as in NumPy"
    notation = {"columns": BAR_COLUMNS, "functions": functions, "terms": TERMS | account.TERMS | terms}
    return {"features": features, "feature_notation": notation | {"conventions": CONVENTIONS}}


def _tensors(table: dict[str, Any], sizes: dict[str, int]) -> list[dict[str, Any]]:
    return [
        {"name": name, "type": kind, "shape": [sizes.get(axis, axis) for axis in axes], "meaning": meaning}
        for name, (kind, axes, meaning) in table.items()
    ]
