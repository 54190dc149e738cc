"""Opens a predictor's file of format 1 or 2."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agent.constants import VOL_PROXY_COLUMN
from agent.dataset.bars import PRICES, Bars
from agent.dataset.execution import SETTLING, max_silence
from agent.dataset.fills import FillRule, PreviousPrices
from agent.errors import RunError
from agent.features.built_in import MIN_VOL, OWN_FEATURES, RISK_DAYS, TREND_SPANS
from agent.features.compute import FeatureState, state_from_rows, state_names
from agent.features.feature_set import FeatureSet
from agent.features.formulas import feature_graph
from agent.features.parser import Graph
from agent.forecast.policy_position import POSITION
from agent.io.storage import Arrays
from agent.pipeline import Strategy

_TRADED = "(high > low) | (close != lag(close, 1))"
_AVERAGED = {
    "fast": ("log_return**2", 64),
    "slow": ("log_return**2", 1024),
    "volume": ("adjusted_volume", 256),
    "fast_traded": (_TRADED, 64),
    "slow_traded": (_TRADED, 1024),
}
# What each key of the old `memory` held.
_MEMORY = {
    **{f"trend_{span:g}": f"decay(z, {span})" for span in TREND_SPANS},
    **{key: f"decay({x}, {span})" for key, (x, span) in _AVERAGED.items()},
    **{f"{key}_weight": f"decay(0 * ({x}) + 1, {span})" for key, (x, span) in _AVERAGED.items()},
    "burst": "decay(abs(z), 8)",
    "units": "cumprod(split)",
    "last_close": "lag(close, 1)",
    "last_vol": "lag(vol, 1)",
    "last_z": "lag(z, 1)",
}


def intact_predictor(stored: Mapping[str, Any]) -> bool:
    """Format 1 had a checksum of its own, of the state alone."""
    if stored["format"] > 1:
        return True
    digest = hashlib.sha256(json.dumps(stored.get("state"), sort_keys=True).encode()).hexdigest()
    return "state" in stored and stored.get("checksum") == digest


def predictor_file(stored: Mapping[str, Any], strategy: Strategy) -> dict[str, Any]:
    """In today's layout. These formats had no bars in doubt: they took each one, and kept its alarms."""
    if stored["format"] > 2:
        return dict(stored)
    if stored["format"] == 1:
        stored = _format_2(stored, len(strategy.feature_set.names))
    stored = {"lagged": False, **stored}
    arrays, symbols = _arrays(stored, strategy) if stored["state"] else {}, list(stored["fills"])
    return stored | {
        "features": strategy.feature_set.names,
        "symbols": symbols,
        "state": {name: (array.dtype, array) for name, array in arrays.items()},
        "screen": _screen(stored, arrays) if arrays else {"memory": {}, "faults": []},
        "late": dict(zip(symbols, np.ravel(stored["state"]["late"]).tolist(), strict=True)) if arrays else {},
        **{"recent": None, "waived": [], "found": [], "unwanted": []},
    }


def _screen(stored: Mapping[str, Any], arrays: Arrays) -> dict[str, Any]:
    """The guards' state. The alarms that refused orders hold them back until the instrument's next bar."""
    memory = {name: arrays[f"dataset.{name}"] for name in ("time", "high", "low", "close")}
    memory |= {"count": arrays["dataset.age"] + 1, "good_time": memory["time"], "good_close": memory["close"]}
    memory |= dict.fromkeys(("fast_variance", "slow_variance"), arrays["ledger.volatility"][0] ** 2)
    last = dict(zip(stored["fills"], np.transpose([memory["time"], memory["count"]]).tolist(), strict=True))
    faults = [
        (guard, symbol, last[symbol][0], text, last[symbol][1])
        for guard, symbol, text, _ in stored["alarms"]
        if guard in ("wild_price", "unfinished_bar", "off_grid")
    ]
    old = stored["state"]
    return {"time": old["time"], "steps": 1, "memory": memory, "faults": faults, "utc": old["utc"]}


def _format_2(stored: Mapping[str, Any], features: int) -> dict[str, Any]:
    """From format 1, in which each seed's account was its part of the whole one, too."""
    if (old := stored["state"]) is None:
        return {"settings": {}, "fills": {}, "alarms": [], "state": None}
    seeds = old["accounts"]
    state = {
        **{name: old[name] for name in ("time", "utc", "direction", "conviction")},
        "growth": [math.log(seed["equity"]) if seed["equity"] else None for seed in seeds],
        **dict.fromkeys(("deciding", "asked", "flat", "news", "crossed"), 0),
        "equity": [seed["equity"] / len(seeds) for seed in seeds],
        "stamps": [old["time"]] * 2,
        "bars": [[old["close"]] * 4 + [0, 0]] * 2,
        "age": SETTLING,
        "late": old["gaps"],
        "memory": {key: [value] for key, value in old["features"].items()},
        "own": [old["vol"] * (column == VOL_PROXY_COLUMN) for column in range(features)],
        "accounts": [[seed] for seed in seeds],
        "weight": 1,
        "full": max(seed["cap"] for seed in seeds),
        "held": [seed["exposure"] for seed in seeds],
        **{name: [seed[name] for seed in seeds] for name in ("stop", "target")},
    }
    return {"settings": {}, "shares": [1] * len(seeds), "fills": {"": {}}, "alarms": [], "state": state}


