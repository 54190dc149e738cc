"""A run's settings on bars that have grown: the old model is judged on the new ones, then replaced."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agent.config import Config, resolve
from agent.dataset.bars import Floats, iso_stamps
from agent.dataset.phrases import plural
from agent.dataset.reader.table import listed
from agent.errors import DataError, RunError
from agent.io import folder
from agent.io.progress import Observer
from agent.io.storage import read_json
from agent.live.guards import warn_of
from agent.live.new_bars import CHANGEABLE, NewBars, read_new_bars
from agent.live.predict import file_faults
from agent.pipeline import run as run_stages
from agent.study.model import StoredModel
from agent.study.record import FORMAT, Record
from agent.study.result import Result
from agent.study.run import run_study
from agent.study.source import Data

COVERED = 0.9  # of outcomes, by the expected range
BLOCKS = 20  # the fewest that the test is cut into
# A new run has new bars to the end, is no sweep's trial, and may be on another machine.
_AFRESH = {"data.end": None, "train.trial": False, "train.device": "auto"}


def retrain(
    old: Result, data: Data, out: Path, settings: Mapping[str, Any] | None, observer: Observer
) -> Path:
    """Nothing is written but in `out`, where the same call goes on if it was stopped."""
    run, given = Path(old), resolve(None, settings).given
    model, begun = StoredModel.load(run), Record.read(out / folder.RECORD)
    if Path(os.path.realpath(run)) in (place := Path(os.path.realpath(out)), *place.parents):
        raise RunError(f"{out} lies in the old run, which is left untouched. Give another --out.")
    if begun is not None and begun.previous.get("model") == model.fingerprint:
        return run_study(data, out, resolve(None, settings), True, observer)[0]
    if begun is not None:
        raise RunError(f"{out} already holds another run. Give another --out.")

    reading = {key: value for key, value in given.items() if key.startswith(("data.", "train.device"))}
    reading = {key: value for key, value in reading.items() if key not in ("data.features", "data.formulas")}
    new = read_new_bars(model, data, reading, CHANGEABLE, observer.warn)
    previous, tested, now = _judge(old, new, observer), model.fills.keys(), set(new.panel.symbols)
    if model.several and now != tested and previous["outcome"]:
        previous["sentence"] += (
            f" That range may not fit, since the instruments differ by {listed(sorted(now ^ tested))}."
        )
    del new  # training reads the bars again
    observer.note(previous["sentence"])
    return run_study(data, out, _carried_over(run, model, given), False, observer, previous=previous)[0]


def _carried_over(run: Path, model: StoredModel, given: Mapping[str, Any]) -> Config:
    """What an earlier release had no setting for takes today's default, as it would from a config file."""
    settings = read_json(run / folder.RECORD, FORMAT)["settings"] | _AFRESH
    settings["model.kind"] = ",".join(model.config.kinds)
    if "train.test_share" in given:
        settings["train.test_start"] = None
    if {"data.symbol", "data.symbols"} & given.keys():
        settings |= {"data.symbol": None, "data.symbols": ()}
    if model.config.train.trial:  # it was picked from a sweep for how it did on its bars
        settings |= {"tuned.fingerprint": None, "tuned.last_bar": _timestamp(model, model.last_time)}
    return Config.of(settings).updated(given)


def _timestamp(model: StoredModel, time: int) -> str:
    return str(iso_stamps(np.array([time]), model.utc)[0])


def expected_range(test: Floats, bars: int) -> tuple[float, float]:
    """Where the return over so many bars should lie, from the test's log returns.

    It is the spread of the test's own windows of that length. A longer one is scaled up from shorter
    ones, and the range is widened for the error in the test's mean.
    """
    length = max(min(bars, len(test) // BLOCKS), 1)
    sums = np.cumsum(np.append(0.0, test - test.mean()))
    ends = np.quantile(sums[length:] - sums[:-length], [(1 - COVERED) / 2, (1 + COVERED) / 2])
    low, high = np.expm1(
        (bars * test.mean() + ends * np.sqrt(bars / length * (1 + bars / len(test)))).clip(max=700)
    )
    return float(low), float(high)


def _judge(old: Result, new: NewBars, observer: Observer) -> dict[str, Any]:
    model, panel = new.model, new.panel
    first = int(np.searchsorted(panel.time, model.last_time, "right"))
    if first == len(panel.time):
        raise DataError(
            f"There is no bar after {_timestamp(model, model.last_time)}, the last that the model saw. "
            "Give bars that have grown, or use `train` for other settings."
        )
    if panel.time[0] > model.first_time:
        observer.warn(
            f"These bars start at {panel.timestamp(0)}, and the old run's at "
            f"{_timestamp(model, model.first_time)}. The new model learns from these alone."
        )
    warn_of(file_faults(new, (), None, fresh=False), observer.warn)
    curve = run_stages(model.strategy, panel)[0].backtest.curve
    since = curve.net[max(first - 1, 0) : -1]
    earned = -1.0 if curve.ruined.any() else float(np.prod(1 + since) - 1)
    facts = {"model": model.fingerprint, "bars": len(since), "total_return": earned}
    facts |= {"expected_low": None, "expected_high": None}
    said = f"On the {plural(len(since), 'bar')} that came since, the old model returned {earned:+.2%}"
    test = old.returns.to_numpy()
    if len(test) < BLOCKS or test.min() <= -1:
        why = "ended in ruin" if len(test) >= BLOCKS else "judged too few bars"
        return facts | {"outcome": None, "sentence": f"{said}. Its test {why}, so it set no range to expect."}
    low, high = expected_range(np.log1p(test), len(since))
    outcome = "below" if earned < low else "above" if earned > high else "within"
    meaning = {
        "below": " Whatever its test found may have faded.",
        "above": " That may be luck.",
        "within": "",
    }
    sentence = (
        f"{said}, {outcome} the range of {low:+.2%} to {high:+.2%} that its test led one to expect "
        f"9 times in 10.{meaning[outcome]}"
    )
    return facts | {"expected_low": low, "expected_high": high, "outcome": outcome, "sentence": sentence}
