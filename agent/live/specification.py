"""What another program must compute in order to feed the exported graph, and to act on its outputs."""

import math
from typing import Any

import numpy as np

from agent.dataset.bars import NS_PER_SECOND, iso_timestamps
from agent.dataset.execution import SETTLING, max_silence
from agent.dataset.fills import LIMIT_ROUNDING, LIMIT_TOLERANCE, MINUTES, FillRule
from agent.dataset.terms import terms_to_json
from agent.features.built_in import FEATURES, RISK_TERMS, TERMS, TRADED_SHARES
from agent.features.feature_set import FeatureSet
from agent.features.formulas import written_out
from agent.features.language import BAR_COLUMNS, CROSS_SECTIONAL, FUNCTIONS, NUMPY_FUNCTIONS
from agent.forecast.calibrated import CalibratedModel
from agent.forecast.policy import Policy
from agent.live import policy_specification as discrete
from agent.live.predict import DIRECTION_NAMES
from agent.study.model import StoredModel

FORMAT = 3

# Of a forecast's graph. It takes the policy's inputs, as one seed, so that a program can call either.
Tensors = dict[str, tuple[str, tuple[str | int, ...], str]]  # by name: the type, the shape and the meaning
INPUTS: Tensors = discrete.INPUTS | {
    "account": ("float32", ("rows", "seeds", 3), "a forecast does not depend on it")
}
OUTPUTS: Tensors = {
    "forecast": ("float32", ("rows",), "the expected return a bar in volatilities, before calibration"),
    "score": ("float32", ("rows",), "the forecast as it is traded, whose root mean square is about 1"),
    "direction": ("int64", ("rows", "seeds"), "an index into `directions`: the calibrated forecast's side"),
    "conviction": ("float32", ("rows", "seeds"), "0 to 1"),
}
FORECAST_RULES = {
    "forecast": "An instrument's expected return a bar is score * size * confidence * risk, with the "
    "numbers of `calibration` and the `risk` of `portfolio`. A share `decay` of it fades each bar.",
    "size": "The weights maximise the expected return, less risk and costs, within the limits of "
    "`portfolio`. The risk model and the optimiser keep state, and lie outside the graph. `predict`, "
    "`orders` and the Predictor give the weights that were tested; `direction` alone is another strategy.",
}
RULES = {
    "fill": "An order fills at the next open, the next close or the deciding close, as the instrument's "
    "`fill` says, and not on a bar where its `no_fill` holds. Where `no_range` holds, a stop fills at the "
    "close.",
    "flat": "Everything is flat from `flat_at` to the day's end. An instrument of a "
    f"universe is flat, and does not count, until it has had more than {SETTLING} bars, and while it has "
    "been silent for more than `gone_after_seconds`, or is outside the run's members or tradable column.",
}
CONVENTIONS = {
    "values": "Formulas are Python expressions over one instrument's whole columns, in float64. A number "
    "stands for a column of it, and a comparison gives 1 or 0. `float32` rounds, and is float64 again after.",
    "missing": "NaN and infinite values are missing. Statistics skip them, and use the bars that there are "
    "so far; where they have too few, they are missing themselves.",
    "across_instruments": f"{', '.join(CROSS_SECTIONAL)} are over the instruments that count at the bar's "
    "timestamp (see `flat` in `rules`), each at its latest bar. One that does not count has no rank.",
}
# Over an instrument's whole columns, in the features' notation. They never wait a bar, as features may.
SIZING_COLUMNS = TRADED_SHARES | {name: FEATURES[name] for name in ("vol_proxy", "vol_ratio")}
_SECONDS = {"seconds": "epoch_day * 86400 + day_nanoseconds / 1e9"}
_NEVER = "close < 0"


