"""A run's settings on bars that have grown: the old model is judged on the new ones, then replaced."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agent.config import Config, resolve
from agent.dataset.bars import iso_timestamps
from agent.errors import DataError, RunError
from agent.evaluation.backtest_series import series_of
from agent.io import folder
from agent.io.progress import Observer
from agent.live.guards import warn_of
from agent.live.monitor import since_training
from agent.live.new_bars import CHANGEABLE, NewBars, read_new_bars
from agent.live.predict import file_faults
from agent.pipeline import run as run_stages
from agent.study.model import StoredModel
from agent.study.record import Record, stored_fields
from agent.study.result import Result
from agent.study.run import run_study
from agent.study.source import Data
from agent.study.tries import first_run

# A new run has new bars to the end, is no sweep's trial, and may be on another machine.
_AFRESH = {"data.end": None, "train.trial": False, "train.device": "auto"}


def retrain(
    old: Result,
    data: Data,
    out: Path,
    settings: Mapping[str, Any] | None,
    observer: Observer,
    estimator: Any = None,
) -> tuple[Path, Any]:
    """Writes only in `out`, where the same call goes on if it was stopped. Returns what `run_study` does."""
    run, given = Path(old), resolve(None, settings).given
    model, begun = StoredModel.load(run, estimator), Record.read(out / folder.RECORD)
    if Path(os.path.realpath(run)) in (place := Path(os.path.realpath(out)), *place.parents):
        raise RunError(f"{out} lies in the old run, which is left untouched. Give another --out.")
    if "model.kind" in given and "estimator" not in resolve(None, settings).kinds:
        estimator = None
    if begun is not None and begun.previous.get("model") == model.fingerprint:
        return run_study(data, out, resolve(None, settings), True, observer, estimator=estimator)
    if begun is not None:
        raise RunError(f"{out} already holds another run. Give another --out.")

    reading = {key: value for key, value in given.items() if key.startswith(("data.", "train.device"))}
    reading = {key: value for key, value in reading.items() if key not in ("data.features", "data.formulas")}
    new = read_new_bars(model, data, reading, CHANGEABLE, observer.warn)
    previous = _judge(old, new, observer)
    del new  # training reads the bars again
    observer.note(previous["sentence"])
    return run_study(
        data, out, _carried_over(run, model, given), False, observer, previous=previous, estimator=estimator
    )


def _carried_over(run: Path, model: StoredModel, given: Mapping[str, Any]) -> Config:
    """What an earlier release had no setting for takes today's default, as it would from a config file."""
    settings = stored_fields(run)["settings"] | _AFRESH
    settings["model.kind"] = ",".join(model.config.kinds)
    if "train.test_share" in given:
        settings["train.test_start"] = None
    if {"data.symbol", "data.symbols"} & given.keys():
        settings |= {"data.symbol": None, "data.symbols": ()}
    if model.config.train.trial:  # it was picked from a sweep for how it did on its bars
        settings |= {"tuned.fingerprint": None, "tuned.last_bar": _timestamp(model, model.last_time)}
    return Config.of(settings).updated(given)


def _timestamp(model: StoredModel, time: int) -> str:
    return str(iso_timestamps(np.array([time]), model.utc)[0])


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
    since = series_of(run_stages(model.strategy, panel)[0].backtest, max(first - 1, 0))
    names = {"model": model.fingerprint, "first_run": first_run(stored_fields(Path(old)))}
    return {**names, **since_training(old, since, panel.symbols, "the old model")}
