"""Each guard names its fault, in a file and on a live bar alike, and leaves honest feeds alone."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import agent
from agent.errors import DataError, SettingsError
from agent.live.guards import KINDS
from agent.study.habits import Habits
from tests.live.markets import random_bars
from tests.helpers import ROOT
from tests.live.models import CPU, random_model, stored

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PRICES = ["open", "high", "low", "close"]
LIVE_ROW = ROOT.parent / "shared" / "data" / "traps" / "live_row.csv"


def named(call):
    """The guards that warn."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        call()
    return [kind for one in said if (kind := str(one.message).partition(":")[0]) in KINDS]


@pytest.fixture
def now(monkeypatch):
    return lambda stamp: monkeypatch.setattr("agent.live.guards.time_ns", lambda: stamp.value)


@pytest.fixture(scope="module")
def history(frame):
    return frame[650:830].reset_index(drop=True)


def ending(history, **changes):
    """With the last row's values changed by these functions."""
    changed = history.copy()
    for name, change in changes.items():
        changed.loc[len(changed) - 1, name] = change(history[name].iloc[-1])
    return changed


def later(**span):
    return {"timestamp": lambda stamp: stamp + pd.Timedelta(**span)}


FAULTS = [
    ("wild_price", dict.fromkeys(PRICES, lambda price: 10 * price)),
    ("wild_price", {"close": lambda price: 0.9 * price}),
    ("wild_price", {"high": lambda price: 1.5 * price}),
    ("long_gap", later(days=30)),
    ("off_grid", later(seconds=143)),
    ("strange_inputs", {"signal": lambda _: 1000.0}),
]


@pytest.mark.parametrize(("kind", "changes"), FAULTS)
def test_a_fault_is_named_everywhere(run, history, now, tmp_path, kind, changes):
    bars = ending(history, **changes)
    bar = bars.iloc[-1].to_dict()
    now(bar["timestamp"] + pd.Timedelta(minutes=6))
    lenient, strict = agent.Predictor(run), agent.Predictor(run, strict=True)
    assert named(lambda: [one.warm_up(bars[:-1]) for one in (lenient, strict)]) == []
    assert named(lambda: agent.predict(run, bars, settings=CPU))[0] == kind
    assert named(lambda: lenient.update(**bar))[0] == kind

    strict.save(tmp_path / "before.json")
    refusing = [
        lambda **accept: agent.predict(run, bars, settings=CPU, strict=True, **accept),
        lambda **accept: strict.warm_up(bars, **accept),
        lambda **accept: strict.update(**bar, **accept),
    ]
    lenient.save(tmp_path / "lenient.json")
    ordering = [
        lambda **accept: agent.orders(run, bars, 1e4, **accept),
        lambda **accept: agent.Predictor.restore(run, tmp_path / "lenient.json").orders(1e4, **accept),
    ]
    if kind in ("wild_price", "off_grid"):
        refusing += ordering
    else:
        assert named(ordering[0]) == [kind]
    for call in refusing:
        with pytest.raises(DataError, match=f"^{kind}: .*--accept {kind}"):
            call()
    strict.save(tmp_path / "after.json")
    assert (tmp_path / "after.json").read_text() == (tmp_path / "before.json").read_text()
    for call in (refusing[0], refusing[2], *ordering):
        assert named(lambda call=call: call(accept=[kind, "strange_inputs"])) == []
    assert strict.decision == lenient.decision


def test_orders_only_warns_of_a_wild_bar_that_is_not_the_last(run, history, now):
    bars = history.copy()
    bars.loc[150, PRICES] *= 10
    now(bars.timestamp.iloc[-1] + pd.Timedelta(minutes=6))
    assert "wild_price" in named(lambda: agent.orders(run, bars, 1e4))


def test_the_last_bar_is_held_to_the_clock(run, history, now):
    last, predictor = history.timestamp.iloc[-1], agent.Predictor(run)
    predictor.warm_up(history[:-1])
    now(last + pd.Timedelta(minutes=2))
    with pytest.raises(DataError, match=r"^unfinished_bar"):
        agent.orders(run, history, 1e4)
    assert named(lambda: predictor.update(**history.iloc[-1])) == ["unfinished_bar"]
    for since, kinds in (("5min", []), ("3D", ["old_bars"]), ("-1h", ["future_bar"])):
        now(last + pd.Timedelta(since))
        assert named(lambda: agent.orders(run, history, 1e4)) == kinds
    now(last + pd.Timedelta("3D"))
    assert named(lambda: predictor.orders(1e4, accept=["unfinished_bar"])) == ["old_bars"]
    assert named(lambda: agent.predict(run, history, settings=CPU)) == []  # a file of the past is ordinary


