"""Every kind of model goes from `train` to `orders`, a `Predictor` and `retrain`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import agent
from agent.dataset.reader.long_table import as_frame
from agent.errors import RunError, SettingsError
from agent.live.new_bars import read_new_bars
from agent.study.model import StoredModel
from tests.helpers import TINY
from tests.live.accounts import by_time
from tests.live.markets import PRICES, on_calendar

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DAYS, EQUITY = pd.bdate_range("2021-01-04", periods=900), 1e6
SEEN, NOW = DAYS[850], DAYS[-1] + pd.Timedelta(days=1)
BRIEFLY = {"train.folds": 1, "data.trust": "leak", "market.fee_bps": 0.2, "market.slippage_bps": 0.1}
KINDS = [
    "agent",
    "policy",
    "ridge",
    "mlp",
    "trees",
    "momentum",
    "forecast",
    "weights",
    "estimator",
    "ridge,momentum",
]


@pytest.fixture(scope="module")
def bars():
    """The column `signal` tells of the next bar's body, and returns trend. C is too new to be trained on."""
    random, frames = np.random.default_rng(0), []
    for k, (symbol, first) in enumerate({"A": 0, "B": 0, "C": 820, "D": 0}.items()):
        frame = as_frame([on_calendar(DAYS, k)]).assign(symbol=symbol)
        drift = 0.004 * np.sin(np.arange(len(DAYS)) / 15 + k)
        frame[PRICES] = frame[PRICES].mul(np.exp(drift.cumsum()), axis=0)
        body = np.log(frame.close / frame.open).shift(-1).fillna(0)
        frames.append(frame.assign(signal=10 * body + 0.15 * random.standard_normal(len(DAYS)))[first:])
    return pd.concat(frames).sort_values("timestamp", kind="stable", ignore_index=True)


def trained(kind, bars, out):
    settings = (
        BRIEFLY | (TINY | {"train.folds": 1} if kind in ("agent", "policy") else {}) | {"model.kind": kind}
    )
    settings["model.column" if kind in ("forecast", "weights") else "data.features"] = "signal"
    estimator = Ridge() if kind == "estimator" else None
    return agent.train(bars[bars.timestamp < SEEN], out, settings=settings, quiet=True, model=estimator)


@pytest.fixture(scope="module", params=KINDS)
def run(request, bars, tmp_path_factory):
    if request.param == "trees":
        pytest.importorskip("lightgbm", reason="needs the trees extra")
    return trained(request.param, bars, tmp_path_factory.mktemp("kind"))


def fed(predictor, bars):
    return [decision for rows in by_time(bars) for decision in predictor.update_many(rows).values()]


def test_predict_orders_and_a_predictor_agree(run, bars, tmp_path):
    expected = agent.predict(run, bars, model=run.model)
    assert expected.columns[-1] == "forecast"
    predictor, cut = agent.Predictor(run, model=run.model), DAYS[-25]
    predictor.warm_up(bars[bars.timestamp < cut])
    predictor.save(tmp_path / "state.json")
    predictor = agent.Predictor.restore(run, tmp_path / "state.json", model=run.model)
    live, rows = (
        pd.DataFrame(fed(predictor, bars[bars.timestamp >= cut])),
        expected[expected.timestamp >= cut],
    )
    # The networks are float32, and round one row otherwise than many.
    np.testing.assert_allclose(live.target_exposure, rows.target_exposure, atol=1e-5)
    np.testing.assert_allclose(live.forecast.astype(float), rows.forecast, atol=1e-6)

    orders = agent.orders(run, bars, EQUITY, as_of=NOW, model=run.model)
    np.testing.assert_allclose(
        orders.target_units * orders.price / EQUITY, rows.target_exposure[-4:], atol=1e-5
    )
    np.testing.assert_allclose(predictor.orders(EQUITY, as_of=NOW).order, orders.order, atol=0.5)
    assert set(orders.status) == {"ok"}
    assert orders.order.any() or run.summary["model"] in ("agent", "policy")  # they have had too few steps


def test_orders_goes_on_from_the_models_own_state(run, bars):
    new = read_new_bars(StoredModel.load(run, run.model), bars, None, (), lambda _: None)
    assert len(new.model.resume(new.panel)[0].time) == 50


def test_weights_are_ordered_as_they_stand_however_small_the_change(bars, tmp_path):
    run = trained("weights", bars, tmp_path)
    wanted = EQUITY * (bars.signal / bars.close)[-4:].to_numpy()
    orders = agent.orders(run, bars, EQUITY, dict(zip("ABCD", wanted - 1, strict=True)), as_of=NOW)
    np.testing.assert_allclose(orders.order, 1)


def test_an_estimator_must_be_given_again_and_is_refitted_by_retrain(bars, tmp_path):
    run = trained("estimator", bars, tmp_path / "old")
    for use in (
        agent.Predictor,
        lambda run: agent.backtest(run, bars),
        lambda run: agent.orders(run, bars, 1),
    ):
        with pytest.raises(SettingsError, match="model="):
            use(run)
    assert agent.backtest(run, bars, model=run.model).summary["test"]["bars"] == 50
    new = agent.retrain(run, bars, tmp_path / "new", quiet=True, model=run.model)
    assert not np.allclose(new.model.coef_, run.model.coef_)
    assert agent.orders(new, bars, EQUITY, as_of=NOW, model=new.model).order.any()


@pytest.mark.parametrize(("before", "after"), [("ridge", "ridge"), ("policy", "ridge"), ("ridge", "policy")])
def test_a_retrained_model_takes_over_the_positions(bars, tmp_path, before, after):
    bars, cut = bars[bars.symbol != "C"], DAYS[-20]
    old, early = trained(before, bars, tmp_path / "old"), bars[bars.timestamp < cut]
    settings = {"model.kind": after} | (TINY | {"train.folds": 1} if after == "policy" else {})
    new = agent.retrain(old, early, tmp_path / "new", settings=settings, quiet=True)
    predictor = agent.Predictor(old)
    predictor.warm_up(early)
    predictor.save(tmp_path / "state.json")
    successor = agent.Predictor.restore(new, tmp_path / "state.json")
    held = predictor.orders(EQUITY, as_of=cut).target_units
    np.testing.assert_allclose(successor.orders(EQUITY, as_of=cut).target_units, held)

    live = pd.DataFrame(fed(successor, bars[bars.timestamp >= cut])).target_exposure
    assert np.isfinite(live).all()
    if after == "ridge":  # it soon holds what the new model would have held anyway
        expected = agent.predict(new, bars).target_exposure[-len(live) :].to_numpy()
        assert np.abs(live - expected).mean() < 0.2 * np.abs(expected).mean()


def test_a_model_of_another_kind_with_other_instruments_does_not_guess(bars, tmp_path):
    old = trained("weights", bars, tmp_path / "old")
    predictor, fewer = agent.Predictor(old), bars[bars.symbol != "A"]
    predictor.warm_up(bars)
    predictor.save(tmp_path / "state.json")
    new = agent.retrain(
        old,
        fewer,
        tmp_path / "new",
        settings={"model.kind": "forecast", "model.column": "signal"},
        quiet=True,
    )
    with pytest.raises(RunError, match="another kind"):
        agent.Predictor.restore(new, tmp_path / "state.json")
