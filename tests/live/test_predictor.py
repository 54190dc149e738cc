"""The `Predictor` gives the backtest's decisions, whatever happens to it between bars."""

import json
from dataclasses import asdict, replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import agent
from agent.errors import DataError, RunError, SettingsError
from agent.live.arrival import MOST_LATE_BARS
from agent.live.predictor import Predictor
from tests.live.models import SEEN, SETTINGS, random_model

# The networks multiply one row live and many at once over a file, which moves the last bits of a float64.
ROUNDING = 1e-12
FIVE_MINUTES = pd.Timedelta(minutes=5)


@pytest.fixture
def warm(run, frame):
    predictor = Predictor(run)
    predictor.warm_up(frame[:300])
    return predictor


def arguments(frame, bar):
    values = frame.iloc[bar].to_dict()
    features = {"signal": values.pop("signal")}
    return values | {"features": features}


def feed(predictor, frame, rows):
    return [predictor.update(**arguments(frame, bar)) for bar in rows]


def assert_rows(decisions, expected):
    actual = pd.DataFrame([asdict(decision) for decision in decisions]).astype({"forecast": float})
    pd.testing.assert_frame_equal(
        actual, expected.reset_index(drop=True), check_dtype=False, rtol=0, atol=ROUNDING
    )


def saved(predictor, path):
    predictor.save(path)
    return path.read_text()


def test_bar_by_bar_it_gives_the_decisions_of_a_whole_file(run, frame, predictions):
    predictor = Predictor(run)
    assert predictor.decision is None
    decisions = feed(predictor, frame, range(SEEN.stop + 20))
    assert_rows(decisions, predictions[: SEEN.stop + 20])
    assert predictor.decision == decisions[-1]


@pytest.mark.filterwarnings("ignore:There is only a close", "ignore:The features start")
def test_a_feed_of_closes_alone_is_read_as_a_file_of_them_is(bars, frame, tmp_path):
    closes = frame[:60][["timestamp", "close"]]
    random_model(replace(bars, volume=np.zeros(len(bars)), extra={}, has_open=False), {}, seeds=1).save(
        tmp_path
    )
    predictor = Predictor(tmp_path)
    decisions = [
        predictor.update(stamp, None, None, None, close) for stamp, close in closes.itertuples(False)
    ]
    assert_rows(decisions, agent.predict(tmp_path, closes, settings={"train.device": "cpu"}))


def test_a_warm_up_is_the_same_as_feeding_its_bars(run, frame, predictions, tmp_path):
    frame[:1100].to_csv(tmp_path / "history.csv", index=False)
    predictor = Predictor(run)
    decisions = [predictor.warm_up(tmp_path / "history.csv"), *feed(predictor, frame, range(1100, 1150))]
    assert_rows(decisions, predictions[1099:1150])


def test_a_second_warm_up_catches_up(warm, frame, predictions):
    assert_rows([warm.warm_up(frame[250:640]), warm.warm_up(frame[:500])], predictions.iloc[[639, 639]])


def test_revised_history_is_refused(warm, frame):
    halved = frame.assign(**{name: frame[name] / 2 for name in ("open", "high", "low", "close")})
    with pytest.raises(DataError, match="revised"):
        warm.warm_up(halved[250:400])


def test_a_warm_up_of_another_bar_size_is_refused(run, frame):
    with pytest.raises(DataError, match="15 minutes apart"):
        Predictor(run).warm_up(frame[::3])


def test_a_warm_up_takes_data_settings_only(run, frame, predictions):
    predictor = Predictor(run)
    assert_rows(
        [predictor.warm_up(frame, settings={"data.end": "2020-01-01T08:15:00Z"})], predictions[99:100]
    )
    with pytest.raises(SettingsError, match="cannot change after training"):
        predictor.warm_up(frame, settings={"market.fee_bps": 1})


def test_it_can_be_saved_and_restored_at_any_bar(run, frame, predictions, tmp_path):
    predictor, path, decisions = Predictor(run), tmp_path / "state.json", []
    for start in range(0, 140, 7):
        predictor.save(path)
        predictor = Predictor.restore(run, path)
        assert predictor.decision == (decisions[-1] if decisions else None)
        decisions += feed(predictor, frame, range(start, start + 7))
    assert_rows(decisions, predictions[:140])