def specification(stored: StoredModel) -> dict[str, Any]:
    """What `policy.json` holds."""
    model, terms = stored.strategy.model, terms_to_json(stored.terms)
    portfolio = {"settings": _constraints(stored), "columns": SIZING_COLUMNS, "sizing": RISK_TERMS}
    if isinstance(model, Policy):
        seeds, inputs, outputs, rules = len(model.members), discrete.INPUTS, discrete.OUTPUTS, discrete.RULES
        own = discrete.policy_fields(model, stored.utc)
        portfolio["settings"] |= {"risk_level": stored.scale.level, "risk_breadth": stored.scale.breadth}
        portfolio |= {"notation": discrete.SIZING_TERMS, "sizing": discrete.SIZING}
    else:
        assert isinstance(model, CalibratedModel)
        seeds, inputs, outputs, rules = 1, INPUTS, OUTPUTS, FORECAST_RULES
        own = {"calibration": model.blend.calibration._asdict(), "settings": vars(stored.execution.costs)}
    sizes = {"features": len(stored.feature_set.names), "seeds": seeds}
    first, last = iso_timestamps(np.array([stored.first_time, stored.last_time]), stored.utc).tolist()
    return {
        "format": FORMAT,
        "model": stored.fingerprint,
        "kind": ",".join(stored.config.kinds),
        "seeds": seeds,
        "bar_seconds": stored.bar_seconds,
        "utc": stored.utc,
        "in_sample": {"first_timestamp": first, "last_timestamp": last},
        "inputs": _tensors(inputs, sizes),
        "outputs": _tensors(outputs, sizes),
        "directions": list(DIRECTION_NAMES),
        **_features(stored.feature_set),
        "rules": rules | RULES,
        **own,
        "instruments": {
            symbol: _fill(rule) | {"terms": terms.get(symbol, {})} for symbol, rule in stored.fills.items()
        },
        "portfolio": portfolio,
    }


def _constraints(stored: StoredModel) -> dict[str, Any]:
    """A limit of None is no limit."""
    given = vars(stored.strategy.constraints)
    return {name: None if value in (math.inf, -math.inf) else value for name, value in given.items()} | {
        "flat_at": stored.config.account.flat_at,
        "timezone": stored.config.data.timezone,
        "gone_after_seconds": max_silence(stored.execution.bar_ns) / NS_PER_SECOND,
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
    notation = {"columns": BAR_COLUMNS, "functions": functions, "terms": TERMS | _SECONDS | terms}
    return {"features": features, "feature_notation": notation | {"conventions": CONVENTIONS}}


def _fill(rule: FillRule) -> dict[str, str]:
    """The rule as formulas, in the features' notation."""
    same = [f"({name} == lag({name}, 1))" for name in ("open", "high", "low", "close")]
    price, minutes = ("open", rule.wide_opens) if rule.fill == "next_open" else ("close", rule.wide_closes)
    move = f"({price} * split / (lag(close, 1) - dividend) - 1)"
    barred = [
        *["high == low"] * rule.one_price,
        *["close == lag(close, 1)"] * rule.same_close,
        *["volume <= 0"] * rule.zero_volume,
        *[" & ".join([*same, "(high > low)"])] * rule.repeats,
        *[f"isin(seconds // 60 % {MINUTES}, {list(minutes)})"] * bool(minutes),
        *(f"abs({move} / {limit} - 1) < {LIMIT_TOLERANCE}" for limit in rule.limits),
        *[f"abs({move}) >= {rule.price_limit - LIMIT_ROUNDING}"] * bool(rule.price_limit),
    ]
    wickless = "(high <= maximum(open, close)) & (low >= minimum(open, close))"
    return {
        "fill": rule.fill,
        "no_fill": " | ".join(f"({part})" for part in barred) or _NEVER,
        "no_range": wickless if rule.wickless else _NEVER,
    }


def _tensors(table: dict[str, Any], sizes: dict[str, int]) -> list[dict[str, Any]]:
    return [
        {"name": name, "type": kind, "shape": [sizes.get(axis, axis) for axis in axes], "meaning": meaning}
        for name, (kind, axes, meaning) in table.items()
    ]
