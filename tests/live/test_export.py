"""`export`: onnxruntime gives the model's outputs, and the specification is enough to feed it."""

import json
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from agent.account.desk import open_desk
from agent.account.sizing import size, weights
from agent.account.stretch import Stretch
from agent.account.team import View, seed_jobs
from agent.core.jobs import DECIDES
from agent.dataset.features import prepare
from agent.reference.seed_account import SeedAccount
from agent.reference.trader import Trader

from agent import constants as c
from agent.core.networks import policy
from agent.dataset.fills import FillRule
from agent.dataset.universe import Universe
from agent.errors import RunError
from agent.live.export import export
from agent.live.specification import specification
from tests.live.kinds import KINDS, PLAIN, eventful
from tests.live.models import random_model


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    pytest.importorskip("onnxscript", reason="needs the onnx extra")
    out = tmp_path_factory.mktemp("export") / "new"
    assert export(model, out) == [out / "policy.onnx", out / "policy.json"]
    return out


@pytest.fixture(scope="module")
def session(exported):
    onnxruntime = pytest.importorskip("onnxruntime", reason="needs the test extra")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported / "policy.onnx", options, ["CPUExecutionProvider"])


def notation(spec, bars):
    """What a reader of policy.json would compute, with pandas' averages."""

    def ema(x, span):
        return pd.Series([0.0, *x]).ewm(span=span, adjust=False).mean().to_numpy()[1:]

    names = {name: getattr(bars, name) for name in ("open", "high", "low", "close", "volume")}
    names |= {"seconds": bars.time / 1e9, "one": np.ones(len(bars)), "ema": ema}
    names |= {"lag": lambda x, first: np.append(first, x[:-1]), "bar_seconds": spec["bar_seconds"]}
    names |= {"ratio": lambda a, b: np.where(b > 0, a, 0) / np.where(b > 0, b, 1)}
    names |= {name: getattr(np, name) for name in list(spec["feature_notation"]["functions"])[-1].split(", ")}
    terms = spec["feature_notation"]["terms"]
    if bars.split is not None:
        names |= {"split": bars.split, "dividend": bars.dividend}
        terms = terms | spec["feature_notation"]["with_actions"]["terms"]
    for name, formula in terms.items():
        names[name] = eval(formula, names)
    return names


def features_by_the_specification(spec, bars, **means):
    names = notation(spec, bars) | means
    columns = [
        eval(f["formula"], names) if "formula" in f else bars.extra[f["column"]] for f in spec["features"]
    ]
    return np.array(columns, np.float32).T


def described(name):
    """One kind's specification as JSON has it, its model and its desk."""
    bars, settings, terms = KINDS[name]
    bars = bars()
    model = random_model(bars, PLAIN | settings, 3, terms=terms, ladder=True)
    desk = open_desk(Universe(tuple(bars) if isinstance(bars, list) else (bars,)), model.venue, model.config)
    return json.loads(json.dumps(specification(model), allow_nan=False)), model, desk


@pytest.mark.parametrize(
    ("name", "lagged"), [("universe", False), ("universe_lots", True), ("neutral", True)]
)
def test_the_specification_gives_a_universes_features(name, lagged):
    spec, model, desk = described(name)
    instruments, gone = desk.universe.instruments, spec["portfolio"]["settings"]["gone_after_seconds"]
    own, groups = (
        [notation(spec, bars) for bars in instruments],
        [one["terms"].get("group") for one in spec["instruments"].values()],
    )
    assert model.venue.lagged == lagged

    def mean(formula, members, bars):
        settled = [pd.Series(eval(formula, own[k]), instruments[k].time)[64:] for k in members]
        latest = [one.reindex(bars.time, method="ffill", tolerance=int(gone * 1e9)) for one in settled]
        return pd.concat(latest, axis=1).mean(axis=1).fillna(0).to_numpy()

    quoted = [
        {"formula": re.sub(r"(mean_of_\w+)\((ema.*?sqrt\(.*?\))\)", r"\1('\2')", f["formula"])}
        for f in spec["features"]
    ]
    for k in (0, 2):  # one is halted and has a split, and one lists late
        bars, peers = instruments[k], [j for j, group in enumerate(groups) if group == groups[k]]
        means = {
            "mean_of_all": partial(mean, members=range(5), bars=bars),
            "mean_of_group": partial(mean, members=peers, bars=bars),
        }
        computed = features_by_the_specification(spec | {"features": quoted}, bars, **means)
        np.testing.assert_allclose(
            computed, desk.market.features[desk.listings[k].rows], rtol=1e-6, atol=1e-6
        )


def test_the_specification_gives_each_seeds_bars_share_and_kelly_estimate():
    spec, model, desk = described("ladder")
    names, stretch = (
        notation(spec, desk.universe.instruments[0]),
        Stretch.of(desk, range(len(desk.time)), False),
    )
    for described_seat, seat in zip(spec["seats"], model.seats, strict=True):
        (job,) = seed_jobs(stretch, 0, seat, model.rules)
        assert eval(spec["strikes"], names | described_seat).tolist() == (job.cues & DECIDES > 0).tolist()
    assert [(one["span_seconds"], one["share"]) for one in spec["seats"]] == [
        (0, 1 / 6),
        (10800, 2 / 6),
        (21600, 3 / 6),
    ]
    assert spec["seats"][0]["kelly"] == {"trades": 30, "weight": 20, "wins": 10.2, "gains": 41, "losses": 40}
    assert spec["learns_after"] == spec["in_sample"]["last_timestamp"]


