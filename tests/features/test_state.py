"""Features cannot look ahead, and bars fed in pieces give what the whole gives, to the last bit."""

import zlib
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.dataset.dataset import build_dataset
from agent.features import compute
from agent.features.compute import compute_features, state_from_rows, state_names
from agent.features.feature_set import FeatureSet, built_in_features, ranked_features
from agent.features.language import FUNCTIONS
from tests.features.panels import EXECUTION, features_of, panel_of, ragged

FRAME = ragged(400)
PANEL = panel_of(FRAME)


def call(name, x, y, length):
    arguments = {"x": x, "y": y, "n": length, "span": length}
    return f"{name}({', '.join(str(arguments[parameter]) for parameter in FUNCTIONS[name].parameters)})"


def deeper(inner):
    calls = st.builds(call, st.sampled_from(list(FUNCTIONS)), inner, inner, st.integers(1, 30))
    return calls | calls | st.builds("({} {} {})".format, inner, st.sampled_from("+-*/<"), inner)


FORMULAS = st.recursive(
    st.sampled_from(["x", "y", "close", "volume", "relative_trend_4"]), deeper, max_leaves=5
)
EVERY_FUNCTION = tuple((f"of_{name}", call(name, "x", "y", 7)) for name in FUNCTIONS)
FEATURE_SETS = st.builds(
    lambda formulas, neutral, lagged: FeatureSet(
        built_in_features(True),
        columns=("x",),
        formulas=(*EVERY_FUNCTION, *((f"f{number}", text) for number, text in enumerate(formulas))),
        neutral=neutral,
        lagged=lagged,
    ),
    st.lists(FORMULAS, min_size=1, max_size=4),
    st.booleans(),
    st.booleans(),
)
TIMES = st.integers(1, len(PANEL.time) - 1)


def table(features):
    return np.column_stack((features.values, features.volatility, features.risk))


def in_pieces(feature_set, cuts):
    """Instruments join the state as their first bars come, which is in the order of their symbols."""
    found, symbols, last_bars, state = (
        np.full((len(FRAME), len(feature_set.names) + 2), np.nan),
        (),
        None,
        None,
    )
    for start, stop in pairwise(sorted({0, *cuts, len(PANEL.time)})):
        rows = (PANEL.time_index >= start) & (PANEL.time_index < stop)
        piece = PANEL.where(rows)
        present = (symbol for symbol, count in zip(piece.symbols, piece.counts, strict=True) if count)
        symbols = tuple(sorted({*symbols, *present}))
        dataset, last_bars = build_dataset(piece.ordered(symbols), EXECUTION, last_bars)
        features, state = compute_features(dataset, feature_set, state)
        found[rows] = table(features)
    return found


@settings(max_examples=15, deadline=None)
@given(FEATURE_SETS, st.lists(TIMES, max_size=8))
def test_pieces_give_what_the_whole_gives(feature_set, cuts):
    np.testing.assert_array_equal(in_pieces(feature_set, cuts), table(features_of(FRAME, feature_set)))


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_neither_the_blocks_nor_the_threads_change_a_value_or_the_state(monkeypatch, threads):
    built_in = built_in_features(True) + ranked_features(["range", "volume", "groups"])
    dataset, feature_set = build_dataset(PANEL, EXECUTION)[0], FeatureSet(built_in, ("x",), EVERY_FUNCTION)
    whole, state = compute_features(dataset, feature_set)
    monkeypatch.setattr(compute, "BLOCK", len(FRAME) // 40)
    monkeypatch.setattr(compute, "most_threads", lambda: threads)
    pieces, own_state = compute_features(dataset, feature_set)
    for found, expected in zip((table(pieces), *own_state), (table(whole), *state), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("lagged", [False, True])
def test_live_equals_batch(lagged):
    built_in = built_in_features(True) + ranked_features(["range", "volume", "groups"])
    feature_set = FeatureSet(built_in, ("x",), EVERY_FUNCTION, neutral=lagged, lagged=lagged)
    live = in_pieces(feature_set, range(len(PANEL.time)))
    np.testing.assert_array_equal(live, table(features_of(FRAME, feature_set)))


OTHER = ragged(400, seed=1)


@settings(max_examples=15, deadline=None)
@given(FEATURE_SETS, TIMES)
def test_later_bars_change_no_earlier_value(feature_set, cut):
    time = np.datetime64(int(PANEL.time[cut]), "ns")
    changed = FRAME[FRAME.timestamp < time].merge(OTHER[OTHER.timestamp >= time], how="outer")
    changed = changed.sort_values(["symbol", "timestamp"])
    before, after = (table(features_of(one, feature_set))[one.timestamp < time] for one in (FRAME, changed))
    np.testing.assert_array_equal(before, after)


def test_a_state_is_left_as_it_is_and_its_named_rows_serve_another_order_of_formulas():
    feature_set, early = FeatureSet(built_in_features(True), formulas=EVERY_FUNCTION), PANEL.time_index < 500
    dataset, last_bars = build_dataset(PANEL.where(early), EXECUTION)
    later, _ = build_dataset(PANEL.where(~early), EXECUTION, last_bars)
    _, state = compute_features(dataset, feature_set)
    kept = [array.copy() for array in state]
    expected = compute_features(later, feature_set, state)[0].values
    np.testing.assert_equal(list(state), kept)

    backwards = replace(feature_set, built_in=(), formulas=EVERY_FUNCTION[::-1])
    rows = dict(zip(state_names(feature_set), state.memory, strict=True))
    found = compute_features(later, backwards, state_from_rows(backwards, rows, state.last_time))[0].values
    np.testing.assert_array_equal(found[:, ::-1], expected[:, -len(EVERY_FUNCTION) :])


def test_the_rows_of_stored_states_keep_their_names():
    """A stored row whose name is no longer asked for is lost, and its average would start afresh."""
    names = sorted(state_names(FeatureSet(built_in_features(True)[:41], neutral=True, lagged=True)))
    assert (len(names), zlib.crc32(" ".join(names).encode())) == (114, 2331530409)
