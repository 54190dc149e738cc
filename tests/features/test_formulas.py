"""`data.formulas`: the ways to write it, the columns that it reads, and what is refused."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.config import Config, resolve, to_yaml
from agent.config.sources import split_flags
from agent.errors import DataError, SettingsError
from agent.features.feature_set import FeatureSet, built_in_features
from agent.features.language import FUNCTIONS, NUMPY_FUNCTIONS
from tests.features.panels import evaluated, features_of, ragged
from tests.helpers import ROOT

TWO = {"flow": "rank(corr(close, volume, 20))", "cheap": 'column("p, e; (ttm") >= pe'}
PAIRS = tuple(TWO.items())


def data(formulas, **others):
    return resolve(None, {"data.formulas": formulas, **others}).data


@pytest.mark.parametrize(
    "settings",
    [
        {"data.formulas": TWO},
        {"data": {"formulas": TWO}},
        {"data.formulas": [f"{name}={text}" for name, text in PAIRS]},
        {"data.formulas": str(TWO)},
        {"data.formulas": json.dumps(TWO)},
        split_flags([f"--data.formulas=flow = {TWO['flow']}; cheap = {TWO['cheap']};"])[1],
        split_flags(["--data.formulas", f"flow={TWO['flow']},cheap={TWO['cheap']}"])[1],
        split_flags([f"--data.formulas.flow={TWO['flow']}", "--data.formulas.cheap", TWO["cheap"]])[1],
    ],
)
def test_the_ways_to_write_formulas_agree_and_survive_being_stored(settings, tmp_path):
    config = resolve(None, settings)
    assert config.data.named_formulas == PAIRS
    (tmp_path / "config.yaml").write_text(to_yaml(config.flat()))
    assert resolve(tmp_path / "config.yaml") == Config.of(json.loads(json.dumps(config.flat()))) == config


@pytest.mark.parametrize("head", ["data:\n  formulas:", "data.formulas:"])
def test_a_yaml_mapping(head, tmp_path):
    (tmp_path / "config.yaml").write_text(head + "".join(f"\n    {name}: {text}" for name, text in PAIRS))
    assert resolve(tmp_path / "config.yaml").data.named_formulas == PAIRS


def test_a_formula_without_a_name_is_called_by_its_expression():
    assert data("x == 1, pe").named_formulas == (("x == 1", "x == 1"), ("pe", "pe"))
    assert data("none").formulas == data(None).formulas == ()


def test_the_columns_that_formulas_name_are_read_after_the_features():
    formulas = {
        "_e": "1 / pe",
        "size": "log(size) + _e + close + gap",
        "b": "size + burst",
        "_idle": "unused",
    }
    assert data(formulas, **{"data.features": "burst,z"}).columns == ("burst", "z", "pe", "size")


def test_a_formula_can_use_those_before_it_and_a_helper_is_no_feature():
    frame, formulas = ragged(100).fillna(0), (("_half", "y / 2"), ("y", "_half + 1"), ("twice", "2 * y"))
    features = features_of(frame, FeatureSet((), (), formulas))
    assert features.names == ("y", "twice")
    assert features.values[:, 1] == pytest.approx((frame.y + 2).to_numpy(), abs=1e-6)


def test_a_column_that_the_bars_lack_is_named():
    with pytest.raises(DataError, match="'pe'"):
        evaluated(ragged(100), "rank(pe)")


@pytest.mark.parametrize(
    ("formula", "character", "cause"),
    [
        ("1 + lag(close, -1)", 16, "look ahead"),
        ("mean(close, 2.5)", 13, "whole number"),
        ("mean(close, 0)", 13, "from 1"),
        ("mean(close, volume)", 13, "number of bars"),
        ("std(close, 10**9)", 12, "5,000"),
        ("ema(close, 9**9**9**9)", 12, "1,000,000"),
        ("é + max(close, 5)", 5, "ts_max"),
        ("1 + corr(close, 20)", 5, r"corr\(x, y, n\)"),
        ("mean(close, n=5)", 1, "in order"),
        ("2 * close[-1]", 5, "lag"),
        ("close.shift(-1)", 1, "only numbers"),
        ("close ^ 2", 1, r"\*\*"),
        ("1 < close < 2", 1, "&"),
        ("close > 1 and open > 1", 1, "&"),
        ("1 if close else 0", 1, "where"),
        ("1 + rank(close", 9, "never closed"),
        ("close + * 2", 9, "syntax"),
        ("column(close)", 1, "its name"),
        ("1" + "0" * 400, 1, "too large"),
        ("print('text')", 1, "no function"),
        ("[x for x in close]", 1, "only numbers"),
        ("abs(" * 150 + "close" + ")" * 150, 405, "nested"),
        ("close+" * 20_000 + "1", 2001, "limit is 2,000"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_formula_is_refused_with_its_place(formula, character, cause):
    with pytest.raises(SettingsError, match=f"'bad', at character {character} .*{cause}"):
        data({"good": "close", "bad": formula})


@pytest.mark.parametrize(
    ("formulas", "cause"),
    [
        ({"a": ""}, "at its end"),
        ({"a": "-" * 1990 + "x"}, "nested"),
        ({"a": "x\0"}, "'a'"),
        ({"a": None}, "text"),
        ({"a b": "close"}, "letters"),
        ({"vol_ratio": "close"}, "taken"),
        ("a = close; a = open", "taken"),
        ("{a: close}", "quotes"),
        (5, "names with expressions"),
        ("a = x;" * 10**6, "limit"),
        ({f"f{k}": "close" for k in range(10_000)}, "at most"),
        ({f"f{k}": f"mean(close, {5000 - k})" for k in range(9)}, "'f4'.*windows"),
        ({f"_{k}": "+".join(f"x*{k}.{j}" for j in range(90)) for k in range(250)}, "operations"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_or_huge_formulas_are_refused_quickly(formulas, cause):
    start = time.process_time()
    with pytest.raises(SettingsError, match=cause):
        data(formulas)
    assert time.process_time() - start < 2


def test_formulas_that_double_in_size_at_each_step_stay_small():
    formulas = {"_0": "y", **{f"_{k + 1}": f"(_{k} + _{k}) / 2" for k in range(200)}, "last": "_200"}
    frame = ragged(100).fillna(0)
    found = features_of(frame, FeatureSet((), (), data(formulas).named_formulas)).values[:, 0]
    assert found == pytest.approx(frame.y.to_numpy())


@pytest.mark.parametrize(("several", "room"), [(False, 96), (True, 84)])
def test_columns_and_formulas_share_the_room_for_features(several, room):
    columns = tuple(f"c{k}" for k in range(room - 1))
    assert len(FeatureSet(built_in_features(several), columns, (("a", "x"), ("_b", "x"))).names) == 125
    with pytest.raises(DataError, match=f"limit is {room}"):
        FeatureSet(built_in_features(several), columns, (("a", "x"), ("b", "x")))


WORDS = [
    *FUNCTIONS,
    *"()(),,+-*/%<>=&|~.;:[]{}'\"\\\n#é",
    "x",
    "close",
    "column",
    "0",
    "5",
    "1e999",
    " ",
    "1j",
]


@settings(max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=12).map("".join))
def test_any_text_is_taken_or_refused_with_a_message(text):
    try:
        assert all(data(text).formulas)
    except SettingsError as error:
        assert "data.formulas" in str(error)


def test_the_manual_lists_every_function():
    page = (ROOT / "docs" / "features.md").read_text()
    assert [name for name in (*FUNCTIONS, *NUMPY_FUNCTIONS) if f"`{name}(" not in page] == []