@pytest.mark.parametrize(
    "rule",
    [
        FillRule(),
        FillRule(one_price=True, wickless=True),
        FillRule("close", same_close=True, zero_volume=True, wide_closes=(60, 600), limits=(0.01,)),
        FillRule(repeats=True, wide_opens=(0,), limits=(0.005, -0.005)),
    ],
)
def test_the_specification_gives_the_bars_on_which_nothing_fills(model, rule):
    bars = eventful(KINDS["ladder"][0]())
    for column in (bars.open, bars.high, bars.low, bars.close):
        column[10:20] = column[10:20:2].repeat(2)
    spec = specification(replace(model, venue=replace(model.venue, fills={"X": rule})))
    names, own = notation(spec, bars), spec["instruments"]["X"]
    assert eval(own["no_fill"], names).tolist() == (rule.no_trade(bars) | rule.no_open(bars)).tolist()
    assert (eval(own["no_range"], names).tolist(), own["fill"]) == (rule.no_range(bars).tolist(), rule.fill)


@pytest.mark.parametrize("name", ["lots", "target", "universe"])
def test_the_specification_gives_a_full_position(name):
    spec, model, desk = described(name)
    stretch = Stretch.of(desk, range(len(desk.time)), close=False)
    weight, features = weights(stretch.counted, desk.groups), desk.market.features[stretch.rows].astype(float)
    names = notation(spec, desk.universe.instruments[0]) | spec["portfolio"]["settings"]
    names |= {one["name"]: features[..., k] for k, one in enumerate(spec["features"])}
    names |= {"weight": weight, "breadth": 1 / np.maximum((weight**2).sum(1, keepdims=True), 1e-9)}
    names["bars"] = stretch.rows - desk.market.starts[:-1]
    for term, formula in spec["portfolio"]["columns"].items():
        columns = [eval(formula, notation(spec, bars)) for bars in desk.universe.instruments]
        names[term] = np.concatenate(columns)[stretch.rows]
    for term, formula in spec["portfolio"]["sizing"].items():
        names[term] = eval(formula, names)
    expected = size(stretch, View.of(weight), model.rules, model.risk).full
    np.testing.assert_allclose(names["full"], expected, rtol=1e-12)
    assert expected.any() and (spec["settings"]["kelly_warmup_floor"] == 1) == (name != "lots")


def test_the_specification_gives_the_features(model, bars):
    computed = features_by_the_specification(specification(model), bars)
    np.testing.assert_allclose(computed, prepare(bars).features, rtol=1e-6, atol=1e-9)  # float32's rounding


@pytest.mark.parametrize(
    ("exposure", "cap", "stop"),
    [(0.0, 1.0, 0.0), (0.52, 1.0, -0.0013), (-0.3, 0.25, 0.01), (0.01, 1.0, 0.001)],
)
def test_the_specification_gives_the_account_inputs(model, exposure, cap, stop):
    spec, account = specification(model), SeedAccount(model.policies.isv[0])
    account.exposure, account.cap, account.stop = exposure, cap, stop
    names = {"exposure": exposure, "cap": cap, "stop": stop, "vol_proxy": 1e-3, **spec["settings"]}
    names |= {name: getattr(np, name) for name in ("sign", "floor", "clip", "maximum")}
    names["size"] = eval(spec["account"][1]["formula"], names)
    assert tuple(eval(item["formula"], names) for item in spec["account"]) == account.inputs(1e-3)


def test_the_specification_describes_the_graph(exported, session):
    spec = json.loads((exported / "policy.json").read_text())
    kinds = {"tensor(float)": "float32", "tensor(int64)": "int64"}
    for stated, actual in ((spec["inputs"], session.get_inputs()), (spec["outputs"], session.get_outputs())):
        assert [(t["name"], t["type"], t["shape"]) for t in stated] == [
            (t.name, kinds[t.type], t.shape) for t in actual
        ]
    assert json.loads(session.get_modelmeta().custom_metadata_map["specification"]) == spec
    assert spec["features"][-1] == {"name": "signal", "column": "signal"}
    assert str(Path(c.__file__).parent).encode() not in (exported / "policy.onnx").read_bytes()


@pytest.mark.parametrize("rows", [1, 1200])
def test_onnxruntime_gives_the_models_outputs(model, bars, session, rows):
    features, inputs = prepare(bars).features[-rows:], [(0.5, 0.5, 1.25), (-1.0, 1.0, 0.0)]
    account = np.tile(np.float32(inputs), (rows, 1, 1))
    e_dir, size_logits, direction, size, conviction = session.run(
        None, {"features": features, "account": account}
    )
    for seed in range(2):
        names = ("critic", "actor", "mean", "scale")
        given = [*(getattr(model.policies, name)[seed] for name in names), features, account[:, seed]]
        values, sizes = policy(*(torch.tensor(array, dtype=torch.float64) for array in given))
        # The graph is float32, and evaluation float64.
        np.testing.assert_allclose(e_dir[:, seed], values, atol=1e-5)
        np.testing.assert_allclose(size_logits[:, seed], sizes, atol=1e-5)
        expected = np.array(Trader(model.policies, seed).choices(features, inputs[seed]))
        assert direction[:, seed].tolist() == expected[:, 0].tolist()
        assert size[:, seed].tolist() == expected[:, 1].tolist()
        np.testing.assert_allclose(conviction[:, seed], expected[:, 2], atol=1e-4)


def test_nothing_is_overwritten(model, exported):
    before = (exported / "policy.onnx").stat().st_mtime_ns
    with pytest.raises(RunError, match=r"already holds policy\.onnx"):
        export(model, exported)
    assert (exported / "policy.onnx").stat().st_mtime_ns == before


def test_a_missing_extra_is_named(model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(RunError, match='onnxscript: pip install "onnx>='):
        export(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()
