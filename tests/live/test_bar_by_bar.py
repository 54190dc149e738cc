"""One timestamp at a time, or after a warm-up, every kind of model makes `predict`'s decisions."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

import agent
from agent.errors import DataError
from agent.study.model import StoredModel
from tests.evaluation.scripted import gapped_bars
from tests.live.accounts import KINDS, PLAIN, by_time, kind, take
from tests.live.markets import PRICES
from tests.live.models import CPU, stored

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ROUNDING = 1e-10  # a quiet stretch of a file is compounded at once, and a feed a bar at a time


def assert_follows(predictor, frame, expected):
    several = "symbol" in expected
    rows = [
        asdict(decision) | ({"symbol": symbol} if several else {})
        for bars in by_time(frame)
        for symbol, decision in sorted(take(predictor, bars, several).items())
    ]
    expected = expected[expected.timestamp.between(*frame.timestamp.iloc[[0, -1]])].reset_index(drop=True)
    actual = pd.DataFrame(rows, columns=expected.columns).astype({"forecast": float})
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=0, atol=ROUNDING)


@pytest.fixture(scope="module", params=KINDS)
def case(request, tmp_path_factory):
    run = tmp_path_factory.mktemp(request.param)
    frame = kind(request.param, run)
    expected = agent.predict(run, frame, settings=CPU)
    assert {"short", "hold", "long"} <= set(expected.direction)
    return run, frame, expected


def test_from_the_first_bar(case):
    run, frame, expected = case
    assert_follows(agent.Predictor(run), frame, expected)


@pytest.mark.parametrize(
    "share", [pytest.param(0.001, marks=pytest.mark.slow), 0.55, pytest.param(0.7, marks=pytest.mark.slow)]
)
def test_after_a_warm_up_a_save_and_a_second_warm_up(case, share, tmp_path):
    run, frame, expected = case
    times = frame.timestamp.unique()
    first, second, third, end = times[int(share * len(times)) + np.array([0, 15, 40, 70])]
    predictor = agent.Predictor(run)
    predictor.warm_up(frame[frame.timestamp <= first])
    assert_follows(predictor, frame[frame.timestamp.between(first, second, "right")], expected)
    predictor.save(tmp_path / "state.json")
    predictor = agent.Predictor.restore(run, tmp_path / "state.json")
    predictor.warm_up(frame[frame.timestamp <= third])
    assert_follows(predictor, frame[frame.timestamp.between(third, end, "right")], expected)


def test_symbols_that_the_model_never_saw_in_any_order(tmp_path):
    frame = kind("universe", tmp_path).replace({"symbol": {"B": "new", "C": "newer"}})
    with pytest.warns(UserWarning, match="terms lack"):
        expected = agent.predict(tmp_path, frame, settings=CPU)
    shuffled = frame.sample(frac=1, random_state=0).sort_values("timestamp", kind="stable")
    with (
        pytest.warns(UserWarning, match="terms lack newer"),
        pytest.warns(UserWarning, match="never saw newer"),
    ):
        assert_follows(agent.Predictor(tmp_path), shuffled, expected)


def test_bars_that_come_after_their_time_has_passed_are_not_skipped_in_silence(tmp_path):
    frame = kind("universe", tmp_path)
    times = frame[frame.symbol == "A"].timestamp
    early, predictor = frame[frame.timestamp <= times.iloc[100]], agent.Predictor(tmp_path)
    predictor.warm_up(early.drop(times.index[100]).query("symbol != 'B'"))
    with pytest.warns(UserWarning, match="bars of A, B are new"):
        predictor.warm_up(frame[frame.timestamp <= times.iloc[102]])


def test_a_new_symbol_that_fills_at_its_close_makes_the_cross_features_wait(tmp_path):
    frame = kind("universe", tmp_path).replace({"symbol": {"E": "new"}})
    own, cut = frame[frame.symbol == "new"], frame.timestamp.unique()[-40]
    opens = own.close.shift().fillna(own.open)
    frame.loc[own.index, ["open", "high", "low"]] = np.transpose(
        [opens, np.maximum(own.high, opens), np.minimum(own.low, opens)]
    )
    predictor = agent.Predictor(tmp_path)
    predictor.warm_up(frame[frame.timestamp <= cut])
    predictor.save(tmp_path / "state.json")
    assert (
        '"lagged": true' in (tmp_path / "state.json").read_text()
        and not StoredModel.load(tmp_path).feature_set.lagged
    )
    expected = agent.predict(tmp_path, frame, settings=CPU)
    assert_follows(
        agent.Predictor.restore(tmp_path, tmp_path / "state.json"), frame[frame.timestamp > cut], expected
    )


def test_settings_change_the_account_and_are_saved(tmp_path):
    frame, settings = kind("target", tmp_path), {"account.capital": 2000, "market.fee_bps": 9}
    expected = agent.predict(tmp_path, frame, settings=CPU | settings)
    predictor = agent.Predictor(tmp_path, settings=settings)
    assert_follows(predictor, frame[:100], expected)
    predictor.save(tmp_path / "state.json")
    assert_follows(agent.Predictor.restore(tmp_path, tmp_path / "state.json"), frame[100:], expected)


def test_a_side_file_gives_the_features_that_a_bar_lacks(tmp_path):
    bars, days = gapped_bars(120, 0), pd.date_range("2021-01-01", periods=12, tz="UTC")
    pd.DataFrame({"date": days, "mood": np.sin(range(12))}).to_csv(tmp_path / "side.csv", index=False)
    settings = {"data.features": ["mood"], "data.join": str(tmp_path / "side.csv"), "data.trust": "leak"}
    frame = stored(tmp_path, replace(bars, extra={"mood": np.sin(np.arange(120) // 24)}), settings)
    frame = frame.drop(columns="mood")
    assert_follows(agent.Predictor(tmp_path), frame, agent.predict(tmp_path, frame, settings=CPU))


@pytest.mark.parametrize("netting", [True, False])
def test_it_says_when_the_account_is_ruined(tmp_path, netting):
    settings = PLAIN | {"isv.max_exposure": 10, "isv.stop_loss_vols": 0, "account.netting": netting}
    frame = stored(tmp_path, gapped_bars(200, 0, vol=0.2), settings)
    with pytest.warns(UserWarning, match="The account is ruined"):
        expected = agent.predict(tmp_path, frame, settings=CPU)
    live, warmed = agent.Predictor(tmp_path), agent.Predictor(tmp_path)
    assert not live.ruined
    with pytest.warns(UserWarning, match="The account is ruined"):
        assert_follows(live, frame, expected)
    with pytest.warns(UserWarning, match="The account is ruined"):
        assert warmed.warm_up(frame).direction == "flat"
    live.save(tmp_path / "state.json")
    with pytest.warns(UserWarning, match="The account is ruined"):
        assert (
            live.ruined
            and warmed.ruined
            and agent.Predictor.restore(tmp_path, tmp_path / "state.json").ruined
        )


def test_a_universes_bars_come_a_timestamp_at_a_time(tmp_path):
    frame, predictor = kind("universe", tmp_path), agent.Predictor(tmp_path)
    first, second = by_time(frame)[:2]
    for rows, message in (
        ([*first, *second], "several timestamps"),
        ([*first, dict(first[0])], "two bars of A"),
        ([first[0] | {"symbol": None}], "`symbol`"),
        ([first[0] | {"split": -2}], "of A at .*split must be"),
        ([], "no bars"),
    ):
        with pytest.raises(DataError, match=message):
            predictor.update_many(rows)
    with pytest.raises(DataError, match="update_many"):
        predictor.update(**first[0])
    assert predictor.decision is None
    assert list(predictor.update_many(pd.DataFrame(first))) == [row["symbol"] for row in first]


def test_a_feed_reads_flat_at_as_it_is_stamped(tmp_path):
    frame = stored(tmp_path, gapped_bars(150, 1), PLAIN | {"account.flat_at": "20:00"}, 3)
    frame["timestamp"] = frame["timestamp"].dt.tz_convert("Asia/Tokyo")
    predictor, evening = agent.Predictor(tmp_path), (frame["timestamp"].dt.hour >= 20).to_numpy()
    targets = np.array([predictor.update(**row).target_exposure for row in frame.to_dict("records")])
    assert not targets[evening].any() and targets[~evening].any()
    assert targets == pytest.approx(agent.predict(tmp_path, frame)["target_exposure"].tolist(), abs=ROUNDING)


def test_a_neutral_model_given_one_leg_says_why_it_holds_nothing(tmp_path):
    frame = kind("neutral", tmp_path)
    with pytest.warns(UserWarning, match="never held: B"):
        assert not agent.predict(tmp_path, frame[frame.symbol == "B"])["target_exposure"].any()


def test_a_feed_sizes_filled_in_rows_as_a_file_does(tmp_path):
    bars, idle = gapped_bars(200, 1), np.arange(200) // 40 == 2
    bars = replace(bars, **{name: np.where(idle, bars.close[79], getattr(bars, name)) for name in PRICES})
    frame = stored(tmp_path, bars, PLAIN | {"account.target_volatility": 0.5}, 3).assign(symbol="X")
    predictor = agent.Predictor(tmp_path)
    predictor.warm_up(frame[:100])
    assert_follows(predictor, frame[100:], agent.predict(tmp_path, frame))
