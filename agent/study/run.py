"""A study from settings to a finished folder. Bad input is refused before anything is written."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from agent.config import Config, to_yaml
from agent.dataset.doubts import MENDED
from agent.dataset.execution import ExecutionRules
from agent.errors import RunError, SettingsError
from agent.features.checks import feature_warnings
from agent.features.feature_set import FeatureSet
from agent.forecast.kinds import fitted_estimator, require_parts
from agent.io import folder
from agent.io.checkpoints import Checkpoints
from agent.io.formats import plural
from agent.io.progress import Observer
from agent.io.storage import write_text
from agent.io.threads import quick_switching, single_threaded_blas, threads
from agent.portfolio.feasibility import idle_settings
from agent.report.sentences.doubts import doubt_lines
from agent.study import tries
from agent.study.connection import check_address
from agent.study.examine import examine
from agent.study.idle import idle_model_settings
from agent.study.outcome import Outcome, regressor_baselines
from agent.study.plan import Plan
from agent.study.record import Record
from agent.study.seal import seal
from agent.study.source import Data, Source, load_source
from agent.study.study_data import StudyData
from agent.study.wandb import track
from agent.study.windows import calendar_folds, require_room

if TYPE_CHECKING:
    from agent.study.executor import Executor
    from agent.study.publish import Study

GO_ON = "Go on with --resume."


@quick_switching()
def run_study(
    data: "Data | None",
    out: Path,
    config: Config,
    resume: bool,
    observer: Observer,
    ray: str | None = None,
    previous: Mapping[str, Any] | None = None,
    estimator: Any = None,
) -> tuple[Path, Any]:
    """Train, test and write the results.

    Returns the run's folder, which for a trial lies under `out`, and the last copy of `estimator` fitted.
    """
    check_address(ray)
    stored = _stored(out, config, observer) if resume else None
    if stored is not None:
        config, data = stored.continued_with(config), stored.data_to_reread() if data is None else data
    elif config.train.trial:
        out = folder.new_under(out, "trial")
    else:
        _refuse_occupied(out)
    if stored is None:
        tries.check_folder(config.train.tries)
    source, record = _read(data, config, stored, observer)
    record = replace(record, previous=previous or record.previous)
    verdict_from = _first_untuned(source, observer)
    if stored is not None and os.path.isfile(out / folder.SUMMARY):
        observer.note(f"{out} is already finished.")
        return out, None
    config = source.config
    require_parts(config.kinds, estimator)
    for text in idle_model_settings(config, ray):
        observer.warn(text)

    execution, feature_set, doubts = examine(source.universe, source.config, record.features, record.terms)
    # Loading libraries takes seconds, so other work goes on meanwhile.
    with single_threaded_blas(), ThreadPoolExecutor(2) as pool:
        plan = pool.submit(_planned, source, execution, feature_set, estimator)
        opened = _executor(config, ray, pool, observer) if config.trains_agent else nullcontext()
        from agent.study.publish import Study

    study = Study(out, source, record, doubts, verdict_from)
    with opened as executor, folder.claim(out):
        if stored is None:
            _refuse_occupied(out)  # another process may have come and gone meanwhile
        if stored is None or not os.path.isfile(out / tries.FILE):
            tested = range(max(plan.result().folds[0].test.start, verdict_from), len(source.universe))
            tries.list_tries(out, record, plan.result().data.dataset, tested)
        if stored is None:
            study.record.save(out)
        write_text(out / folder.CONFIG, to_yaml(study.config.flat()))
        _announce(study, executor, observer)
        try:
            last = _carry_out(study, plan.result(), executor, observer).folds[-1].model
        except SettingsError:  # these settings can never train, so leave the folder free for better ones
            if stored is None:
                for name in (folder.CONFIG, folder.RECORD, tries.FILE):
                    (out / name).unlink()
            raise
        (out / tries.FILE).unlink()
    return out, fitted_estimator(last)


def _executor(
    config: Config, ray: str | None, pool: ThreadPoolExecutor, observer: Observer
) -> AbstractContextManager["Executor"]:
    from agent.backend import choose  # only now, so that bad input is refused before torch loads

    device = config.train.device
    backend = choose(device if ray is None or device == "cpu" else "auto")  # the test runs here
    backend.wake(pool)
    from agent.study.executor import open_executor

    return open_executor(ray, device, backend, observer, GO_ON)


def _stored(out: Path, config: Config, observer: Observer) -> Record | None:
    stored = Record.read(out / folder.RECORD)
    if stored is None and config.train.trial:
        raise RunError(f"{out} holds no run. To resume a trial, give its own folder as --out.")
    if stored is None and not folder.occupants(out, folder.RUN_FILES):
        observer.warn(f"There is nothing to resume in {out}, so the run starts from the beginning.")
    return stored


def _refuse_occupied(out: Path) -> None:
    if folder.occupants(out, [folder.RECORD]):
        if folder.occupants(out, [folder.SUMMARY]):
            raise RunError(f"{out} already holds a finished run. Give another --out, or delete the folder.")
        raise RunError(f"{out} already holds an unfinished run. Add --resume, or give another --out.")
    folder.refuse_overwrite(out, folder.RUN_FILES)


def _read(
    data: "Data | None", config: Config, stored: Record | None, observer: Observer
) -> tuple[Source, Record]:
    source = load_source(data, config, stored.terms if stored else None)
    if config.train.trial:
        source = replace(source, universe=seal(source.universe, config))
    record = Record.of(source, stored)
    for text in source.warnings:
        observer.warn(text)
    calendar_folds(source.universe, source.config)  # it refuses too few bars
    require_room(source.universe, source.config, len(record.features))
    return source, record


def _planned(source: Source, execution: ExecutionRules, feature_set: FeatureSet, estimator: Any) -> Plan:
    return Plan(
        StudyData.of(source.universe, execution, feature_set), source.config, estimator=estimator
    ).worked_out()


def _first_untuned(source: Source, observer: Observer) -> int:
    """The cut is by time, whatever the fingerprint says: other bars of the same period share its luck."""
    tuned, bars = source.config.tuned, source.universe
    if tuned.last_time is None:
        return 0
    first = int(np.searchsorted(bars.time, tuned.last_time, side="right"))
    observer.note(
        f"These settings were tuned on bars up to {tuned.last_bar}, "
        f"so the verdict rests only on later ones, of which there are {len(bars) - first:,}."
    )
    if tuned.fingerprint not in (None, bars.head(first).fingerprint() if first else ""):
        observer.warn(
            f"The bars up to {tuned.last_bar} are not those that the settings were tuned on. The verdict "
            "still leaves them out. If this market is unrelated, delete the `tuned` section of the settings."
        )
    return first


def _announce(study: "Study", executor: "Executor | None", observer: Observer) -> None:
    train = study.config.train
    observer.note(f"Data: {study.record.data}.")
    for line in doubt_lines([doubt for doubt in study.doubts if doubt.effect != MENDED]):
        observer.note(line)
    observer.note(f"Run: {study.out}")
    folds = f"each of {plural(train.folds, 'test fold')} and for the final model"
    if executor is None:
        observer.note(f"Fitting {' and '.join(study.config.kinds)} for {folds}.")
    else:
        observer.note(
            f"Training {plural(train.seeds, 'seed')} for {folds}, {train.steps:,} steps each, on {executor}."
        )


def _carry_out(study: "Study", plan: Plan, executor: "Executor | None", observer: Observer) -> Outcome:
    from agent.study.publish import publish

    data = plan.data
    formulas = feature_warnings(data.feature_set, study.record.features, data.features, data.dataset.eligible)
    for text in (*formulas, *idle_settings(data.dataset, study.config)):
        observer.warn(text)
    with track(study.config, study.out, observer.note) as tracker, single_threaded_blas(), threads() as pool:
        if executor and executor.on_gpu:
            pool.submit(regressor_baselines, plan)
        engine = executor and executor.engine(checkpoints=Checkpoints(study.out), diagnostics=True)
        outcome = engine.fit([plan])[0] if engine else Outcome.of(plan)
        if outcome.trained:
            tracker.log_training(outcome.trained)
        summary = publish(study, outcome, observer)
        if engine:
            engine.tidy()
        tracker.log_result(summary, study.out / "report.html")
    return outcome
