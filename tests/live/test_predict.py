"""`predict`: its rows, its marks and its refusals."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import agent
from agent.dataset.panel import Panel
from agent.dataset.phrases import duration
from agent.dataset.universe import Universe
from agent.errors import DataError
from agent.io.outputs import csv_bytes
from agent.ledger.flags import COOLING, KELLY_BOUND, STOPPED, WARMING_UP
from agent.live.suitability import all_suited
from agent.pipeline import run as run_stages
from agent.study.model import StoredModel
from tests.dataset.frames import frame_of
from tests.live.models import APART, BARS, CPU, SEEN, SETTINGS, stored

MINUTE, DAY = 60, 86_400


def suited(model, bars, warn):
    return all_suited(model, Universe((bars,)), warn).instruments[0]


def predicted(run, bars):
    return agent.predict(run, frame_of(bars), settings=CPU)


def spaced(bars, seconds):
    time = bars.time[0] + np.cumsum([0, *seconds]) * 10**9
    return replace(bars[: len(time)], time=time)


def test_without_netting_rows_are_the_seeds_weighted_by_their_equity(bars, tmp_path):
    predictions, model = (
        agent.predict(tmp_path, stored(tmp_path, bars, SETTINGS | APART)),
        StoredModel.load(tmp_path),
    )
    outputs, _ = run_stages(model.strategy, Panel.of(Universe((bars,))))
    (one, two), seeds = outputs.accounts, list(outputs.forecast.members.values())
    target = (one.equity * one.target[:, 0] + two.equity * two.target[:, 0]) / (one.equity + two.equity)
    np.testing.assert_allclose(predictions["target_exposure"], target, atol=1e-12)
    np.testing.assert_allclose(
        predictions["conviction"], (seeds[0].conviction + seeds[1].conviction)[:, 0] / 2
    )
    sides = np.array(["short", "flat", "long"])[np.sign(target).astype(int) + 1]
    expected = np.where((seeds[0].holding & seeds[1].holding)[:, 0], "hold", sides)
    assert predictions["direction"].tolist() == expected.tolist()

    # The other tests here lean on this model to reach every branch of the account.
    assert set(expected) == {"short", "hold", "long", "flat"}
    for flag in (COOLING, KELLY_BOUND, STOPPED, WARMING_UP):
        assert all(
            ((seed.flags | own.flags) & flag).any() for seed, own in zip(seeds, (one, two), strict=True)
        )


def test_in_sample_follows_the_stamps_not_the_rows(run, bars, predictions):
    assert np.flatnonzero(predictions["in_sample"]).tolist() == list(SEEN)
    later = predicted(run, bars[150:])
    assert np.flatnonzero(later["in_sample"]).tolist() == list(range(SEEN.stop - 150))


def test_later_bars_change_no_earlier_row(run, bars, predictions):
    shorter = predicted(run, bars[:1030])
    pd.testing.assert_frame_equal(shorter, predictions[:1030], rtol=0, atol=1e-12)


def test_the_csv(predictions):
    text = io.StringIO(csv_bytes(predictions, for_program=True).decode())
    lines = text.getvalue().splitlines()
    assert lines[0] == "timestamp,direction,target_exposure,conviction,in_sample,forecast"
    assert lines[1].startswith("2020-01-01T00:00:00Z,") and len(lines) == BARS + 1
    read = pd.read_csv(io.BytesIO(text.getvalue().encode()), engine="pyarrow")
    for name in ("direction", "target_exposure", "conviction", "in_sample"):
        assert read[name].tolist() == predictions[name].tolist()


def test_a_missing_column_is_named(run, bars):
    with pytest.raises(DataError, match="'signal'"):
        predicted(run, replace(bars, extra={"other": bars.close}))


def test_other_columns_are_ignored(model, bars):
    wider = replace(bars, extra={"other": bars.close, **bars.extra})
    assert suited(model, wider, pytest.fail).fingerprint() == bars.fingerprint()


@pytest.mark.parametrize(("seconds", "text"), [(60, "1 minute"), (360, "6 minutes"), (3600, "1 hour")])
def test_another_bar_size_is_refused(run, bars, seconds, text):
    with pytest.raises(DataError, match=f"{text} apart.*5 minutes"):
        predicted(run, spaced(bars, [seconds] * 50))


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
def test_a_change_of_clock_draws_a_warning(run, bars):
    with pytest.warns(UserWarning, match="had a time zone, and these have none"):
        rows = predicted(run, replace(bars[:20], utc=False))
    assert rows["timestamp"].dt.tz is None


def test_missing_volume_draws_a_warning(model, bars):
    said = []
    suited(model, replace(bars, volume=np.zeros(BARS)), said.append)
    assert len(said) == 1 and "trained with volume" in said[0]


def test_a_short_history_draws_a_warning(run, bars):
    with pytest.warns(UserWarning, match="there are only 1\\."):
        assert len(predicted(run, bars[:1])) == 1


def test_durations():
    assert [duration(s) for s in (0.5, 90, 300, 7200, 86_400)] == [
        *("0.5 seconds", "1.5 minutes", "5 minutes", "2 hours", "1 day")
    ]