def test_its_state_does_not_grow(warm, frame, tmp_path):
    early = saved(warm, tmp_path / "state.json")
    warm.warm_up(frame)
    assert saved(warm, tmp_path / "state.json").count("\n") == early.count("\n")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"timestamp": "2020-01-02T02:55:00Z"}, "repeats the last"),
        ({"timestamp": "2020-01-02T02:50:00Z"}, "older than the last"),
        ({"timestamp": "2020-01-02T02:56:00Z"}, "1 minute after the last.*5 minutes"),
        ({"timestamp": "2020-01-02T03:00:00"}, "time zone"),
        ({"timestamp": "02/01/2020 03:00"}, "ISO 8601"),
        ({"timestamp": None}, "ISO 8601"),
        ({"timestamp": 1577934000000}, "any unit"),
        ({"close": float("nan")}, "close must be a finite number above 0"),
        ({"open": 0}, "open must be"),
        ({"low": -1}, "low must be"),
        ({"high": "n/a"}, "high must be"),
        ({"close": 1e-300}, "impossibly far"),
        ({"volume": float("inf")}, "volume must be"),
        ({"volume": None}, "trained with volume"),
        ({"features": None}, "'signal'"),
        ({"features": {"signal": float("nan")}}, "'signal' must be"),
        ({"features": {"signal": 1e300}}, "'signal' must be"),
    ],
)
def test_a_bad_bar_is_refused_and_changes_nothing(warm, frame, predictions, tmp_path, change, message):
    before = saved(warm, tmp_path / "state.json")
    with pytest.raises(DataError, match=message):
        warm.update(**arguments(frame, 300) | change)
    assert saved(warm, tmp_path / "state.json") == before
    assert_rows(feed(warm, frame, range(300, 303)), predictions[300:303])


def test_an_interrupted_call_changes_nothing(warm, frame, predictions, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("agent.pipeline.trade", interrupt)  # the last stage
        feed(warm, frame, [300])
    assert_rows(feed(warm, frame, range(300, 320)), predictions[300:320])


def test_a_feed_of_larger_bars_is_refused_unless_vouched_for(warm, frame):
    hourly = frame.assign(timestamp=frame["timestamp"][299] + 12 * FIVE_MINUTES * (frame.index - 299))
    feed(warm, hourly, range(300, 300 + MOST_LATE_BARS))
    bar = arguments(hourly, 300 + MOST_LATE_BARS)
    with pytest.raises(DataError, match="1 hour after the last"):
        warm.update(**bar)
    assert warm.update(**bar, irregular=True).timestamp == bar["timestamp"]


@pytest.mark.parametrize(
    "stamp", ["2020-01-01T22:00:00-05:00", datetime(2020, 1, 2, 3, tzinfo=UTC), "2020-01-02 03:00Z"]
)
def test_a_stamp_may_come_in_any_zone(warm, frame, predictions, stamp):
    decision = warm.update(**arguments(frame, 300) | {"timestamp": stamp})
    assert_rows([decision], predictions[300:301])


def test_plain_stamps_take_the_zone_that_training_gave_them(bars, tmp_path):
    random_model(replace(bars, extra={}), {"data.timezone": "America/New_York"}, seeds=1).save(tmp_path)
    predictor = Predictor(tmp_path)
    assert predictor.update("2024-07-01 09:30", 1, 1, 1, 1, 1).timestamp == pd.Timestamp("2024-07-01T13:30Z")
    with pytest.raises(DataError, match="clocks change"):
        predictor.update("2024-11-03 01:30", 1, 1, 1, 1, 1)


@pytest.mark.parametrize(("zone", "utc"), [("+0530", "04:00"), ("GMT+2", "07:30")])
def test_an_offset_is_read_as_the_reader_reads_it(bars, frame, tmp_path, zone, utc):
    random_model(replace(bars, extra={}), {"data.timezone": zone}, seeds=1).save(tmp_path)
    read = agent.load(
        frame[:3].assign(timestamp=pd.date_range("2024-07-01 09:30", periods=3)),
        settings={"data.timezone": zone},
    )
    live = Predictor(tmp_path).update("2024-07-01 09:30", 1, 1, 1, 1, 1)
    assert live.timestamp == read.timestamp[0] == pd.Timestamp(f"2024-07-01T{utc}Z")


def test_a_first_stamp_on_another_clock_draws_a_warning(run):
    with pytest.warns(UserWarning, match="time zone"):
        Predictor(run).update(np.datetime64("2024-01-01"), 1, 1, 1, 1, 1, features={"signal": 0})


def test_a_state_opens_only_with_its_own_model(warm, bars, tmp_path):
    warm.save(tmp_path / "state.json")
    random_model(bars, SETTINGS, first_seed=5).save(tmp_path)
    with pytest.raises(RunError, match="another model"):
        Predictor.restore(tmp_path, tmp_path / "state.json")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: text.replace('"utc": true', '"utc": false'), "checksum"),
        (lambda text: text.replace('"format": 3', '"format": 4'), "Upgrade"),
        (lambda text: json.dumps({"format": 1}), "not a predictor's state"),
    ],
)
def test_a_damaged_state_is_refused(warm, run, tmp_path, damage, message):
    path = tmp_path / "state.json"
    path.write_text(damage(saved(warm, path)))
    with pytest.raises(RunError, match=message):
        Predictor.restore(run, path)


def test_saving_overwrites_no_other_file(warm, run, tmp_path):
    with pytest.raises(RunError, match="would be overwritten"):
        warm.save(run / "model.safetensors")
    with pytest.raises(RunError, match="Cannot write"):
        warm.save(tmp_path / "no" / "state.json")
    with pytest.raises(RunError, match="Cannot read"):
        Predictor.restore(run, tmp_path / "absent.json")
