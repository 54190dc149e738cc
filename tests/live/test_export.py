"""`export`: onnxruntime gives the model's outputs, and the specification is enough to feed it."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from agent import constants as c
from agent.core.networks import policy
from agent.data.features import prepare
from agent.errors import RunError
from agent.live.export import export
from agent.live.specification import specification
from agent.reference.seed_account import SeedAccount
from agent.reference.trader import Trader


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


def features_by_the_specification(spec, bars):
    """What a reader of policy.json would compute, with pandas' averages."""

    def ema(x, span):
        return pd.Series([0.0, *x]).ewm(span=span, adjust=False).mean().to_numpy()[1:]

    names = {name: getattr(bars, name) for name in ("open", "high", "low", "close", "volume")}
    names |= {"seconds": bars.time / 1e9, "one": np.ones(len(bars)), "ema": ema}
    names |= {"lag": lambda x, first: np.append(first, x[:-1])}
    names |= {"ratio": lambda a, b: np.where(b > 0, a, 0) / np.where(b > 0, b, 1)}
    names |= {name: getattr(np, name) for name in list(spec["feature_notation"]["functions"])[-1].split(", ")}
    for name, formula in spec["feature_notation"]["terms"].items():
        names[name] = eval(formula, names)
    columns = [
        eval(f["formula"], names) if "formula" in f else bars.extra[f["column"]] for f in spec["features"]
    ]
    return np.array(columns, np.float32).T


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
