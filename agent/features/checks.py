"""Warns of a user's formulas from which nothing can be learned."""

import numpy as np

from agent.dataset.bars import Mask
from agent.features.compute import Features
from agent.features.feature_set import FeatureSet
from agent.features.formulas import feature_graph
from agent.features.language import CROSS_SECTIONAL


def formula_warnings(feature_set: FeatureSet, features: Features, eligible: Mask) -> list[str]:
    """eligible: the rows that a model learns from."""
    warnings, operators = [], {node.operator for node in feature_graph(feature_set).nodes.values()}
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