def test_history_that_differs_from_the_runs(run, frame):
    def kinds(bars):
        return named(lambda: agent.predict(run, bars, settings=CPU))

    def scaled(factor, rows=slice(None)):
        bars = frame[400:700].copy()
        bars.loc[rows, PRICES] *= factor
        return bars

    assert (
        kinds(scaled(1.002, 600))
        == kinds(scaled(2))
        == kinds(frame[400:700].drop(650))
        == ["revised_history"]
    )
    assert kinds(scaled(0.99)) == []  # adjusted for a later dividend


def daily(stamps, vol=0.03):
    bars = random_bars(len(stamps), 2, vol)
    return replace(bars, time=stamps.as_unit("ns").asi8, volume=np.full(len(bars), 1e6))


@pytest.mark.parametrize("known", [True, False], ids=["habits", "format 1"])
def test_weekends_holidays_clock_changes_and_a_real_jump_raise_nothing(tmp_path, known):
    stamps = pd.bdate_range("2021-01-04", periods=260, tz="America/New_York").delete([170, 171, 230])
    bars, model = daily(stamps), random_model(daily(stamps)[:140], {})
    replace(model, habits=model.habits if known else Habits()).save(tmp_path)
    frame = pd.DataFrame({"timestamp": stamps, **{name: getattr(bars, name) for name in (*PRICES, "volume")}})
    frame.loc[200:, PRICES] *= 1.5
    predictor = agent.Predictor(tmp_path, strict=True)
    for bar in frame.to_dict("records"):
        predictor.update(**bar)
    assert named(lambda: agent.predict(tmp_path, frame, settings=CPU)) == []


def test_a_split_over_a_weekend_is_wild(tmp_path):
    """Halving is 35 volatilities of 2%, but only 20 if the weekend counted as three days."""
    stamps = pd.bdate_range("2021-01-04", periods=201, tz="UTC")
    bars = ending(stored(tmp_path, daily(stamps, 0.02), {}), **dict.fromkeys(PRICES, lambda price: price / 2))
    assert stamps[-1].day_name() == "Monday"
    with pytest.raises(DataError, match=r"^wild_price"):
        agent.orders(tmp_path, bars, 1e4)


def test_a_days_bar_is_unfinished_by_the_clock_only_where_that_can_tell(tmp_path, now):
    for frequency, volume, refused in (("D", 1e6, True), ("B", 1e6, False), ("B", 2e5, True)):
        stamps = pd.date_range("2021-01-04", periods=140, freq=frequency, tz="UTC")
        bars = ending(stored(tmp_path, daily(stamps), {}), volume=lambda _, volume=volume: volume)
        now(stamps[-1] + pd.Timedelta(hours=22))
        assert (
            named(lambda bars=bars: agent.predict(tmp_path, bars, settings=CPU))
            == ["unfinished_bar"] * refused
        )


def test_a_fault_that_lasts_is_told_of_once(run, history):
    predictor = agent.Predictor(run)
    predictor.warm_up(history[:-5])
    rows = history[-5:].assign(signal=1000.0).to_dict("records")
    assert named(lambda: [predictor.update(**bar) for bar in rows]) == ["strange_inputs"]


def test_an_unknown_guard_is_refused(run):
    with pytest.raises(SettingsError, match="no guard 'wild'"):
        agent.Predictor(run, accept=["wild"])


@pytest.mark.skipif(not LIVE_ROW.exists(), reason="needs the shared data")
def test_a_vendors_live_row_is_refused_by_orders(tmp_path):
    stored(
        tmp_path,
        replace(daily(pd.date_range("2022-01-01", periods=200, freq="30min")), utc=False),
        {},
        seeds=1,
    )
    with pytest.raises(DataError, match=r"10:37:23.*unfinished"):
        agent.orders(tmp_path, LIVE_ROW, 1e4)
    assert len(agent.orders(tmp_path, LIVE_ROW, 1e4, settings={"data.end": "2022-03-16 10:30"})) == 1
