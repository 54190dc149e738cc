"""The features' state, from what a predictor of format 1 or 2 stored."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from agent.features.built_in import OWN_FEATURES, TREND_SPANS
from agent.features.compute import FeatureState, state_from_rows
from agent.features.feature_set import FeatureSet
from agent.features.formulas import feature_graph
from agent.features.parser import Graph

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


def feature_state(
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
        nodes, outputs, _ = feature_graph(feature_set)
        for name, key, values in zip(
            feature_set.names, outputs, np.asarray(crossed, np.float32), strict=False
        ):
            if feature_set.neutral or (name in feature_set.built_in and name not in OWN_FEATURES):
                rows[f"{nodes[key].arguments[0]}[0]"] = values
    return state_from_rows(feature_set, rows, np.asarray(last_time))
