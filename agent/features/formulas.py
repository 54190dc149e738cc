"""From a feature set to one graph: the built-in formulas and the user's, checked, filled and lagged."""

from typing import NamedTuple

from agent.errors import SettingsError
from agent.features.built_in import FEATURES, NEUTRAL_FEATURES
from agent.features.feature_set import FeatureSet
from agent.features.parser import FormulaError, Graph, Node, one_line

# The built-in columns and terms that a user's formula can name. Its prices allow for splits and dividends.
USER_NAMES = {
    **{name: f"adjusted_{name}" for name in ("open", "high", "low", "close", "volume")},
    **{name: name for name in ("price", "dividend", "split", "spread", "funding", "log_return", *FEATURES)},
}
MAX_FORMULAS, MAX_OPERATIONS, MAX_WINDOW_BARS = 256, 10_000, 50_000  # of all formulas together
_RANKS = ("rank", "rank_in_group", "ts_rank")


class FeatureGraph(NamedTuple):
    """The nodes that are needed, by key and each after its arguments.

    outputs: the keys of the features, then of the volatility and the risk.
    """

    nodes: dict[str, Node]
    outputs: list[str]


def feature_graph(feature_set: FeatureSet) -> FeatureGraph:
    """The graph of a feature set. A bad formula raises a `SettingsError` that shows its place."""
    graph = Graph()
    features = [graph.parse(built_in_formula(feature_set, name)) for name in feature_set.built_in]
    features += [graph.add(Node("column", name=name)) for name in feature_set.columns]
    formulas = _add_user_formulas(graph, feature_set)
    for name, key in formulas.items():
        if not name.startswith("_"):
            fill = 0.5 if graph.nodes[key].operator in _RANKS else 0
            features.append(graph.parse(f"fillna(float32(x), {fill})", {"x": key}.__getitem__))
    for column, key in enumerate(features):
        if feature_set.lagged and (feature_set.neutral or key in graph.cross_sectional):
            features[column] = graph.parse("fillna(lag(float32(x), 1), 0)", {"x": key}.__getitem__)
    outputs = [*features, graph.parse("float32(vol_proxy)"), graph.built_in("risk")]
    needed = set(outputs)
    for key, node in reversed(graph.nodes.items()):
        if key in needed:
            needed.update(node.arguments)
    return FeatureGraph({key: node for key, node in graph.nodes.items() if key in needed}, outputs)


def built_in_formula(feature_set: FeatureSet, name: str) -> str:
    """A built-in feature's formula, before any lag."""
    return NEUTRAL_FEATURES.get(name, FEATURES[name]) if feature_set.neutral else FEATURES[name]


def _add_user_formulas(graph: Graph, feature_set: FeatureSet) -> dict[str, str]:
    """The key of each of the user's formulas."""
    keys: dict[str, str] = {}

    def scope(name: str) -> str:
        if name in keys:
            return keys[name]
        if name in USER_NAMES and name not in feature_set.columns:
            return graph.built_in(USER_NAMES[name])
        return graph.add(Node("column", name=name))

    for name, formula in feature_set.formulas:
        try:
            keys[name] = graph.parse(formula, scope)
        except FormulaError as error:
            raise SettingsError(f"data.formulas: {name}: {error.problem} {one_line(formula)}") from None
    return keys
