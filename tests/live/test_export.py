"""`export`: onnxruntime gives the model's outputs, and the specification is enough to feed it."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import agent
from agent import constants as c
from agent.dataset.fills import FillRule
from agent.dataset.panel import Panel
from agent.dataset.reader import read_universe
from agent.dataset.universe import Universe
from agent.errors import RunError
from agent.forecast.policy_network import Weights, choose
from agent.forecast.policy_position import SETTINGS, network_inputs
from agent.isv.slots import SLOTS
from agent.live.export import export
from agent.live.specification import specification
from agent.pipeline import run
from agent.study.model import StoredModel
from tests.helpers import TINY, bars_frame
from tests.live.accounts import KINDS, PLAIN, eventful
from tests.live.models import random_model

FORMULAS = {
    "_change": "log(Close / lag(close, 3))",
    "flow": "rank(mean(_change * volume, 5))",
    "own": "fillna(noise, 2) + ema(_change, 9) / vol_proxy + trend_4",
}


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    pytest.importorskip("onnxscript", reason="needs the onnx extra")
    out = tmp_path_factory.mktemp("export") / "new"
    assert export(model, out) == [out / "policy.onnx", out / "policy.json"]
    return out


@pytest.fixture(scope="module")
def session(exported):
    return session_of(exported)


def session_of(exported):
    onnxruntime = pytest.importorskip("onnxruntime", reason="needs the test extra")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported / "policy.onnx", options, ["CPUExecutionProvider"])


def notation(spec, panel):
    """What a reader of policy.json would compute with pandas, over all the instruments' rows at once."""
    bars, owner = panel.bars, panel.instrument
    groups = np.array([one["terms"].get("group", "") for one in spec["instruments"].values()])
    silence = int(spec["portfolio"]["settings"]["gone_after_seconds"] * 1e9)

    def over_time(function):
        return lambda x, *n: (
            pd.Series(x + np.zeros(len(bars))).groupby(owner).transform(function, *n).to_numpy()
        )

    def across(function, peers):
        def of(x):
            settled = [pd.Series(x[owner == k], bars.time[owner == k])[64:] for k in range(len(groups))]
            wide = pd.concat(
                [one.reindex(panel.time, method="ffill", tolerance=silence) for one in settled], axis=1
            )
            return wide.T.groupby(peers).transform(function).to_numpy()[owner, panel.time_index]

        return of

    def decay(x, span):
        return pd.Series([0.0, *x]).ewm(span=span, adjust=False, ignore_na=True).mean().to_numpy()[1:]

    described = spec["feature_notation"]
    names = {name: getattr(np, name) for name in list(described["functions"])[-1].split(", ")}
    names |= {
        name: bars.column(name) for name in ("open", "high", "low", "close", "volume", "dividend", "split")
    }
    names["epoch_day"], names["day_nanoseconds"] = divmod(bars.time, 86_400 * 10**9)
    names |= {
        "bar_seconds": spec["bar_seconds"],
        "column": bars.extra.get,
        "float32": lambda x: np.float32(x).astype(float),
        "fillna": lambda x, y: np.where(np.isfinite(x), x, y),
        "lag": over_time(pd.Series.shift),
        "cumprod": over_time(pd.Series.cumprod),
        "decay": over_time(decay),
        "ema": over_time(lambda x, span: x.ewm(span=span, ignore_na=True).mean()),
        "mean": over_time(lambda x, n: x.rolling(n, min_periods=1).mean()),
        "mean_of_all": across("mean", np.zeros(len(groups))),
        "mean_of_group": across("mean", groups),
        "rank": across(lambda x: x.rank(pct=True), np.zeros(len(groups))),
    }
    return with_terms(names, described["terms"])


@np.errstate(all="ignore")
def with_terms(names, terms):
    names = dict(names)
    for name, formula in terms.items():
        names[name] = eval(formula, names)
    return names


def described(name, settings=()):
    """One kind's specification as JSON has it, its model, and the pipeline's outputs on its bars."""
    bars, own_settings, terms = KINDS[name]
    bars = bars()
    bars = bars if isinstance(bars, list) else [bars]
    if settings:
        bars = [replace(one, extra={"noise": np.sin(np.arange(len(one)))}) for one in bars]
    model = random_model(bars, PLAIN | own_settings | dict(settings), 3, terms=terms, ladder=True)
    outputs, _ = run(model.strategy, Panel.of(Universe(tuple(bars))))
    return json.loads(json.dumps(specification(model), allow_nan=False)), model, outputs


