"""`retrain`: the old model is judged and left alone, and the new one takes over."""

import json
import os
import shutil
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

import agent
from agent.errors import DataError, RunError
from agent.forecast.ensemble import Schedule
from agent.study.model import StoredModel
from tests.evaluation.scripted import gapped_bars
from tests.helpers import ROOT, bars_frame
from tests.live.accounts import by_time, kind, take
from tests.live.models import CPU, random_model, stored

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TINY = CPU | {
    "train.steps": 2048,
    "train.folds": 1,
    "train.seeds": 1,
    "model.hidden": 8,
    "model.kind": "policy",
}
PAST = ["old_bars"]
SEEN, GROWN = 1500, 1800


@pytest.fixture(scope="module")
def grown():
    return bars_frame(GROWN)


@pytest.fixture(scope="module")
def old(grown, tmp_path_factory):
    stamps = agent.load(grown).timestamp.dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    limits = {"data.end": stamps[SEEN - 1], "train.test_start": stamps[1000], "tuned.last_bar": stamps[1100]}
    return agent.train(grown, tmp_path_factory.mktemp("runs") / "old", settings=TINY | limits, quiet=True)


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.fixture(scope="module")
def new(old, grown):
    before = contents(old.folder)
    result = agent.retrain(old, grown, old.folder.with_name("new"), settings=CPU, quiet=True)
    assert contents(old.folder) == before
    return result


def test_the_old_model_is_judged_on_the_bars_that_came_since(old, new, grown):
    previous, equity = new.summary["previous"], agent.backtest(old, grown, settings=CPU).equity.equity
    assert previous["bars"] == GROWN - SEEN
    assert previous["total_return"] == pytest.approx(equity.iloc[-1] / equity[SEEN - 1] - 1)
    within = previous["expected_low"] <= previous["total_return"] <= previous["expected_high"]
    assert (previous["outcome"] == "within") == within
    assert (
        previous["sentence"] in repr(new) and "old model do live" in (new.folder / "report.html").read_text()
    )
    assert new.summary["tries"]["count"] == 1


def test_the_test_starts_where_it_did_and_still_leaves_out_tuned_bars(old, new):
    assert new.summary["data"]["bars"] == GROWN
    assert new.equity.timestamp[0] == old.equity.timestamp[0]
    assert new.summary["test"]["first_timestamp"] == old.summary["test"]["first_timestamp"]
    assert StoredModel.load(new).config.model.hidden == 8


def test_refusals(old, new, grown, tmp_path):
    with pytest.raises(DataError, match="no bar after"):
        agent.retrain(old, grown[:SEEN], tmp_path / "next")
    for out in (old.folder, old.folder / "inside"):
        with pytest.raises(RunError, match="left untouched"):
            agent.retrain(old, grown, out)
    with pytest.raises(RunError, match="another run"):
        agent.retrain(new, grown, old.folder)
    assert not list(tmp_path.iterdir())


def test_a_kill_at_any_write_leaves_a_model_and_a_state_that_work(old, new, grown, tmp_path, monkeypatch):
    """A file takes its name in one step, so copies made just before those are what a kill could leave."""
    live, numbers, rename, predictor = tmp_path / "live", count(), os.replace, agent.Predictor(old)
    live.mkdir()
    decision = predictor.warm_up(grown)
    predictor.save(live / "state.json")

    def copy_first(*paths):
        shutil.copytree(live, tmp_path / f"killed-{next(numbers)}")
        rename(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_first)
        agent.retrain(old, grown, live / "new", settings=CPU, quiet=True)
        agent.Predictor.restore(live / "new", live / "state.json").save(live / "state.json")
    killed = sorted(tmp_path.glob("killed-*"))
    assert len(killed) > 8
    for left in killed:
        assert agent.Predictor.restore(old, left / "state.json").decision == decision
        again = agent.retrain(old, grown, left / "new", settings=CPU, quiet=True)
        assert again.summary["previous"] == new.summary["previous"]
        assert StoredModel.load(again).fingerprint == StoredModel.load(new).fingerprint
        agent.Predictor.restore(again, left / "state.json").save(left / "state.json")


