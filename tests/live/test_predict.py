"""`predict`: its rows, its marks and its refusals."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from agent.backend import choose
from agent.core.track import COOLING, KELLY_BOUND, STOPPED, WARMING_UP
from agent.data.features import prepare
from agent.data.phrases import duration
from agent.errors import DataError
from agent.io.progress import Observer
from agent.live.predict import predict, trade_all, write_predictions
from agent.live.suitability import suited
from tests.live.models import BARS, CPU, SEEN

MINUTE, DAY = 60, 86_400


def spaced(bars, seconds):
    time = bars.time[0] + np.cumsum([0, *seconds]) * 10**9
    return replace(bars[: len(time)], time=time)


def test_rows_are_the_seeds_weighted_by_their_equity(model, bars, predictions):
    one, two = tracks = trade_all(model.policies, prepare(bars), CPU)
    target = (one.equity * one.target + two.equity * two.target) / (one.equity + two.equity)
    np.testing.assert_allclose(predictions["target_exposure"], target, atol=1e-15)
    np.testing.assert_allclose(predictions["conviction"], (one.conviction + two.conviction) / 2)
    sides = np.array(["short", "flat", "long"])[np.sign(target).astype(int) + 1]
    expected = np.where((one.direction == 1) & (two.direction == 1), "hold", sides)
    assert predictions["direction"].tolist() == expected.tolist()

    # The other tests here lean on this model to reach every branch of the account.
    assert set(expected) == {"short", "hold", "long", "flat"}
    for flag in (COOLING, KELLY_BOUND, STOPPED, WARMING_UP):
        assert all((track.flags & flag).any() for track in tracks)


def test_in_sample_follows_the_stamps_not_the_rows(model, bars, predictions):
    assert np.flatnonzero(predictions["in_sample"]).tolist() == list(SEEN)
    later = predict(model, bars[150:], CPU, Observer())
    assert np.flatnonzero(later["in_sample"]).tolist() == list(range(SEEN.stop - 150))


def test_later_bars_change_no_earlier_row(model, bars, predictions):
    shorter = predict(model, bars[:1030], CPU, Observer())
    pd.testing.assert_frame_equal(shorter, predictions[:1030], rtol=0, atol=1e-12)


def test_the_csv(predictions):
    text = io.StringIO()
    write_predictions(predictions, text)
    lines = text.getvalue().splitlines()
    assert lines[0] == "timestamp,direction,target_exposure,conviction,in_sample"
    assert lines[1].startswith("2020-01-01T00:00:00Z,") and len(lines) == BARS + 1
    read = pd.read_csv(io.BytesIO(text.getvalue().encode()), engine="pyarrow")
    for name in ("direction", "target_exposure", "conviction", "in_sample"):
        assert read[name].tolist() == predictions[name].tolist()


def test_a_missing_column_is_named(model, bars):
    with pytest.raises(DataError, match="'signal'"):
        predict(model, replace(bars, extra={"other": bars.close}), CPU, Observer())


def test_other_columns_are_ignored(model, bars):
    wider = replace(bars, extra={"other": bars.close, **bars.extra})
    assert suited(model, wider, pytest.fail).fingerprint() == bars.fingerprint()


@pytest.mark.parametrize(("seconds", "text"), [(60, "1 minute"), (360, "6 minutes"), (3600, "1 hour")])
def test_another_bar_size_is_refused(model, bars, seconds, text):
    with pytest.raises(DataError, match=f"{text} apart.*5 minutes"):
        predict(model, spaced(bars, [seconds] * 50), CPU, Observer())


@pytest.mark.parametrize(
    ("size", "spacing"),
    [
        (DAY, [DAY, 3 * DAY]),  # Thursday to Monday
        (DAY, [DAY - 3600, DAY + 3600, DAY - 3600]),  # the clocks change
        (31 * DAY, [28 * DAY]),
        (MINUTE, [MINUTE, 2 * MINUTE, 5 * MINUTE] * 10),  # a thin market
        (MINUTE, []),
    ],
)
def test_gaps_and_calendars_are_not_another_bar_size(model, bars, size, spacing):
    assert (
        len(suited(replace(model, bar_seconds=size), spaced(bars, spacing), pytest.fail)) == len(spacing) + 1
    )


@pytest.mark.filterwarnings("ignore:The features start")
def test_a_change_of_clock_draws_a_warning(model, bars):
    with pytest.warns(UserWarning, match="had a time zone, and these have none"):
        rows = predict(model, replace(bars[:20], utc=False), CPU, Observer())
    assert rows["timestamp"].dt.tz is None


def test_missing_volume_draws_a_warning(model, bars):
    said = []
    suited(model, replace(bars, volume=np.zeros(BARS)), said.append)
    assert len(said) == 1 and "trained with volume" in said[0]


def test_a_short_history_draws_a_warning(model, bars):
    with pytest.warns(UserWarning, match="there are only 1\\."):
        assert len(predict(model, bars[:1], CPU, Observer())) == 1


def test_durations():
    assert [duration(s) for s in (0.5, 90, 300, 7200, 86_400)] == [
        *("0.5 seconds", "90 seconds", "5 minutes", "2 hours", "1 day")
    ]


@pytest.mark.gpu
def test_a_gpu_gives_the_same_rows(model, bars, predictions):
    on_gpu = predict(model, bars, choose("cuda"), Observer())
    pd.testing.assert_frame_equal(on_gpu, predictions, rtol=0, atol=1e-12)  # both are float64