def _arrays(stored: Mapping[str, Any], strategy: Strategy) -> Arrays:
    old, count = stored["state"], len(stored["fills"])
    feature_set = replace(strategy.feature_set, lagged=stored["lagged"])
    if np.size(old["own"]) != len(feature_set.names) * count:
        raise RunError("The retrained model has other features. Start a new Predictor and warm it up.")
    seeds, accounts, features = len(old["accounts"]), np.size(old["equity"]), len(feature_set.names)

    def table(name: str, *shape: int, kind: type = float) -> Any:
        values: Any = np.array(old[name], kind)
        return np.full((*shape, count), values) if values.size == 1 else values.reshape(*shape, count)

    times, age, own = table("stamps", 2, kind=int), table("age", kind=int), table("own", features)
    (*earlier, _, _), (opens, highs, lows, closes, volume, spread) = table("bars", 2, 6)
    last, previous = Bars(times[1], opens, highs, lows, closes, volume), PreviousPrices(*earlier)
    rules = map(FillRule.from_json, stored["fills"].values())
    idle = [(rule.no_trade(last, previous) | rule.no_open(last, previous))[k] for k, rule in enumerate(rules)]
    eligible, volatility = age >= strategy.execution.settling_bars, own[VOL_PROXY_COLUMN]
    silent = old["time"] - times[1] > max_silence(strategy.execution.bar_ns)
    memory = _feature_state(feature_set, old["memory"], own, table("crossed", features), times[1], age).memory
    stages = {
        "dataset": {
            **{name: last.column(name) for name in ("time", *PRICES, "price", "fx", "borrow")},
            **{"spread": spread, "idle": idle, "age": age, "eligible": eligible},
            "liquidity": np.zeros(len(age)),
            "flat": table("flat", kind=bool) & eligible & ~silent,
        },
        "features": dict(zip(state_names(feature_set), memory, strict=True)),
        "forecast": {
            **_seed_positions(old, table("deciding", seeds), table("asked", seeds), volatility),
            "signal": np.average(table("asked", seeds), 0, stored["shares"]),
        },
        "portfolio": {
            "risk": _risk(old["memory"], own, feature_set, strategy.execution.bar_seconds),
            **{"budget": table("weight"), "full": table("full"), "flat": table("flat", kind=bool)},
            "pending": table("news", accounts, kind=bool),
        },
        "ledger": {
            **{name: table(name, accounts) for name in ("held", "target", "stop")},
            "volatility": np.tile(volatility, (accounts, 1)),
            "written_off": np.tile(silent, (accounts, 1)),
            "equity": np.array(old["equity"], float).reshape(-1, 1),
            "time": np.full((accounts, 1), old["time"]),
        },
        "decisions": {
            "direction": table("direction", kind=int),
            "conviction": table("conviction"),
            "forecast": np.full(count, np.nan),
        },
    }
    return {f"{stage}.{name}": np.array(one) for stage, own in stages.items() for name, one in own.items()}


def _seed_positions(old: Mapping[str, Any], deciding: Any, signal: Any, volatility: Any) -> Arrays:
    """Format 1 decided on every bar and never waited, so it kept no conviction and no `unfilled` counts."""

    def stored(name: str) -> Any:
        counted = name.removeprefix("unfilled_")
        return np.array([[one.get(name, one.get(counted, 0.0)) for one in own] for own in old["accounts"]])

    fields = {name: stored(name) for name in POSITION.names or ()}
    fields |= {"deciding": deciding, "signal": signal, "ruined": stored("equity") == 0}
    fields["volatility"] = fields["volatility"] + volatility
    fields["growth"] = fields["growth"] + [[growth or 0.0] for growth in old["growth"]]
    return {f"positions.{name}": values for name, values in fields.items()}


def _risk(memory: Mapping[str, Any], own: Any, feature_set: FeatureSet, bar_seconds: float) -> Any:
    """The volatility that sizes a position, which these formats worked out anew on every bar."""
    slowness = np.clip(np.log(RISK_DAYS * 86_400 / (64 * bar_seconds)) / np.log(16), 0, 1)
    fast, slow = (
        (np.array(memory.get(key, 1.0)) / np.maximum(memory.get(f"{key}_weight", 1.0), 1e-300)).clip(1e-300)
        for key in ("fast_traded", "slow_traded")
    )
    volatility, ratio = own[VOL_PROXY_COLUMN], own[feature_set.names.index("vol_ratio")]
    between = volatility * np.exp(-slowness * ratio) * (volatility > 2 * MIN_VOL)
    return between / np.sqrt(fast ** (1 - slowness) * slow**slowness)


def _feature_state(
    feature_set: FeatureSet,
    memory: Mapping[str, ArrayLike],
    own: ArrayLike,
    crossed: ArrayLike,
    last_time: ArrayLike,
    age: ArrayLike,
) -> FeatureState:
    """The arguments are the stored state's fields of those names; `last_time` is the last of its `stamps`."""
    graph, settled = Graph(), np.asarray(age) >= 64
    rows = {f"{graph.parse(_MEMORY[key])}[0]": values for key, values in memory.items() if key in _MEMORY}
    for name, values in zip(feature_set.names, np.asarray(own, np.float32), strict=True):
        if name.startswith("trend_") and name in OWN_FEATURES:
            for mean in ("mean_of_all", "mean_of_group"):
                rows[f"{graph.parse(f'{mean}(float32({OWN_FEATURES[name]}))')}[0]"] = np.where(
                    settled, values, np.nan
                )
    if feature_set.lagged:  # a feature that waits is `fillna(lag(...), 0)`
        nodes, outputs, *_ = feature_graph(feature_set)
        for name, key, values in zip(
            feature_set.names, outputs, np.asarray(crossed, np.float32), strict=False
        ):
            if feature_set.neutral or (name in feature_set.built_in and name not in OWN_FEATURES):
                rows[f"{nodes[key].arguments[0]}[0]"] = values
    return state_from_rows(feature_set, rows, np.asarray(last_time))