@pytest.mark.parametrize("name", ["ladder", "apart", "target", "neutral"])
def test_a_saved_predictors_position_is_taken_over(name, tmp_path):
    """The new seeds are not due to decide, so there is no reason to trade."""
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir(), new.mkdir()
    frame, _ = kind(name, old), kind(name, new, first_seed=7)
    model, several = StoredModel.load(new), frame.symbol.nunique() > 1
    members = tuple(member._replace(schedule=Schedule(2**62)) for member in model.model.members)
    replace(
        model, model=replace(model.model, members=members), succeeds=StoredModel.load(old).fingerprint
    ).save(new)
    cut, predictor = frame.timestamp.unique()[-12], agent.Predictor(old)
    predictor.warm_up(frame[frame.timestamp <= cut])
    predictor.save(tmp_path / "state.json")
    before = predictor.orders(1e6, accept=PAST)

    successor = agent.Predictor.restore(new, tmp_path / "state.json")
    np.testing.assert_allclose(successor.orders(1e6, accept=PAST).target_units, before.target_units)
    still = [
        bar | dict.fromkeys(("open", "close"), before.set_index("symbol").price[bar["symbol"]])
        for bar in by_time(frame[frame.timestamp > cut])[0]
    ]
    take(successor, [bar | {"high": bar["close"] * 1.00001, "low": bar["close"]} for bar in still], several)
    held = before.assign(units=before.target_units)[["symbol", "units"]]
    traded = successor.orders(1e6, held, accept=PAST).order
    assert before.target_units.any() and (traded.abs() <= 1e-3 * held.units.abs()).all()  # drift by costs


def test_a_stop_that_only_the_new_model_has_lies_on_the_losing_side(tmp_path):
    old, new, bars = tmp_path / "old", tmp_path / "new", gapped_bars(120, 1)
    old.mkdir(), new.mkdir()
    frame, predictor, sides = stored(old, bars, {}, ladder=True), agent.Predictor(old), []
    model = random_model(bars, {"isv.stop_loss_vols": 2}, first_seed=7, ladder=True)
    replace(model, succeeds=StoredModel.load(old).fingerprint).save(new)
    for k, bar in enumerate(frame.to_dict("records")):
        predictor.update(**bar)
        if k % 5 == 4:
            predictor.save(tmp_path / "state.json")
            (row,) = (
                agent.Predictor.restore(new, tmp_path / "state.json").orders(1e6, accept=PAST).itertuples()
            )
            sides += [np.sign((row.price - row.stop_price) * row.target_units)] * bool(row.target_units)
    assert len(sides) > 10 and set(sides) == {1}


def test_other_instruments_replace_the_chosen_ones_and_are_owned_up_to(tmp_path):
    frames = {symbol: bars_frame(700, seed) for seed, symbol in enumerate("AB")}
    seen = {symbol: frame[:650] for symbol, frame in frames.items()}
    old = agent.train(seen, tmp_path / "old", settings=TINY | {"data.symbols": "A,B"}, quiet=True)
    new = agent.retrain(old, frames, tmp_path / "new", settings=CPU | {"data.symbol": "A"}, quiet=True)
    assert list(StoredModel.load(new).fills) == ["A"]
    assert new.summary["previous"]["sentence"].endswith("the instruments differ by B.")


def test_a_run_of_the_first_release_is_retrained_and_hands_over_its_state(tmp_path):
    shutil.unpack_archive(ROOT / "tests/study/stored/0.1.0.zip", tmp_path)
    old, bars = tmp_path / "finished", agent.load(tmp_path / "bars.csv")
    new = agent.retrain(old, bars, tmp_path / "new", settings=TINY, quiet=True)
    assert new.summary["trusted"] == [] and StoredModel.load(new).config.account.netting
    before, after = (agent.Predictor.restore(run, tmp_path / "predictor.json") for run in (old, new))
    assert after.decision.target_exposure == pytest.approx(before.decision.target_exposure)
    after.save(tmp_path / "predictor.json")
    (rule,) = json.loads((tmp_path / "predictor.json").read_text())["fills"].values()
    assert rule["one_price"]  # it no longer fills on a bar without a trade
    assert after.update(**bars.iloc[-1]).timestamp == bars.timestamp.iloc[-1]