@pytest.mark.parametrize(
    ("name", "lagged"), [("waits", False), ("universe", False), ("universe_lots", True), ("neutral", True)]
)
def test_the_specification_gives_the_features(name, lagged):
    spec, model, outputs = described(name, {"data.formulas": FORMULAS, "data.features": "noise"})
    assert not model.several or model.feature_set.lagged == lagged
    assert [one["name"] for one in spec["features"][-3:]] == ["noise", "flow", "own"]
    formulas = {f"feature_{k}": one["formula"] for k, one in enumerate(spec["features"])}
    names = with_terms(notation(spec, outputs.window.dataset), formulas)
    computed = np.transpose(np.broadcast_arrays(*(names[name] for name in formulas)))
    if not model.several:  # an instrument alone counts from its first bar
        computed[3:64, -2] = 1
    np.testing.assert_allclose(computed, outputs.features.values, rtol=1e-7, atol=1e-9)  # float32's rounding


def test_the_specification_gives_each_seeds_bars_share_and_kelly_estimate():
    spec, _, outputs = described("ladder")
    dataset = outputs.window.dataset
    names, hours = notation(spec, dataset), np.append(dataset.time[0] - dataset.bar_ns, dataset.time) / 3600e9
    every, *slower = (eval(spec["strikes"], names | member).tolist() for member in spec["seats"])
    assert all(every) and slower == [(np.diff((hours - k) // (3 * k)) > 0).tolist() for k in (1, 2)]
    assert [(one["span_seconds"], one["share"]) for one in spec["seats"]] == [
        (0, 1 / 6),
        (10800, 2 / 6),
        (21600, 3 / 6),
    ]
    sums = {"trades": 30, "weight": 20, "wins": 10.2, "gains": 41, "losses": 40, "squares": 0}
    assert spec["seats"][0]["kelly"] == sums
    assert spec["learns_after"] == spec["in_sample"]["last_timestamp"]


@pytest.mark.parametrize(
    "rule",
    [
        FillRule(),
        FillRule(one_price=True, wickless=True),
        FillRule("close", same_close=True, zero_volume=True, wide_closes=(60, 600), limits=(0.01,)),
        FillRule("next_close", price_limit=0.01),
        FillRule(repeats=True, wide_opens=(0,), limits=(0.005, -0.005)),
    ],
)
def test_the_specification_gives_the_bars_on_which_nothing_fills(model, rule):
    bars = eventful(KINDS["ladder"][0]())
    for column in (bars.open, bars.high, bars.low, bars.close):
        column[10:20] = column[10:20:2].repeat(2)
    spec = specification(replace(model, fills={"X": rule}))
    names, own = notation(spec, Panel.of(Universe((bars,)))), spec["instruments"]["X"]
    assert eval(own["no_fill"], names).tolist() == (rule.no_trade(bars) | rule.no_open(bars)).tolist()
    assert (eval(own["no_range"], names).tolist(), own["fill"]) == (rule.no_range(bars).tolist(), rule.fill)


@pytest.mark.parametrize("name", ["lots", "target", "universe", "neutral"])
def test_the_specification_gives_a_full_position(name):
    spec, _, outputs = described(name)
    window, portfolio = outputs.window, spec["portfolio"]
    columns = with_terms(notation(spec, window.dataset), portfolio["columns"])
    counts = pd.DataFrame(window.tradable.T).groupby(window.dataset.groups)
    weight = (window.tradable.T / counts.transform("sum") / counts.any().sum()).fillna(0).to_numpy().T
    names = (
        columns | portfolio["settings"] | {term: columns[term][window.rows] for term in portfolio["columns"]}
    )
    names |= {"weight": weight, "breadth": 1 / np.maximum((weight**2).sum(1, keepdims=True), 1e-9)}
    names["bars"] = window.rows - window.dataset.starts[:-1]
    np.testing.assert_allclose(
        with_terms(names, portfolio["sizing"])["full"], outputs.targets.full, rtol=1e-12
    )
    assert outputs.targets.full.any() and (spec["settings"]["kelly_warmup_floor"] == 1) == (name != "lots")


@pytest.mark.parametrize(
    ("exposure", "cap", "stop"),
    [(0.0, 1.0, 0.0), (0.52, 1.0, -0.0013), (-0.3, 0.25, 0.01), (0.01, 1.0, 0.001)],
)
def test_the_specification_gives_the_account_inputs(model, exposure, cap, stop):
    spec = specification(model)
    names = {"exposure": exposure, "cap": cap, "stop": stop, "vol_proxy": 1e-3, **spec["settings"]}
    names |= {name: getattr(np, name) for name in ("sign", "floor", "clip", "maximum")}
    names["size"] = eval(spec["account"][1]["formula"], names)
    expected = network_inputs(exposure, cap, stop, model.config.isv["stop_loss_vols"] * 1e-3)
    assert tuple(eval(item["formula"], names) for item in spec["account"]) == expected


def test_the_specification_describes_the_graph(exported, session):
    spec = json.loads((exported / "policy.json").read_text())
    kinds = {"tensor(float)": "float32", "tensor(int64)": "int64"}
    for stated, actual in ((spec["inputs"], session.get_inputs()), (spec["outputs"], session.get_outputs())):
        assert [(t["name"], t["type"], t["shape"]) for t in stated] == [
            (t.name, kinds[t.type], t.shape) for t in actual
        ]
    assert json.loads(session.get_modelmeta().custom_metadata_map["specification"]) == spec
    assert spec["features"][-1] == {"name": "signal", "formula": "column('signal')", "column": "signal"}
    assert str(Path(c.__file__).parent).encode() not in (exported / "policy.onnx").read_bytes()


@pytest.mark.parametrize("rows", [1, 1200])
def test_onnxruntime_gives_the_models_outputs(model, bars, session, rows):
    features = run(model.strategy, Panel.of(Universe((bars,))))[0].features.values[-rows:]
    inputs, weights = [(0.5, 0.5, 1.25), (-1.0, 1.0, 0.0)], Weights.of(model.model.policies)
    account = np.tile(np.float32(inputs), (rows, 1, 1))
    e_dir, size_logits, direction, size, conviction = session.run(
        None, {"features": features, "account": account}
    )
    for seed, isv in enumerate(model.model.policies.isv):
        # The graph is float32, and `predict` float64.
        own = Weights._make(array[seed] for array in weights)
        scaled = ((features - own.mean) * own.scale).clip(-c.FEATURE_CLIP, c.FEATURE_CLIP)
        seen = np.hstack((scaled, account[:, seed]))
        hidden = ((seen @ own.critic_w1 + own.critic_b1).clip(0) @ own.critic_w2 + own.critic_b2).clip(0)
        logits = (hidden @ own.critic_w3 + own.critic_b3).reshape(rows, 4, -1)[..., : c.ATOMS]
        values = softmax(logits, -1) @ (c.V_MIN + c.ATOM_STEP * np.arange(c.ATOMS))
        sizes = (seen @ own.actor_w1 + own.actor_b1).clip(0) @ own.actor_w2[:, :6] + own.actor_b2[:6]
        np.testing.assert_allclose(e_dir[:, seed], values, atol=1e-5)
        np.testing.assert_allclose(size_logits[:, seed], sizes.reshape(rows, 2, 3), atol=1e-5)
        settings = np.array([tuple(isv[SLOTS[name].index] for name in SETTINGS.names)], SETTINGS)[0]
        expected = np.array([choose(weights, seed, settings, row, np.empty((4, c.HEADS))) for row in seen])
        sided = np.isin(expected[:, 0], (c.SHORT, c.LONG))
        assert direction[:, seed].tolist() == expected[:, 0].tolist()
        assert size[sided, seed].tolist() == expected[sided, 1].tolist()
        np.testing.assert_allclose(conviction[:, seed], expected[:, 2], atol=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_onnxruntime_gives_the_forecast_of_every_kind_of_regressor(tmp_path):
    pytest.importorskip("onnxscript", reason="needs the onnx extra")
    pytest.importorskip("lightgbm", reason="needs the trees extra")
    frame, kinds = bars_frame(3000), "agent,ridge,mlp,trees,momentum"
    stored = StoredModel.load(agent.train(frame, tmp_path / "run", settings=TINY | {"model.kind": kinds}))
    blend = stored.model.blend  # every member gets a say, whatever its evidence
    calibration = blend.calibration._replace(confidence=0.7)
    blend = blend._replace(weights=np.linspace(0.1, 0.3, len(blend.weights)), calibration=calibration)
    stored = replace(stored, model=replace(stored.model, blend=blend))
    export(stored, tmp_path / "out")
    spec, session = json.loads((tmp_path / "out" / "policy.json").read_text()), session_of(tmp_path / "out")
    assert (spec["kind"], spec["calibration"]) == (kinds, calibration._asdict())
    assert [(t["name"], t["shape"]) for t in spec["outputs"]] == [
        (t.name, t.shape) for t in session.get_outputs()
    ]

    outputs, _ = run(
        stored.strategy, Panel.of(Universe(tuple(read_universe(frame, stored.config.data).bars)))
    )
    inputs = {"features": outputs.features.values, "account": np.zeros((len(frame), 1, 3), np.float32)}
    forecast, score, direction, conviction = session.run(None, inputs)
    expected = outputs.forecast
    np.testing.assert_allclose(forecast, expected.value[:, 0], atol=1e-5)  # the graph is float32
    np.testing.assert_allclose(score, expected.position[:, 0], atol=1e-3)  # over a small forecast's size
    np.testing.assert_allclose(conviction, expected.conviction, atol=1e-3)
    assert direction[:, 0].tolist() == np.where(score > 0, c.LONG, c.SHORT).tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["forecast", "weights"])
def test_a_column_has_no_graph(kind, tmp_path):
    frame = bars_frame(1500).assign(mine=np.sin(np.arange(1500)))
    result = agent.train(frame, tmp_path / "run", settings={"model.kind": kind, "model.column": "mine"})
    with pytest.raises(RunError, match="no graph"):
        agent.export(result, tmp_path / "out")
    assert not (tmp_path / "out").exists()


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
