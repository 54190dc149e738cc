"""From a feature set to one graph: the built-in formulas and the user's, checked, filled and lagged."""

import ast
import reprlib
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from agent.errors import SettingsError
from agent.features import ranked
from agent.features.built_in import CROSS_FEATURES, FEATURES, NEUTRAL_FEATURES, OWN_FEATURES, RANKED_FEATURES
from agent.features.parser import CONSTANTS, FormulaError, Graph, Node, one_line, syntax_tree

if TYPE_CHECKING:
    from agent.features.feature_set import FeatureSet

# The built-in terms that a user's formula can name. Its prices allow for splits and dividends.
_ADJUSTED = {name: f"adjusted_{name}" for name in ("open", "high", "low", "close", "volume")}
_OTHER_TERMS = ("traded_price", "dividend", "split", "log_return", *OWN_FEATURES, *CROSS_FEATURES)
MAX_OPERATIONS, MAX_WINDOW_BARS = 10_000, 20_000  # of all formulas together
_RANKS = ("rank", "rank_in_group", "ts_rank")
_LAGGED = "fillna(lag(float32({}), 1), 0)"


class FeatureGraph(NamedTuple):
    """The nodes that are needed, by key and each after its arguments.

    outputs: the keys of the features, then of the volatility and the risk.
    wrappers: for each feature, the formula that fills and lags it, with `{}` for its own.
    columns: the user's columns that it reads.
    """

    nodes: dict[str, Node]
    outputs: list[str]
    wrappers: list[str]
    columns: tuple[str, ...]


@lru_cache(maxsize=32)
def feature_graph(feature_set: "FeatureSet") -> FeatureGraph:
    """The graph of a feature set. A bad formula raises a `SettingsError` that shows its place."""
    graph = Graph(feature_set.columns)
    features = [(graph.parse(_built_in_formula(feature_set, name)), "{}") for name in feature_set.built_in]
    features += [(graph.column(name), "{}") for name in feature_set.columns]
    for name, key in _add_user_formulas(graph, feature_set).items():
        if not name.startswith("_"):
            fill = 0.5 if graph.nodes[key].operator in _RANKS else 0
            features.append((key, f"clip(fillna({{}}, {fill}), -1e30, 1e30)"))  # float32 ends at 3e38
    outputs, wrappers = [], []
    for key, wrapper in features:
        waits = feature_set.lagged and (feature_set.neutral or key in graph.cross_sectional)
        wrappers.append(_LAGGED.format(wrapper) if waits else wrapper)
        outputs.append(graph.parse(wrappers[-1].format("x"), {"x": key}.__getitem__))
    outputs += graph.parse("float32(vol_proxy)"), graph.built_in("risk")
    needed = set(outputs)
    for key, node in reversed(graph.nodes.items()):
        if key in needed:
            needed.update(node.arguments)
    nodes = {key: node for key, node in graph.nodes.items() if key in needed}
    columns = tuple(node.name for node in nodes.values() if node.operator == "column")
    return FeatureGraph(nodes, outputs, wrappers, columns)


def written_out(feature_set: "FeatureSet") -> tuple[dict[str, str], list[str]]:
    """The terms that it needs beside `built_in.TERMS`, and each feature's whole formula over those."""
    terms = {} if RANKED_FEATURES.keys().isdisjoint(feature_set.built_in) else dict(ranked.TERMS)
    term_of: dict[str, str] = {}

    class Renamer(ast.NodeTransformer):
        def visit_Call(self, call: ast.Call) -> ast.expr:
            return ast.Call(call.func, [self.visit(argument) for argument in call.args], [])

        def visit_Name(self, name: ast.Name) -> ast.expr:
            if name.id in CONSTANTS or name.id in term_of:
                return ast.Name(term_of.get(name.id, name.id))
            term = _built_in_term(name.id, feature_set.columns)
            return syntax_tree(FEATURES.get(term, term) if term else f"column({name.id!r})")

    for number, (name, formula) in enumerate(feature_set.formulas, 1):
        terms[f"formula_{number}"] = ast.unparse(Renamer().visit(syntax_tree(formula)))
        term_of[name] = f"formula_{number}"
    own = [_built_in_formula(feature_set, name) for name in feature_set.built_in]
    own += [f"column({name!r})" for name in feature_set.columns]
    own += [term_of[name] for name in feature_set.names[len(own) :]]
    return terms, list(map(str.format, feature_graph(feature_set).wrappers, own))


def _built_in_formula(feature_set: "FeatureSet", name: str) -> str:
    return NEUTRAL_FEATURES.get(name, FEATURES[name]) if feature_set.neutral else FEATURES[name]


def _built_in_term(name: str, columns: Collection[str]) -> str | None:
    """The term that a name in a user's formula stands for. None if it is one of the user's own columns."""
    return _ADJUSTED.get(name.lower(), name if name in _OTHER_TERMS and name not in columns else None)


def _add_user_formulas(graph: Graph, feature_set: "FeatureSet") -> dict[str, str]:
    """The key of each of the user's formulas."""
    keys: dict[str, str] = {}

    def scope(name: str) -> str:
        if name in keys:
            return keys[name]
        term = _built_in_term(name, feature_set.columns)
        return graph.built_in(term) if term else graph.column(name)

    for name, formula in feature_set.formulas:
        where = f"data.formulas, {reprlib.repr(name)}"
        if name in (*keys, *feature_set.columns, *OWN_FEATURES, *CROSS_FEATURES, *CONSTANTS):
            raise SettingsError(f"{where}: that name is taken. Give the formula another.")
        try:
            keys[name] = graph.parse(formula, scope)
        except FormulaError as error:
            raise SettingsError(f"{where}, {_place(formula, error.position)}: {error}.") from None
        if len(graph.nodes) > MAX_OPERATIONS:
            raise SettingsError(f"{where}: up to here, the formulas take over {MAX_OPERATIONS:,} operations.")
        if graph.window_bars > MAX_WINDOW_BARS:
            raise SettingsError(
                f"{where}: up to here, the windows add to over {MAX_WINDOW_BARS:,} bars. The ema functions "
                "keep no window."
            )
    return keys


def _place(formula: str, position: int) -> str:
    rest = one_line(formula)[position:]
    shown = repr(rest[:30] + "..." * (len(rest) > 30))
    return f"at character {position + 1} ({shown})" if rest else "at its end"
