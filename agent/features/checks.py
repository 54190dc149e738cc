"""Warns of built-in features that gave way, and of formulas from which nothing can be learned."""

import numpy as np

from agent.dataset.bars import Mask
from agent.dataset.reader.table import listed
from agent.features.compute import Features
from agent.features.feature_set import FeatureSet
from agent.features.formulas import feature_graph
from agent.features.language import CROSS_SECTIONAL


def feature_warnings(
    feature_set: FeatureSet, wanted: tuple[str, ...], features: Features, eligible: Mask
) -> list[str]:
    """wanted: the built-in features, before any gave way. eligible: the rows that a model learns from."""
    warnings, operators = [], {node.operator for node in feature_graph(feature_set).nodes.values()}
    if left_out := [name for name in wanted if name not in feature_set.built_in]:
        warnings.append(
            f"To make room for your own features, {len(left_out)} of the built-in ranked ones are left out: "
            f"{listed(left_out)}."
        )
    if not feature_set.several and not operators.isdisjoint(CROSS_SECTIONAL):
        warnings.append(
            "data.formulas compares instruments, and there is only one. To compare its own bars, use "
            "ts_rank or ts_zscore."
        )
    for column in range(len(feature_set.built_in) + len(feature_set.columns), len(features.names)):
        values = features.values[:, column][eligible]
        if np.all(values == values[:1]):
            warnings.append(
                f"The formula {features.names[column]!r} never changes, or is always missing, so nothing can "
                "be learned from it."
            )
    return warnings
